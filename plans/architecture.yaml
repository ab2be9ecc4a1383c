name: architecture
description: A GPU generation from its caches to its tensor cores. Needs the extras for cuSPARSELt and nvCOMP.
phases:
  - workload: latency
    duration: 1s
  - workload: cache
    level: [shared, l1, l2, tmem]
    duration: 1s
  - workload: stream
    op: copy
    duration: 2s
  - workload: pipeline
    dtype: [fp32, tf32, fp16, fp8, fp6, fp4]
    duration: 1s
  - workload: decompress
    format: [lz4, snappy, deflate, gdeflate, zstd, ans, bitcomp]
    duration: 1s
  - workload: decompress
    format: [lz4, zstd]
    data: [random, repetitive]
    duration: 1s
  - workload: decompress
    format: [lz4, zstd]
    chunk_kib: [32, 128, 256]
    duration: 1s
  - workload: tensor
    dtype: [bf16, fp16, fp8, fp6, fp4]
    duration: 4s
  - workload: gemm
    dtype: fp16       # a V100 has no bf16, so this is what judges it
    duration: 3s
  - workload: gemm
    dtype: [bf16, fp8, fp4]
    duration: 4s
  # These come last, because any other load after them has to wait for new workers.
  - workload: sparse
    dtype: [bf16, fp8]
    duration: 4s
  - workload: sparse-gemm
    dtype: bf16
    duration: 4s
