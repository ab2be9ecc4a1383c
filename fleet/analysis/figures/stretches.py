"""Stretches of time in which a condition held on a GPU. A mean over a long log would hide them."""

from dataclasses import dataclass

import numpy as np

from fleet.analysis.figures.series import LASTING_S, GpuSeries, Mask, mean
from fleet.text import utc_span

# In a record that is shorter than `LASTING_S`, a condition lasts if it holds for most of it.
SHARE_OF_SHORT_RECORD = 0.8
LEAST_SAMPLES = 2

# A condition may flicker. It must hold in this share of the samples, with no longer pause than this.
LEAST_SHARE = 0.25
PAUSE_S, PAUSE_SAMPLES = 10.0, 2.5


@dataclass(frozen=True, slots=True, kw_only=True)
class Stretch:
    """All of the times at which a condition held, with the means of the readings at those times."""

    start: float
    end: float
    seconds: float
    lasted: bool = True  # False: it held only for moments
    ongoing: bool = False  # it still held when the record ended
    clock_mhz: float | None = None
    power_w: float | None = None
    temp_c: float | None = None
    value: float | None = None  # the reading that the condition is about, if it is none of those
    usual: float | None = None  # what that reading is compared with

    @property
    def when(self) -> str:
        """Return "for 20 min, from 2026-03-06 10:40:00 to 11:00:00 UTC"."""
        length = f"{self.seconds:.0f} s" if self.seconds < 100 else f"{self.seconds / 60:,.0f} min"
        return (f"for {length}, " if self.seconds >= 1 else "") + utc_span(self.start, self.end)


def lasting(series: GpuSeries, holds: Mask, least_s: float | None = None) -> Mask:
    """Return the samples at which the condition held as part of a stretch that lasted."""
    kept, (at,) = np.zeros(len(holds), bool), holds.nonzero()
    if len(at) < LEAST_SAMPLES or series.is_instant:
        return kept
    time, period_s = series.time, series.period_s
    if least_s is None:
        least_s = min(LASTING_S, SHARE_OF_SHORT_RECORD * (time[-1] - time[0] + period_s))
    breaks = np.flatnonzero(np.diff(time[at]) > max(PAUSE_S, PAUSE_SAMPLES * period_s)) + 1
    edges = np.concatenate([[0], breaks, [len(at)]])
    firsts, counts = edges[:-1], edges[1:] - edges[:-1]
    first, last = at[firsts], at[firsts + counts - 1]
    # Time stamps jitter, so a minute's samples may span a little less.
    long = time[last] - time[first] + period_s >= 0.98 * least_s
    dense = counts >= np.maximum(LEAST_SAMPLES, LEAST_SHARE * (last - first + 1))
    kept[at] = np.repeat(long & dense, counts)
    return kept


def around(series: GpuSeries, holds: Mask) -> Mask:
    """Return the samples that lie within a pause of one at which the condition held."""
    if not holds.any():
        return holds
    reach = int(max(PAUSE_SAMPLES, PAUSE_S / (series.period_s or PAUSE_S)))
    near = np.zeros(len(holds) + 2 * reach, bool)
    near[reach : reach + len(holds)] = holds
    width = 1  # each entry says whether it held in this many samples from there on
    while step := min(width, 2 * reach + 1 - width):
        near, width = near[:-step] | near[step:], width + step
    return near


def stretch_of(
    series: GpuSeries,
    holds: Mask,
    lasted: bool = True,
    value: float | None = None,
    usual: float | None = None,
) -> Stretch | None:
    if not len(at := np.flatnonzero(holds)):
        return None
    return Stretch(
        start=float(series.time[at[0]]),
        end=float(series.time[at[-1]]),
        seconds=len(at) * series.period_s,
        lasted=lasted,
        ongoing=bool(holds[-1]),
        clock_mhz=mean(series.clock_mhz[at]),
        power_w=mean(series.power_w[at]),
        temp_c=mean(series.temp_c[at]),
        value=value,
        usual=usual,
    )
