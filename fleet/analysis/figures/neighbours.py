"""What the other GPUs of a node read at the same time. Their samples seldom share a time stamp."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fleet.analysis.figures.series import GpuSeries, Mask, Values
from fleet.records.series import Floats
from fleet.records.throttle import HARDWARE, THERMAL

INTERVAL_S = 10.0

# A GPU that draws this share of another's power has as much work.
FULL_POWER = 0.95

# A table may put a whole cluster under one name. Its GPUs are no neighbours, and too many to compare.
MOST_GPUS = 72

IDLE_PCT, MOST_IDLE_POWER = 5, 0.45

LIKE_POWER = 0.1


def idle(series: GpuSeries) -> Mask:
    """Copies and video engines draw power without any utilisation."""
    unused = (series.utilization_pct < IDLE_PCT) & ~(series.power_w > MOST_IDLE_POWER * series.full_w)
    return unused | (np.isnan(series.utilization_pct) & series.resting)


class Neighbours:
    """The GPUs of one model in one node. Their means over intervals are taken only when first needed."""

    def __init__(self, gpus: Sequence[GpuSeries]) -> None:
        self.gpus = list(gpus) if len(gpus) <= MOST_GPUS else []

    def faster(self, series: GpuSeries) -> tuple[Floats, Floats, Floats]:
        """Return for each sample the clock, power and temperature of the fastest GPU with as much work.

        Less work lets a GPU run at a higher clock, never at a lower one. Without such a GPU they are NaN.
        """
        if len(self.gpus) < 2:
            return (np.full(len(series), np.nan),) * 3
        own, (clock_mhz, power_w, _) = self.gpus.index(series), self._working
        fits = ~(power_w < FULL_POWER * power_w[own]) & np.isfinite(clock_mhz)
        fits[own] = False
        fastest = np.where(fits, clock_mhz, 0).argmax(axis=0), np.arange(fits.shape[1])
        clocks, powers, temps = (
            np.where(fits[fastest], one[fastest], np.nan)[self._intervals[own]] for one in self._working
        )
        return clocks, powers, temps

    def idle_temp_c(self, series: GpuSeries) -> tuple[Floats, Mask]:
        """Return for each sample the median temperature of the other idle GPUs, and whether all idled."""
        if len(self.gpus) < 2:
            return np.full(len(series), np.nan), np.ones(len(series), bool)
        own = self.gpus.index(series)
        others = np.delete(self._idle_c, own, axis=0)
        at = self._intervals[own]
        return _medians(others)[at], np.asarray(np.isfinite(others).all(axis=0))[at]

    def working_temp_c(self, series: GpuSeries) -> Floats:
        """Return for each sample the median temperature of the other GPUs that work at a like power."""
        if len(self.gpus) < 2:
            return np.full(len(series), np.nan)
        own, (_, power_w, temp_c) = self.gpus.index(series), self._working
        alike = np.where(np.abs(power_w - power_w[own]) <= LIKE_POWER * power_w[own], temp_c, np.nan)
        return _medians(np.delete(alike, own, axis=0))[self._intervals[own]]

    def all_fail(self, series: GpuSeries) -> Mask:
        """Return the samples at which every GPU answered with errors."""
        if len(self.gpus) < 2:
            return np.ones(len(series), bool)
        failed = [np.isfinite(one.error).astype(np.float32) for one in self.gpus]
        shares = self._means(failed, [np.ones(len(one), bool) for one in self.gpus])
        every: Mask = ~(shares == 0).any(axis=0)
        return every[self._intervals[self.gpus.index(series)]]

    @cached_property
    def _intervals(self) -> list[NDArray[np.intp]]:
        """For each GPU and sample, the number of its interval. Intervals without any sample are left out."""
        length_s = max(INTERVAL_S, *(one.period_s for one in self.gpus))
        slots = [(one.time // length_s).astype(np.int64) for one in self.gpus]
        used = np.unique(np.concatenate([own[np.diff(own, prepend=-1) != 0] for own in slots]))
        return [np.searchsorted(used, own) for own in slots]

    @cached_property
    def _working(self) -> tuple[Floats, Floats, Floats]:
        chosen = [one.working & (one.clock_mhz > 0) & ~one.throttled(THERMAL | HARDWARE) for one in self.gpus]
        return (
            self._means([one.clock_mhz for one in self.gpus], chosen),
            self._means([one.power_w for one in self.gpus], chosen),
            self._means([one.temp_c for one in self.gpus], chosen),
        )

    @cached_property
    def _idle_c(self) -> Floats:
        return self._means([one.temp_c for one in self.gpus], [idle(one) for one in self.gpus])

    def _means(self, values: Sequence[Values], chosen: Sequence[Mask]) -> Floats:
        """Return the means by GPU and interval."""
        means = np.full((len(self.gpus), 1 + max(int(own[-1]) for own in self._intervals)), np.nan)
        for row, own, kept, intervals in zip(means, values, chosen, self._intervals, strict=True):
            kept = kept & np.isfinite(own)
            counts = np.bincount(intervals[kept], minlength=len(row))
            np.divide(np.bincount(intervals[kept], own[kept], len(row)), counts, out=row, where=counts > 0)
        return means


def _medians(by_gpu: Floats) -> Floats:
    """Return each interval's lower median, or NaN. `np.nanmedian` would warn of every empty one."""
    count = np.isfinite(by_gpu).sum(axis=0)
    medians: Floats = np.sort(by_gpu, axis=0)[np.maximum(count - 1, 0) // 2, np.arange(len(count))]
    return medians
