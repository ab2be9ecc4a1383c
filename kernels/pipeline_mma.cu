// The pipeline of mma.sync, and for FP32 of the plain multiply-add. Each instruction in flight has its own sums.
//
// Defined by the host: FP32, TF32, FP16, FP8, FP6 or FP4; WORDS, a lane's registers of B (1 or 2); EMULATED, 0 or 1.
#include "block_scaled.cuh"
#include "pipeline.cuh"

#if defined(TF32)
#define MMA(narrow, wide) "mma.sync.aligned.m16n8k" narrow ".row.col.f32.tf32.tf32.f32"
#elif defined(FP16)
#define MMA(narrow, wide) "mma.sync.aligned.m16n8k" wide ".row.col.f32.f16.f16.f32"
#elif defined(FP8)
#define MMA(narrow, wide) "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32"
#endif
#define SUMS "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
#define WIDE " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}"
#define OPERANDS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])

__device__ inline void multiply(float (&d)[4], const u32 (&a)[4], const u32 (&b)[2]) {
#if defined(FP32)
    asm volatile("fma.rn.f32 %0, %1, %2, %0;" : "+f"(d[0]) : "f"(__uint_as_float(a[0])), "f"(__uint_as_float(b[0])));
#elif defined(FP6) || defined(FP4)
    asm volatile(SCALED_MMA WIDE SCALES(10, 11) : SUMS : OPERANDS, "r"(SCALE_A), "r"(SCALE_B));
#elif WORDS == 1
    asm volatile(MMA("4", "8") " {%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};" : SUMS : OPERANDS);
#else
    asm volatile(MMA("8", "16") WIDE ";" : SUMS : OPERANDS);
#endif
}

template <int IN_FLIGHT>
struct Unit {
    static constexpr u32 UNROLLED = EMULATED ? 4 : 32;
    u32 a[4], b[IN_FLIGHT][2], zero;
    float2 product;

    // Each word by a load of its own: the compiler must not know them to be equal.
    __device__ Unit(const uint4* rows, const float* products) : product(own_products(products)) {
        const volatile u32* words = reinterpret_cast<const volatile u32*>(rows);
        const u32 row = threadIdx.x % 32 / 4;
#ifdef FP32
        const u32 column = threadIdx.x % 4 * 2;
#else
        const u32 column = row;
#endif
#pragma unroll
        for (u32& word : a) word = words[4 * row];
#pragma unroll
        for (auto& own : b) own[0] = words[4 * column], own[1] = words[4 * column];
        zero = a[0] ^ a[1];
    }

    __device__ bool is_wrong_after(u32 passes) {
        float d[IN_FLIGHT][4] = {};
#pragma unroll 1
        for (u32 pass = 0; pass < passes; pass += UNROLLED) {
#pragma unroll
            for (u32 i = 0; i < UNROLLED * IN_FLIGHT; ++i) {
                multiply(d[i % IN_FLIGHT], a, b[i % IN_FLIGHT]);
                // An emulation converts, multiplies and adds. With the same B, only the adding would be repeated.
                if constexpr (EMULATED)
                    for (u32& word : b[i % IN_FLIGHT]) word ^= __float_as_uint(d[i % IN_FLIGHT][0]) & zero;
            }
        }
        __syncthreads();
        const float even = passes * product.x, odd = passes * product.y;
        bool wrong = false;
#pragma unroll
        for (const auto& sums : d) {
            wrong |= sums[0] != even;
#ifndef FP32
            wrong |= sums[1] != odd | sums[2] != even | sums[3] != odd;
#endif
        }
        return wrong;
    }
};

KERNELS(Unit, 512)
