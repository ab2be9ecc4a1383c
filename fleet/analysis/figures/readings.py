"""One GPU's telemetry, reduced to the few figures that verdicts need."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fleet.analysis.figures.series import COOL_DOWN_S, MIN_SAMPLES, GpuSeries, Mask, mean
from fleet.records.throttle import HARDWARE, THERMAL, Throttle

REASONS = {
    "power-cap": Throttle.POWER_CAP,
    "thermal": THERMAL,
    "hardware-slowdown": HARDWARE,
    "power-brake": Throttle.POWER_BRAKE,
}

# A record is cut into this many parts, to tell whether two GPUs had their work at the same times.
PARTS = 12

DRIFT_K = 4.0  # by which the room moves a GPU at rest


@dataclass(frozen=True, slots=True, kw_only=True)
class Means:
    """Means over the samples of one kind."""

    samples: int
    power_w: float | None
    temp_c: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Readings:
    samples: int = 0
    is_instant: bool = True
    mean_power_w: float | None = None
    max_temp_c: float | None = None
    resting: Means | None = None
    heavy: Means | None = None
    working: Means | None = None
    clock_mhz: float | None = None  # the mean while working
    top_clock_mhz: float | None = None  # what it reaches for a tenth of that time
    memory_clock_mhz: float | None = None  # the highest while working
    memory_used_mib: float | None = None  # the mean while working
    power_by_part_w: tuple[float | None, ...] = ()  # the means of the record's `PARTS`
    throttled: Mapping[str, float] = field(default_factory=dict)  # share of the working time, by reason


def readings_of(series: GpuSeries, logged: bool) -> Readings:
    """`logged` says that the samples show somebody's job rather than our loads."""
    power_w, temp_c = series.power_w, series.temp_c
    working = series.working & (not series.is_instant)
    with_reasons = working & np.isfinite(series.reasons)
    stated = int(np.count_nonzero(with_reasons))
    shares = {
        name: int(np.count_nonzero(series.throttled(mask) & with_reasons)) / stated
        for name, mask in (REASONS.items() if stated >= MIN_SAMPLES else ())
    }
    clock_mhz = series.clock_mhz[working & (series.clock_mhz > 0)]
    clocked = len(clock_mhz) >= MIN_SAMPLES
    return Readings(
        samples=len(series),
        is_instant=series.is_instant,
        mean_power_w=mean(power_w),
        max_temp_c=float(np.fmax.reduce(temp_c)) if np.isfinite(temp_c).any() else None,
        resting=_at_rest(series, logged),
        heavy=_means(series, series.heavy),
        working=_means(series, working),
        clock_mhz=mean(clock_mhz) if clocked else None,
        top_clock_mhz=float(np.sort(clock_mhz)[-len(clock_mhz) // 10]) if clocked else None,
        memory_clock_mhz=float(np.fmax.reduce(series.memory_clock_mhz[series.working], initial=0)) or None,
        memory_used_mib=mean(series.memory_used_mib[working]),
        power_by_part_w=tuple(map(mean, np.array_split(power_w, PARTS))),
        throttled=shares,
    )


def _at_rest(series: GpuSeries, logged: bool) -> Means | None:
    """Return the zero from which a rise is counted.

    After a load the heat sink is still warm, so the rest before the first one is best. But a log may begin in
    a job's short pause, and such pauses are no rest: they would hide most of the rise.
    """
    heavy, resting = series.heavy, series.resting
    if not heavy.any():
        return _means(series, resting)
    first, last = np.flatnonzero(heavy)[[0, -1]]
    at = np.arange(len(series))
    before = _means(series, resting & (at < first))
    if not logged:
        return before or _means(series, resting)
    cool = series.time - np.maximum.accumulate(np.where(heavy, series.time, series.time[0])) >= COOL_DOWN_S
    pauses = _means(series, resting & ~cool & (first < at) & (at < last))
    if before and pauses and not cool[first - 1] and (before.temp_c or 0) > (pauses.temp_c or 0) - DRIFT_K:
        before = None
    return before or _means(series, resting & cool)


def _means(series: GpuSeries, chosen: Mask) -> Means | None:
    if (count := int(np.count_nonzero(chosen))) < MIN_SAMPLES or series.is_instant:
        return None
    return Means(samples=count, power_w=mean(series.power_w[chosen]), temp_c=mean(series.temp_c[chosen]))
