name: quick
description: Every GPU at once, on the arithmetic units, the tensor cores, the memory, cuBLAS and every kind of instruction.
# No load is shorter than 2.6 s, from which its rate counts as sustained and compares with that of a longer run.
phases:
  - workload: idle
    duration: 2s
  - workload: fma
    dtype: [fp64, fp32, fp16, bf16]
    duration: 2.7s
  - workload: stream
    op: [copy, triad]
    duration: 2.7s
  - workload: gemm
    dtype: fp32
    duration: 3s  # on a small card, one such product takes 0.3 s
  - workload: gemm
    dtype: [fp16, bf16]
    duration: 2.7s
  - workload: tensor
    dtype: fp16
    duration: 4.2s
  - workload: tensor
    dtype: bf16
    duration: 3s
  - workload: instructions
    duration: 3s
