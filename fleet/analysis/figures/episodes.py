"""The conditions that show in telemetry, each with the stretch of time in which it held."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fleet.analysis.figures.neighbours import FULL_POWER, MOST_GPUS, Neighbours, idle
from fleet.analysis.figures.series import LASTING_S, MIN_SAMPLES, GpuSeries, Mask, mean, median
from fleet.analysis.figures.stretches import PAUSE_S, Stretch, around, lasting, stretch_of
from fleet.analysis.figures.temperatures import usual_temp_c
from fleet.grouping import grouped
from fleet.hardware.families import family_of
from fleet.hardware.gpus import default_limit_w, top_clock_mhz
from fleet.records.criteria import LIMIT_TOLERANCE, Expect
from fleet.records.schemas import RESET_REQUIRED
from fleet.records.throttle import HARDWARE, THERMAL, Throttle

# With nothing to hold it down, a working GPU's clock is too low under these shares. A T4 or an L4 with a
# hidden cap runs at half of its highest clock, and consumer cards of one model differ by a tenth.
STUCK_ALONE, STUCK_TOGETHER = 0.5, 0.65  # of the highest clock
STUCK_BESIDE_OTHERS = 0.8  # of the clock of a neighbour, or of the one that the site expects
LEAST_TOP_MHZ = 1380  # stands in for an unknown highest clock: that of a V100 card

# A GPU this close to its limit may be at it, since a power reading is a mean.
NEAR_LIMIT = 0.85

# A GPU under this share of its limit is idle, whatever its utilisation says.
IDLE_POWER = 0.13

# A GPU that reports its power cap at these shares of its default limit, or of a known one, is held down.
DEEP_CAP, FAR_UNDER_LIMIT = 0.6, 0.4

# Healthy hot slots lie 8 to 12 K above the cool ones, at the same power and clock.
HOT_K = 12.0
SLOWED_BY_HEAT = 0.88
TOO_HOT_C = 95.0
LEAST_SLOWING_C = 75.0  # a GPU throttles from 83 °C, or when its memory is that hot and its core 8 K cooler

# An idle GPU is hot this far above its idle neighbours. The exhaust of a working one can warm it further.
IDLE_EXCESS_K, IDLE_EXCESS_BESIDE_WORK_K = 25.0, 35.0
IDLE_WARM_C, IDLE_HOT_C = 55.0, 80.0  # with cooler neighbours, and by itself
IDLE_S = 150.0
FALLING_K = 2.5


@dataclass(frozen=True, slots=True, kw_only=True)
class Episodes:
    """Where a clock is low, the stretch's `usual` is the clock that the GPU would have had."""

    throttled: dict[str, Stretch] = field(default_factory=dict)  # by the driver's reason
    stuck_clock: Stretch | None = None
    hot_and_slow: Stretch | None = None  # where there are no throttle reasons
    heating: Stretch | None = None  # `usual` is its temperature at other times
    too_hot: Stretch | None = None
    low_limit: Stretch | None = None  # `value` is the limit
    deep_cap: Stretch | None = None  # `usual` is the limit that it should have
    hot_at_idle: Stretch | None = None  # `usual` is the idle neighbours' temperature
    impossible: dict[str, Stretch] = field(default_factory=dict)  # by column; `value` is the reading
    needs_reset: Stretch | None = None
    unreadable: Stretch | None = None
    all_unreadable: Stretch | None = None  # all GPUs of its node were, at the same time
    absent: Stretch | None = None  # it gave no samples while its neighbours did

    def after(self, earlier: "Episodes") -> "Episodes":
        """Return these episodes, with those of an earlier run that only a load can show."""
        names = "throttled", "stuck_clock", "hot_and_slow", "heating", "too_hot", "deep_cap"
        return replace(self, **{name: getattr(self, name) or getattr(earlier, name) for name in names})


