"""A model as a job for the launch loop. One repeat is one step of the model."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable

import torch

from fleet.records.steps import Task
from fleet.workers.backend import Skipped, Summary
from fleet.workers.cuda.job import Device, Job
from fleet.workers.cuda.memory import GIB
from fleet.workers.harness import warm_from
from fleet.workers.models import steps, stream
from fleet.workers.models.cases import ModelCase
from fleet.workers.models.latencies import Latencies
from fleet.workers.workloads import limits

# The libraries' code and handles, and the CUDA graph, take memory outside of PyTorch's allocator.
OUTSIDE_BYTES = 2 * GIB

# This is a third of the time without progress that the monitor reports as a hang.
LONGEST_STEP_S = 5.0


class TorchJob(Job):
    """A job in PyTorch, which keeps to the free memory and gives it back when the load ends."""

    def __init__(self, device: Device, case: ModelCase) -> None:
        self._device, self._case = device, case
        spare_bytes = device.spare_bytes()
        room_bytes = spare_bytes - OUTSIDE_BYTES
        was_empty = device.most_bytes - spare_bytes <= OUTSIDE_BYTES  # but for our own context and libraries
        case.require_room(room_bytes, device.most_bytes - OUTSIDE_BYTES)
        self._stream = stream.TorchStream(device.stream.ptr, room_bytes, device.total_bytes)
        device.cleanup.callback(self._release)
        if not self._recorded():
            raise case.too_large("ran out of memory", even_if_empty=was_empty)

    @abstractmethod
    def _record(self) -> None:
        """Build the model, and capture its step."""

    @abstractmethod
    def _forget(self) -> None:
        """Drop the tensors, since the job may be referenced for longer than its load runs."""

    def _recorded(self) -> bool:
        """Return False if memory ran out: that error's traceback would hold the tensors."""
        try:
            with self._stream.current():
                self._record()
        except torch.OutOfMemoryError:
            return False
        return True

    def _release(self) -> None:
        self._forget()
        self._stream.release()


class ModelJob(TorchJob):
    def __init__(self, device: Device, task: Task, case: ModelCase) -> None:
        self.work = case.samples
        self._warm_up_s = warm_from(task.windows[0]) - task.windows[0].start_s
        self._latencies = Latencies()
        self._queued: deque[Callable[[], float | None]] = deque()
        self.step: steps.ModelStep | None = None
        super().__init__(device, case)
        self.enqueue(1)
        device.wait()
        if (self._queued.pop()() or 0) > LONGEST_STEP_S:
            raise Skipped(
                f"a step takes over {LONGEST_STEP_S:g} s and would seem to hang. Give a smaller `batch`"
            )

    def enqueue(self, repeats: int) -> None:
        with self._stream.current():
            self._queued.extend(self._stream.replay() for _ in range(repeats))

    def poll(self, now: float) -> None:
        self._collect(warm=now >= self.window_start + self._warm_up_s)

    def finish(self) -> Summary:
        self._collect(warm=True)
        with self._stream.current():
            wrong = int(self._wrong)
        if self._case.kind == "decode":
            peaks = {"peak": limits.pin_rate_gb_s(self._device.gpu)}
        else:
            peaks = limits.arithmetic(self._device, "tensor", self._case.dtype)
        in_samples = {name: peak / self._case.cost for name, peak in peaks.items() if peak}
        return Summary(
            mismatches=wrong,
            mismatch_detail=self.step.fault if wrong and self.step else None,
            kernel=stream.versions(),
            peak=in_samples.get("peak"),
            peak_per_mhz=in_samples.get("peak_per_mhz"),
            readings=self._latencies.readings(),
        )

    def _record(self) -> None:
        self._wrong = wrong = torch.zeros((), dtype=torch.int64, device=stream.TORCH_DEVICE)
        self.step = step = steps.build(self._case, stream.TORCH_DEVICE)
        self._stream.record(lambda: wrong.add_(step.count_wrong(step.run())))

    def _collect(self, warm: bool) -> None:
        while self._queued and (seconds := self._queued[0]()) is not None:
            self._queued.popleft()
            if warm:
                self._latencies.add(seconds)

    def _forget(self) -> None:
        self.step = self._wrong = None
