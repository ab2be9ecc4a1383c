"""The launch loop that all workloads share."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fleet.workers.backend import Laps, Sharing, Summary
from fleet.workers.cuda.host_delays import HostDelays
from fleet.workers.cuda.job import Collective, Device, Job
from fleet.workers.cuda.lap_timer import Lap, LapTimer
from fleet.workers.cuda.pacing import LAP_S, CollectivePacing, SoloPacing
from fleet.workers.cuda.sharing import SharingWatch
from fleet.workers.harness import RATE_PERIOD_S

_POLL_S = 0.02
_WARM_UP_LAP_S = LAP_S / 3


class CudaLoad:
    """Implements `backend.Load`. It sleeps between polls, so that 16 loads do not need a core each."""

    def __init__(self, device: Device, job: Job, host: HostDelays | None = None) -> None:
        self.job, self._device, self._host = job, device, host or HostDelays()
        self._clock, self._sleep = self._host.clock, self._host.sleep
        self._timer, self._watch = LapTimer(device, self._clock), SharingWatch(device)
        self.rendezvous_id = job.rendezvous_id if isinstance(job, Collective) else None
        self._repeat_s = math.nan if isinstance(job, Collective) else self._warm_up()

    def connect(self, rendezvous_id: bytes) -> None:
        if isinstance(self.job, Collective):
            self._repeat_s = self.job.connect(rendezvous_id)

    def run(self, start: float, end: float, keep_running: Callable[[], bool]) -> Iterator[Laps]:
        while keep_running() and (wait_s := start - self._clock()) > 0:
            self._sleep(min(wait_s, _POLL_S))
        timer, pace, self.job.window_start = self._timer, self._pace(), start
        timer.restart()
        self._host.take()
        self._watch.begin(start, end)
        laps: list[Lap] = []
        reported = self._clock()
        while True:
            for lap in timer.collect():
                pace.note(lap)
                self._watch.note(lap, self._clock())
                laps.append(lap)
            if not keep_running():
                end = -math.inf
            while repeats := pace.next(timer.queued, self._clock(), end):
                timer.submit(pace.enqueue, repeats, self._host.take)
            if not timer.queued:
                break
            self.job.poll(self._clock())
            self._watch.poll(self._clock())
            if self._clock() - reported >= RATE_PERIOD_S:
                yield self._gather(laps)
                laps, reported = [], self._clock()
            # Poll faster near the end, so as not to sleep through a short rest before the next window.
            self._sleep(_POLL_S if self._clock() + _POLL_S < end else _POLL_S / 10)
        yield self._gather(laps)

    def sharing(self, uneven: bool) -> Sharing:
        return self._watch.finish(uneven)

    def warning(self) -> str | None:
        return self.job.warning() if isinstance(self.job, Collective) else None

    def finish(self) -> Summary:
        return self.job.finish()

    def close(self) -> None:
        self._device.release()

    def _warm_up(self) -> float:
        """Load the code and raise the clocks. Return the seconds that a repeat takes."""
        repeat_s = self._timer.time(self.job.enqueue, 1)
        for _ in range(2):
            repeat_s = self._timer.time(self.job.enqueue, max(1, round(_WARM_UP_LAP_S / repeat_s)))
        return repeat_s

    def _pace(self) -> SoloPacing | CollectivePacing:
        if isinstance(self.job, Collective):
            return CollectivePacing(self.job, self._repeat_s)
        return SoloPacing(self.job, self._repeat_s, self._clock())

    def _gather(self, laps: Sequence[Lap]) -> Laps:
        work = self.job.work
        rows = [(p.end, p.busy_s, p.gap_s, p.repeats * work, p.clock_mhz, p.late_s) for p in laps]
        return Laps(*np.array(rows, np.float64).reshape(-1, 6).T)
