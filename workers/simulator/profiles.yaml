# What the simulator adds to `fleet/hardware` for each chassis. The fields are explained in profiles.py.
#
# "Paper" is Špeťko et al. 2021, on the DGX-2 and the DGX A100. "Measured" is one H100 80GB HBM3 with
# driver 580. "Assumed" is a plausible figure that nothing was checked against, as is all without a note.
#
# A load is one operating point of an average chip at 60 °C: its sustained rate, at this SM clock (the
# boost clock if none is given) and this power. It is looked up by workload and then by the unit that
# bounds it, each with its kind and then without. null: the GPU has no such unit.

dgx-2:
  board: {model: Tesla V100-SXM3-32GB, memory_mib: 32768, memory_bus_bits: 4096, memory_mhz: 958, pcie_gen: 3,
          driver: "550.163.01", cuda_driver: "12.4", power_average_s: 0.1}
  silicon:
    least_mhz: 135
    step_mhz: 7.5
    volts: {135: 0.715, 1057: 0.715, 1597: 1.05}  # fitted to the paper's section 3.3
    board_w: 36
    leakage_w: 26
    leakage_fold_k: 35
    context_w: 14
    spread: 0.06  # fitted to the paper's figure 5
    overshoot: 0.02
  cooling:  # fitted to the paper's 57 and 72 °C
    inlet_c: 30.6
    k_per_w: 0.07
    hot_factor: 1.21
    die_share: 0.5
    die_lag_s: 1.0
    sink_lag_s: 14
    coupling_k_per_w: 0.028
    air_lag_s: 8
    throttle_c: 83
    slowdown_c: 87
  fabric: {p2p_latency_us: 2.45, ports: 8, port_gbit_s: 100}  # paper, table 4 and section 1.1
  curves:  # paper, figures 10 and 12: a plateau, then stairs
    memory: {0: 0, 675: 0.72, 780: 0.74, 795: 0.82, 885: 0.83, 900: 0.9, 990: 0.91, 1005: 0.98, 1597: 1}
    nvlink: {0: 0, 675: 0.62, 840: 0.64, 855: 0.76, 990: 0.77, 1005: 0.86, 1125: 0.87, 1140: 1}
  loads:
    # Rates: paper, tables 2 to 4. Powers: its GFLOP/s per watt and its savings, section 3.3.
    fma fp64: {rate: 8.1765, power_w: 333}
    fma fp32: {rate: 16.353, power_w: 305}
    fma fp16: {rate: 32.7038, power_w: 298}
    tensor: {rate: 130.7928, power_w: 335}
    memory copy: {rate: 825.47, power_w: 235, uncore_w: 70}
    memory scale: {rate: 826.52, power_w: 235, uncore_w: 70}
    memory: {rate: 873, power_w: 242, uncore_w: 73}
    nvlink: {rate: 145.16, power_w: 112, uncore_w: 10}
    nvlink both: {rate: 266.46, power_w: 125, uncore_w: 18}
    # Assumed.
    gemm fp64: {rate: 7.4, mhz: 1530, power_w: 350}
    gemm fp32: {rate: 14.6, mhz: 1500, power_w: 350}
    gemm: {rate: 101, mhz: 1410, power_w: 350}
    burn: {rate: 101, mhz: 1410, power_w: 350}
    memtest: {rate: 780, power_w: 230, uncore_w: 62}
    pcie: {rate: 11.6, power_w: 80}
    pcie both: {rate: 20.5, power_w: 82}
    allreduce: {rate: 122, power_w: 140, uncore_w: 20}
    allreduce across: {rate: 86, power_w: 125, uncore_w: 15}

