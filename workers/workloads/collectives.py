"""NCCL's collectives: all-reduce, all-gather, reduce-scatter and all-to-all."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fleet.records.steps import HALVING, SCOPES, TRAYS, Task
from fleet.records.workloads import WorkloadInfo, bus_factor
from fleet.workers.backend import NotApplicable, Reading, Summary
from fleet.workers.cuda.compiler import Source
from fleet.workers.cuda.faults import Faults, summarise
from fleet.workers.cuda.job import Collective, Device
from fleet.workers.cuda.lap_timer import MOST_QUEUED, LapTimer
from fleet.workers.cuda.memory import KIB, MIB, Buffer
from fleet.workers.workloads.spec import Choice, Demand, Workload

LARGE_BYTES = 256 * MIB  # near the top of the curve on NVLink, and still under a second over 10 Gbit/s
SMALLER_BYTES = (KIB, 16 * KIB, 256 * KIB, 4 * MIB, 64 * MIB)
DATA = Source("collective.cu")

_THREADS, _ELEMENT_BYTES = 256, 16
_STOP_BYTE = 0x3F  # four of these bytes are the float 0.75


@dataclass(frozen=True, slots=True)
class Operation:
    """A collective's data is in one part for each rank. Its size is that of all parts, as in nccl-tests."""

    name: str
    title: str
    adds: bool  # otherwise it only moves the parts
    scatters: bool  # each rank gets only its own part of the others' inputs


OPERATIONS = (
    Operation("allreduce", "all-reduce", adds=True, scatters=False),
    Operation("allgather", "all-gather", adds=False, scatters=False),
    Operation("reducescatter", "reduce-scatter", adds=True, scatters=True),
    Operation("alltoall", "all-to-all", adds=False, scatters=True),
)


def weight(rank: int) -> int:
    """Return a rank's term. Neighbours differ, so a rank added twice shows. Exact up to 16,000 ranks."""
    return 1 + rank % 7


def curve_sizes(task: Task) -> tuple[int, ...]:
    """Return the smaller sizes that are measured too. The rounds that single out a member go without."""
    searching = task.params.get("scope") == "rail" or HALVING in task.params or TRAYS in task.params
    return () if searching else SMALLER_BYTES


