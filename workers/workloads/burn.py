"""The hottest load."""

from dataclasses import replace

import numpy as np

from fleet.records.steps import Task
from fleet.records.workloads import WorkloadInfo
from fleet.workers.cuda.compiler import Source
from fleet.workers.cuda.faults import Faults
from fleet.workers.cuda.job import Device, Job
from fleet.workers.cuda.memory import KIB
from fleet.workers.workloads import gemm, tensor
from fleet.workers.workloads.constant_power import ConstantPower
from fleet.workers.workloads.patterns import Pattern
from fleet.workers.workloads.spec import Demand, Number, Workload

# The GPUs on which our kernel is validated. Others use cuBLASLt, so that our bug is not taken for a fault.
VALIDATED = ("9.0",)

_SLAB_BYTES = 768 * KIB  # per SM and round: about 1 TB/s
_SLABS = 4096  # far more than the cache holds

TENSOR_AND_MEMORY = replace(
    tensor.variant("9.0", "fp16"), source=Source("wgmma.cu", {"FP16": 1, "BURN": _SLAB_BYTES}), threads=384
)


class TensorAndMemory(tensor.Tensor):
    """Loads the tensor cores and the memory at once."""

    def __init__(self, device: Device) -> None:
        self.memory, faults = device.allocate(_SLABS * _SLAB_BYTES), Faults(device, "word", "the memory read")
        Pattern(device).fill(self.memory)
        super().__init__(device, "fp16", TENSOR_AND_MEMORY, self.memory, np.uint32(_SLABS), faults.buffer)
        self.faults.append(faults)


def by_library(device: Device, short: bool) -> Job:
    """Return a burn through cuBLASLt. Its products have a large K, so checking each one costs little."""
    return gemm.Gemm(device, "fp16", gemm.SIZE // 2 if short else gemm.SIZE, 2 * gemm.SIZE, check_all=True)


def _build(device: Device, task: Task) -> Job:
    held = "power_w" in task.params
    job = TensorAndMemory(device) if device.capability in VALIDATED else by_library(device, short=held)
    return ConstantPower(device, job, float(task.params["power_w"])) if held else job


BURN = Workload(
    name="burn",
    summary="the hottest load, verified as it runs; held at `power_w` if that is given",
    parameters=(Number("power_w", 10, 5000, whole=False),),
    info=WorkloadInfo(kind="burn", full_clock=True),
    demand=lambda params: Demand("tensor", "fp16"),
    sources=lambda capability, params: [
        TENSOR_AND_MEMORY.source if capability in VALIDATED else gemm.SIGNATURE
    ],
    build=_build,
)
