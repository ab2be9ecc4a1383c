name: generation
description: The plans peaks, architecture and models in one, with shorter loads. Needs the extras of those.
phases:
  - {workload: fma, dtype: [fp64, fp32, fp16, bf16], duration: 2s}
  - {workload: stream, op: [copy, scale, add, triad], duration: 2s}
  - {workload: tensor, dtype: [fp64, tf32, fp16, bf16, fp8, int8, fp6, fp4], duration: 3s}
  - {workload: gemm, dtype: [fp64, fp32, tf32, fp16, bf16, fp8, int8, fp4], duration: 3s}

  - {workload: latency, duration: 1s}
  - {workload: cache, level: [shared, l1, l2, tmem], duration: 1s}
  - {workload: pipeline, dtype: [fp32, tf32, fp16, fp8, fp6, fp4], duration: 1s}
  - {workload: sparse, dtype: [bf16, fp8], duration: 3s}
  - {workload: sparse-gemm, dtype: bf16, duration: 3s}
  - {workload: decompress, format: [lz4, snappy, deflate, gdeflate, zstd, ans, bitcomp], duration: 1s}
  - {workload: decompress, format: [lz4, zstd], data: [random, repetitive], duration: 1s}
  - {workload: decompress, format: [lz4, zstd], chunk_kib: [32, 128, 256], duration: 1s}

  - {workload: resnet50, batch: 256, duration: 4s}
  - {workload: gpt, batch: 8, duration: 6s}
  - {workload: prefill, dtype: [bf16, fp8], batch: [1, 8, 32], duration: 5s}
  - {workload: decode, dtype: [bf16, fp8], batch: [1, 8, 32], duration: 3s}