dgx-a100:
  board: {model: NVIDIA A100-SXM4-40GB, memory_mib: 40960, memory_bus_bits: 5120, memory_mhz: 1215, pcie_gen: 4,
          power_average_s: 0.1}
  silicon:
    least_mhz: 210
    step_mhz: 15
    volts: {210: 0.725, 1035: 0.725, 1260: 0.86, 1410: 1.03}  # fitted to the paper's section 3.3
    board_w: 46
    leakage_w: 22
    leakage_fold_k: 40
    context_w: 10
    spread: 0.055  # fitted to the paper's figure 7
    overshoot: 0.03  # paper: 410 W for a moment
  cooling:  # fitted to the paper's 67 and 77 °C
    inlet_c: 33
    k_per_w: 0.078
    hot_factor: 1.21
    die_share: 0.55
    die_lag_s: 0.8
    sink_lag_s: 12
    coupling_k_per_w: 0.0098
    air_lag_s: 8
    throttle_c: 85
    slowdown_c: 89
  fabric: {p2p_latency_us: 3.65, ports: 8, port_gbit_s: 200}  # paper, table 4 and section 1.2
  curves:  # paper, figures 11 and 13
    memory: {0: 0, 600: 0.9, 690: 0.98, 945: 1}
    nvlink: {0: 0, 1260: 0.9, 1410: 1}
  loads:
    # Rates: paper, tables 2 to 4. Powers: its GFLOP/s per watt and its savings, section 3.3.
    fma fp64: {rate: 9.715, power_w: 262, uncore_w: 14}
    fma fp32: {rate: 19.375, power_w: 255, uncore_w: 10}
    fma fp16: {rate: 75.654, mhz: 1380, power_w: 400, uncore_w: 20}
    fma bf16: {rate: 38.752, power_w: 280, uncore_w: 10}
    tensor fp64: {rate: 19.435, power_w: 308, uncore_w: 16}
    tensor: {rate: 310.3, power_w: 392, uncore_w: 12}
    memory copy: {rate: 1329.58, power_w: 250, uncore_w: 88}
    memory scale: {rate: 1327.59, power_w: 250, uncore_w: 88}
    memory: {rate: 1377, power_w: 256, uncore_w: 90}
    nvlink: {rate: 281, power_w: 125, uncore_w: 17}
    nvlink both: {rate: 531.17, power_w: 145, uncore_w: 30}
    # Assumed.
    tensor tf32: {rate: 155, power_w: 370, uncore_w: 12}
    tensor int8: {rate: 620, power_w: 380, uncore_w: 12}
    gemm fp64: {rate: 19.0, power_w: 360, uncore_w: 30}
    gemm fp32: {rate: 18.8, power_w: 350, uncore_w: 30}
    gemm tf32: {rate: 131, mhz: 1305, power_w: 400, uncore_w: 40}
    gemm int8: {rate: 510, mhz: 1305, power_w: 400, uncore_w: 40}
    gemm: {rate: 264, mhz: 1290, power_w: 400, uncore_w: 40}
    burn: {rate: 264, mhz: 1290, power_w: 400, uncore_w: 40}
    memtest: {rate: 1260, power_w: 245, uncore_w: 85}
    pcie: {rate: 24, power_w: 84}
    pcie both: {rate: 41, power_w: 88}
    allreduce: {rate: 232, power_w: 165, uncore_w: 30}
    allreduce across: {rate: 186, power_w: 150, uncore_w: 25}

