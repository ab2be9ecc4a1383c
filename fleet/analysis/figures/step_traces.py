"""The readings of a node's GPUs during single steps, thinned to what a chart can show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleet.grouping import grouped
from fleet.records.series import Floats
from fleet.store.reader import Run

POINTS = 500
SENSORS = ("temp_c", "power_w", "sm_clock_mhz")


@dataclass(frozen=True, slots=True, kw_only=True)
class StepSpan:
    run: Run
    node: str
    label: str
    together: bool  # otherwise the GPUs were loaded at different times
    start: float
    end: float


@dataclass(frozen=True, slots=True, kw_only=True)
class StepTrace:
    span: StepSpan
    seconds: Floats  # from the start, of the middle of each interval
    means: dict[str, dict[int, Floats]]  # by sensor and GPU. An interval without a reading is NaN.


def step_traces(spans: Sequence[StepSpan]) -> Iterator[StepTrace]:
    for (run, node), own in grouped(spans, lambda span: (span.run, span.node)).items():
        samples = run.telemetry_table(node, [*SENSORS, "avg_power_w"])
        times = samples["time"].cast(pa.int64()).to_numpy() / 1e6
        for span in own:
            within = (times >= span.start) & (times < span.end)
            if within.any():
                yield _trace(span, times[within], samples.filter(pa.array(within)))


def _trace(span: StepSpan, times: Floats, samples: pa.Table) -> StepTrace:
    indices, gpu = np.unique(samples["gpu"].to_numpy(), return_inverse=True)
    points = max(1, min(POINTS, len(times) // len(indices) // 2))  # so that no interval is empty by chance
    width_s = (span.end - span.start) / points
    cell = gpu * points + np.minimum(((times - span.start) / width_s).astype(np.int64), points - 1)
    columns = {name: samples[name] for name in SENSORS}
    columns["power_w"] = pc.coalesce(samples["power_w"], samples["avg_power_w"])
    means, cells = {}, len(indices) * points
    for name, column in columns.items():
        values = column.to_numpy().astype(np.float64)
        if (known := np.isfinite(values)).any():
            counts, sums = (
                np.bincount(cell[known], None, cells),
                np.bincount(cell[known], values[known], cells),
            )
            thinned = np.divide(sums, counts, out=np.full(cells, np.nan), where=counts > 0)
            means[name] = dict(zip(indices.tolist(), thinned.reshape(-1, points), strict=True))
    return StepTrace(span=span, seconds=(np.arange(points) + 0.5) * width_s, means=means)