def node_episodes(gpus: Sequence[GpuSeries], expect: Expect, logged: bool) -> Iterator[tuple[int, Episodes]]:
    """Yield each sampled GPU's index and episodes. `logged` says that the load was somebody's job."""
    sampled = [series for series in gpus if len(series)]
    for alike in grouped(sampled, lambda series: series.gpu.model).values():
        neighbours = Neighbours(alike)
        for series in alike:
            unreadable, all_unreadable = _unreadable(series, neighbours)
            found = Episodes(
                throttled=dict(_throttling(series, neighbours, logged)),
                stuck_clock=_stuck_clock(series, neighbours, expect),
                hot_at_idle=_hot_at_idle(series, neighbours),
                impossible=dict(_impossible(series)),
                needs_reset=stretch_of(series, series.error == RESET_REQUIRED),
                unreadable=unreadable,
                all_unreadable=all_unreadable,
                too_hot=_too_hot(series),
            )
            if logged:
                found = replace(
                    found,
                    hot_and_slow=_hot_and_slow(series, neighbours),
                    heating=_heating(series, neighbours),
                    low_limit=_low_limit(series, expect),
                    deep_cap=_deep_cap(series, expect),
                    absent=_absent(series, sampled),
                )
            yield series.gpu.index, found


def _throttling(series: GpuSeries, neighbours: Neighbours, logged: bool) -> Iterator[tuple[str, Stretch]]:
    """A stretch's `value` is the clock at work."""
    if not series.throttled(THERMAL | HARDWARE).any():
        return
    brake, too_hot = series.throttled(Throttle.POWER_BRAKE), series.throttled(Throttle.HARDWARE_THERMAL)
    conditions = {
        "power-brake": brake,
        "hardware-thermal": too_hot,
        # Some drivers report a software thermal slowdown on a cool, idle GPU.
        "thermal": series.throttled(THERMAL) & series.working & ~too_hot,
        "hardware-slowdown": series.throttled(HARDWARE) & ~brake & ~too_hot,
    }
    for reason, holds in conditions.items():
        kept = lasting(series, holds)
        lasted = bool(kept.any()) and len(series) >= MIN_SAMPLES
        if found := stretch_of(series, kept if lasted else holds, lasted):
            working = kept & series.working
            usual_mhz = _unthrottled_mhz(series, working, neighbours, logged) if working.any() else None
            yield reason, replace(found, value=mean(series.clock_mhz[working]), usual=usual_mhz)


def _unthrottled_mhz(series: GpuSeries, during: Mask, neighbours: Neighbours, logged: bool) -> float | None:
    """Return the clock at as much power: the neighbours' at that time, or in a job its own at other times."""
    power_w = mean(series.power_w[during]) or 0.0
    free = series.working & ~series.throttled(THERMAL | HARDWARE) & ~(series.power_w < FULL_POWER * power_w)
    own_mhz = mean(series.clock_mhz[free]) if logged and free.sum() >= MIN_SAMPLES else None
    return min(filter(None, (own_mhz, mean(neighbours.faster(series)[0][during]))), default=None)


def _stuck_clock(series: GpuSeries, neighbours: Neighbours, expect: Expect) -> Stretch | None:
    """Find a low clock at work that neither the power limit nor heat explains."""
    gpu, clock_mhz = series.gpu, series.clock_mhz
    top_mhz = top_clock_mhz(gpu) or LEAST_TOP_MHZ
    least_w = gpu.power_limit_w or default_limit_w(gpu) or min(family_of(gpu.model).limits_w, default=np.nan)
    limit_w = np.where(np.isnan(series.limit_w), least_w, series.limit_w)
    stated, by_power = np.isfinite(series.reasons), series.power_w < NEAR_LIMIT * limit_w
    by_power &= series.power_w > IDLE_POWER * limit_w
    # Utilisation can stay at 100% after a job has ended, and then the driver says that the GPU is idle.
    held_down = series.throttled(Throttle.IDLE) | (series.power_w >= NEAR_LIMIT * limit_w)
    # A reason comes and goes faster than the clock follows.
    held_down |= around(series, series.throttled(Throttle.POWER_CAP | THERMAL | HARDWARE))
    # Without the reasons, a heavy job that is at its limit at other moments may be there between them.
    held_down |= ~stated & series.heavy & around(series, series.power_w >= NEAR_LIMIT * limit_w)
    free = series.working & (clock_mhz > 0) & ~held_down & (stated | by_power)
    if expect.sm_clock_mhz:
        free &= clock_mhz < STUCK_BESIDE_OTHERS * expect.sm_clock_mhz
        return stretch_of(series, lasting(series, free), usual=expect.sm_clock_mhz)
    if not (free & (clock_mhz < STUCK_BESIDE_OTHERS * (top_clock_mhz(gpu) or np.inf))).any():
        return None
    others_mhz, others_w, _ = neighbours.faster(series)
    free &= ~(np.isnan(limit_w) & (series.power_w < IDLE_POWER * others_w))  # dmon has no flag for idling
    beside = free & (clock_mhz < np.where(stated, STUCK_BESIDE_OTHERS, STUCK_TOGETHER) * others_mhz)
    if (kept := lasting(series, beside)).any():
        return stretch_of(series, kept, usual=mean(others_mhz[kept]))
    share = np.where(np.isfinite(others_mhz) & stated, STUCK_TOGETHER, STUCK_ALONE)
    return stretch_of(series, lasting(series, free & (clock_mhz < share * top_mhz)), usual=top_clock_mhz(gpu))