dgx-h100: &h100
  board: {model: NVIDIA H100 80GB HBM3, memory_mib: 81559, memory_bus_bits: 5120, memory_mhz: 2619, pcie_gen: 5}
  silicon:
    least_mhz: 345
    step_mhz: 15
    volts: {345: 0.72, 1110: 0.72, 1980: 1.05}
    # Measured: 72 W idle and 120 W with a context, 0.3 W more per K, and 767 W just after a step.
    board_w: 57
    leakage_w: 24
    leakage_fold_k: 45
    context_w: 48.5
    overshoot: 0.11
    spread: 0.043  # makes rates at the power cap spread by 2%
  cooling:  # a cool slot is the measured step response; public 8-GPU logs have a half 8 to 12 K hotter
    inlet_c: 34
    k_per_w: 0.039
    hot_factor: 1.31
    hot_modules: [2, 4, 5, 7]
    die_share: 0.83
    die_lag_s: 0.23
    sink_lag_s: 10
    throttle_c: 86
    slowdown_c: 89
  fabric: {p2p_latency_us: 2.3, ports: 8, port_gbit_s: 400}
  curves:
    memory: {0: 0, 900: 0.8, 1200: 0.98, 1980: 1}
  loads:
    # Measured. A clock at the cap follows from the sustained rate and the measured rate per clock.
    fma fp64: {rate: 33.3, power_w: 676}
    fma fp32: {rate: 66.3, power_w: 520}
    fma fp16: {rate: 132.2, power_w: 673}
    fma bf16: {rate: 132.2, power_w: 630}
    tensor fp64: {rate: 65.6, mhz: 1947, power_w: 700}
    tensor fp16 mandelbrot: {rate: 522, mhz: 1757, power_w: 700}  # these two on an H200; the power is assumed
    tensor fp64 mandelbrot: {rate: 60.9, mhz: 1924, power_w: 700}
    tensor tf32: {rate: 451, mhz: 1669, power_w: 700}
    tensor fp16: {rate: 851, mhz: 1575, power_w: 700}
    tensor fp8: {rate: 1719, mhz: 1590, power_w: 700}
    tensor int8: {rate: 1908, mhz: 1765, power_w: 700}
    tensor: {rate: 882, mhz: 1632, power_w: 700}
    burn: {rate: 622, mhz: 1445, power_w: 700, uncore_w: 60}
    # The same, but how the power splits between the SMs and the memory is assumed.
    gemm fp64: {rate: 53.5, mhz: 1663, power_w: 700, uncore_w: 60}
    gemm fp32: {rate: 50.5, mhz: 1960, power_w: 700, uncore_w: 40}
    gemm tf32: {rate: 364, mhz: 1435, power_w: 700, uncore_w: 60}
    gemm fp16: {rate: 659, mhz: 1305, power_w: 700, uncore_w: 60}
    gemm fp8: {rate: 1298, mhz: 1299, power_w: 700, uncore_w: 60}
    gemm int8: {rate: 1224, mhz: 1218, power_w: 700, uncore_w: 60}
    gemm: {rate: 689, mhz: 1365, power_w: 700, uncore_w: 60}
    memory copy: {rate: 3060, power_w: 493, uncore_w: 200}
    memory scale: {rate: 3060, power_w: 493, uncore_w: 200}
    memory: {rate: 3090, power_w: 510, uncore_w: 205}
    memtest random: {rate: 3038, power_w: 616, uncore_w: 200}
    memtest: {rate: 3038, power_w: 438, uncore_w: 170}
    pcie: {rate: 50.5, power_w: 135}  # the middle of 46 to 55 on several hosts
    pcie both: {rate: 86, power_w: 139}
    # Assumed.
    nvlink: {rate: 390, power_w: 190, uncore_w: 35}
    nvlink both: {rate: 770, power_w: 230, uncore_w: 65}
    allreduce: {rate: 470, power_w: 280, uncore_w: 70}
    allreduce across: {rate: 375, power_w: 250, uncore_w: 60}

hgx-h100: *h100  # the same board in another maker's server

