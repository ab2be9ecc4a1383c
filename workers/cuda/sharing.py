"""Notices another process on the GPU, without process ids, which containers hide.

A probe is one thread that reads the GPU's timer beside the load, and sees it jump while another process has
its turn. A probe can keep one SM from the load, so few are run: one in each window's warm-up, one when a lap
is slow, and one after the load.
"""

import math

import numpy as np

from fleet.workers.backend import Sharing
from fleet.workers.cuda.job import Device
from fleet.workers.cuda.lap_timer import TIMING, Lap
from fleet.workers.cuda.pacing import LAP_S
from fleet.workers.harness import WARM_UP_S

# An H100 that is alone shows no jump over 0.1 ms. Another process's turn lasts up to 2.5 ms.
JUMP_S = 0.0003
PROBE_S = 0.004

# At worst the load waits for the whole probe. One probe in this time then costs it 0.2%.
PROBE_PERIOD_S = 2.0
_SAVED_PROBES = 2

# The probe after the load costs no rate. It is longer if the laps were uneven and nothing explains why.
LAST_PROBE_S, LONG_LAST_PROBE_S = 0.05, 0.3

_SLOW_LAP = 0.96  # of the best lap


class SharingWatch:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._probe, self._wait = device.in_own_stream(device.kernel(TIMING, "count_jumps"))
        self._buffer, result = device.pin(16)
        self._result = result.view(np.uint64)  # elapsed and jumped, in ns; zero until the probe ends
        self._running = self._seen = self._begun = False
        self._processes: tuple[str, ...] = ()
        self._best_per_s = self._best_per_cycle = 0.0
        self._due = math.inf
        self._allowed_from = -math.inf

    def begin(self, start: float, end: float) -> None:
        """Begin a window. Its first probe finds a process that has slowed every lap alike."""
        if end - start > WARM_UP_S:
            self._due = start + min(WARM_UP_S, (end - start) / 2) * 0.7
        elif not self._begun:  # a short window has no later time in its warm-up
            self._due = start
        self._begun = True

    def note(self, lap: Lap, now: float) -> None:
        """Compare a lap with the best. A lower clock makes it slow in time alone, a turn in cycles too."""
        if lap.busy_s < LAP_S / 4:  # mostly overhead
            return
        per_s = lap.repeats / lap.busy_s
        per_cycle = per_s / lap.clock_mhz
        slow = per_s < _SLOW_LAP * self._best_per_s and not per_cycle >= _SLOW_LAP * self._best_per_cycle
        self._best_per_s = max(self._best_per_s, per_s)
        self._best_per_cycle = max(self._best_per_cycle, per_cycle)
        if slow and not self._running and now >= self._allowed_from:
            saved_from = now - (_SAVED_PROBES - 1) * PROBE_PERIOD_S
            self._allowed_from = max(self._allowed_from, saved_from) + PROBE_PERIOD_S
            self._launch(PROBE_S)

    def poll(self, now: float) -> None:
        if self._running and self._result[0]:
            self._read()
        if now >= self._due and not self._running:
            self._due = math.inf
            self._launch(PROBE_S)

    def finish(self, uneven: bool) -> Sharing:
        """Run the last probe on the idle GPU, and return what all probes saw."""
        if self._running:
            self._wait()
            self._read()
        self._launch(LONG_LAST_PROBE_S if uneven and not self._seen else LAST_PROBE_S, beside_load=False)
        self._wait()
        share = self._read()
        return Sharing(
            seen=self._seen, share_after=share, processes=self._processes, hidden=self._device.hidden_sharing
        )

    def _launch(self, seconds: float, beside_load: bool = True) -> None:
        if beside_load and self._seen:  # the laps tell the rest
            return
        self._result[:], self._running = 0, True
        self._probe(1, 1, self._buffer, round(seconds * 1e9), round(JUMP_S * 1e9))

    def _read(self) -> float:
        """Return the share of the latest probe's time that went to other processes."""
        elapsed_ns, jumped_ns = self._result.tolist()
        self._running = False
        if jumped_ns and not self._seen:
            self._seen, self._processes = True, self._device.other_processes()
        return float(jumped_ns / elapsed_ns)