def _hot_and_slow(series: GpuSeries, neighbours: Neighbours) -> Stretch | None:
    if not (unstated := series.working & np.isnan(series.reasons) & (series.temp_c >= LEAST_SLOWING_C)).any():
        return None
    clock_mhz, power_w, temp_c = neighbours.faster(series)
    slowed = (series.clock_mhz < SLOWED_BY_HEAT * clock_mhz) & ~(series.power_w >= FULL_POWER * power_w)
    kept = lasting(series, unstated & slowed & (series.temp_c >= temp_c + HOT_K))
    return stretch_of(series, kept, value=mean(temp_c[kept]), usual=mean(clock_mhz[kept]))


def _low_limit(series: GpuSeries, expect: Expect) -> Stretch | None:
    highest_w = float(np.fmax.reduce(series.limit_w, initial=0))
    wanted_w = min(expect.power_limit_w or np.inf, default_limit_w(series.gpu) or highest_w)
    kept = lasting(series, series.limit_w < (1 - LIMIT_TOLERANCE) * wanted_w)
    return stretch_of(series, kept, value=float(series.limit_w[kept].min(initial=wanted_w)), usual=wanted_w)


def _deep_cap(series: GpuSeries, expect: Expect) -> Stretch | None:
    """Find a GPU that reports its power cap far below the limit that it should have."""
    gpu = series.gpu
    least_w = default_limit_w(gpu) or min(family_of(gpu.model).limits_w, default=None)
    wanted_w, top_mhz = gpu.power_limit_w or expect.power_limit_w or least_w, top_clock_mhz(gpu)
    if not (wanted_w and top_mhz):
        return None
    # Short peaks also raise the cap's flag at a low mean power, but then the clock stays high.
    power, clock = (FAR_UNDER_LIMIT, STUCK_ALONE) if gpu.power_limit_w else (DEEP_CAP, STUCK_TOGETHER)
    limit_w = np.fmin(series.limit_w, wanted_w)
    low = (series.power_w < power * limit_w) & (series.clock_mhz < clock * top_mhz)
    capped = series.working & series.throttled(Throttle.POWER_CAP) & ~series.throttled(THERMAL | HARDWARE)
    return stretch_of(series, lasting(series, capped & low), usual=wanted_w)


def _too_hot(series: GpuSeries) -> Stretch | None:
    """Find heat at which any GPU throttles, for data that does not say so."""
    hot = series.temp_c >= (series.gpu.slowdown_temp_c or TOO_HOT_C)
    return stretch_of(
        series, lasting(series, hot & series.working & ~around(series, series.throttled(THERMAL)))
    )


