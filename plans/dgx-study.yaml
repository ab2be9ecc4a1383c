name: dgx-study
description: All tables and figures of the DGX-2 and DGX A100 paper. Needs root and --allow-clock-changes, or --skip-clock-changes.
# Špeťko et al. 2021. docs/dgx-study.md says where each table and figure appears.
study: dgx
sample_hz: 100
phases:
  - workload: idle
    duration: 10s

  # Figures 4 and 6: one GPU after another.
  - workload: tensor
    dtype: fp16
    method: mandelbrot
    schedule: staggered
    duration: 30s
    rest: 15s
  - workload: fma
    dtype: fp16       # half2
    schedule: staggered
    duration: 30s
    rest: 15s

  # Table 2, and figures 5 and 7: all GPUs at once.
  - workload: fma
    dtype: [fp64, fp32, fp16, bf16]
    duration: steady
    max_duration: 2 min
    rest: 15s
  - workload: tensor
    dtype: [fp16, fp64]
    method: mandelbrot
    duration: steady
    max_duration: 2 min
    rest: 15s

  # Tables 3 and 4.
  - workload: stream
    op: [copy, scale, add, triad]
    duration: 4s
  - workload: p2p
    direction: [one-way, both]
    sm_clock_mhz: default     # this changes nothing, and has the receiver's power measured too
    duration: 2s

  # Figures 8 and 9. Leakage grows with temperature, so the GPUs are warmed first.
  - workload: fma
    dtype: fp64
    duration: 20s
  - workload: fma
    dtype: [fp64, fp32, fp16, bf16]
    # A GPU takes its nearest clock, and leaves out the steps above its highest. The paper's A100 has 'step 15'.
    sm_clock_mhz: &staircase [default, 2055-675 step 30]
    duration: 4s
  - workload: tensor
    dtype: [fp16, fp64]
    method: mandelbrot
    sm_clock_mhz: *staircase
    duration: 4s

  # Figures 10 and 11.
  - workload: stream
    op: [copy, scale, add, triad]
    sm_clock_mhz: *staircase
    duration: 4s

  # Figures 12 and 13. In one round, each GPU either sends or receives.
  - workload: p2p
    rounds: 1
    sm_clock_mhz: *staircase
    duration: 4s
