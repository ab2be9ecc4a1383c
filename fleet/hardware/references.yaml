# What a healthy GPU of each model delivers, by workload and its word.
#   rate       sustained, in the workload's unit, at the default power limit
#   per_clock  share of the architecture's limit per clock
#   clock_mhz  where the load runs at the power cap; otherwise it runs at the highest clock
#   room       how far below `rate` a healthy GPU may lie before the thresholds even start to count;
#              `per_clock_room` is the same for `per_clock`
#   ranks      of a collective: a whole board with NVSwitches, at 256 MiB. Its rate is what published runs of
#              nccl-tests reach, and was not measured for this project
# A load that ends in `cold` was measured by the plan `check`. Without such a line, the sustained one applies.
# Room is wide at the power cap, where chip, cooling and data set the clock, and wider still where the
# figure comes from other people's code.
- models: [NVIDIA H100 80GB HBM3]
  source: measured on one H100 80GB HBM3 at 700 W; peer copies from NVIDIA's data sheet
  loaded_clock_mhz: 1370
  loads:
    <<: &hopper
      fma fp64: {rate: 33.3, room: 0.04, per_clock: 0.997, per_clock_room: 0.015}
      fma fp32: {rate: 66.3, room: 0.04, per_clock: 0.991, per_clock_room: 0.015}
      fma fp16: {rate: 132.2, room: 0.05, per_clock: 0.988, per_clock_room: 0.015}
      fma bf16: {rate: 132.2, room: 0.05, per_clock: 0.988, per_clock_room: 0.015}
      tensor fp64: {rate: 66.1, room: 0.08, per_clock: 0.998, per_clock_room: 0.02}
      # These two were measured on the H200 alone.
      tensor fp16 mandelbrot: {rate: 522, clock_mhz: 1757, room: 0.12, per_clock: 0.549, per_clock_room: 0.08}
      tensor fp64 mandelbrot: {rate: 60.9, clock_mhz: 1924, room: 0.12, per_clock: 0.936, per_clock_room: 0.05}
      p2p one-way: {rate: 450, room: 0.30}
      p2p both: {rate: 900, room: 0.35}
      allreduce node: {rate: 425, ranks: 8}
    tensor fp16: {rate: 851, clock_mhz: 1574, room: 0.10, per_clock: 1.0, per_clock_room: 0.02}
    tensor bf16: {rate: 882, clock_mhz: 1631, room: 0.10, per_clock: 1.0, per_clock_room: 0.02}
    tensor tf32: {rate: 451, clock_mhz: 1668, room: 0.10, per_clock: 1.0, per_clock_room: 0.02}
    tensor fp8: {rate: 1719, clock_mhz: 1590, room: 0.10, per_clock: 1.0, per_clock_room: 0.02}
    tensor int8: {rate: 1908, clock_mhz: 1764, room: 0.12, per_clock: 1.0, per_clock_room: 0.02}
    tensor fp16 cold: {rate: 848, clock_mhz: 1569, room: 0.10, per_clock: 1.0, per_clock_room: 0.02}
    tensor bf16 cold: {rate: 876, clock_mhz: 1622, room: 0.10, per_clock: 1.0, per_clock_room: 0.02}
    tensor tf32 cold: {rate: 472, clock_mhz: 1748, room: 0.12, per_clock: 1.0, per_clock_room: 0.02}
    tensor fp8 cold: {rate: 1706, clock_mhz: 1580, room: 0.10, per_clock: 1.0, per_clock_room: 0.02}
    tensor int8 cold: {rate: 1934, clock_mhz: 1790, room: 0.12, per_clock: 1.0, per_clock_room: 0.02}
    gemm bf16: {rate: 689, clock_mhz: 1370, room: 0.10}
    gemm fp16: {rate: 659, clock_mhz: 1370, room: 0.10}
    gemm fp8: {rate: 1298, clock_mhz: 1370, room: 0.12}
    gemm tf32: {rate: 364, clock_mhz: 1370, room: 0.12}
    gemm fp64: {rate: 53.5, room: 0.10}
    gemm fp32: {rate: 50.5, room: 0.10}
    stream copy: {rate: 3060, room: 0.03}
    stream scale: {rate: 3060, room: 0.03}
    stream add: {rate: 3090, room: 0.03}
    stream triad: {rate: 3090, room: 0.03}
    memtest address: {rate: 3041, room: 0.05}
    memtest inversion: {rate: 3041, room: 0.05}
    memtest random: {rate: 3042, room: 0.08}

