"""Result rows grouped into trials. A trial is one measurement of one GPU, with every attempt at it."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from fleet.analysis.figures.pcie import built_width
from fleet.analysis.findings import Place
from fleet.grouping import grouped
from fleet.records.header import Header
from fleet.records.inventory import GpuInfo, NodeInfo, all_gpus
from fleet.records.results import Measurement
from fleet.records.settings import SEARCH_MARK
from fleet.records.steps import describe
from fleet.records.workloads import WorkloadInfo


class MeasureKey(NamedTuple):
    """What was measured, in terms that are the same in every run and plan."""

    workload: str
    params: tuple[tuple[str, str | float], ...]
    schedule: str | None
    repeat: int  # from 0, where a plan has the same load more than once
    metric: str
    x: float | None


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Trial:
    key: MeasureKey
    workload: WorkloadInfo
    attempts: tuple[Measurement, ...]
    gpu: GpuInfo | None  # None for a figure of a whole node
    header: Header  # of its run
    run: int = 0  # that run's position among the runs, from the oldest
    peer_key: Hashable = None  # what else must be equal for two rates to be compared
    built_width: int | None = None  # the PCIe lanes that its GPU should have
    proved: bool = False  # its kernel had never run on such a GPU, but gave right answers on enough peers
    excused: bool = False  # its group failed, but the GPU has made up for it in another
    earlier_speed: float | None = None  # of the collective of an earlier run whose place it has taken
    rank_gpu: GpuInfo | None = None  # of a collective that is judged for its whole node: one of its GPUs
    members: int = 0  # of such a collective: its nodes, or the two ports of a rail
    ceiling: float | None = None  # of a collective between nodes: the most that the ports carry

    # These follow from the above. Nearly every rule reads them for every trial, so they are worked out once.
    row: Measurement = field(init=False)  # the attempt that counts, which is the last one that ran
    place: Place = field(init=False)
    timed: list[Measurement] = field(init=False)  # the attempts that gave a value
    live: bool = field(init=False)  # our own load measured it; otherwise it was imported
    # Who earned the rate together. Another tool's figure is of one GPU or node, unless it has ranks.
    participants: str = field(init=False)
    never_run: bool = field(init=False)  # its kernel was compiled for such a GPU and had never run on one

    def __post_init__(self) -> None:
        attempts, gpu, workload, put = self.attempts, self.gpu, self.workload, object.__setattr__
        first, last, live = attempts[0], attempts[-1], self.header.source != "imported"
        if first is last and first.status == "ok" and first.value is not None:
            timed = [first]
        else:
            timed = [row for row in attempts if row.status == "ok" and row.value is not None]
            last = next((row for row in reversed(attempts) if row.status != "skipped"), last)
        capability = gpu.compute_capability if gpu else None
        put(self, "row", last)
        put(self, "place", (first.node, gpu.index if gpu else None))
        put(self, "timed", timed)
        put(self, "live", live)
        put(self, "participants", workload.participants if live or first.ranks else "gpu")
        put(self, "never_run", live and workload.never_run(first.params, capability))

    @property
    def label(self) -> str:
        row = self.attempts[0]
        words = describe(row.workload, row.params)
        if row.schedule not in (None, "together"):
            words += f" {row.schedule}"
        return (
            words
            if self.live or row.ranks or row.metric in (*words.split(), "value")
            else f"{words} {row.metric}"
        )

    @property
    def unproved(self) -> bool:
        return self.never_run and not self.proved

    @property
    def span(self) -> list[float | None]:
        """The times at which its attempts began and ended."""
        return [time for row in self.attempts for time in (row.start, row.end)]

    @property
    def measured_in(self) -> datetime:
        """The start or resume of its run in which it was measured."""
        if len(self.header.starts) == 1:
            return self.header.starts[0].time
        starts = [start.time for start in self.header.starts]
        began = self.row.start if self.live else None
        return max((t for t in starts if began and t.timestamp() <= began), default=starts[-1])

    @property
    def missed(self) -> bool:
        """Whether it was asked for and gave neither a figure nor a wrong result."""
        if self.excused:
            return False
        if self.row.status == "ok":
            return self.row.primary and self.row.better is not None and not self.timed
        return self.row.status != "not-applicable" and self.row.trouble != "wrong-results"

    def is_of_study(self, study: str) -> bool:
        return self.live and self.workload.study == study


def trials_of(rows: Iterable[Measurement], header: Header, run: int = 0) -> list[Trial]:
    gpus = {gpu.place: gpu for gpu in all_gpus(tuple(_with_known_slots(n, header) for n in header.inventory))}
    nodes = {node.name: node for node in header.inventory}
    repeats: dict[Hashable, int] = {}
    trials = []
    by_measurement = grouped(
        _without_replaced_skips(with_busy_ranks(list(rows), header)),
        attrgetter("node", "index", "step", "metric", "peer", "x"),
    )
    key_of = cache(MeasureKey)  # all GPUs share each key

    @cache
    def width_of(node: str, index: int, width: int | None) -> int | None:
        return built_width(gpus[node, index], width, nodes[node])

    for attempts in by_measurement.values():
        row = attempts[0]
        workload = header.workload(row.workload)
        # A search keeps to one partner, so its default setting is not a repeat of a round of all pairs.
        searched = workload.participants != "gpu" and SEARCH_MARK in row.step
        load = row.workload, tuple(sorted(row.params.items())), SEARCH_MARK if searched else row.schedule
        key = key_of(*load, 0, row.metric, row.x)
        alike = row.node, row.index, key, row.peer
        repeat = repeats[alike] = repeats.get(alike, -1) + 1
        gpu = gpus.get((row.node, row.index))
        trials.append(
            Trial(
                key=key_of(*load, repeat, row.metric, row.x) if repeat else key,
                workload=workload,
                attempts=tuple(attempts),
                gpu=gpu,
                built_width=width_of(row.node, row.index, row.pcie_width) if gpu else None,
                header=header,
                run=run,
            )
        )
    return trials


def group_of(row: Measurement) -> Hashable:
    """Return what the ranks of one collective have in common within a step. Format 1 did not store it."""
    return row.group or frozenset(() if row.params.get("scope") == "all" else (row.node, row.peer))


def with_busy_ranks(rows: list[Measurement], header: Header) -> list[Measurement]:
    """A disturbed rank holds up its whole collective, so the other ranks' rates do not count either."""

    def collective(row: Measurement) -> Hashable:
        return row.step, row.attempt, group_of(row)

    disturbed = (row for row in rows if row.trouble == "busy" and row.starved_share is not None)
    busy = {
        collective(row): row for row in disturbed if header.workload(row.workload).participants == "group"
    }

    def marked(row: Measurement) -> Measurement:
        if row.status != "ok" or not (other := busy.get(collective(row))):
            return row
        reason = f"it waited for {other.node} GPU {other.index}, where {other.reason}"
        return replace(row, status="skipped", trouble="busy", reason=reason)

    return list(map(marked, rows)) if busy else rows


