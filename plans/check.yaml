name: check
description: State, every unit, memory bandwidth and the node's links, in seconds. For the gap between two jobs.
cold: true
sample_hz: 20
phases:
  - workload: fma
    dtype: [fp64, fp32, fp16, bf16]
    duration: 0.3s
  - workload: stream
    op: triad
    duration: 0.4s
  # By now the PCIe link has left its idle speed.
  - workload: pcie
    direction: [h2d, d2h]
    schedule: staggered
    duration: 0.1s
  - workload: p2p
    direction: both
    rounds: 3
    duration: 0.1s
  - workload: allreduce
    scope: node
    duration: 0.5s
  - workload: tensor
    dtype: [fp64, int8, tf32, fp8, bf16, fp16]
    duration: 0.5s
  - workload: instructions
    duration: 1.5s
