// The classes of `instructions` for Hopper and later: bulk copies, and clusters of two blocks. Each function is one pass.
#pragma once
#include "barrier.cuh"
#include "instructions_memory.cuh"

// The operands and the scratch memory after them, in rows of 128 bytes. One copy moves a tile, swizzled.
struct alignas(64) RowMap { u64 opaque[16]; };
constexpr u32 ROW_BYTES = 128;

__shared__ u64 arrivals;
__shared__ uint4 received[THREADS];

// True in one thread of the block.
__device__ inline bool elected() {
    return threadIdx.x < 32 && PTX(u32, "{ .reg .pred chosen; elect.sync _|chosen, %1; selp.u32 %0, 1, 0, chosen; }", ~0u);
}

__device__ inline void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// Counts the bytes that copies bring into this block's shared memory, a tile at a time.
struct Arrivals {
    Barrier barrier = {shared_address(&arrivals)};
    u32 parity = 0;

    __device__ Arrivals() {
        if (threadIdx.x == 0) barrier.init(1);
        asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async;" ::: "memory");
        sync_cluster();
    }

    // First all threads must have seen the last tile arrive, and have finished with it.
    __device__ void expect() const {
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        __syncthreads();
        if (threadIdx.x == 0) barrier.arrive_expecting(sizeof tile);
    }

    __device__ void wait() {
        barrier.wait(parity);
        parity ^= 1;
    }
};

#define LOAD_ROWS "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
#define AND_WAIT "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; fence.proxy.async;"

__device__ inline u32 row_of_pass(const Check& check) { return check.pass * sizeof tile / ROW_BYTES; }

// Fetches a tile of operands, stores it, adds it to what was stored, and fetches the sum.
__device__ inline void bulk_copies(Check& check, Scratch& scratch, const RowMap* map, Arrivals& arrived) {
    const u32 own = check.operands<u32>().a, from = shared_address(tile), to = shared_address(received);
    arrived.expect();
    if (elected())
        asm volatile(LOAD_ROWS " [%0], [%1, {0, %2}], [%3];"
                     ::"r"(from), "l"(map), "r"(row_of_pass(check)), "r"(arrived.barrier.address) : "memory");
    arrived.wait();
    check_each(check, tile[threadIdx.x]);

    arrived.expect();
    if (elected()) {
        const u32 row = (u64(scratch.copied) - u64(check.all)) / ROW_BYTES;
        asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, %1}], [%2];" AND_WAIT
                     "cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {0, %1}], [%2];" AND_WAIT
                     ::"l"(map), "r"(row), "r"(from) : "memory");
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                     ::"r"(to), "l"(scratch.copied), "n"(sizeof tile), "r"(arrived.barrier.address) : "memory");
    }
    arrived.wait();
    check_each(check, received[own % THREADS]);
    check_each(check, received[threadIdx.x]);
}

// The two blocks write into and read from each other's shared memory. One of them inverts what it sends, so data
// from the wrong block would show, and yet both get the same results.
__device__ inline void clusters(Check& check, const RowMap* map, Arrivals& arrived) {
    const u32 rank = blockIdx.x % 2, mine = -rank, theirs = ~mine;
    const auto there = [&](u32 address) { return BINARY(u32, "mapa.shared::cluster.u32", address, 1 - rank); };
    const auto [a, b, c, d] = check.operands<u32>();

    arrived.expect();
    tile[threadIdx.x].x = a ^ mine;
    sync_cluster();
    check(theirs ^ PTX(u32, "ld.shared::cluster.u32 %0, [%1];", there(shared_address(tile + partner(check)))));
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];"
                 ::"r"(there(shared_address(received + partner(check)))), "r"(a ^ mine), "r"(b ^ mine), "r"(c ^ mine),
                 "r"(d ^ mine), "r"(there(arrived.barrier.address)) : "memory");
    arrived.wait();
    const auto [x, y, z, w] = received[threadIdx.x];
    check_each(check, {x ^ theirs, y ^ theirs, z ^ theirs, w ^ theirs});

#ifdef __CUDA_ARCH_FEAT_SM90_ALL  // the blocks take turns to fetch a tile for both
    arrived.expect();
    sync_cluster();
    if (rank == check.pass % 2 && elected())
        asm volatile(LOAD_ROWS ".multicast::cluster [%0], [%1, {0, %2}], [%3], 3;" ::"r"(shared_address(tile)), "l"(map),
                     "r"(row_of_pass(check)), "r"(arrived.barrier.address) : "memory");
    arrived.wait();
    check_each(check, tile[threadIdx.x]);
#endif
    sync_cluster();  // neither block may go on, or end, while the other still uses its memory
}
