// One round of `instructions`: every SM works through each class, and gives the host a vote on its results.
// The file that includes this one says what `Check` is.
#pragma once
#include "instructions_arithmetic.cuh"
#include "instructions_memory.cuh"
#include "instructions_tensor.cuh"
#include "instructions_warps.cuh"

#if __CUDA_ARCH__ >= 900
#include "instructions_bulk.cuh"
#define IN_PAIRS __cluster_dims__(2, 1, 1)
#else
struct RowMap;
#define IN_PAIRS
#endif

// A block's signature of one class. A class that this GPU lacks keeps the host's zeros.
struct alignas(16) Vote {
    u32 sm;  // plus one, or MOVED if the block was interrupted and went on elsewhere
    u32 folded;
    u64 parity;
};
constexpr u32 MOVED = ~0u;

// The classes that mostly wait take fewer passes, though still some in every style.
constexpr u32 FEW_PASSES = 32;

__shared__ u32 folded, parity[2];  // of all threads of the block

struct Round {
    Check check;
    Vote* votes;

    template <typename Pass>
    __device__ void run(Class kind, Pass pass, u32 passes = PASSES) {
        const u32 sm = sm_id();
        if (threadIdx.x == 0) folded = parity[0] = parity[1] = 0;
        __syncthreads();

        check.begin(kind);
#pragma unroll 1
        for (u32 number = 0; number < passes; ++number) {
            check.begin_pass(number);
            pass(check);
        }

        // Scrambled first, so that the same error in many threads does not cancel.
        atomicAdd(&folded, u32(noise(threadIdx.x, check.folded)));
        atomicXor(&parity[0], u32(check.parity));
        atomicXor(&parity[1], u32(check.parity >> 32));
        __syncthreads();
        if (threadIdx.x == 0) votes[kind] = {sm == sm_id() ? sm + 1 : MOVED, folded, u64(parity[1]) << 32 | parity[0]};
    }
};

// One block for each SM, whose registers it fills. The scratch memory follows the operands.
extern "C" __global__ void IN_PAIRS __launch_bounds__(THREADS, 1)
exercise(Operands* operands, u32 seed, Vote* votes, const RowMap* map) {
    Scratch& scratch = reinterpret_cast<Scratch*>(operands + 1)[blockIdx.x];
    Round round = {{}, votes + blockIdx.x * CLASSES};
    round.check.all = operands, round.check.seed = seed;

    round.run(FP32, fp32);
    round.run(FP64, fp64);
    round.run(FP16, fp16);
    round.run(INTEGER, integer);
    round.run(LOGIC, logic);
    round.run(CONVERSIONS, conversions);
    round.run(SPECIAL_FUNCTIONS, special_functions);
    round.run(COMPARISONS, comparisons);
    round.run(SHUFFLES, shuffles);
    round.run(BRANCHES, branches);
    round.run(SHARED, shared);
    round.run(LOCAL, local);
    round.run(CONSTANT, constant, FEW_PASSES);
    round.run(GLOBAL, [&](Check& check) { global(check, scratch); }, FEW_PASSES);
    round.run(ATOMICS, [&](Check& check) { atomics(check, scratch); }, FEW_PASSES);
    round.run(TENSOR, tensor);
#if __CUDA_ARCH__ >= 750
    round.run(UNIFORM, uniform, 1);
    round.run(MATRIX_MOVES, matrix_moves);
#endif
#if __CUDA_ARCH__ >= 800
    round.run(BF16, bf16);
#endif
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    round.run(WARPGROUP_TENSOR, warpgroup_tensor);
#endif
#if __CUDA_ARCH__ >= 900
    Arrivals arrived;
    round.run(BULK_COPIES, [&](Check& check) { bulk_copies(check, scratch, map, arrived); }, FEW_PASSES);
    round.run(CLUSTERS, [&](Check& check) { clusters(check, map, arrived); }, FEW_PASSES);
#endif
}
