// The Mandelbrot iteration Z = Z·Z + C on the tensor cores, in registers (Špeťko et al. 2021, section 2.1).
//
// A matrix is cut into tiles of 8 x 8. The registers in which `mma` leaves a tile of its result are read as that
// tile when they are passed as A, and as its transpose when they are passed as B. So Z·Zᵀ + C needs no exchange
// between lanes, and since C is symmetric, every Z is symmetric too and this is Z·Z + C.
//
// Defined by the host: FP64 or FP16; GENERATION, which picks the widest shape; SIZE, MATRICES, THREADS, ITERATIONS.
#include "common.cuh"

#if defined(FP64)  // four lanes share a tile's row
using Word = u64;
constexpr int WORDS = 2, SHARING = 4;
#elif GENERATION < 75  // a lane has a tile's whole row, and each group of eight lanes a matrix of its own
using Word = u32;
constexpr int WORDS = 4, SHARING = 1;
#else
using Word = u32;
constexpr int WORDS = 1, SHARING = 4;
#endif

constexpr int TILES = SIZE / 8, ROW_WORDS = TILES * SHARING * WORDS;
using Matrix = Word[SIZE][ROW_WORDS];
using Strip = Word[TILES * WORDS];  // a lane's part of a row of tiles

// Each shape takes HEIGHT strips of A and DEPTH words along K. `lower` and `below` are the second strip's.
#define MMA_PARAMETERS Word *d, Word *lower, const Word *a, const Word *below, const Word *b

#if defined(FP64) && GENERATION >= 90  // m8n8k4 reaches only half of Hopper's rate
constexpr int HEIGHT = 2, DEPTH = 4;
__device__ inline void mma(MMA_PARAMETERS) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {%0, %1, %2, %3},"
                 "{%4, %5, %6, %7, %8, %9, %10, %11}, {%12, %13, %14, %15}, {%0, %1, %2, %3};"
                 : "+l"(d[0]), "+l"(d[1]), "+l"(lower[0]), "+l"(lower[1])
                 : "l"(a[0]), "l"(below[0]), "l"(a[1]), "l"(below[1]), "l"(a[2]), "l"(below[2]), "l"(a[3]),
                   "l"(below[3]), "l"(b[0]), "l"(b[1]), "l"(b[2]), "l"(b[3]));
}
#elif defined(FP64)
constexpr int HEIGHT = 1, DEPTH = 1;
__device__ inline void mma(MMA_PARAMETERS) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+l"(d[0]), "+l"(d[1])
                 : "l"(a[0]), "l"(b[0]));
}
#elif GENERATION < 75
constexpr int HEIGHT = 1, DEPTH = 2;
__device__ inline void mma(MMA_PARAMETERS) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16 {%0, %1, %2, %3}, {%4, %5}, {%6, %7}, {%0, %1, %2, %3};"
                 : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
                 : "r"(a[0]), "r"(a[1]), "r"(b[0]), "r"(b[1]));
}
#elif GENERATION < 80
constexpr int HEIGHT = 2, DEPTH = 1;
__device__ inline void mma(MMA_PARAMETERS) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3}, {%4}, {%0, %1};"
                 : "+r"(d[0]), "+r"(lower[0])
                 : "r"(a[0]), "r"(below[0]), "r"(b[0]));
}
#else
constexpr int HEIGHT = 2, DEPTH = 2;
__device__ inline void mma(MMA_PARAMETERS) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
                 : "+r"(d[0]), "+r"(lower[0])
                 : "r"(a[0]), "r"(below[0]), "r"(a[1]), "r"(below[1]), "r"(b[0]), "r"(b[1]));
}
#endif

// A lane's part of one matrix.
struct Fragment {
    Strip strips[TILES];

    // Calls `visit` with each word of this fragment and the same word of the lane's matrix in memory.
    template <typename Matrices, typename Visit>
    __device__ void pair_with(Matrices* matrices, Visit visit) {
        const u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
        const u32 own = SHARING == 1 ? 4 * warp + lane % 16 / 4 : warp;
        const u32 line = SHARING == 1 ? lane % 4 + lane / 16 * 4 : lane / 4;
#pragma unroll
        for (int n = 0; n < TILES * TILES * WORDS; ++n) {
            const int i = n / (TILES * WORDS), j = n / WORDS % TILES, word = n % WORDS;
            const u32 column = (j * SHARING + lane % SHARING) * WORDS + word;
            visit(strips[i][j * WORDS + word], matrices[own % MATRICES][8 * i + line][column]);
        }
    }
};

__device__ inline Fragment load(const Matrix* matrices) {
    Fragment loaded;
    loaded.pair_with(matrices, [](Word& held, Word stored) { held = stored; });
    return loaded;
}

__device__ inline Fragment square_plus(const Fragment& z, Fragment sum) {
#pragma unroll
    for (int k = 0; k < TILES * WORDS; k += DEPTH) {
#pragma unroll
        for (int n = 0; n < TILES * TILES / HEIGHT; ++n) {
            const int i = n / TILES * HEIGHT, last = i + HEIGHT - 1, j = n % TILES;
            mma(sum.strips[i] + j * WORDS, sum.strips[last] + j * WORDS, z.strips[i] + k, z.strips[last] + k,
                z.strips[j] + k);
        }
    }
    return sum;
}

// Stores every Z of one round, so that the host can check each against the one before. For MATRICES warps at most.
extern "C" __global__ void trace(const Matrix* constants, Matrix (*orbit)[MATRICES]) {
    const Fragment c = load(constants);
    Fragment z = c;  // the first step from Z = 0
#pragma unroll 1
    for (int done = 0; done < ITERATIONS; ++done) {
        z = square_plus(z, c);
        z.pair_with(orbit[done], [](Word held, Word& stored) { stored = held; });
    }
}

constexpr int UNROLLED = 4;
static_assert(ITERATIONS % UNROLLED == 0);

// The orbits are chaotic, so an error grows until the end of its round, where the bits are compared with the trace's.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
iterate(const Matrix* constants, const Matrix* ends, u32 rounds, Faults* faults) {
    const Fragment c = load(constants);
    for (u32 round = 0; round < rounds; ++round) {
        Fragment z = c;
#pragma unroll 1
        for (int done = 0; done < ITERATIONS; done += UNROLLED) {
#pragma unroll
            for (int n = 0; n < UNROLLED; ++n) z = square_plus(z, c);
        }
        Word wrong = 0;
        z.pair_with(ends, [&](Word held, Word stored) { wrong |= held ^ stored; });
        expect(faults, wrong, 0, sm_id());
    }
}
