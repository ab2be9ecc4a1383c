// What the kernels of `instructions` share: a round's operands, and the signature of a class's results.
// workers/integrity/layout.py has the host's copy of the sizes and of the classes.
#pragma once
#include "common.cuh"

// In one pass, each thread of a block takes one case of four operands. Every block takes the same cases.
constexpr u32 THREADS = 1024, PASSES = 128, CASES = THREADS * PASSES;

enum Class {
    FP32, FP64, FP16, BF16, INTEGER, LOGIC, CONVERSIONS, SPECIAL_FUNCTIONS, COMPARISONS,
    SHUFFLES, BRANCHES, UNIFORM, ATOMICS, SHARED, LOCAL, CONSTANT, GLOBAL, MATRIX_MOVES,
    TENSOR, WARPGROUP_TENSOR, BULK_COPIES, CLUSTERS, CLASSES
};

// Small floats, as many as fit into a register.
struct F16x2 { u32 bits; };
struct BF16x2 { u32 bits; };
struct E4M3x4 { u32 bits; };

template <typename T>
struct alignas(16) Case { T a, b, c, d; };

template <typename T>
struct Table { Case<T> cases[CASES]; };

struct Operands : Table<u32>, Table<float>, Table<F16x2>, Table<BF16x2>, Table<E4M3x4>, Table<double> {};

// Global memory that belongs to one block.
struct Scratch { uint4 stored[THREADS], copied[THREADS]; };

template <typename To, typename From>
__device__ inline To as(From value) {
    static_assert(sizeof(To) == sizeof(From));
    To same;
    memcpy(&same, &value, sizeof same);
    return same;
}

// The bits of a result. All NaNs count as one, since nothing promises which of them an instruction gives.
template <typename Bits>
__device__ inline Bits one_nan(Bits bits, Bits sign, Bits infinity) { return (bits & ~sign) > infinity ? sign - 1 : bits; }

__device__ inline u32 one_nan_each(u32 bits, u32 infinity) {
    return one_nan(bits >> 16, 0x8000u, infinity) << 16 | one_nan(bits & 0xFFFF, 0x8000u, infinity);
}

__device__ inline u32 bits_of(u32 x) { return x; }
__device__ inline u32 bits_of(int x) { return x; }
__device__ inline u64 bits_of(u64 x) { return x; }
__device__ inline u64 bits_of(long long x) { return x; }
__device__ inline u32 bits_of(float x) { return one_nan(as<u32>(x), 1u << 31, 0x7F800000u); }
__device__ inline u64 bits_of(double x) { return one_nan(as<u64>(x), 1ull << 63, 0x7FFull << 52); }
__device__ inline u32 bits_of(F16x2 x) { return one_nan_each(x.bits, 0x7C00); }
__device__ inline u32 bits_of(BF16x2 x) { return one_nan_each(x.bits, 0x7F80); }

// One thread's results in one class. Each result comes straight here and feeds no other instruction, so no rounding,
// overflow or NaN can absorb an error first.
struct Signature {
    const Operands* all;
    u32 seed, pass;
    u32 folded;  // changes with any wrong result
    u64 parity;  // shows which bits were wrong

    __device__ void begin(Class) { folded = parity = 0; }
    __device__ void begin_pass(u32 number) { pass = number; }

    template <typename T>
    __device__ Case<T> operands() const { return all->Table<T>::cases[pass * THREADS + threadIdx.x]; }

    __device__ u32 uniform_operand(u32 set) const { return (seed * 8 + set) * 0x9E3779B9; }

    template <typename T>
    __device__ void operator()(T result) {
        const auto bits = bits_of(result);
        folded = fold(folded, bits);
        parity ^= bits;
    }
};

// Any value of 32 bits, as an operand of PTX.
struct Word {
    u32 bits;
    template <typename T>
    __device__ Word(T value) : bits(as<u32>(value)) {}
};

// Gives %0 of some PTX, for up to three operands. Many instructions have no intrinsic without CUDA's headers.
#define PTX(Result, text, ...)                                                       \
    [](Word a, Word b = 0, Word c = 0) {                                             \
        u32 result;                                                                  \
        asm volatile(text : "=r"(result) : "r"(a.bits), "r"(b.bits), "r"(c.bits));   \
        return as<Result>(result);                                                   \
    }(__VA_ARGS__)
#define UNARY(Result, name, a) PTX(Result, name " %0, %1;", a)
#define BINARY(Result, name, a, b) PTX(Result, name " %0, %1, %2;", a, b)
#define TERNARY(Result, name, a, b, c) PTX(Result, name " %0, %1, %2, %3;", a, b, c)