dgx-b200: &b200  # assumed throughout: the H100, scaled to the published limits
  board: {model: NVIDIA B200, memory_mib: 183359, memory_bus_bits: 7680, memory_mhz: 3996, pcie_gen: 5}
  silicon:
    least_mhz: 120
    step_mhz: 7.5
    volts: {120: 0.72, 1110: 0.72, 1965: 1.05}
    board_w: 115
    leakage_w: 42
    leakage_fold_k: 45
    context_w: 55
    spread: 0.043
    overshoot: 0.11
  cooling:
    inlet_c: 30
    k_per_w: 0.033
    hot_factor: 1.28
    hot_modules: [1, 3, 6, 8]
    die_share: 0.8
    die_lag_s: 0.3
    sink_lag_s: 12
    throttle_c: 87
    slowdown_c: 90
  fabric: {p2p_latency_us: 2.2, ports: 8, port_gbit_s: 400}
  curves:
    memory: {0: 0, 900: 0.8, 1200: 0.98, 1965: 1}
  loads: &b200_loads
    fma fp64: {rate: 37.0, power_w: 600}
    fma fp32: {rate: 73.8, power_w: 680}
    fma: {rate: 147, power_w: 640}
    tensor fp64: {rate: 37.0, power_w: 520}
    tensor fp16 mandelbrot: {rate: 650, power_w: 850}
    tensor tf32: {rate: 1010, mhz: 1680, power_w: 1000}
    tensor fp8: {rate: 3900, mhz: 1620, power_w: 1000}
    tensor fp6: {rate: 4000, mhz: 1660, power_w: 1000}
    tensor fp4: {rate: 7700, mhz: 1600, power_w: 1000}
    tensor int8: {rate: 4100, mhz: 1700, power_w: 1000}
    tensor: {rate: 1940, mhz: 1610, power_w: 1000}
    gemm fp64: {rate: 35.5, power_w: 720, uncore_w: 80}
    gemm fp32: {rate: 64, power_w: 860, uncore_w: 60}
    gemm tf32: {rate: 740, mhz: 1380, power_w: 1000, uncore_w: 90}
    gemm fp8: {rate: 2800, mhz: 1300, power_w: 1000, uncore_w: 90}
    gemm fp4: {rate: 5300, mhz: 1280, power_w: 1000, uncore_w: 90}
    gemm int8: {rate: 2950, mhz: 1380, power_w: 1000, uncore_w: 90}
    gemm: {rate: 1420, mhz: 1300, power_w: 1000, uncore_w: 90}
    burn: {rate: 1420, mhz: 1300, power_w: 1000, uncore_w: 90}
    memory: {rate: 6900, power_w: 780, uncore_w: 350}
    memtest: {rate: 6400, power_w: 750, uncore_w: 335}
    pcie: {rate: 50.5, power_w: 220}
    pcie both: {rate: 92, power_w: 226}
    nvlink: {rate: 770, power_w: 300, uncore_w: 55}
    nvlink both: {rate: 1530, power_w: 360, uncore_w: 100}
    allreduce: {rate: 830, power_w: 420, uncore_w: 110}
    allreduce across: {rate: 380, power_w: 340, uncore_w: 70}

nvl72:  # assumed throughout: the B200's rates, in water-cooled trays of four with a port for each GPU
  <<: *b200
  board: {model: NVIDIA GB200, memory_mib: 189471, memory_bus_bits: 7936, memory_mhz: 3996, pcie_gen: 5}
  cooling: {inlet_c: 30, k_per_w: 0.028, die_share: 0.85, die_lag_s: 0.3, sink_lag_s: 5, throttle_c: 87, slowdown_c: 90}
  fabric: {p2p_latency_us: 2.2, ports: 4, port_gbit_s: 400, trays: 18}
  loads:
    <<: *b200_loads
    allreduce: {rate: 680, power_w: 420, uncore_w: 110}
    allreduce across: {rate: 188, power_w: 340, uncore_w: 70}

