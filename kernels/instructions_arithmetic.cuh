// The classes of `instructions` that compute within one thread. Each function is one pass.
#pragma once

__device__ inline void fp32(Check& check) {
    const auto [a, b, c, d] = check.operands<float>();
    check(__fadd_rn(a, b));
    check(__fsub_rz(c, d));
    check(__fmul_rn(a, c));
    check(__fmul_ru(b, d));
    check(__fmaf_rn(a, b, c));
    check(__fmaf_rn(c, -d, a));
    check(__fmaf_rd(b, c, d));
    check(BINARY(float, "add.rn.ftz.f32", a, d));
    check(BINARY(float, "mul.rn.ftz.f32", b, c));
    check(TERNARY(float, "fma.rn.ftz.f32", d, a, b));
    check(TERNARY(float, "fma.rn.sat.f32", d, b, a));
}

__device__ inline void fp64(Check& check) {
    const auto [a, b, c, d] = check.operands<double>();
    check(__dadd_rn(a, b));
    check(__dmul_rn(c, d));
    check(__fma_rn(a, c, b));
    check(__fma_rz(b, d, -a));
    check(a < d ? b : c);
}

__device__ inline void fp16(Check& check) {
    const auto [a, b, c, d] = check.operands<F16x2>();
    check(BINARY(F16x2, "add.rn.f16x2", a, b));
    check(BINARY(F16x2, "mul.rn.f16x2", c, d));
    check(TERNARY(F16x2, "fma.rn.f16x2", a, c, d));
    check(TERNARY(F16x2, "fma.rn.f16x2", b, d, a));
    check(TERNARY(F16x2, "fma.rn.ftz.sat.f16x2", b, c, a));
    check(BINARY(F16x2, "set.lt.f16x2.f16x2", a, d));
#if __CUDA_ARCH__ >= 800
    check(BINARY(F16x2, "max.f16x2", b, c));
#endif
}

#if __CUDA_ARCH__ >= 800
__device__ inline void bf16(Check& check) {
    const auto [a, b, c, d] = check.operands<BF16x2>();
    check(TERNARY(BF16x2, "fma.rn.bf16x2", a, b, c));
    check(TERNARY(BF16x2, "fma.rn.bf16x2", c, d, a));
    check(TERNARY(BF16x2, "fma.rn.relu.bf16x2", b, d, c));
    check(BINARY(BF16x2, "min.bf16x2", a, d));
#if __CUDA_ARCH__ >= 900
    check(BINARY(BF16x2, "add.rn.bf16x2", b, c));
    check(BINARY(BF16x2, "mul.rn.bf16x2", a, c));
#endif
}
#endif

__device__ inline void integer(Check& check) {
    const auto [a, b, c, d] = check.operands<u32>();
    const u64 wide = u64(c) << 32 | d;
    check(a + b - c);
    check(a * b + c);
    check(__umulhi(a, d));
    check(u64(b) * c + wide);
    check(wide + (u64(a) << 32 | b));  // with a carry
    check(wide + (u64(a) << 4));       // as an address is worked out
    check(min(a, b));
    check(max(int(a + d), int(c)));
    check(abs(int(b)));
    check(__dp4a(a, b, c));
    check(a / (d | 1));
}

__device__ inline void logic(Check& check) {
    const auto [a, b, c, d] = check.operands<u32>();
    check((a & b) | (~a & c));
    check(a ^ c ^ d);
    check(a << b % 32);
    check(int(c) >> d % 32);
    check(__funnelshift_r(a, b, c));
    check((u64(a) << 32 | d) << b % 64);
    check(__byte_perm(a, b, c));
    check(__popc(a));
    check(__clz(b));
    check(__brev(c));
    check(PTX(u32, "bfe.s32 %0, %1, 0, %2;", a, d % 32));  // extends the sign
    check(PTX(u32, "bmsk.wrap.b32 %0, %1, %2;", b, c));
}

