name: thermal
description: Who heats whom, and how well each GPU is cooled. 4.7 minutes for 8 GPUs, 8.9 for 16.
sample_hz: 10
phases:
  - workload: idle
    duration: 5s
  - workload: tensor
    dtype: fp16       # every architecture since Volta has it
    schedule: coded
    duration: 16s     # of one pattern
  # The rate of `tensor` is not judged on a B200, so this step judges the speed. It lasts until the GPUs are
  # warm, and so also shows what the slowest of them costs.
  - workload: gemm
    dtype: fp16
    duration: 18s
