// `instructions` with a fault planted in it, for benchmarks/integrity.py. None of this is in the shipped kernels.
#include "instructions.cuh"

struct Fault {
    u32 sm, kind, bit;
    u32 one_in;       // if not 0: one result in so many is wrong
    u32 instruction;  // otherwise: which of a pass's results is wrong,
    u32 low, count;   // when the first operand, or its upper half, is among so many values from `low` on
};
__device__ Fault planted;

extern "C" __global__ void plant(const Fault* fault) { planted = *fault; }

struct Check : Signature {
    bool faulty;
    u32 operand, results, ever;
    bool has_operand;

    __device__ void begin(Class kind) {
        Signature::begin(kind);
        faulty = kind == planted.kind && sm_id() == planted.sm;
        ever = 0;
    }
    __device__ void begin_pass(u32 number) {
        Signature::begin_pass(number);
        results = has_operand = 0;
    }

    template <typename T>
    __device__ Case<T> operands() {
        const Case<T> found = Signature::operands<T>();
        if (!has_operand) {
            if constexpr (sizeof(T) == 8) operand = as<u64>(found.a) >> 32;
            else operand = as<u32>(found.a);
        }
        has_operand = true;
        return found;
    }
    __device__ u32 uniform_operand(u32 set) {
        results = 0;
        return operand = Signature::uniform_operand(set);
    }

    // The uniform unit gives one result for a warp.
    __device__ __noinline__ static bool strikes(u32 seed, u32 ever, u32 results, u32 operand) {
        if (planted.kind == UNIFORM && (planted.one_in ? threadIdx.x % 32 : threadIdx.x)) return false;
        if (planted.one_in) return noise(2, u64(seed) << 32 | ever * THREADS + threadIdx.x) % planted.one_in == 0;
        return results == planted.instruction && operand - planted.low < planted.count;
    }

    // The bit flips before a NaN is told from a number, as it would in the unit.
    template <typename T>
    __device__ void operator()(T result) {
        if (faulty && strikes(seed, ever++, results++, operand)) {
            if constexpr (sizeof(T) == 8) result = as<T>(as<u64>(result) ^ 1ull << planted.bit);
            else if constexpr (sizeof(T) == 4) result = as<T>(as<u32>(result) ^ 1u << planted.bit % 32);
            else return Signature::operator()(u32(result) ^ 1u << planted.bit % 32);
        }
        Signature::operator()(result);
    }
};

#include "instructions_round.cuh"
