"""STREAM's four operations on the GPU's memory."""

import numpy as np

from fleet.records.steps import Task
from fleet.records.workloads import WorkloadInfo
from fleet.workers.backend import Summary
from fleet.workers.cuda.compiler import Source
from fleet.workers.cuda.faults import Faults, summarise
from fleet.workers.cuda.job import Device, Job
from fleet.workers.cuda.memory import GIB, MIB
from fleet.workers.workloads.limits import pin_rate_gb_s
from fleet.workers.workloads.operands import checksum
from fleet.workers.workloads.spec import Choice, Demand, Workload

ARRAY_BYTES = 4 * GIB  # or an eighth of a smaller GPU; it never depends on how much is free
THREADS = 512
SCALAR = 0.5  # a power of two: the product is exact, so a fused multiply-add gives the same bits

_CHECKED_PER_LAP = 64 * MIB  # a thousandth of a lap's traffic; the end of the load checks everything
_CHECKED_ON_HOST = MIB


def source(op: str) -> Source:
    return Source("stream.cu", {op.upper(): 1, "SCALAR": SCALAR})


class Stream(Job):
    def __init__(self, device: Device, task: Task) -> None:
        op = str(task.params["op"])
        self._device, self._next_checked = device, 0
        fill, self._stream, self._check = (device.kernel(source(op), n) for n in ("fill", "stream", "check"))
        self._size = min(ARRAY_BYTES, device.total_bytes // 8 // _CHECKED_PER_LAP * _CHECKED_PER_LAP)
        inputs = [device.allocate(self._size) for _ in range(2 if op in ("add", "triad") else 1)]
        self.inputs, self._b, self._c = inputs[0], inputs[-1], device.allocate(self._size)
        self.work = (len(inputs) + 1) * self._size / 1e9
        self._faults = Faults(device, "word", "the output")
        for number, array in enumerate(inputs):
            fill(_blocks(self._size), THREADS, array, number)
        device.fill(self._c, 0xFF)

        self.enqueue(1)
        self._verify(0, self._size)
        arrays = (self.inputs, self._b, self._c)
        a, b, c = (device.download(array.part(0, _CHECKED_ON_HOST), np.float64) for array in arrays)
        self._faults.compare(c, {"copy": a, "scale": SCALAR * a, "add": a + b, "triad": a + SCALAR * b}[op])
        self._checksum = checksum(c)

    def enqueue(self, repeats: int) -> None:
        for _ in range(repeats):
            self._stream(_blocks(self._size), THREADS, self._c, self.inputs, self._b)
        self._verify(self._next_checked, _CHECKED_PER_LAP)
        self._next_checked = (self._next_checked + _CHECKED_PER_LAP) % self._size

    def finish(self) -> Summary:
        self._verify(0, self._size)
        kernel, peak = f"stream {self._stream.build}", pin_rate_gb_s(self._device.gpu)
        return summarise(self._faults, checksum=self._checksum, kernel=kernel, peak=peak)

    def _verify(self, offset: int, size: int) -> None:
        self._check(_blocks(size), THREADS, self._c, offset // 16, self._faults.buffer)


def _blocks(size: int) -> int:
    return size // (16 * THREADS)


STREAM = Workload(
    name="stream",
    summary="memory bandwidth by STREAM's operations",
    parameters=(Choice("op", ("triad", "copy", "scale", "add")),),
    info=WorkloadInfo(kind="stream", limit="memory"),
    metric="bandwidth",
    unit=lambda params: "GB/s",
    demand=lambda params: Demand("memory", str(params["op"])),
    sources=lambda capability, params: [source(str(params["op"]))],
    build=Stream,
)
