// The tensor cores of sm_100 at their limit. Compiled, never run.
// The operands are 256 rows: B, whose first half is A too, since both would not fit into static shared memory.
//
// Defined by the host: a type of tcgen05.cuh; SPARSE, for the operands of sparse.cu instead.
#include "tcgen05.cuh"
#include "tensor.cuh"
#ifdef SPARSE
#include "tcgen05_sparse.cuh"
#endif

constexpr int ROWS = 128, COLUMNS = 256;

extern "C" __global__ void __launch_bounds__(ROWS, 1) multiply(TENSOR_PARAMETERS(u32)) {
    const u64 b = stage<COLUMNS>([=](int i) { return static_cast<const uint4*>(operands)[i]; });
#ifdef SPARSE
    SparseMultiplier<COLUMNS> unit(b, static_cast<const u32*>(operands) + COLUMNS * ROW_BYTES / 4);
    constexpr int TAKEN = 4;  // chunks, by one instruction
#else
    Multiplier<COLUMNS> unit(b);
    constexpr int TAKEN = 2;
#endif
    const u32 expected = signatures[threadIdx.x];

    for (u32 round = 0; round < rounds; ++round) {
        if (is_issuer()) {
#pragma unroll 1
            for (u32 pass = 0; pass < passes; ++pass) {
#pragma unroll
                for (int chunk = 0; chunk < CHUNKS; chunk += TAKEN) unit.issue(chunk, pass | chunk);
            }
            unit.drain();
        }
        u32 parts[4] = {};
        unit.read([&](u32 first, u32 i, u32 sum) {
            parts[i % 4] = fold(parts[i % 4], sum);
            if (answer) answer[threadIdx.x * COLUMNS + first + i] = sum;
        });
        if (answer) signatures[threadIdx.x] = sign(parts);
        else expect(faults, sign(parts), expected, sm_id());
    }
}