__device__ inline void conversions(Check& check) {
    const auto [a, b, c, d] = check.operands<float>();
    const double wide = check.operands<double>().a;
    const auto [i, j, k, l] = check.operands<u32>();
    check(__float2int_rn(a));
    check(__float2uint_rz(b));
    check(rintf(c));
    check(truncf(d));
    check(__int2float_rn(i));
    check(__uint2float_rn(j));
    check(__ull2float_ru(u64(k) << 32 | l));
    check(UNARY(u32, "cvt.sat.s16.s32", k) & 0xFFFF);
    check(double(a));
    check(__double2float_rn(wide));
    check(PTX(float, "{ .reg .f16 low, high; mov.b32 {low, high}, %1; cvt.f32.f16 %0, high; }", i));
    check(PTX(F16x2, "{ .reg .f16 half; cvt.rn.f16.f32 half, %1; mov.b32 %0, {half, half}; }", b));
#if __CUDA_ARCH__ >= 800
    check(BINARY(F16x2, "cvt.rn.f16x2.f32", a, c));
    check(BINARY(BF16x2, "cvt.rn.bf16x2.f32", a, b));
    check(BINARY(BF16x2, "cvt.rz.bf16x2.f32", c, d));
#endif
#if __CUDA_ARCH__ >= 890
    check(PTX(u32, "{ .reg .b16 one, other; cvt.rn.satfinite.e4m3x2.f32 one, %1, %2;"
                   "  cvt.rn.satfinite.e5m2x2.f32 other, %2, %1; mov.b32 %0, {one, other}; }", a, d));
    check(PTX(F16x2, "{ .reg .b16 low, high; mov.b32 {low, high}, %1; cvt.rn.f16x2.e4m3x2 %0, low; }", j));
#endif
}

__device__ inline void special_functions(Check& check) {
    const auto [a, b, c, d] = check.operands<float>();
    check(UNARY(float, "ex2.approx.ftz.f32", a));
    check(UNARY(float, "lg2.approx.ftz.f32", fabsf(b)));
    check(UNARY(float, "rcp.approx.ftz.f32", c));
    check(UNARY(float, "rsqrt.approx.ftz.f32", fabsf(d)));
    check(UNARY(float, "sqrt.approx.ftz.f32", fabsf(a)));
    check(UNARY(float, "sin.approx.ftz.f32", b));
    check(UNARY(float, "cos.approx.ftz.f32", c));
#if __CUDA_ARCH__ >= 750
    check(UNARY(float, "tanh.approx.f32", d));
    check(UNARY(F16x2, "ex2.approx.f16x2", check.operands<F16x2>().a));
#endif
    check(__fdiv_rn(a, b));  // tests its operands' range, and calls a subroutine for the hard ones
}

__device__ inline void comparisons(Check& check) {
    const auto [a, b, c, d] = check.operands<float>();
    const auto [i, j, k, l] = check.operands<u32>();
    check(a < b ? c : d);
    check(!(a >= c) && b != d ? i : j);  // true for NaN
    check(BINARY(float, "set.le.f32.f32", b, c));
    check(fmaxf(a, d));
    check(fminf(b, c));
    check(int(i) > int(j) ? k : l);
    check((u64(i) << 32 | j) >= (u64(k) << 32 | l) ? a : b);
    check((i < k) != (j < l) != (a > d) ? l : i);
    const u32 choices[] = {i, j, k, l};
#pragma unroll
    for (int bit = 0; bit < 7; ++bit) check(i & 1 << bit ? choices[bit % 4] : choices[(bit + 1) % 4]);  // as by a mask
    const bool holds[] = {a < b, b < c, c < d, d < a, i < j, j < k, k < l, l < i};
    u32 mask = l;  // and predicates as bits
#pragma unroll
    for (int bit = 0; bit < 8; ++bit) mask = holds[bit] ? mask | 1 << bit : mask & ~(1 << bit);
    check(mask);
}
