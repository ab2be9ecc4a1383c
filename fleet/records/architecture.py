"""What the loads of the plan `architecture` store, and which kernels have never run on their hardware."""

from fleet.records.steps import Params

LATENCY, CACHE, PIPELINE = "latency", "cache", "pipeline"
SPARSE, SPARSE_GEMM, DECOMPRESS = "sparse", "sparse-gemm", "decompress"

# The compute capabilities on which each has given right answers. Anywhere else it can fail no GPU.
HAS_RUN_ON: dict[str, tuple[str, ...]] = {
    LATENCY: ("9.0",),
    CACHE: ("9.0",),
    PIPELINE: ("9.0",),
    SPARSE: ("9.0",),
    SPARSE_GEMM: ("9.0",),
    DECOMPRESS: ("9.0",),
}
ARCHITECTURE_LOADS = tuple(HAS_RUN_ON)

NEVER_RUN = "compiled, never run"

NARROW = ("fp6", "fp4")
TCGEN05, BLOCK_SCALED = ("10.0",), ("12.0", "12.1")  # where Blackwell's two sets of kernels are used

# Metrics beside the primary one. Those with an `x` are by bytes of working set, or by SM.
BY_SIZE, L2_BY_SM, ATOMIC_BY_SM = "latency", "L2 latency", "L2 atomic latency"
SHARED_LATENCY, TENSOR_MEMORY_LATENCY = "shared memory latency", "tensor memory latency"
STATED_L2, RATIO = "L2 size as the device states it", "compression ratio"
CYCLES, PER_CLOCK = "cycles", "op/clock/SM"

# `pipeline` stores "mma.sync m16n8k16: latency", and by warps "mma.sync m16n8k16: 4 in flight".
AFTER_INSTRUCTION = ": "


def uses_blackwell_kernel(dtype: str, capability: str | None) -> bool:
    """Of the workload `tensor`."""
    return dtype in NARROW or (capability in TCGEN05 and dtype != "fp64")


def never_run(workload: str, params: Params, capability: str | None) -> bool:
    if workload == "tensor":
        return uses_blackwell_kernel(str(params.get("dtype")), capability)
    return workload in HAS_RUN_ON and capability not in HAS_RUN_ON[workload]
