// The pipeline of wgmma, with both operands in shared memory. Those in flight share their sums, and are awaited together.
//
// Defined by the host: TF32, FP16 or FP8; N, the shape's width.
#include "pipeline.cuh"
#include "swizzled.cuh"
#include "wgmma_sums.cuh"

#if defined(TF32)
#define TYPES "k8.f32.tf32.tf32"
#define MODIFIERS ", 1, 1"
#elif defined(FP16)
#define TYPES "k16.f32.f16.f16"
#define MODIFIERS ", 1, 1, 0, 0"
#elif defined(FP8)
#define TYPES "k32.f32.e4m3.e4m3"
#define MODIFIERS ", 1, 1"
#endif

__device__ inline void wgmma(float (&d)[N / 2], u64 a, u64 b, u32 add) {
    asm volatile("{ .reg .pred add; setp.ne.u32 add, %2, 0;"
                 "wgmma.mma_async.sync.aligned.m64n" TEXT(N) TYPES " {" FOR_WIDTH(NAMES_, N) "}, %0, %1, add" MODIFIERS "; }"
                 : "+l"(a), "+l"(b), "+r"(add), FOR_WIDTH(SUMS_, N));
}

template <int IN_FLIGHT>
struct Unit {
    u64 tile;
    float2 product;

    __device__ Unit(const uint4* rows, const float* products)
        : tile(stage<256>([=](int i) { return rows[i / CHUNKS % 8]; }) | FOR_WGMMA), product(own_products(products)) {}

    __device__ bool is_wrong_after(u32 passes) const {
        float d[N / 2] = {};
#pragma unroll 1
        for (u32 pass = 0; pass < passes; pass += IN_FLIGHT) {
            asm volatile("wgmma.fence.sync.aligned;" : FOR_WIDTH(SUMS_, N)::"memory");
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; ++i) wgmma(d, tile, tile, 1);
            asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
            asm volatile("wgmma.wait_group.sync.aligned 0;" : FOR_WIDTH(SUMS_, N)::"memory");
        }
        __syncthreads();
        const float even = passes * product.x, odd = passes * product.y;
        bool wrong = false;
#pragma unroll
        for (int i = 0; i < N / 2; ++i) wrong |= d[i] != (i % 2 ? odd : even);
        return wrong;
    }
};

KERNELS(Unit, 256)