def _with_known_slots(node: NodeInfo, header: Header) -> NodeInfo:
    """Indices close up when a GPU is missing or belongs to another job, and then they name no slot."""
    chassis = header.chassis_of(node)
    if len(node.gpus) >= max(chassis.gpus if chassis else 0, node.gpus_on_bus or 0, header.expect.gpus or 0):
        return node
    return replace(node, gpus=tuple(replace(gpu, placed=gpu.has_module) for gpu in node.gpus))


def _without_replaced_skips(rows: list[Measurement]) -> list[Measurement]:
    """Leave out the `skipped` rows of what a resumed run measured later."""
    if not any(row.status == "skipped" for row in rows):
        return rows
    last = {(row.node, row.index, row.step): at for at, row in enumerate(rows) if row.primary}
    return [
        row
        for at, row in enumerate(rows)
        if row.status != "skipped" or at >= last.get((row.node, row.index, row.step), at)
    ]


def speed_of(row: Measurement) -> float:
    """Return the row's value in a form where higher is better, or 0 if no work was done."""
    if row.value is None or not math.isfinite(row.value) or row.value <= 0:
        return 0.0
    return 1 / row.value if row.better == "lower" else row.value


def clock_of(row: Measurement) -> float | None:
    return row.clock_mhz or row.nvml_clock_mhz