def _heating(series: GpuSeries, neighbours: Neighbours) -> Stretch | None:
    """Find a time in which it ran far hotter than usual, while its neighbours at a like power did not."""
    loaded = series.working & series.heavy & np.isfinite(series.temp_c) & ~series.throttled(THERMAL)
    usual_c = median(series.temp_c[loaded]) if loaded.any() else np.inf
    if not (hot := loaded & (series.temp_c >= usual_c + HOT_K)).any():
        return None
    hot &= series.temp_c >= usual_temp_c(series, loaded) + HOT_K
    above_k = series.temp_c - neighbours.working_temp_c(series)
    if not (compared := loaded & np.isfinite(above_k)).any():
        return None
    kept = lasting(series, hot & (above_k >= np.median(above_k[compared]) + HOT_K), LASTING_S)
    return stretch_of(series, kept, usual=float(usual_c))


def _hot_at_idle(series: GpuSeries, neighbours: Neighbours) -> Stretch | None:
    if not (warm := lasting(series, idle(series) & (series.temp_c >= IDLE_WARM_C), IDLE_S)).any():
        return None
    others_c, all_idle = neighbours.idle_temp_c(series)
    above = series.temp_c >= others_c + np.where(all_idle, IDLE_EXCESS_K, IDLE_EXCESS_BESIDE_WORK_K)
    at = np.flatnonzero(
        lasting(series, warm & idle(series) & (above | (series.temp_c >= IDLE_HOT_C)), IDLE_S)
    )
    kept = np.zeros(len(series), bool)
    for run in np.split(at, np.flatnonzero(np.diff(series.time[at]) > max(PAUSE_S, 3 * series.period_s)) + 1):
        # After a job the temperature is still falling at the end of the stretch.
        last = run[-max(2 * MIN_SAMPLES, int(2 * IDLE_S / (series.period_s or 1))) :]
        earlier, later = (mean(series.temp_c[half]) for half in np.array_split(last, 2))
        kept[run] = bool(earlier and later and earlier - later < FALLING_K)
    return stretch_of(series, kept, usual=mean(others_c[kept]))


def _impossible(series: GpuSeries) -> Iterator[tuple[str, Stretch]]:
    """A single wild reading is common, and is only left out."""
    for column, values in series.impossible.items():
        kept = lasting(series, np.isfinite(values))
        if found := stretch_of(series, kept, value=mean(values[kept])):
            yield column, found


def _unreadable(series: GpuSeries, neighbours: Neighbours) -> tuple[Stretch | None, Stretch | None]:
    """Find errors that lasted, or went on until the record ended: its own, and those that all GPUs had."""
    failed = np.isfinite(series.error) & (series.error != RESET_REQUIRED)
    if not failed.any():
        return None, None
    last = np.logical_and.accumulate(failed[::-1])[::-1]

    def persisting(chosen: Mask) -> Mask:
        count = (last & chosen).sum()
        to_the_end = chosen[-1] and count >= MIN_SAMPLES and count * series.period_s >= PAUSE_S
        return lasting(series, chosen) | (last & chosen & (to_the_end or chosen.all()))

    together = neighbours.all_fail(series)
    own = persisting(failed & ~together)
    if (own & last).any():  # it had failed before the others did
        own |= last
    return stretch_of(series, own), stretch_of(series, persisting(failed & together))


def _absent(series: GpuSeries, node: Sequence[GpuSeries]) -> Stretch | None:
    """Find the longest time after a sample in which only the node's other GPUs reported."""
    if len(node) > MOST_GPUS:
        return None
    period_s, starts = series.period_s, series.answered_times
    least_s, ends = max(LASTING_S, 3 * period_s), np.append(starts[1:], np.inf)
    found = []
    for gap in np.flatnonzero(ends[: len(starts)] - starts > least_s):
        start, end = float(starts[gap]), float(ends[gap])
        for other in node:
            times = other.answered_times
            first, last = np.searchsorted(times, (start + period_s / 2, end - period_s / 2))
            # If the other GPU began later or paused too, its samples belong to another job's log.
            went_on = 0 < first < last and times[first] - times[first - 1] < least_s
            if went_on and (seconds := (last - first) * other.period_s) >= 0.98 * least_s:
                found.append(
                    Stretch(start=start, end=float(times[last - 1]), seconds=seconds, ongoing=end == np.inf)
                )
    return max(found, key=lambda one: (one.ongoing, one.seconds), default=None)
