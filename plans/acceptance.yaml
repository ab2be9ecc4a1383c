name: acceptance
description: Every unit, memory, links and a burn, with one verdict. For a new or repaired machine.
# From the coolest load to the hottest, with rests, so that the heat of one phase does not slow the next.
phases:
  - workload: idle
    duration: 5s
  - workload: pcie
    direction: [h2d, d2h, both]
    schedule: [staggered, together]
    duration: 1s
  - workload: p2p
    direction: [one-way, both]
    duration: 1s
  - workload: allreduce
    scope: [node, pairs, all]
    duration: 3s
  - workload: stream
    op: [copy, scale, add, triad]
    duration: 3s
  - workload: memtest
    pattern: [address, inversion, random]
    duration: 15s
  - workload: fma
    dtype: [fp64, fp32, fp16, bf16]
    duration: 4s
    rest: 1s
  - workload: gemm
    dtype: [fp64, fp32, tf32, fp16, bf16, fp8, int8]
    duration: 6s
    rest: 2s
  - workload: tensor
    dtype: [fp64, tf32, fp16, bf16, fp8, int8]
    duration: 6s
    rest: 2s
  - workload: burn
    duration: 3 min
  # With no rest before it, since some chips compute wrongly only when they are hot.
  - workload: instructions
    duration: 20s
  # These test the links while those are warm.
  - workload: [allgather, reducescatter, alltoall]
    scope: node
    duration: 2s
  - workload: allreduce
    scope: [domain, rail]
    duration: 2s
