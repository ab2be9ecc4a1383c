"""The monitor's state of one GPU's task, and the deadlines of its worker."""

import math
from bisect import bisect_right
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from fleet.records.results import IN_USE, Measurement
from fleet.records.steps import StartSignal, Task
from fleet.workers.load_worker import cut_short, without_figure
from fleet.workers.monitor.conditions import Conditions
from fleet.workers.workloads.catalogue import info_of


class WorkerPort(Protocol):
    """A load worker as its monitor calls it. No call blocks."""

    def prepare(self, task: Task) -> None: ...

    def connect(self, rendezvous_id: bytes) -> None: ...

    def start(self, signal: StartSignal) -> None: ...

    def stop(self) -> None: ...

    def renew(self, lease_end: float) -> object: ...

    def started(self) -> bool:
        """Return whether its process has answered yet."""

    def death(self) -> str | None:
        """Return how its process ended, or None if it is alive."""

    def frozen(self) -> bool:
        """Return whether its process has stopped answering. One whose load only waits still answers."""

    def warning(self) -> str | None:
        """Return the warning of its present load, as of its latest answer."""


@dataclass(frozen=True, slots=True)
class Deadlines:
    """How long a worker may be silent, in real seconds."""

    start_s: float = 600.0  # for its process, whatever the GPU does: Ray starts only a few at a time
    # Starting CUDA and compiling, in 16 processes at once from a network file system.
    prepare_s: float = 180.0
    connect_s: float = 90.0  # for NCCL to start
    connect_per_rank_s: float = 0.25
    work_s: float = 15.0  # a load reports twice a second


@dataclass
class TaskState:
    task: Task
    worker: WorkerPort | None  # None for `idle`, which needs none
    ready: bool = False
    rendezvous_id: bytes | None = None
    conditions: Conditions | None = None
    unstarted_s: float = 0.0
    silent_s: float = 0.0
    ended: float = math.inf  # when its load was ended early, on the clock that stamps the data
    outcome: dict[str, Any] = field(default_factory=dict)  # why; this overrides the worker's result
    results: tuple[Measurement, ...] | None = None  # from the worker, still without the conditions
    closed: bool = False

    @property
    def open(self) -> bool:
        return self.results is None

    def should_report(self, position_s: float) -> bool:
        """Return whether a healthy worker would be reporting at this time in the step."""
        windows = self.task.windows
        current = bisect_right(windows, position_s, key=lambda window: window.start_s) - 1
        in_window = current >= 0 and (position_s < windows[current].end_s or current == len(windows) - 1)
        return in_window or self.ended < math.inf

    def close(self, origin: float, end: float, *, cut: bool) -> list[Measurement]:
        """Return the task's rows: the worker's figures, if any, together with the monitor's readings."""
        primary, *further = self.results or [without_figure(self.task)]
        self.results, self.closed = (), True
        if primary.start is None:
            primary = replace(primary, start=min(origin + self.task.windows[0].start_s, end), end=end)
        if self.conditions:
            primary = self.conditions.fill(primary)
            if info_of(self.task.workload).external:  # its power includes its start, and its rate does not
                primary = replace(primary, gpu_used=self.conditions.gpu_used, per_watt=None)
            if primary.status == "ok" and (other_use := self.conditions.other_use):
                primary = replace(primary, status="skipped", trouble="busy", reason=f"{IN_USE}: {other_use}")
        if not self.worker:
            primary = replace(primary, value=primary.power_w, better=None)
            primary = cut_short(primary) if cut else primary
        if primary.trouble != "wrong-results":
            primary = replace(primary, **self.outcome)
        return [primary, *further]
