"""The results, sorted into the loads under which a reader compares GPUs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any

from fleet.analysis.figures.variation import Variation
from fleet.grouping import grouped, median_of
from fleet.records.inventory import GpuInfo
from fleet.records.results import Measurement
from fleet.records.steps import describe
from fleet.text import finite

_READINGS = ("clock_mhz", "power_w", "energy_j", "per_watt", "max_temp_c")  # of the GPU that ran the task
_FIGURES = ("value", "best", "share_of_peak", *_READINGS)


@dataclass(frozen=True)
class LoadResults:
    """One workload with one set of parameters, on the GPUs of one model."""

    label: str
    model: str | None
    rows: tuple[Measurement, ...]  # one for each GPU, and each has a value

    @property
    def unit(self) -> str:
        return self.rows[0].unit or ""

    @property
    def judged(self) -> bool:
        return self.rows[0].better is not None

    @cached_property
    def typical(self) -> Measurement:
        return _median_row(self.rows)


def label(row: Measurement | Variation, repeat: int = 0) -> str:
    """Return "tensor bf16 staggered", or "idle (2)" for a repeat. An import's name for its figure is kept."""
    return _label(row.workload, tuple(row.params.items()), row.schedule, row.metric, repeat)


@lru_cache(maxsize=4096)  # every GPU has the same loads
def _label(
    workload: str, params: tuple[tuple[str, Any], ...], schedule: str | None, metric: str | None, repeat: int
) -> str:
    words = [describe(workload, dict(params))]
    if schedule not in (None, "together"):
        words.append(str(schedule))
    if metric not in (None, "throughput", "bandwidth", "power", "value", workload):
        words.append(str(metric))
    return " ".join(words) + (f" ({repeat + 1})" if repeat > 0 else "")


def loads_of(results: Iterable[Measurement], gpus: Iterable[GpuInfo]) -> list[LoadResults]:
    """Return the loads in the plan's order. A GPU that ran with several partners gets the median."""
    by_place = {gpu.place: gpu for gpu in gpus}
    by_uuid = {gpu.uuid: gpu for gpu in by_place.values() if gpu.uuid}
    order = {place: number for number, place in enumerate(by_place)}
    found: dict[tuple[str, str | None, str | None], list[Measurement]] = defaultdict(list)
    seen: Counter[tuple[str, str, int | None]] = Counter()
    for row in (row for row in results if row.primary):
        seen[key := (label(row), row.node, row.index)] += row.peer is None
        if finite(row.value) is not None:
            gpu = by_place.get((row.node, row.index or 0))
            alike = found[
                label(row, seen[key] - 1) if seen[key] > 1 else key[0], gpu.model if gpu else None, row.unit
            ]
            alike.append(row)
            if is_mutual(row) and row.peer in by_uuid:
                alike.append(_other_end(row, by_uuid[row.peer]))

    def by_gpu(rows: list[Measurement]) -> tuple[Measurement, ...]:
        rows.sort(key=lambda row: order.get((row.node, row.index or 0), len(order)))
        return tuple(map(_median_row, grouped(rows, lambda row: (row.node, row.index)).values()))

    return [LoadResults(name, model, by_gpu(rows)) for (name, model, _), rows in found.items()]


def is_mutual(row: Measurement) -> bool:
    """Whether the row is the sum of both directions between two GPUs, which is stored once for both."""
    return row.peer is not None and row.params.get("direction") == "both"


def _other_end(row: Measurement, gpu: GpuInfo) -> Measurement:
    unread = dict.fromkeys(_READINGS)
    return replace(row, index=gpu.index, uuid=gpu.uuid, peer=row.uuid, **unread)  # type: ignore[arg-type]


def _median_row(rows: Sequence[Measurement]) -> Measurement:
    """Return each figure's median. An error among the rows shows in the status."""
    if len(rows) == 1:
        return rows[0]
    figures = {name: median_of(map(attrgetter(name), rows)) for name in _FIGURES}
    return replace(max(rows, key=lambda row: row.status != "ok"), **figures)  # type: ignore[arg-type]
