// Latency by pointer chasing: one thread follows a ring, and each load's address is what the last one gave.
// A ring has a node in each of `nodes` cache lines, and a hop goes `stride` lines on, so no two are neighbours.
#include "common.cuh"

constexpr u32 LINE_WORDS = 128 / 8, UNROLLED = 32;

// workers/architecture/latency.py reads it. It starts as zeros.
struct Record {
    u64 taken, cycles, sink;
};

#define CHASE_PARAMETERS \
    u64 *ring, u32 nodes, u32 stride, u32 first, u32 hops, u32 sweeps, u32 sm, Record *record, Faults *faults

extern "C" __global__ void link(u64* ring, u32 nodes, u32 stride) {
    const u64 node = thread_index();
    if (node < nodes) ring[node * LINE_WORDS] = u64(ring + (node + stride) % nodes * LINE_WORDS);
}

struct ThroughL1 {
    __device__ static void hop(u64& at) { asm volatile("ld.global.ca.u64 %0, [%0];" : "+l"(at)::"memory"); }
};
struct PastL1 {
    __device__ static void hop(u64& at) { asm volatile("ld.global.cg.u64 %0, [%0];" : "+l"(at)::"memory"); }
};

// For a line that points to itself. A load may be served by a copy in the SM's own partition; this goes to the line's home.
struct Atomic {
    __device__ static void hop(u64& at) { asm volatile("atom.global.exch.b64 %0, [%0], %0;" : "+l"(at)::"memory"); }
};

// No launch can name its SM. So there are blocks for all, and the others stay just long enough to spread out.
__device__ inline bool is_chosen(u32 sm, Record* record) {
    if (threadIdx.x >= 32) return false;
    const bool won = threadIdx.x == 0 && sm_id() == sm && !atomicExch(&record->taken, 1);
    if (__any_sync(~0u, won)) return true;
    for (const long long start = clock64(); clock64() - start < 20000;) {}
    return false;
}

template <typename Path, typename Address>
__device__ inline void follow(Address at, Address end, u32 hops, Record* record, Faults* faults) {
    const long long start = clock64();
#pragma unroll 1
    for (u32 done = 0; done < hops; done += UNROLLED) {
#pragma unroll
        for (u32 i = 0; i < UNROLLED; ++i) Path::hop(at);
    }
    expect(faults, at, end, sm_id());  // waits for the last load
    record->cycles = clock64() - start;
}

template <typename Path>
__device__ inline void chase(CHASE_PARAMETERS) {
    if (!is_chosen(sm, record)) return;
    const auto after = [=](u64 hops) { return u64(ring + hops * stride % nodes * LINE_WORDS); };

    // A warp visits the nodes in the ring's order, and so leaves the caches as whole laps would, far sooner.
    u64 sink = 0;
    for (u32 sweep = 0; sweep < sweeps; ++sweep)
        for (u32 node = threadIdx.x; node < nodes; node += 32) {
            u64 at = after(node);
            Path::hop(at);
            sink ^= at;
        }
    atomicXor(&record->sink, sink);
    __syncwarp();
    if (threadIdx.x == 0) follow<Path>(after(first), after(u64(first) + hops), hops, record, faults);
}

#define CHASE_ARGUMENTS ring, nodes, stride, first, hops, sweeps, sm, record, faults
extern "C" __global__ void __launch_bounds__(1024) through_l1(CHASE_PARAMETERS) { chase<ThroughL1>(CHASE_ARGUMENTS); }
extern "C" __global__ void __launch_bounds__(1024) past_l1(CHASE_PARAMETERS) { chase<PastL1>(CHASE_ARGUMENTS); }

// Times every line by itself, into a record each. The stride is 0.
extern "C" __global__ void __launch_bounds__(1024) atomic(CHASE_PARAMETERS) {
    if (!is_chosen(sm, record) || threadIdx.x) return;
#pragma unroll 1
    for (u32 node = 0; node < nodes; ++node) {
        const u64 line = u64(ring + node * LINE_WORDS);
        follow<Atomic>(line, line, hops, record + node, faults);
    }
}

struct Shared {
    __device__ static void hop(u32& at) { asm volatile("ld.shared.u32 %0, [%0];" : "+r"(at)::"memory"); }
};

// Its ring is its own, of at most 1,024 words.
extern "C" __global__ void __launch_bounds__(1024) in_shared(CHASE_PARAMETERS) {
    __shared__ u32 words[1024];
    if (!is_chosen(sm, record)) return;
    const u32 base = __cvta_generic_to_shared(words);
    for (u32 node = threadIdx.x; node < nodes; node += 32) words[node] = base + (node + stride) % nodes * 4;
    __syncwarp();
    if (threadIdx.x == 0) follow<Shared>(base, base + hops * stride % nodes * 4, hops, record, faults);
}
