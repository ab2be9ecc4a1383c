"""Put a node's samples on one grid of equal time steps, whatever their rate, jitter and gaps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fleet.analysis.figures.series import COOL_DOWN_S, median
from fleet.records.series import Floats

COLUMNS = ("power_w", "avg_power_w", "temp_c")

# A heat sink does not react within a second. A short record needs this step to tell the die's lag from the
# heat sink's. A long record shows the steady rise anyway, so beyond each of these lengths the step
# doubles, which halves the cost.
STEP_S = 1.0
LONG_RECORDS_S = (600.0, 3600.0)
MIN_STEPS = 10

# Faster changes come from the sensors' timing and from the die. They say nothing about a steady rise.
TOP_HZ = 0.125

# NVML's average power covers the last second, so it is half a second late.
AVERAGE_DELAY_S = 0.5

# Readings outside these are a sensor's or a file's error codes.
POWER_RANGE_W = (0.0, 5000.0)
TEMP_RANGE_C = (0.0, 150.0)

# A temperature sensor is stuck if it does not move while power changes by this much, or by nothing at all.
STUCK_SENSOR_W = 100.0

# A gap of more steps than this is left out. The unknown power in it still warms the heat sinks afterwards,
# so twice its length is also left out after it, but no more than the time that they take to cool down.
BRIDGED_STEPS = 4

# A GPU with a smaller share of the longest record is left out, or it would cut all other records short.
MIN_COVERAGE = 0.6


@dataclass(frozen=True, slots=True, kw_only=True)
class Grid:
    """The mean readings in each step, with a row for each GPU."""

    indices: tuple[int, ...]
    step_s: float
    top_hz: float  # the fastest change that is fitted
    timed: bool  # False: the samples have an order but no times, and are taken as a second apart
    power_w: Floats
    temp_c: Floats
    valid: NDArray[np.bool_]  # the steps at which every GPU was being sampled
    dwell_s: Floats  # for how long each GPU's temperature reading stays the same, on average


@dataclass(frozen=True, slots=True)
class _GpuSamples:
    time_s: Floats
    power_w: Floats
    temp_c: Floats
    power_delay_s: float


def resample(indices: Sequence[int], telemetry: pd.DataFrame) -> tuple[Grid | None, dict[int, str]]:
    """Return the grid of the GPUs that have enough samples, and the reason for each GPU that is left out."""
    times = telemetry["time"].to_numpy("datetime64[us]")
    timed = not np.isnat(times).all()
    traces, reasons = _traces(indices, telemetry, _seconds(times) if timed else None)
    if not traces:
        return None, reasons
    period_s = max(median(np.diff(trace.time_s)) for trace in traces.values())
    length_s = max(float(trace.time_s[-1] - trace.time_s[0]) for trace in traces.values())
    wanted_s = STEP_S * 2 ** sum(length_s > long_s for long_s in LONG_RECORDS_S)
    step_s = max(wanted_s, period_s)
    traces = _shorten_gaps(traces, COOL_DOWN_S + 2 * BRIDGED_STEPS * step_s)
    edges = np.arange(0.0, max(trace.time_s[-1] for trace in traces.values()) + step_s / 2, step_s)
    sampled = {index: _sampled_steps(trace.time_s, edges, step_s) for index, trace in traces.items()}
    enough = max(MIN_STEPS, MIN_COVERAGE * max(steps.sum() for steps in sampled.values()))
    kept = {index: trace for index, trace in traces.items() if sampled[index].sum() >= enough}
    valid = np.all([sampled[index] for index in kept], axis=0)
    if valid.sum() < MIN_STEPS:
        kept = {}
    reasons |= {index: "it was sampled for too short a time" for index in traces if index not in kept}
    if not kept:
        return None, reasons
    first, last = np.flatnonzero(valid)[[0, -1]]
    edges = edges[first : last + 2]
    dwell_s = [
        (t.time_s[-1] - t.time_s[0]) / (1 + np.count_nonzero(t.temp_c[1:] != t.temp_c[:-1]))
        for t in kept.values()
    ]
    grid = Grid(
        indices=tuple(kept),
        step_s=step_s,
        top_hz=min(TOP_HZ, 1 / (4 * wanted_s)),  # means over a step distort what is faster
        timed=timed,
        power_w=np.array([_means(t.time_s - t.power_delay_s, t.power_w, edges) for t in kept.values()]),
        temp_c=np.array([_means(t.time_s, t.temp_c, edges) for t in kept.values()]),
        valid=valid[first : last + 1],
        dwell_s=np.array(dwell_s),
    )
    return grid, reasons


def _seconds(times: NDArray[np.datetime64]) -> Floats:
    """Return the seconds since the first of these times, and NaN for those that are missing."""
    micros, missing = times.view(np.int64), np.isnat(times)
    if not missing.any():
        return np.asarray((micros - micros.min()) / 1e6)
    return np.where(missing, np.nan, (micros - micros[~missing].min()) / 1e6)


def _traces(
    indices: Sequence[int], telemetry: pd.DataFrame, time_s: Floats | None
) -> tuple[dict[int, _GpuSamples], dict[int, str]]:
    gpu, instant_w, average_w, temp_c = (telemetry[name].to_numpy() for name in ("gpu", *COLUMNS))
    traces, reasons, by_gpu = {}, {}, (gpu[1:] >= gpu[:-1]).all()
    for index in indices:
        rows = slice(*gpu.searchsorted(np.array([index, index + 1], gpu.dtype))) if by_gpu else gpu == index
        instant, average, temp = instant_w[rows], average_w[rows], temp_c[rows]
        has_instant, has_average = _plausible(instant, POWER_RANGE_W), _plausible(average, POWER_RANGE_W)
        averaged = bool(np.count_nonzero(has_average) > 2 * np.count_nonzero(has_instant))
        power, has_power = (average, has_average) if averaged else (instant, has_instant)
        at, has_temp = (
            np.arange(float(len(temp))) if time_s is None else time_s[rows],
            _plausible(temp, TEMP_RANGE_C),
        )
        if not ((has_power & has_temp).all() and (at[1:] > at[:-1]).all()):
            usable = np.flatnonzero(has_power & has_temp & np.isfinite(at))
            usable = usable[np.argsort(at[usable], kind="stable")]
            usable = usable[np.diff(at[usable], prepend=-np.inf) > 0]
            at, power, temp = at[usable], power[usable], temp[usable]
        power, temp = power.astype(np.float64), temp.astype(np.float64)
        if len(has_temp) and not has_temp.any():
            reasons[index] = "its temperature was not recorded"
        elif len(has_power) and not has_power.any():
            reasons[index] = "its power was not recorded"
        elif len(at) < MIN_STEPS:
            reasons[index] = "it has too few samples"
        elif temp.min() == temp.max() and not 0 < np.ptp(power) < STUCK_SENSOR_W:
            reasons[index] = "its temperature reading never changed"
        else:
            traces[index] = _GpuSamples(at, power, temp, AVERAGE_DELAY_S * averaged)
    return traces, reasons


def _plausible(readings: NDArray[np.float32], bounds: tuple[float, float]) -> NDArray[np.bool_]:
    return (readings > bounds[0]) & (readings < bounds[1])


def _shorten_gaps(traces: dict[int, _GpuSamples], longest_s: float) -> dict[int, _GpuSamples]:
    """Start the times at 0 and shorten long gaps, or a run resumed a week later would need a week of grid."""
    start_s = min(trace.time_s[0] for trace in traces.values())
    end_s = max(trace.time_s[-1] for trace in traces.values())
    one = next(iter(traces.values())).time_s
    if np.diff(one, prepend=start_s, append=end_s).max() <= longest_s:  # then all together have no gap either
        return {index: replace(trace, time_s=trace.time_s - start_s) for index, trace in traces.items()}
    times = np.sort(np.concatenate([trace.time_s for trace in traces.values()]), kind="stable")
    excess = np.diff(times) - longest_s
    cuts = np.flatnonzero(excess > 0)
    removed = times[0] + np.concatenate([[0.0], np.cumsum(excess[cuts])])
    return {
        index: replace(trace, time_s=trace.time_s - removed[np.searchsorted(times[cuts], trace.time_s)])
        for index, trace in traces.items()
    }


def _sampled_steps(time_s: Floats, edges: Floats, step_s: float) -> NDArray[np.bool_]:
    middles = edges[1:] - step_s / 2
    sampled: NDArray[np.bool_] = (middles >= time_s[0]) & (middles <= time_s[-1])
    gap_s = np.diff(time_s)
    for at in np.flatnonzero(gap_s > BRIDGED_STEPS * step_s):
        until = time_s[at + 1] + min(2 * gap_s[at], COOL_DOWN_S)
        sampled[np.searchsorted(middles, time_s[at]) : np.searchsorted(middles, until)] = False
    return sampled


def _means(time_s: Floats, values: Floats, edges: Floats) -> Floats:
    """Return the mean between each two edges. A reading counts for the time in which it is the nearest."""
    bounds, integral = np.empty((2, len(time_s) + 1))
    bounds[0], bounds[-1], integral[0] = min(edges[0], time_s[0]), max(edges[-1], time_s[-1]), 0
    np.multiply(time_s[1:] + time_s[:-1], 0.5, out=bounds[1:-1])
    (values * (bounds[1:] - bounds[:-1])).cumsum(out=integral[1:])
    at_edges = np.interp(edges, bounds, integral)
    return np.asarray((at_edges[1:] - at_edges[:-1]) / (edges[1:] - edges[:-1]))
