"""The interfaces that both the real hardware and the simulator implement: `Executor` and `Sensors`."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

from fleet.records.events import Event
from fleet.records.inventory import Choices, NodeInfo
from fleet.records.series import Floats, Samples
from fleet.records.settings import GpuSetting
from fleet.records.steps import StartSignal, Step, Task
from fleet.workers.refusals import NotApplicable as NotApplicable
from fleet.workers.refusals import Skipped as Skipped

if TYPE_CHECKING:
    from fleet.workers.command.load import CommandLoad


class NoMemory(Exception):
    """An allocation failed. The task then never counts as passed."""


class CollectiveBroken(Exception):
    """A collective has lost another rank or the way to it. This rank may be sound."""


@dataclass(frozen=True, slots=True)
class Laps:
    """Consecutive laps of finished work. A lap is one launch or a few, timed together. May be empty."""

    end: Floats  # on the clock that stamps the data
    busy_s: Floats  # how long the device worked
    gap_s: Floats  # how long it was idle before the lap; 0 for a window's first
    work: Floats  # in the rate's unit times a second: TFLOP, GB
    clock_mhz: Floats  # counted on the device; NaN where it was not
    late_s: Floats  # if the device ran out of work before the lap: how long the host had held up the worker

    def __len__(self) -> int:
        return len(self.end)


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading:
    """A secondary figure of a task, such as a latency or a point of a curve."""

    metric: str
    value: float
    unit: str
    better: Literal["higher", "lower"] | None = "higher"
    x: float | None = None
    x_unit: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Footprint:
    """The SM resources that a kernel of `tiled-gemm` uses. They become columns of its `Measurement`."""

    warp_tile: str
    stages: int
    shared_memory_bytes: int
    registers: int | None = None
    spill_bytes: int | None = None
    occupancy: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    """What a load reports after it has run, besides its rate."""

    mismatches: int | None  # None: there is no answer to check
    mismatch_detail: str | None = None  # where, and which bits
    doubt: str | None = None  # why the mismatches may well be our own bug, or a library's
    checksum: str | None = None
    checksum_parts: str | None = None
    kernel: str | None = None
    peak: float | None = None  # in the rate's unit, at the GPU's highest clock
    peak_per_mhz: float | None = None  # None where the SM clock does not set the limit
    readings: tuple[Reading, ...] = ()
    footprint: Footprint | None = None
    cublas_rate: float | None = None  # on the same problem
    gpu_direct: bool | None = None  # whether a collective's adapter reached the GPU's memory directly


@dataclass(frozen=True, slots=True, kw_only=True)
class Sharing:
    """The signs of other processes on the GPU during a load."""

    seen: bool = False  # another process had a turn
    share_after: float = 0.0  # the share of the GPU's time that others took just after the load
    processes: tuple[str, ...] = ()  # "1234 python", where a container does not hide them
    hidden: str | None = None  # "MPS" or "a vGPU", under which others may use the GPU unseen


class Load(Protocol):
    """A task that is compiled, allocated and checked once, so that it can start without delay."""

    rendezvous_id: bytes | None  # from rank 0 of a collective: what the other ranks need to join

    def connect(self, rendezvous_id: bytes) -> None:
        """Join the task's collective, and wait until all ranks have joined."""

    def run(self, start: float, end: float, keep_running: Callable[[], bool]) -> Iterator[Laps]:
        """Wait for `start`, then keep the GPU busy until `end` or until `keep_running()` is false.

        It yields at least twice a second while work gets done. The GPU is idle when it returns.
        """

    def sharing(self, uneven: bool) -> Sharing:
        """Return the signs of sharing, after the last window. If the laps were `uneven`, look longer."""

    def warning(self) -> str | None:
        """Return the first complaint of its library. Another thread calls this, also while the load hangs."""

    def finish(self) -> Summary: ...

    def close(self) -> None:
        """Free the GPU's memory."""


class Executor(Protocol):
    """Runs workloads on one GPU. Any exception but NotApplicable, Skipped and NoMemory is a crash."""

    def prepare(self, task: Task) -> "Load | CommandLoad": ...


@dataclass(frozen=True, slots=True)
class Readout:
    until: float  # the time up to which there is data
    samples: Samples | None
    events: Sequence[Event] = ()


class Controls(Protocol):
    """Sets a node's clocks and power limits. No call blocks; a refusal is NotApplicable or Skipped."""

    def inquire(self, uuid: str) -> Future[Choices]:
        """Return the settings that the GPU supports, or refuse if we may not change them."""

    def apply(self, uuid: str, setting: GpuSetting) -> Future[None]:
        """Apply a setting. The future is done once the setting is in effect."""

    def switch(self, uuid: str, switches: Sequence[tuple[float, int]]) -> Future[None]:
        """Move a locked SM clock to these MHz at these instants of the monotonic clock."""

    def restore(self, uuid: str) -> Future[object]: ...

    def renew(self) -> None:
        """Renew the lease. All settings are restored if no call arrives before it ends."""


class Sensors(Protocol):
    """Reads one node's GPUs."""

    @property
    def controls(self) -> Controls: ...

    def inventory(self) -> NodeInfo: ...

    def inventory_again(self, limit_s: float) -> NodeInfo:
        """Return the same GPUs with their present state. What takes longer than `limit_s` stays unknown."""

    def start(self, sample_hz: float) -> None: ...

    def read(self) -> Readout | None:
        """Return the data since the last call, or None if there is none yet. Never blocks."""

    def begin(self, step: Step, signal: StartSignal) -> None:
        """Announce the start of a step with this node's tasks. A simulated clock runs to its end."""

    def halt(self, uuid: str | None) -> None:
        """Announce that one GPU's load, or with None the whole step, was ended at the last readout."""

    def close(self) -> None: ...
