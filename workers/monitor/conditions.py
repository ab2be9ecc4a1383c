"""Sums up power, temperature and throttling during one task's load, in constant memory."""

import math
from dataclasses import replace

import numpy as np

from fleet.records.inventory import BUSY_UTILIZATION_PCT
from fleet.records.results import Measurement
from fleet.records.series import IMPOSSIBLE_C, IMPOSSIBLE_FACTOR, SENSOR_COLUMN, SENSOR_NAMES, Floats, Samples
from fleet.records.steps import Task
from fleet.records.throttle import HARDWARE, THERMAL, Throttle
from fleet.workers.harness import warm_from

# The energy counter updates ten times a second, so over a shorter span it is off by more than 1%.
COUNTER_SPAN_S = 10.0

# NVML's utilisation lags by up to a second. After this much rest, any that it shows is another process's.
QUIET_S = 2.0
_BUSY_CHECK_S = 0.5
_CONTEXT_MIB = 200  # a CUDA context takes more

_MASKS = np.array([Throttle.POWER_CAP, THERMAL, HARDWARE], dtype=np.int64)


def believable(samples: Samples, index: int) -> Samples:
    """Return one GPU's samples without the impossible readings, which only the telemetry keeps."""
    own = samples.gpu == index
    values = samples.values[own]
    most_w = IMPOSSIBLE_FACTOR * values[:, SENSOR_COLUMN["power_limit_w"]]
    for sensor, bound in (("power_w", most_w), ("avg_power_w", most_w), ("temp_c", IMPOSSIBLE_C)):
        column = values[:, SENSOR_COLUMN[sensor]]
        column[(column >= bound) & (bound > 0)] = np.nan
    return Samples(samples.time[own], samples.gpu[own], values)


class _Means:
    def __init__(self, columns: int) -> None:
        self._sums, self._counts = np.zeros(columns), np.zeros(columns)

    def add(self, rows: Floats) -> None:
        known = rows == rows
        self._sums += np.where(known, rows, 0.0).sum(axis=0)
        self._counts += known.sum(axis=0)

    def values(self) -> list[float | None]:
        return [s / n if n else None for s, n in zip(self._sums.tolist(), self._counts.tolist(), strict=True)]


class Conditions:
    def __init__(self, task: Task, origin: float) -> None:
        self._index = task.index
        times_s = [(window.start_s, warm_from(window), window.end_s) for window in task.windows]
        self._starts, self._warm, self._ends = origin + np.array(times_s).T
        self._on, self._sustained = _Means(len(SENSOR_NAMES)), _Means(len(SENSOR_NAMES))
        self._throttled = _Means(len(_MASKS))
        self._highest = np.full(len(SENSOR_NAMES), np.nan)
        self._rested = task.windows[0].start_s >= QUIET_S
        self._before_pct = math.nan
        self._counter: list[tuple[float, float]] = []  # the first and the latest reading

    def add(self, samples: Samples, until: float = math.inf) -> None:
        """Add samples. `until` is when the load ended, if it ended early."""
        own = believable(samples, self._index)
        times, values = own.time, own.values
        if self._rested:
            before = (times > self._starts[0] - _BUSY_CHECK_S) & (times < self._starts[0])
            utilization_pct = values[before, SENSOR_COLUMN["utilization_pct"]]
            self._before_pct = np.fmin.reduce(utilization_pct, initial=self._before_pct)
        window = np.searchsorted(self._starts, times) - 1
        on = (window >= 0) & (times <= np.minimum(self._ends[window], until))
        if not on.any():
            return
        warm = values[on & (times >= self._warm[window])]
        self._on.add(values[on])
        self._sustained.add(warm)
        self._highest = np.fmax(self._highest, np.fmax.reduce(values[on]))
        reasons = warm[:, SENSOR_COLUMN["throttle_reasons"]]
        known = reasons[reasons == reasons].astype(np.int64)
        self._throttled.add((known[:, None] & _MASKS != 0).astype(float))
        energy_j = values[:, SENSOR_COLUMN["energy_j"]]
        if len(read := np.flatnonzero(on & (energy_j == energy_j))):
            first, last = ((float(times[row]), float(energy_j[row])) for row in read[[0, -1]])
            self._counter = [*(self._counter[:1] or [first]), last]

    @property
    def other_use(self) -> str | None:
        """The evidence that another process began to use the GPU, which would make it look slow."""
        if self._before_pct >= BUSY_UTILIZATION_PCT:
            return f"it was {self._before_pct:.0f}% busy before the load began"
        return None

    @property
    def gpu_used(self) -> bool | None:
        """Whether the GPU worked, or memory was taken on it, while the load was on. None: it was not read."""
        columns = [SENSOR_COLUMN["utilization_pct"], SENSOR_COLUMN["memory_used_mib"]]
        (most_pct, most_mib), mean_mib = self._highest[columns], self._on.values()[columns[1]]
        if math.isnan(most_pct) or mean_mib is None:
            return None
        return bool(most_pct > 0 or most_mib > min(mean_mib + 1, _CONTEXT_MIB))

    def fill(self, result: Measurement) -> Measurement:
        mean = dict(zip(SENSOR_NAMES, self._sustained.values(), strict=True))
        highest = dict(zip(SENSOR_NAMES, self._highest.tolist(), strict=True))
        highest = {name: value for name, value in highest.items() if value == value}
        capped, thermal, hardware = self._throttled.values()
        power_w = mean["avg_power_w"] if mean["power_w"] is None else mean["power_w"]
        end = math.inf if result.end is None else result.end
        loaded_s = float(np.clip(np.minimum(self._ends, end) - self._starts, 0, None).sum())
        whole_w = self._mean_power_w()
        return replace(
            result,
            nvml_clock_mhz=mean["sm_clock_mhz"],
            power_w=power_w,
            max_power_w=highest.get("power_w", highest.get("avg_power_w")),
            power_limit_w=mean["power_limit_w"],
            energy_j=None if whole_w is None else whole_w * loaded_s,
            per_watt=result.value / power_w if result.value is not None and power_w else None,
            temp_c=mean["temp_c"],
            max_temp_c=highest.get("temp_c"),
            power_capped_share=capped,
            thermal_throttled_share=thermal,
            hardware_slowdown_share=hardware,
            # An idle link drops to a lower generation, so the highest one that it reached counts.
            pcie_gen=int(highest["pcie_gen"]) if "pcie_gen" in highest else result.pcie_gen,
            pcie_width=int(highest["pcie_width"]) if "pcie_width" in highest else result.pcie_width,
        )

    def _mean_power_w(self) -> float | None:
        if self._counter and len(self._starts) == 1:
            (start, first_j), (end, last_j) = self._counter
            if end - start >= COUNTER_SPAN_S and last_j > first_j:
                return (last_j - first_j) / (end - start)
        instant, averaged = self._on.values()[:2]
        return averaged if instant is None else instant
