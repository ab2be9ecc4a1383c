"""Runs a load through its windows, and turns its laps into figures. All workloads are measured here."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from fleet.records.results import DISTURBED_SHARE, IN_USE, STARVED, Measurement
from fleet.records.series import Rates
from fleet.records.steps import Task, Window
from fleet.text import counted
from fleet.workers.backend import Laps, Load, Summary
from fleet.workers.messages import Finished
from fleet.workers.workloads.spec import Workload

# An H100 needs about this long to come down from its boost clock to what the power limit allows.
WARM_UP_S = 1.5

# `throughput.parquet` has a row per GPU at most this often.
RATE_PERIOD_S = 0.25


def warm_from(window: Window) -> float:
    """Return when a window's warm-up ends, in seconds from the step's start."""
    return window.start_s + min(WARM_UP_S, (window.end_s - window.start_s) / 2)


class _Sums:
    """Running totals, so that hours of laps take no more memory than seconds."""

    def __init__(self) -> None:
        self.work = self.elapsed_s = self.clocked_s = self.cycles = self.starved_s = 0.0

    def add(self, laps: Laps, best: float, first: int = 0) -> None:
        busy_s, clock_mhz, work = laps.busy_s[first:], laps.clock_mhz[first:], laps.work[first:]
        elapsed_s, clocked = busy_s + laps.gap_s[first:], ~np.isnan(clock_mhz)
        self.work += float(work.sum())
        self.elapsed_s += float(elapsed_s.sum())
        if best:
            self.starved_s += float(np.minimum(laps.late_s[first:], elapsed_s - work / best).sum())
        self.clocked_s += float(busy_s[clocked].sum())
        self.cycles += float(busy_s[clocked] @ clock_mhz[clocked])

    @property
    def rate(self) -> float | None:
        """The work over the whole time, gaps included. A median would hide a GPU that stalls at times."""
        return self.work / self.elapsed_s if self.elapsed_s else None

    @property
    def clock_mhz(self) -> float | None:
        return self.cycles / self.clocked_s if self.clocked_s else None


def measure(
    workload: Workload, task: Task, load: Load, origin: float, keep_running: Callable[[], bool]
) -> Iterator[Rates | Finished | None]:
    """Run the load. Yield its rates as they come, None while there are none, and at last its results."""
    unit = workload.unit(task.params)
    warm, whole = _Sums(), _Sums()
    best = best_per_mhz = longest_gap_s = 0.0
    start, end = origin + task.windows[0].start_s, origin + task.windows[-1].end_s
    for window in task.windows:
        work_before = whole.work
        for laps in load.run(origin + window.start_s, origin + window.end_s, keep_running):
            if not len(laps):
                yield None
                continue
            rates = laps.work / laps.busy_s
            best = max(best, float(rates.max()))
            clocked = laps.clock_mhz > 0
            best_per_mhz = float((rates[clocked] / laps.clock_mhz[clocked]).max(initial=best_per_mhz))
            whole.add(laps, best)
            warm.add(laps, best, int(np.searchsorted(laps.end - laps.busy_s / 2, origin + warm_from(window))))
            longest_gap_s = max(longest_gap_s, float(laps.gap_s.max()))
            end = float(laps.end[-1])
            yield _rates(laps, unit)
        # A simulated load that was stopped may still have had laps to fetch.
        if not keep_running() and whole.work == work_before:
            break

    sustained = warm if warm.elapsed_s else whole
    rate, clock_mhz = sustained.rate, sustained.clock_mhz
    disturbance: dict[str, Any] = {}
    if rate and not workload.info.switches_clock:  # a change of clock stops the GPU as a turn would
        # Some laps are faster only because their clock was higher.
        attainable = min(best, best_per_mhz * clock_mhz) if clock_mhz else best
        brief = workload.info.judged and end - start <= WARM_UP_S
        disturbance = _disturbance(load, max(1 - rate / attainable, 0.0), sustained, brief)
    elif rate is None and keep_running():
        disturbance = _busy(f"{STARVED}: the load's time was over before it began") | {"starved_share": 1.0}
    summary = load.finish()
    shared = {"start": start, "end": end, "kernel": summary.kernel}
    primary = Measurement.of(
        task,
        metric=workload.metric,
        value=rate,
        unit=unit,
        best=best if rate is not None else None,
        clock_mhz=clock_mhz,
        share_of_peak=_share(rate, summary.peak),
        share_per_clock=_share(rate, clock_mhz and summary.peak_per_mhz and clock_mhz * summary.peak_per_mhz),
        longest_gap_s=longest_gap_s if rate is not None else None,
        mismatches=None if summary.doubt else summary.mismatches,
        checksum=summary.checksum,
        checksum_parts=summary.checksum_parts,
        gpu_direct=summary.gpu_direct,
        better="higher" if workload.info.judged and workload.judges(task) else None,
        share_of_cublas=_share(rate, summary.cublas_rate),
        **(asdict(summary.footprint) if summary.footprint else {}),
        **disturbance | _wrong_results(summary),
        **shared,
    )
    further = [Measurement.of(task, primary=False, **asdict(r), **shared) for r in summary.readings]
    yield Finished((primary, *further))


def results_of(messages: Iterator[Rates | Finished | None]) -> tuple[Measurement, ...]:
    """Run `measure` to its end, and return only its results."""
    return next(message.results for message in messages if isinstance(message, Finished))


def _rates(laps: Laps, unit: str) -> Rates:
    period = np.floor((laps.end - laps.end[0]) / RATE_PERIOD_S + 1e-6)
    firsts = np.flatnonzero(np.diff(period, prepend=-math.inf))
    lasts = np.append(firsts[1:], len(laps)) - 1
    busy_s = np.add.reduceat(laps.busy_s, firsts)
    return Rates(
        time=laps.end[lasts],
        value=np.add.reduceat(laps.work, firsts) / (busy_s + np.add.reduceat(laps.gap_s, firsts)),
        clock_mhz=np.add.reduceat(laps.clock_mhz * laps.busy_s, firsts) / busy_s,
        unit=unit,
    )


def _share(rate: float | None, limit: float | None) -> float | None:
    return rate / limit if rate is not None and limit else None


def _disturbance(load: Load, shortfall: float, sums: _Sums, brief: bool) -> dict[str, Any]:
    """Return the columns that say how much time other processes and the host took from the load."""
    starved = max(sums.starved_s / sums.elapsed_s, 0.0)
    unexplained = max(shortfall - starved, 0.0)
    sharing = load.sharing(uneven=unexplained > DISTURBED_SHARE)
    shared = max(unexplained if sharing.seen else 0.0, sharing.share_after)
    columns = {"shared_share": shared, "starved_share": starved, "hidden_sharing": sharing.hidden}
    who = f"process {', '.join(sharing.processes[:3])}" if sharing.processes else "another process"
    if shared + starved <= DISTURBED_SHARE:
        # A brief load can lie within one burst of the other's work. Then no lap shows what it lost.
        return columns | (_busy(f"{IN_USE}: {who} had a turn") if brief and sharing.seen else {})
    reason = f"{IN_USE}: {who} took {shared:.0%} of its time"
    if starved > shared:
        reason = f"{STARVED}: it waited for {starved:.0%} of the time"
    return columns | _busy(reason)


def _busy(reason: str) -> dict[str, Any]:
    return {"status": "skipped", "trouble": "busy", "reason": reason}


def _wrong_results(summary: Summary) -> dict[str, str]:
    if summary.doubt:
        return {"status": "error", "trouble": "inconclusive", "reason": summary.doubt}
    if not summary.mismatches:
        return {}
    reason = counted(summary.mismatches, "wrong value")
    if summary.mismatch_detail:
        reason += f": {summary.mismatch_detail}"
    return {"status": "error", "trouble": "wrong-results", "reason": reason}