- models: [NVIDIA H200]
  source: measured on one H200 at 700 W; peer copies from NVIDIA's data sheet
  loaded_clock_mhz: 1370
  loads:
    <<: *hopper
    tensor fp16: {rate: 826, clock_mhz: 1528, room: 0.10, per_clock: 1.0, per_clock_room: 0.02}
    tensor bf16: {rate: 859, clock_mhz: 1589, room: 0.10, per_clock: 1.0, per_clock_room: 0.02}
    tensor tf32: {rate: 442, clock_mhz: 1635, room: 0.10, per_clock: 1.0, per_clock_room: 0.02}
    tensor fp8: {rate: 1687, clock_mhz: 1560, room: 0.10, per_clock: 1.0, per_clock_room: 0.02}
    tensor int8: {rate: 1872, clock_mhz: 1731, room: 0.12, per_clock: 1.0, per_clock_room: 0.02}
    tensor fp16 cold: {rate: 828, clock_mhz: 1533, room: 0.10, per_clock: 1.0, per_clock_room: 0.02}
    tensor bf16 cold: {rate: 871, clock_mhz: 1613, room: 0.10, per_clock: 1.0, per_clock_room: 0.02}
    tensor tf32 cold: {rate: 469, clock_mhz: 1740, room: 0.12, per_clock: 1.0, per_clock_room: 0.02}
    tensor fp8 cold: {rate: 1696, clock_mhz: 1574, room: 0.10, per_clock: 1.0, per_clock_room: 0.02}
    tensor int8 cold: {rate: 1907, clock_mhz: 1769, room: 0.12, per_clock: 1.0, per_clock_room: 0.02}
    gemm bf16: {rate: 678, clock_mhz: 1370, room: 0.10}
    gemm fp16: {rate: 643, clock_mhz: 1370, room: 0.10}
    gemm fp8: {rate: 1304, clock_mhz: 1370, room: 0.12}
    gemm tf32: {rate: 348, clock_mhz: 1370, room: 0.12}
    gemm fp64: {rate: 53.1, room: 0.10}
    gemm fp32: {rate: 50.2, room: 0.10}
    stream copy: {rate: 4270, room: 0.04}
    stream scale: {rate: 4270, room: 0.04}
    stream add: {rate: 4390, room: 0.04}
    stream triad: {rate: 4390, room: 0.04}
    memtest address: {rate: 4260, room: 0.05}
    memtest inversion: {rate: 4260, room: 0.05}
    memtest random: {rate: 4210, room: 0.08}

- models: [NVIDIA A100-SXM4-40GB]
  source: Špeťko et al. 2021, tables 2 to 4 and figure 7
  loaded_clock_mhz: 1350
  loads:
    <<: &ampere
      fma fp64: {rate: 9.715, room: 0.04, per_clock: 0.997, per_clock_room: 0.02}
      fma fp32: {rate: 19.375, room: 0.04, per_clock: 0.994, per_clock_room: 0.02}
      fma fp16: {rate: 75.654, clock_mhz: 1380, room: 0.15}
      fma bf16: {rate: 38.752, room: 0.12}
      tensor fp16: {rate: 310.3, room: 0.18}
      tensor fp64: {rate: 19.435, room: 0.12}
      p2p one-way: {rate: 281.0, room: 0.12}
      p2p both: {rate: 531.17, room: 0.15}
      allreduce node: {rate: 214, ranks: 8}
    stream copy: {rate: 1329.58, room: 0.04}
    stream scale: {rate: 1327.59, room: 0.04}
    stream add: {rate: 1376.84, room: 0.04}
    stream triad: {rate: 1377.21, room: 0.04}

- models: [NVIDIA A100-SXM4-80GB]
  source: Špeťko et al. 2021, for the 40 GB model; memory scaled by the pin rate, 2039 over 1555 GB/s
  loaded_clock_mhz: 1350
  loads:
    <<: *ampere
    stream copy: {rate: 1743, room: 0.08}
    stream scale: {rate: 1741, room: 0.08}
    stream add: {rate: 1805, room: 0.08}
    stream triad: {rate: 1806, room: 0.08}

- models: [Tesla V100-SXM3-32GB]
  source: Špeťko et al. 2021, tables 2 to 4 and figure 5
  loaded_clock_mhz: 1575
  loads:
    fma fp64: {rate: 8.1765, room: 0.04, per_clock: 1.0, per_clock_room: 0.02}
    fma fp32: {rate: 16.353, room: 0.04, per_clock: 1.0, per_clock_room: 0.02}
    fma fp16: {rate: 32.7038, room: 0.12}
    tensor fp16: {rate: 130.79, room: 0.25}
    stream copy: {rate: 825.47, room: 0.04}
    stream scale: {rate: 826.52, room: 0.04}
    stream add: {rate: 873.63, room: 0.05}
    stream triad: {rate: 872.37, room: 0.05}
    p2p one-way: {rate: 145.16, room: 0.12}
    p2p both: {rate: 266.46, room: 0.15}

- models: [NVIDIA B200]
  source: >-
    the H100's share of the limit per clock, whose 128 FP32 lanes per SM it has, and the A100's share of the
    memory's pin rate (85%), which is the lowest of the models above; not checked on a device
  loads:
    fma fp32: {per_clock: 0.991, per_clock_room: 0.04}
    stream copy: &blackwell_stream {rate: 6520, room: 0.12}
    stream scale: *blackwell_stream
    stream add: *blackwell_stream
    stream triad: *blackwell_stream

- models: [NVIDIA GB10]
  source: the architecture's limit per clock from secondary tables; not checked on a device
  loads:
    fma fp32: {per_clock: 1.0, per_clock_room: 0.15}
