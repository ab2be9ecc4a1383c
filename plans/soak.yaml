name: soak
description: Four hours of heat, instructions, memory patterns and power swings, for faults that take time to show.
sample_hz: 2
repeat: 12
phases:
  - workload: burn
    duration: 11 min
  - workload: instructions
    duration: 1 min
  - workload: memtest
    pattern: [address, inversion, random]
    duration: 1 min
  - workload: gemm
    dtype: [fp64, fp32, bf16]
    duration: 1 min
  # All GPUs swing between idle and full load at once. Tell the facility before you run it on many nodes.
  - workload: burn
    schedule: pulse
    period: [1s, 4s, 20s]
    duration: 1 min
