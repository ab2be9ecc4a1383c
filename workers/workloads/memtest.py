"""Patterns written to and read from the free memory."""

from fleet.records.steps import Task
from fleet.records.workloads import WorkloadInfo
from fleet.workers.backend import NoMemory, Reading, Summary
from fleet.workers.cuda.faults import Faults, summarise
from fleet.workers.cuda.job import Device, Job
from fleet.workers.cuda.memory import GIB, MIB
from fleet.workers.workloads.limits import pin_rate_gb_s
from fleet.workers.workloads.patterns import BLOCK_BYTES, Pattern, source
from fleet.workers.workloads.spec import Choice, Demand, Workload

SHARE_OF_FREE = 0.9
_LEAST_BYTES = GIB  # less would only test the cache, and means that another process holds the memory
_LAUNCH_BYTES = 2 * GIB


class Memtest(Job):
    """One repeat is one piece of a sweep. If a window ends within a sweep, the next one continues it."""

    def __init__(self, device: Device, task: Task) -> None:
        self._device, self._pattern = device, Pattern(device, str(task.params["pattern"]))
        self._faults = Faults(device, "word", "the tested memory")
        size = int(device.spare_bytes() * SHARE_OF_FREE)
        if size < _LEAST_BYTES:
            raise NoMemory(f"only {size / MIB:,.0f} MiB of the GPU's memory are free to be tested")
        self._pieces = -(-size // _LAUNCH_BYTES)
        self._piece_bytes = -(-size // (self._pieces * BLOCK_BYTES)) * BLOCK_BYTES
        self.inputs = device.allocate(self._pieces * self._piece_bytes)
        self.work = 2 * self._piece_bytes / 1e9
        self._pattern.fill(self.inputs)
        self._done = 0

    def enqueue(self, repeats: int) -> None:
        for _ in range(repeats):
            self._pattern.march(self.inputs, self._faults, *self._place(self._done), self._piece_bytes)
            self._done += 1

    def finish(self) -> Summary:
        # However short the load was, write both values to every bit, and check the last ones written.
        self.enqueue(max(0, self._pieces - self._done))
        recent = map(self._place, range(max(0, self._done - 2 * self._pieces), self._done))
        for offset, sweep in {offset: sweep for sweep, offset in recent}.items():
            self._pattern.check(self.inputs, self._faults, sweep, offset, self._piece_bytes)
        readings = (
            Reading(metric="tested", value=self.inputs.size / 1e9, unit="GB", better=None),
            Reading(metric="sweeps", value=self._done / self._pieces, unit="", better=None),
        )
        kernel, peak = f"march {self._pattern.build}", pin_rate_gb_s(self._device.gpu)
        return summarise(self._faults, kernel=kernel, peak=peak, readings=readings)

    def _place(self, done: int) -> tuple[int, int]:
        """Return the sweep and the offset of a repeat. Odd sweeps go up, and even ones go down."""
        earlier, step = divmod(done, self._pieces)
        return earlier + 1, (self._pieces - 1 - step if earlier % 2 else step) * self._piece_bytes


MEMTEST = Workload(
    name="memtest",
    summary="patterns over 90% of the free memory; reports where and which bits went wrong",
    parameters=(Choice("pattern", ("random", "address", "inversion")),),
    info=WorkloadInfo(kind="memtest", limit="memory", tests_memory=True),
    metric="bandwidth",
    unit=lambda params: "GB/s",
    demand=lambda params: Demand("memory", str(params["pattern"])),
    sources=lambda capability, params: [source(str(params["pattern"]))],
    build=Memtest,
)
