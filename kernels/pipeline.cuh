// Times one instruction in SM cycles, with 1, 2, 4 or 8 of it in flight in each warp.
//
// A and B are the same eight rows of 1 and -1, over and over, so the host knows every sum whatever the layout:
// `products` is what one instruction adds, by row and column modulo 8. Up to 128 passes are exact even in FP8.
#pragma once
#include "common.cuh"

// A `Unit` adds `passes` instructions into each of its sums, and tells whether any then differs. Its warps wait
// for each other in between: a check that overlaps another warp's work would not drop out of a difference.
template <typename Unit>
__device__ inline void
time_rounds(const uint4* rows, const float* products, u32 passes, u32 rounds, u64* cycles, Faults* faults) {
    Unit unit(rows, products);
    u64 least = ~0ull;
    for (u32 round = 0; round < rounds; ++round) {
        __syncthreads();
        const long long start = clock64();
        __syncthreads();  // or the other warps could be well on their way before this one has read the clock
        expect(faults, unit.is_wrong_after(passes), false, sm_id());
        __syncthreads();
        least = min(least, u64(clock64() - start));
    }
    if (thread_index() == 0) *cycles = least;
}

#define TIMED(Unit, THREADS, IN_FLIGHT)                                                                   \
    extern "C" __global__ void __launch_bounds__(THREADS, 1) in_flight_##IN_FLIGHT(                       \
        const uint4* rows, const float* products, u32 passes, u32 rounds, u64* cycles, Faults* faults) {  \
        time_rounds<Unit<IN_FLIGHT>>(rows, products, passes, rounds, cycles, faults);                     \
    }
#define KERNELS(Unit, THREADS) TIMED(Unit, THREADS, 1) TIMED(Unit, THREADS, 2) TIMED(Unit, THREADS, 4) TIMED(Unit, THREADS, 8)

// mma.sync and wgmma give a lane two neighbours in every 8 x 8.
__device__ inline float2 own_products(const float* products) {
    return reinterpret_cast<const float2*>(products)[threadIdx.x % 32];
}