class NcclCollective(Collective):
    def __init__(self, operation: Operation, device: Device, task: Task) -> None:
        if (group := task.group) is None:
            raise NotApplicable(f"an {operation.title} needs a group of GPUs")
        self._operation, self._device, self._group = operation, device, group
        self._communicator, self._timer = device.communicator(group.route), LapTimer(device)
        self.inputs, self._output = device.allocate(LARGE_BYTES), device.allocate(LARGE_BYTES)
        seed, own_weight = (0, weight(group.rank)) if operation.adds else (group.rank, 1)
        data = map(np.uint32, (LARGE_BYTES // _ELEMENT_BYTES, seed, own_weight))
        device.kernel(DATA, "fill")(_blocks(self.inputs), _THREADS, self.inputs, *data)
        device.fill(self._output, 0xFF)
        self._faults = Faults(device, "word", "the sums" if operation.adds else "the received data")
        self._stop_flag = device.allocate(4)
        self._stop_sums, self._stop_sum_bytes = device.pin(4 * MOST_QUEUED)
        self._curve: tuple[Reading, ...] = ()
        self._sizes = curve_sizes(task)
        self.work = self._bus_gb(LARGE_BYTES)
        self.rendezvous_id = self._communicator.new_id() if group.rank == 0 else None

        _, output = self._buffers(LARGE_BYTES)
        part = self._part_bytes(LARGE_BYTES) // _ELEMENT_BYTES
        first = group.rank * part if operation.scatters else 0
        sums = output.size // _ELEMENT_BYTES, first, sum(map(weight, range(group.size)))
        layout = map(
            np.uint32, (output.size // _ELEMENT_BYTES, *(sums if operation.adds else (part, first, 1)))
        )
        check = device.kernel(DATA, "check")
        self._check = partial(check, _blocks(output), _THREADS, output, *layout, self._faults.buffer)

    def connect(self, rendezvous_id: bytes) -> float:
        """Join the ranks and measure the curve by size, since only now are all ranks sure to be present."""
        self._communicator.join(rendezvous_id, self._group.rank, self._group.size)
        self.enqueue(1)
        self._communicator.wait()  # a dead link shows here
        self._curve = tuple(map(self._point, self._sizes))
        self._barrier()
        # Each rank fills in its own entry, so the sum gives every rank the times of all.
        times_s = np.zeros(self._group.size, np.float32)
        times_s[self._group.rank] = self._timer.time(self.enqueue, 2)
        shared = self._device.upload(times_s)
        self._communicator.queue("allreduce", shared, shared)
        return float(self._device.download(shared, np.float32).min())

    def enqueue(self, repeats: int) -> None:
        self._repeat(LARGE_BYTES, repeats)
        self._check()

    def warning(self) -> str | None:
        return self._communicator.warning()

    def poll(self, now: float) -> None:
        self._communicator.raise_errors()

    def share_stop_flag(self, lap: int, stop: bool) -> None:
        self._device.fill(self._stop_flag, _STOP_BYTE if stop else 0)
        self._barrier()
        self._device.copy(self._stop_sums.part(lap % MOST_QUEUED * 4, 4), self._stop_flag)

    def stop_wanted(self, lap: int) -> bool:
        return bool(self._stop_sum_bytes.view(np.float32)[lap % MOST_QUEUED])

    def finish(self) -> Summary:
        kernel, gpu_direct = self._communicator.describe(len(self._group.nodes))
        return summarise(self._faults, kernel=kernel, gpu_direct=gpu_direct, readings=self._curve)

    def _part_bytes(self, size: int) -> int:
        return max(size // self._group.size // _ELEMENT_BYTES, 1) * _ELEMENT_BYTES

    def _buffers(self, size: int) -> tuple[Buffer, Buffer]:
        """Return the input and the output for this size."""
        part, operation = self._part_bytes(size), self._operation
        whole = part * self._group.size
        inputs = whole if operation.adds or operation.scatters else part
        output = part if operation.adds and operation.scatters else whole
        return self.inputs.part(0, inputs), self._output.part(0, output)

    def _bus_gb(self, size: int) -> float:
        ranks = self._group.size
        return bus_factor(self._operation.name, ranks) * self._part_bytes(size) * ranks / 1e9

    def _repeat(self, size: int, repeats: int) -> None:
        inputs, output = self._buffers(size)
        for _ in range(repeats):
            self._communicator.queue(self._operation.name, output, inputs)

    def _barrier(self) -> None:
        self._communicator.queue("allreduce", self._stop_flag, self._stop_flag)

    def _point(self, size: int) -> Reading:
        repeats = 20 if size < MIB else 2
        seconds = self._timer.time_short(partial(self._repeat, size), repeats, first=self._barrier)
        return Reading(
            metric="bandwidth", value=self._bus_gb(size) / seconds, unit="GB/s", x=size, x_unit="B"
        )


def _blocks(buffer: Buffer) -> int:
    return -(-buffer.size // (_ELEMENT_BYTES * _THREADS))


COLLECTIVES = tuple(
    Workload(
        name=operation.name,
        summary=f"NCCL's {operation.title} in a node or an NVLink domain, or by rail, pair or whole cluster",
        parameters=(Choice("scope", SCOPES),),
        info=WorkloadInfo(kind=operation.name, limit="link", participants="group"),
        metric="bandwidth",
        unit=lambda params: "GB/s",
        demand=lambda params: Demand(
            "nvlink" if params["scope"] in ("node", "domain") else "network", str(params["scope"])
        ),
        judges=lambda task: HALVING not in task.params,
        sources=lambda capability, params: [DATA],
        build=partial(NcclCollective, operation),
    )
    for operation in OPERATIONS
)
