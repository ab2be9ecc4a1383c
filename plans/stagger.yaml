name: stagger
description: One GPU after another, to see by eye which ones warm which.
# Figures 4 and 6 of Špeťko et al. 2021. `thermal` gives the same as numbers, in less time.
phases:
  - workload: idle
    duration: 20s
  - workload: tensor
    dtype: fp16
    schedule: staggered
    duration: 60s
    rest: 30s
  # On a B200, `tensor` judges no GPU. This does.
  - workload: gemm
    dtype: fp16
    duration: 3s
