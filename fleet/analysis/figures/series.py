"""One node's telemetry as arrays for each GPU, without the readings that cannot be true."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fleet.hardware.families import family_of
from fleet.hardware.gpus import default_limit_w, top_clock_mhz
from fleet.records.inventory import GpuInfo, NodeInfo
from fleet.records.series import IMPOSSIBLE_C, IMPOSSIBLE_FACTOR, Floats

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    "power_w",
    "avg_power_w",
    "temp_c",
    "sm_clock_mhz",
    "memory_clock_mhz",
    "throttle_reasons",
    "utilization_pct",
    "memory_used_mib",
    "power_limit_w",
    "nvml_error",
)

# A GPU that has a kernel running for this much of the time has no reason to lower its clock by itself.
WORKING_PCT = 80

# Shares of the power limit. A context alone takes 17% on an H100; cooling shows from half of it.
HEAVY_POWER = 0.5
RESTING_POWER = 0.25

# Where the limit is unknown, the node's highest power stands in for it, if it is at least this high.
LEAST_HEAVY_W = 200.0
QUANTILE_SAMPLES = 10_000

# No figure is given for fewer samples than this. A condition lasts if it holds for this long.
MIN_SAMPLES, LASTING_S = 5, 60.0

COOL_DOWN_S = 60.0  # of a heat sink, after a load

# These hold for any GPU.
MOST_POWER_W, MOST_CLOCK_MHZ, TEMPERATURE_RANGE_C = 2500.0, 3500.0, (-50.0, IMPOSSIBLE_C)

Values = NDArray[np.float32]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True, eq=False)
class GpuSeries:
    """Each array has an entry for each sample, in order of time. A missing reading is NaN."""

    gpu: GpuInfo
    full_w: float  # the power of a full load
    micros: NDArray[np.int64]
    power_w: Values
    temp_c: Values
    clock_mhz: Values
    memory_clock_mhz: Values
    reasons: Values
    utilization_pct: Values
    memory_used_mib: Values
    limit_w: Values
    error: Values
    impossible: dict[str, Values]  # by column: the readings that were taken out, and NaN elsewhere

    def __len__(self) -> int:
        return len(self.micros)

    @cached_property
    def time(self) -> Floats:
        return self.micros / 1e6

    @cached_property
    def period_s(self) -> float:
        steps = np.diff(self.micros[:QUANTILE_SAMPLES])
        return median(steps[steps > 0]) / 1e6 if steps.any() else 0.0

    @cached_property
    def is_instant(self) -> bool:
        """Whether the record is one reading, however many rows repeat it. That can prove only a state."""
        if not len(self) or self.time[-1] - self.time[0] + self.period_s >= 0.98 * LASTING_S:
            return not len(self)
        return bool(np.count_nonzero(np.diff(self.micros)) + 1 < MIN_SAMPLES)

    @cached_property
    def answered_times(self) -> Floats:
        """The times of the samples that hold a power, a temperature, a clock or an error."""
        empty = (
            np.isnan(self.power_w) & np.isnan(self.temp_c) & np.isnan(self.clock_mhz) & np.isnan(self.error)
        )
        return self.time[~empty] if empty.any() else self.time

    @cached_property
    def heavy(self) -> Mask:
        return self.power_w >= HEAVY_POWER * self.full_w

    @cached_property
    def resting(self) -> Mask:
        # A lower limit does not lower the power at rest.
        return (
            self.power_w <= RESTING_POWER * max(self.full_w, default_limit_w(self.gpu) or 0)
        ) & ~self.heavy

    @cached_property
    def working(self) -> Mask:
        return (self.utilization_pct >= WORKING_PCT) | (np.isnan(self.utilization_pct) & self.heavy)

    @cached_property
    def _bits(self) -> NDArray[np.int32]:
        return np.fmax(self.reasons, 0).astype(np.int32)

    def throttled(self, reasons: int) -> Mask:
        holds: Mask = (self._bits & int(reasons)) != 0
        return holds


def node_series(node: NodeInfo, telemetry: "pd.DataFrame") -> list[GpuSeries]:
    """`telemetry` is in order of GPU and time. The readings that cannot be true are taken out of it too."""
    indices = telemetry["gpu"].to_numpy()
    edges = indices.searchsorted(np.array([(gpu.index, gpu.index + 1) for gpu in node.gpus], indices.dtype))
    rows = [slice(first, last) for first, last in edges]
    columns = {name: telemetry[name].to_numpy(np.float32, na_value=np.nan) for name in COLUMNS}
    impossible: list[dict[str, Values]] = [{} for _ in node.gpus]
    for gpu, own, found in zip(node.gpus, rows, impossible, strict=True):
        for name, (least, most) in _possible(gpu).items():
            values = columns[name][own]
            if (wrong := (values < least) | (values >= most)).any():
                found[name] = np.where(wrong, values, np.nan)
                columns[name] = columns[name].copy()
                columns[name][own][wrong] = np.nan
                telemetry[name] = columns[name]
    power_w = columns["power_w"]
    if (lacking := np.isnan(power_w)).any():
        power_w = np.where(lacking, columns["avg_power_w"], power_w)
    limits_w = [gpu.power_limit_w or default_limit_w(gpu) or None for gpu in node.gpus]
    some_w = power_w[:: 1 + len(power_w) // QUANTILE_SAMPLES]
    highest_w = float(np.nanquantile(some_w, 0.99)) if None in limits_w and np.isfinite(some_w).any() else 0.0
    times = telemetry["time"].to_numpy("datetime64[us]")
    micros, untimed = times.view(np.int64), np.isnat(times).any()
    return [
        GpuSeries(
            gpu=gpu,
            full_w=limit_w or max(LEAST_HEAVY_W / HEAVY_POWER, highest_w),
            # A log without times counts as one sample a second, from 0.
            micros=np.arange(own.stop - own.start) * 10**6 if untimed else micros[own],
            power_w=power_w[own],
            temp_c=columns["temp_c"][own],
            clock_mhz=columns["sm_clock_mhz"][own],
            memory_clock_mhz=columns["memory_clock_mhz"][own],
            reasons=columns["throttle_reasons"][own],
            utilization_pct=columns["utilization_pct"][own],
            memory_used_mib=columns["memory_used_mib"][own],
            limit_w=columns["power_limit_w"][own],
            error=columns["nvml_error"][own],
            impossible=found,
        )
        for gpu, own, found, limit_w in zip(node.gpus, rows, impossible, limits_w, strict=True)
    ]


def _possible(gpu: GpuInfo) -> dict[str, tuple[float, float]]:
    limit_w = max(
        gpu.power_limit_w or 0, default_limit_w(gpu) or max(family_of(gpu.model).limits_w, default=0)
    )
    power_w = 0.0, IMPOSSIBLE_FACTOR * limit_w or MOST_POWER_W
    clock_mhz = 0.0, IMPOSSIBLE_FACTOR * (top_clock_mhz(gpu) or MOST_CLOCK_MHZ)
    return {
        "power_w": power_w,
        "avg_power_w": power_w,
        "temp_c": TEMPERATURE_RANGE_C,
        "sm_clock_mhz": clock_mhz,
    }


def mean(values: Values | Floats) -> float | None:
    """Return the mean of the values that are known."""
    if np.count_nonzero(known := np.isfinite(values)) < len(values):
        values = values[known]
    return float(np.add.reduce(values, dtype=np.float64)) / len(values) if len(values) else None


def median(values: Values | Floats | NDArray[np.int64]) -> float:
    """Return the median of some values without NaN. Sorting takes a fraction of `np.median`'s time."""
    ordered, middle = np.sort(values), len(values) // 2
    return float((ordered[middle] + ordered[~middle]) / 2)
