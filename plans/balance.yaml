name: balance
description: Moves watts from fast GPUs to slow ones, at 85% of the power limits. Needs root and --allow-clock-changes.
phases:
  # Rates are judged only at the limits in force, so this step finds a GPU that needs a repair and not watts.
  - workload: gemm
    dtype: fp16       # every architecture since Volta has it, and it reaches the power limit
    duration: 10s
  - workload: gemm
    dtype: fp16
    power_limit_w: balance
    budget_w: 85%
    duration: 20s     # of each of the eight steps
