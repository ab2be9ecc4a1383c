// Draws the operands of one round of `instructions` from its seed. All SMs then read the same copy.
#include "instructions.cuh"

// All numbers of a pass have one style. Otherwise a huge one or a NaN would hide the rest of a tensor core's sum.
enum Style {
    ANY_BITS,    // the type's whole range, evenly
    EDGES,       // zeros, subnormals, the largest numbers, infinities, NaN, and those that round either way
    NEIGHBOURS,  // of about one size, anywhere in the range, so that sums cancel and carry
    MODEL,       // a bell curve around zero, as of weights, activations and gradients
};

struct Draw {
    Style style;
    u32 of_pass;  // random, and the same for a whole pass
    u64 place;

    __device__ u64 random() { return noise(0, place++); }

    // No bit or all of them, one bit, a run of bits, or any.
    __device__ u64 edge(int width) {
        const u64 dice = random(), one = 1ull << (dice >> 8) % width;
        const u64 choices[] = {0, 0, ~0ull, 1, one, one - 1, ~(one - 1), random()};
        return choices[dice % 8] & ~0ull >> (64 - width);
    }

    __device__ u32 integer() {
        if (style == EDGES) return edge(32);
        if (style == NEIGHBOURS) return of_pass + random() % 256;
        const u64 dice = random();
        return style == MODEL ? u32(dice) >> (dice >> 59) : u32(dice);  // indices and counts of every size
    }

    template <int EXPONENT, int FRACTION>
    __device__ u64 number() {
        constexpr int TOP = (1 << EXPONENT) - 1, BIAS = TOP / 2;
        const u64 dice = random(), sign = dice >> 63;
        u64 fraction = random() >> (64 - FRACTION);
        int exponent = dice & TOP;
        if (style == EDGES) {
            const int choices[] = {0, 0, 1, BIAS - 1, BIAS, min(BIAS + FRACTION, TOP), TOP - 1, TOP};
            exponent = choices[dice % 8];
            fraction = edge(FRACTION);
        } else if (style == NEIGHBOURS) {
            exponent = min(of_pass % TOP + u32(dice % 3), u32(TOP)) - 1;
        } else if (style == MODEL) {
            const int bell = abs(int(dice & 0x3FFF) + int(dice >> 14 & 0x3FFF) - int(dice >> 28 & 0x3FFF) - int(dice >> 42 & 0x3FFF));
            exponent = BIAS + (18 - __clz(bell)) - of_pass % min(BIAS, 24);
        }
        return (sign << EXPONENT | max(exponent, 0)) << FRACTION | fraction;
    }

    template <int EXPONENT, int FRACTION>
    __device__ u32 packed() {
        u64 word = 0;
        for (int bit = 0; bit < 32; bit += 1 + EXPONENT + FRACTION) word |= number<EXPONENT, FRACTION>() << bit;
        return word;
    }
};

template <typename T>
__device__ inline void store(Operands* operands, T operand) {
    reinterpret_cast<T*>(operands->Table<T>::cases)[thread_index()] = operand;
}

// One thread for each operand of a table.
extern "C" __global__ void draw(Operands* operands, u32 seed) {
    const u32 index = thread_index(), pass = index / 4 / THREADS;
    const u64 round = u64(seed) << 32;
    constexpr Style styles[] = {ANY_BITS, MODEL, NEIGHBOURS, EDGES, ANY_BITS, MODEL, NEIGHBOURS, ANY_BITS};
    Draw next = {styles[pass / 2 % 8], u32(noise(1, round + pass)), round + 64 * index};

    store(operands, next.integer());
    store(operands, as<float>(next.packed<8, 23>()));
    store(operands, as<double>(next.number<11, 52>()));
    store(operands, F16x2{next.packed<5, 10>()});
    store(operands, BF16x2{next.packed<8, 7>()});
    store(operands, E4M3x4{next.packed<4, 3>()});
}
