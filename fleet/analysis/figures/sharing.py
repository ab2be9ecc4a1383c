"""Measurements that another process disturbed, in runs that did not watch for one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleet.analysis.figures.trials import Trial, clock_of
from fleet.grouping import grouped
from fleet.records.results import DISTURBED_SHARE, Measurement

# Alone, an H100's laps fall at most 3% short of its best one at the same clock.
UNEVEN_SHARE = 0.05


def uneven_share(trial: Trial, row: Measurement) -> float:
    """Return how far the rate lies below the best lap's, even if that lap ran at the highest clock."""
    if not (row.value and row.best and trial.gpu and trial.workload.limit in ("compute", "memory")):
        return 0.0
    clock_mhz, top_mhz = clock_of(row), trial.gpu.max_sm_clock_mhz
    if clock_mhz and top_mhz:
        return 1 - row.value / row.best * max(top_mhz / clock_mhz, 1.0)
    return 1 - row.value / row.best if row.power_capped_share == 0 else 0.0


def as_busy(trial: Trial, rows: Sequence[Measurement], reason: str) -> Trial:
    """Return the trial with these attempts set aside, so that they are neither judged nor anybody's peer."""
    return replace(
        trial,
        attempts=tuple(
            replace(row, status="skipped", trouble="busy", reason=reason) if row in rows else row
            for row in trial.attempts
        ),
    )


def without_shared(trials: Sequence[Trial]) -> Iterator[Trial]:
    """Set aside the uneven loads of a GPU on which, from some time on, all units lost time between laps."""
    unwatched = (t for t in trials if t.live and t.timed and t.row.better and t.row.shared_share is None)
    by_gpu = grouped((t for t in unwatched if t.row.primary), lambda trial: trial.place)
    shared = {trial for own in by_gpu.values() if _all_units_lost(own) for trial in own}
    for trial in trials:
        if trial not in shared:
            yield trial
            continue
        rows = [r for r in trial.timed if (r.value or 0) < (1 - DISTURBED_SHARE) * (r.best or 0)]
        reason = "another process seems to have used the GPU: all of its units lost time between normal laps"
        yield as_busy(trial, rows, reason) if rows else trial


def _all_units_lost(own: Sequence[Trial]) -> bool:
    """`own` holds one GPU's trials in the order in which they ran."""
    uneven = [t for t in own if any(uneven_share(t, row) >= UNEVEN_SHARE for row in t.timed)]
    since = own[own.index(uneven[0]) :] if uneven else ()
    limits = {trial.workload.limit for trial in since} & {"compute", "memory"}
    return bool(uneven) and limits == {trial.workload.limit for trial in uneven}
