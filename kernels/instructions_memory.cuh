// The classes of `instructions` that move data. Each function is one pass.
#pragma once

// Shared memory for all classes, one after the other.
__shared__ __align__(1024) uint4 tile[THREADS];

__device__ inline u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Puts each thread's case into the tile, once all have finished with what it held.
template <typename T>
__device__ inline Case<T> share(Check& check) {
    const Case<T> own = check.operands<T>();
    __syncthreads();
    tile[threadIdx.x] = as<uint4>(own);
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
    __syncthreads();
    return own;
}

// Another thread for every pass. Each thread is the partner of exactly one.
__device__ inline u32 partner(const Check& check) { return (threadIdx.x * 33 + check.pass * 97 + check.seed) % THREADS; }

__device__ inline void check_each(Check& check, uint4 words) {
    check(words.x), check(words.y), check(words.z), check(words.w);
}

// Loads of every width from places that the operands choose, and then stores of every width.
__device__ inline void load_and_store(Check& check, uint4* memory, Case<u32> own) {
    const auto [a, b, c, d] = own;
    check_each(check, memory[partner(check)]);
    uint4* const near = memory + partner(check) / 32 * 32;
    check(reinterpret_cast<u64*>(near)[a % 64]);
    check(reinterpret_cast<u32*>(near)[b % 128]);
    check(reinterpret_cast<unsigned short*>(near)[c % 256]);
    check(reinterpret_cast<signed char*>(near)[d % 512]);
    __syncthreads();
    uint4* const mine = memory + threadIdx.x;
    reinterpret_cast<u64*>(mine)[a % 2] = u64(b) << 32 | c;
    reinterpret_cast<u32*>(mine)[~a % 2 * 2] = ~d;
    reinterpret_cast<unsigned short*>(mine)[~a % 2 * 4 + 2] = ~b;
    reinterpret_cast<unsigned char*>(mine)[~a % 2 * 8 + 6] = ~c;
    __syncthreads();
    check_each(check, memory[partner(check)]);
}

__device__ inline void shared(Check& check) { load_and_store(check, tile, share<u32>(check)); }

__device__ inline void global(Check& check, Scratch& scratch) {
    const Case<u32> own = share<u32>(check);
    scratch.stored[threadIdx.x] = as<uint4>(own);
    __threadfence();
    __syncthreads();
    load_and_store(check, scratch.stored, own);

    // A generic address, which only the hardware can tell to be shared or global.
    volatile u32* const either = &(own.a % 2 ? tile : scratch.stored)[threadIdx.x].x;
    __syncthreads();
    *either = own.d;
    check(*either);
#if __CUDA_ARCH__ >= 800
    __syncthreads();
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.wait_all;" ::"r"(shared_address(tile + threadIdx.x)),
                 "l"(&check.all->Table<float>::cases[check.pass * THREADS + partner(check)]) : "memory");
    check_each(check, tile[threadIdx.x]);
#endif
}

// An array whose indices are not known ahead cannot stay in registers.
__device__ inline void local(Check& check) {
    const auto [a, b, c, d] = check.operands<u32>();
    u32 words[8] = {a, b, c, d, ~a, ~b, ~c, ~d};
    words[a % 8] = b + c;
    check(words[b % 8]);
    check(words[c % 8]);
    check(words[d % 8]);
}

struct Constants {
    static constexpr u32 COUNT = 1024;
    u64 words[COUNT] = {};

    __device__ constexpr Constants() {
        u64 x = 1;
        for (u64& word : words) word = x = (x ^ x >> 29) * 0xBF58476D1CE4E5B9;
    }
};
__constant__ Constants constants = Constants();

// A warp reads two places at a time, since it would read 32 different ones one after the other.
__device__ inline void constant(Check& check) {
    const u32 place = check.seed + check.pass * 32 + threadIdx.x / 32 + check.operands<u32>().a % 2;
    check(constants.words[place % Constants::COUNT]);
    check(reinterpret_cast<const u32*>(constants.words)[place % (2 * Constants::COUNT)]);
    check(reinterpret_cast<const signed char*>(constants.words)[place % (8 * Constants::COUNT)]);
}

// What an atomic returns, and a sum of floats, depend on the order of the threads. So those are used only on a word
// that one thread has to itself. On common words, only the outcome of operations that commute is checked.
__device__ inline void atomics(Check& check, Scratch& scratch) {
    const auto [a, b, c, d] = share<u32>(check);
    __nanosleep(a % 32);  // changes the order, which must not matter
    atomicAdd(&tile[a % THREADS].x, b);
    atomicXor(&tile[b % THREADS].y, c);
    atomicMax(&tile[c % THREADS].z, d);
    check(atomicAdd(&tile[threadIdx.x].w, a));
    __syncthreads();
    check_each(check, tile[threadIdx.x]);

    u32* const own = reinterpret_cast<u32*>(scratch.stored) + threadIdx.x;
    *own = a;
    asm volatile("red.global.add.u32 [%0], %1;" ::"l"(__cvta_generic_to_global(own)), "r"(b) : "memory");
    check(atomicMin(own, c));
    check(atomicCAS(own, c, d));
    const auto [x, y, _, __] = check.operands<float>();
    check(atomicExch(own, as<u32>(x)));
    atomicAdd(reinterpret_cast<float*>(own), y);
    check(as<float>(atomicExch(own, 0)));
}

#if __CUDA_ARCH__ >= 750
#define LOAD_MATRICES(layout, to, row)                                                      \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" layout ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(to.x), "=r"(to.y), "=r"(to.z), "=r"(to.w) : "r"(shared_address(row)) : "memory")
#define STORE_MATRICES(layout, row, x)                                                      \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" layout ".shared.b16 [%4], {%0, %1, %2, %3};" \
                 ::"r"(x.a), "r"(x.b), "r"(x.c), "r"(x.d), "r"(shared_address(row)) : "memory")

// Each thread names one row of sixteen bytes, and a warp moves four matrices of eight rows.
__device__ inline void matrix_moves(Check& check) {
    const Case<u32> own = share<u32>(check);
    uint4 loaded;
    LOAD_MATRICES("", loaded, tile + partner(check));
    check_each(check, loaded);
    LOAD_MATRICES(".trans", loaded, tile + partner(check));
    check_each(check, loaded);
    check(UNARY(u32, "movmatrix.sync.aligned.m8n8.trans.b16", own.a));
#if __CUDA_ARCH__ >= 900
    __syncthreads();
    if (check.pass % 2) STORE_MATRICES("", tile + partner(check), own);
    else STORE_MATRICES(".trans", tile + partner(check), own);
    __syncthreads();
    check_each(check, tile[threadIdx.x]);
#endif
}
#endif
