// The tensor cores' classes of `instructions`. Each function is one pass.
// Where a number sits in its matrix does not matter, since every SM is given the same registers and tile.
#pragma once
#include "instructions_memory.cuh"

// Every other pass adds to zeros, since a large addend would hide a wrong product.
template <typename T>
__device__ inline Case<T> addends(Check& check) { return check.pass % 2 ? check.operands<T>() : Case<T>{}; }

#define IN(x) "r"(as<u32>(x))
#define SUMS(d) "+r"(d.x), "+r"(d.y), "+r"(d.z), "+r"(d.w)

template <typename Sum>
__device__ inline void check_sums(Check& check, uint4 sums) {
    const auto [a, b, c, d] = as<Case<Sum>>(sums);
    check(a), check(b), check(c), check(d);
}

// One product of operands of type `In`. `fragments` picks A and B from a thread's four registers, %4 to %7.
#define MMA(shape, types, fragments, In, Sum)                                                            \
    {                                                                                                    \
        const auto [a, b, c, d] = check.operands<In>();                                                  \
        uint4 sums = as<uint4>(addends<Sum>(check));                                                     \
        asm volatile("mma.sync.aligned." shape ".row.col." types " {%0, %1, %2, %3}, " fragments ", {%0, %1, %2, %3};" \
                     : SUMS(sums) : IN(a), IN(b), IN(c), IN(d));                                         \
        check_sums<Sum>(check, sums);                                                                    \
    }
#define FOUR_BY_TWO "{%4, %5, %6, %7}, {%7, %5}"

__device__ inline void tensor(Check& check) {
#if __CUDA_ARCH__ < 750
    const auto [a, b, c, d] = check.operands<F16x2>();
    uint4 low = as<uint4>(addends<float>(check)), high = low;
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9}, {%10, %11},"
                 "{%0, %1, %2, %3, %4, %5, %6, %7};" : SUMS(low), SUMS(high) : IN(a), IN(b), IN(c), IN(d));
    check_sums<float>(check, low), check_sums<float>(check, high);
#elif __CUDA_ARCH__ < 800
    MMA("m16n8k8", "f32.f16.f16.f32", "{%4, %5}, {%6}", F16x2, float)
#else
    MMA("m16n8k16", "f32.f16.f16.f32", FOUR_BY_TWO, F16x2, float)
    MMA("m16n8k16", "f32.bf16.bf16.f32", FOUR_BY_TWO, BF16x2, float)
    MMA("m16n8k8", "f32.tf32.tf32.f32", FOUR_BY_TWO, float, float)
    MMA("m16n8k32", "s32.s8.s8.s32", FOUR_BY_TWO, u32, u32)
#if __CUDA_ARCH__ >= 890
    MMA("m16n8k32", "f32.e4m3.e4m3.f32", FOUR_BY_TWO, E4M3x4, float)
#endif
    const Case<double> wide = check.operands<double>();
    Case<double> sums = addends<double>(check);
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(sums.c), "+d"(sums.d) : "d"(wide.a), "d"(wide.b));
    check(sums.c), check(sums.d);
#endif
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// The tile as 128 rows of 128 bytes, from a row and a byte on: the address, the bytes of eight rows, the swizzle.
__device__ inline u64 describe(u32 row, u32 byte) {
    return (shared_address(tile) + 128 * row + byte & 0x3FFFF) >> 4 | u64(1) << 16 | u64(1024 >> 4) << 32 | u64(1) << 62;
}

// One product of 64 rows and 16 columns for each warpgroup. Together the eight of them read the whole tile.
#define WGMMA(shape_and_types, modifiers, In, Sum)                                                                 \
    {                                                                                                              \
        share<In>(check);                                                                                          \
        uint4 low = as<uint4>(addends<Sum>(check)), high = low;                                                    \
        asm volatile("wgmma.fence.sync.aligned;"                                                                   \
                     "wgmma.mma_async.sync.aligned.m64n16" shape_and_types " {%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, 1" \
                     modifiers "; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"               \
                     : SUMS(low), SUMS(high) : "l"(left), "l"(right) : "memory");                                  \
        check_sums<Sum>(check, low), check_sums<Sum>(check, high);                                                 \
    }

__device__ inline void warpgroup_tensor(Check& check) {
    const u32 group = __shfl_sync(~0u, threadIdx.x / 128, 0);  // so that the compiler knows it to be uniform
    const u64 left = describe(group % 2 * 64, group / 2 * 32), right = describe(group * 16, (group / 2 + 1) % 4 * 32);
    WGMMA("k16.f32.bf16.bf16", ", 1, 1, 0, 0", BF16x2, float)
    WGMMA("k16.f32.f16.f16", ", 1, 1, 0, 0", F16x2, float)
    WGMMA("k8.f32.tf32.tf32", ", 1, 1", float, float)
    WGMMA("k32.f32.e4m3.e4m3", ", 1, 1", E4M3x4, float)
    WGMMA("k32.s32.s8.s8", "", u32, u32)
}
#endif