dgx-spark:
  # Users' reports: NVML gives no memory figures, power limit or ECC, and PCIe shows as Gen 1 x1.
  board: {model: NVIDIA GB10, pcie_gen: 1, pcie_width: 1}
  silicon:
    least_mhz: 208
    step_mhz: 13
    boost_mhz: 2398  # a published CUTLASS sweep on two GB10: 2294 to 2398 MHz, and no throttling
    volts: {208: 0.7, 1400: 0.7, 3003: 1.1}
    board_w: 3
    leakage_w: 3
    leakage_fold_k: 40
    context_w: 10
    spread: 0.02
    overshoot: 0
  cooling:  # the same sweep: 42 °C at a cool start, 62 to 65 °C at 68 W
    inlet_c: 40
    k_per_w: 0.345
    die_share: 0.5
    die_lag_s: 1.0
    sink_lag_s: 45
    throttle_c: 92
    slowdown_c: 96
  fabric: {ports: 1, port_gbit_s: 200}
  curves:
    memory: {0: 0, 800: 0.85, 1200: 1}
  loads:
    # The power of a tensor-core GEMM is the sweep's. All rates, and the other powers, are assumed.
    fma fp64: {rate: 0.46, power_w: 24}
    fma: {rate: 29, power_w: 55}
    tensor fp64: {rate: 0.44, power_w: 24}
    tensor tf32: {rate: 58, power_w: 66}
    tensor fp8: {rate: 232, power_w: 68}
    tensor fp6: {rate: 232, power_w: 66}
    tensor fp4: {rate: 464, power_w: 68}
    tensor int8: {rate: 232, power_w: 64}
    tensor: {rate: 116, power_w: 68}
    gemm fp64: {rate: 0.41, power_w: 25}
    gemm fp32: {rate: 19, power_w: 60}
    gemm tf32: {rate: 42, power_w: 68}
    gemm fp8: {rate: 185, power_w: 68}
    gemm fp4: {rate: 340, power_w: 68}
    gemm int8: {rate: 170, power_w: 68}
    gemm: {rate: 92, power_w: 68}
    burn: {rate: 92, power_w: 77}
    memory: {rate: 232, power_w: 32, uncore_w: 8}
    memtest: {rate: 215, power_w: 31, uncore_w: 8}
    pcie: {rate: 55, power_w: 16}
    pcie both: {rate: 100, power_w: 17}
    allreduce across: {rate: 22, power_w: 20}

pcie-l40s:  # assumed throughout, within the limits of the data sheet
  board: {model: NVIDIA L40S, memory_mib: 46068, memory_bus_bits: 384, memory_mhz: 9001, pcie_gen: 4, module_id: 1}
  silicon:
    least_mhz: 210
    step_mhz: 15
    volts: {210: 0.72, 1200: 0.72, 2520: 1.03}
    board_w: 26
    leakage_w: 16
    leakage_fold_k: 45
    context_w: 42
    spread: 0.043
    overshoot: 0.05
  cooling:
    inlet_c: 26
    k_per_w: 0.105
    hot_factor: 1.22
    hot_places: [2, 3, 4, 5]
    die_share: 0.5
    die_lag_s: 0.8
    sink_lag_s: 14
    throttle_c: 88
    slowdown_c: 92
  fabric: {p2p_latency_us: 1.6, across_sockets: 0.55, ports: 2, port_gbit_s: 200}
  curves:
    memory: {0: 0, 900: 0.8, 1300: 0.98, 2520: 1}
  loads:
    fma fp64: {rate: 1.41, power_w: 125}
    fma: {rate: 88, power_w: 325}
    tensor fp64: null
    tensor tf32: {rate: 160, mhz: 2220, power_w: 350}
    tensor fp8: {rate: 630, mhz: 2175, power_w: 350}
    tensor int8: {rate: 660, mhz: 2280, power_w: 350}
    tensor: {rate: 315, mhz: 2175, power_w: 350}
    gemm fp64: {rate: 1.25, power_w: 130, uncore_w: 10}
    gemm fp32: {rate: 49, mhz: 2025, power_w: 350, uncore_w: 40}
    gemm tf32: {rate: 112, mhz: 1830, power_w: 350, uncore_w: 45}
    gemm fp8: {rate: 440, mhz: 1755, power_w: 350, uncore_w: 45}
    gemm int8: {rate: 460, mhz: 1830, power_w: 350, uncore_w: 45}
    gemm: {rate: 230, mhz: 1770, power_w: 350, uncore_w: 45}
    burn: {rate: 230, mhz: 1770, power_w: 350, uncore_w: 45}
    memory: {rate: 720, power_w: 255, uncore_w: 105}
    memtest: {rate: 680, power_w: 245, uncore_w: 100}
    pcie: {rate: 24, power_w: 92}
    pcie both: {rate: 41, power_w: 96}
    # Peers are reached over PCIe. These are the rates within one socket.
    nvlink: {rate: 25, power_w: 94}
    nvlink both: {rate: 48, power_w: 99}
    allreduce: {rate: 21, power_w: 115, uncore_w: 8}
    allreduce across: {rate: 10, power_w: 108, uncore_w: 6}
