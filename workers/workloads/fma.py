"""The Mandelbrot iteration on the ordinary floating-point units."""

from functools import cache

import numpy as np

from fleet.records.steps import Task
from fleet.records.workloads import WorkloadInfo
from fleet.workers.backend import Summary
from fleet.workers.cuda.compiler import Source
from fleet.workers.cuda.faults import Faults, summarise
from fleet.workers.cuda.job import Device, Job
from fleet.workers.workloads import limits, orbits
from fleet.workers.workloads.dtypes import lacking
from fleet.workers.workloads.operands import checksum, numpy_type
from fleet.workers.workloads.spec import Choice, Demand, Workload

THREADS = 1024  # one block per SM. With half as many, FP16x2 reaches only 90% on Hopper.
LANES = 64  # threads with orbits of their own; the others repeat them
CHAINS = 8
ITERATIONS = 8192  # from one check to the next


def source(dtype: str) -> Source:
    shape = {"THREADS": THREADS, "LANES": LANES, "CHAINS": CHAINS, "ITERATIONS": ITERATIONS}
    return Source("fma.cu", {dtype.upper(): 1, **shape})


def _per_register(dtype: str) -> int:
    return 2 if dtype in ("fp16", "bf16") else 1


@cache
def _orbits(dtype: str) -> orbits.Orbits:
    return orbits.choose(numpy_type(dtype), LANES * _per_register(dtype), CHAINS, ITERATIONS)


class Fma(Job):
    def __init__(self, device: Device, task: Task) -> None:
        self._device, self._dtype = device, str(task.params["dtype"])
        self._kernel = device.kernel(source(self._dtype), "mandelbrot")
        self.work = 2 * _per_register(self._dtype) * CHAINS * ITERATIONS * THREADS * device.sm_count / 1e12
        known = _orbits(self._dtype)
        self.inputs = device.upload(np.vstack([known.c, known.start, known.end]))
        self._faults = Faults(device, "sm")
        answer = device.allocate(known.end.nbytes)
        self._kernel(device.sm_count, THREADS, self.inputs, np.uint32(1), answer, self._faults.buffer)
        self._checksum = checksum(device.download(answer, np.uint8))

    def enqueue(self, repeats: int) -> None:
        blocks = self._device.sm_count
        self._kernel(blocks, THREADS, self.inputs, np.uint32(repeats), None, self._faults.buffer)

    def finish(self) -> Summary:
        peaks = limits.arithmetic(self._device, "fma", self._dtype)
        return summarise(self._faults, checksum=self._checksum, kernel=f"fma {self._kernel.build}", **peaks)


FMA = Workload(
    name="fma",
    summary="fused multiply-adds of a Mandelbrot iteration, in registers",
    parameters=(Choice("dtype", ("fp32", "fp64", "fp16", "bf16")),),
    info=WorkloadInfo(kind="fma", full_clock=True),
    demand=lambda params: Demand("fma", str(params["dtype"])),
    lacks=lacking({"bf16": 8.0}, "multiply-adds"),
    precompute=lambda params: _orbits(str(params["dtype"])),
    sources=lambda capability, params: [source(str(params["dtype"]))],
    build=Fma,
)
