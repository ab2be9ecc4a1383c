// tcgen05 with a 2:4 sparse A, on the operands of sparse.cu. Compiled, never run.
// B alone takes all of shared memory's 128 bytes a clock, so A lies in tensor memory, beside the metadata.
#pragma once
#include "tcgen05.cuh"

template <int WIDTH>
struct SparseMultiplier : Multiplier<WIDTH> {
    using Dense = Multiplier<WIDTH>;
    static constexpr u32 STEPS = 2, STEP_WORDS = 8, IS_SPARSE = 1 << 2;
    static constexpr u32 A = WIDTH, METADATA = A + STEPS * STEP_WORDS;  // columns, after the sums

    // Every four of a step has the same metadata, so its layout does not matter.
    __device__ SparseMultiplier(u64 staged, const u32* kept) : Dense(staged) {
        constexpr u32 ROW_WORDS = STEPS * STEP_WORDS;
        for (u32 i = 0; i < ROW_WORDS; ++i) {
            this->memory.store(A + i, kept[threadIdx.x * ROW_WORDS + i]);
            this->memory.store(METADATA + i, kept[128 * ROW_WORDS + i / STEP_WORDS]);
        }
        meet();
    }

    // For the issuer: as the dense one, over four of B's chunks.
    __device__ void issue(u32 chunk, u32 add) const {
        const u32 sums = this->memory.base, step = sums + chunk / (CHUNKS / STEPS) * STEP_WORDS;
        asm volatile("{ .reg .pred add; setp.ne.u32 add, %5, 0;"
                     "tcgen05.mma.sp.cta_group::1.kind::" KIND " [%0], [%1], %2, [%3], %4, add; }"
                     ::"r"(sums), "r"(step + A), "l"(this->tile + chunk), "r"(step + METADATA),
                       "r"(Dense::SHAPE | IS_SPARSE), "r"(add) : "memory");
    }
};
