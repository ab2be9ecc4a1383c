// The classes of `instructions` in which the threads of a warp act together or part ways. Each function is one pass.
#pragma once

constexpr u32 WARP = ~0u;

__device__ inline void shuffles(Check& check) {
    const auto [a, b, c, d] = check.operands<u32>();
    check(__shfl_sync(WARP, a, b));
    check(__shfl_up_sync(WARP, b, c % 32));
    check(__shfl_down_sync(WARP, c, d % 32));
    check(__shfl_xor_sync(WARP, d, a % 32));
    check(__ballot_sync(WARP, a < b));
    check(__any_sync(WARP, c % 64 == 0));
    check(__all_sync(WARP, d % 64 != 0));
    check(__match_any_sync(WARP, a % 4));
    check(__syncthreads_count(b < c));
#if __CUDA_ARCH__ >= 800
    check(__reduce_add_sync(WARP, a));
#endif
}

__device__ __noinline__ u32 collatz_step(u32 x) { return x % 2 ? 3 * x + 1 : x / 2; }

// Each thread takes its own way through two loops, and every turn leaves a result.
__device__ inline void branches(Check& check) {
    auto [a, b, c, d] = check.operands<u32>();
#pragma unroll 1
    for (u32 outer = 0; outer <= b % 2; ++outer) {
#pragma unroll 1
        for (u32 inner = 0; inner <= c % 4; ++inner) {
            check(a = collatz_step(a + inner));
            if ((a ^ d) % 8 == 0) goto left_early;
        }
        check(a += d);
    }
    check(~a);
left_early:
    __syncwarp();
    check(__shfl_xor_sync(WARP, a, 1));
}

// From Turing on, what is the same for a whole warp is worked out in registers and a unit of their own. The compiler
// puts there only what it can move out of a loop, so the operands come from the seed, and each set has a short loop.
__device__ inline void uniform(Check& check) {
    const u32 first_lane = threadIdx.x % 32 ? 0 : ~0u;  // 32 equal errors would cancel in the parity
#pragma unroll
    for (u32 set = 0; set < 8; ++set) {
        const u32 a = check.uniform_operand(set), b = a * a + check.seed, c = b >> 7 ^ a << 11;
#pragma unroll 1
        for (u32 turn = 0; turn <= (check.seed & 2); ++turn) {
            check(first_lane & (a + b + c));
            check(first_lane & ((a & b) ^ c));
            check(first_lane & __byte_perm(a, c, 0x5140));
            check(first_lane & (a < b ? c : a));
            check(first_lane & ((c << 4) + b));
        }
    }
}
