name: check
description: State, every unit, memory bandwidth and the node's links, in seconds. For the gap between two jobs.
phases:
  - workload: pcie
    direction: [h2d, d2h]
    duration: 0.3s
  - workload: p2p
    direction: both
    duration: 0.1s
  - workload: allreduce
    scope: node
    duration: 0.5s
  - workload: stream
    op: triad
    duration: 0.4s
  - workload: fma
    dtype: [fp64, fp32, fp16, bf16]
    duration: 0.3s
  - workload: tensor
    dtype: [fp64, int8, tf32, fp8, bf16, fp16]
    duration: 0.5s
