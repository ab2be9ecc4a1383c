"""What the page draws over time: each node's traces with their events, and which trace shows a finding."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from fleet.analysis.figures.traces import Trace, node_trace, points_per_gpu
from fleet.analysis.findings import Finding
from fleet.analysis.verdicts import GpuVerdict, Report
from fleet.grouping import grouped
from fleet.records.events import Event
from fleet.store.reader import Run
from fleet.text import fixed, plain

# The events that are marked, with their names. An XID's name is followed by its number.
MARKED = {
    "xid": "XID",
    "ecc-corrected": "corrected ECC errors",
    "ecc-uncorrected": "uncorrected ECC errors",
    "row-remap": "row remapped",
    "remap-failed": "remap failed",
    "lost": "lost",
    "node-lost": "node lost",
    "hang": "hang",
    "crash": "crash",
    "overheat": "overheated",
    "nvlink-down": "NVLink down",
    "port-flap": "port flap",
}
MOST_MARKS = 40  # of one kind and GPU, in one run


class Timelines:
    """Each node has the traces of all runs with one of its GPUs, wherever that GPU sat."""

    def __init__(self, report: Report, runs: Sequence[Run], gpus: Sequence[GpuVerdict]) -> None:
        """`runs` has the latest first. A trace's `now` gives each of its GPUs' positions in `gpus`."""
        self._runs, self._gpus = runs, gpus
        self._needs = grouped(report.retests, lambda need: need.node)
        self.traces: dict[str, list[Trace]] = defaultdict(list)
        points = points_per_gpu(runs)
        numbers = {gpu.info.uuid or gpu.info.name: number for number, gpu in enumerate(gpus)}
        shown = {node.info.name for node in report.nodes}
        for number, run in enumerate(runs):
            events = grouped((e for e in run.event_records if e.kind in MARKED), lambda event: event.node)
            for node in run.header.inventory:
                now = {
                    gpu.index: numbers[key] for gpu in node.gpus if (key := gpu.uuid or gpu.name) in numbers
                }
                names = shown & {node.name, *(gpus[one].info.node for one in now.values())}
                if names and (
                    trace := report.traces.get((run.path, node.name)) or node_trace(run, node.name, points)
                ):
                    name = plain(f"{run.path.resolve().name}, on {node.name}")
                    marks = list(_marks(events.get(node.name, [])))
                    for shown_on in names:
                        self.traces[shown_on].append(
                            trace | {"run": number, "name": name, "now": now, "events": marks}
                        )

    def position_of(self, finding: Finding, node: str, gpus: Sequence[GpuVerdict]) -> int | None:
        """Return which of the node's traces shows a finding about these GPUs, or None if it has none."""
        traces = self.traces[node]
        if len(traces) < 2:
            return 0 if traces else None
        places = {gpu.info.place for gpu in gpus}
        shown_by = self._runs_behind(finding, node, gpus)

        def misfit(trace: Trace) -> tuple[bool, float, bool]:
            without = places.isdisjoint(self._gpus[number].info.place for number in trace["now"].values())
            if finding.end is None:
                return without, 0, self._runs[trace["run"]].path not in shown_by
            first = math.inf if trace["start"] is None else trace["start"]
            distance_s = max(first - finding.end, finding.end - first - trace["points"] * trace["width"], 0)
            # Runs can overlap, as a watch does with a load. Then the one that recorded that instant counts.
            return without, 0 if (own := finding.end in self._instants[trace["run"]]) else distance_s, not own

        return min(range(len(traces)), key=lambda position: misfit(traces[position]))

    def _runs_behind(self, finding: Finding, node: str, gpus: Sequence[GpuVerdict]) -> set[Path | None]:
        """Return the runs whose loads showed a finding that has no time. A state is the latest run's."""
        if finding.cause in ("cooling", "slot"):
            return {gpu.heated_in for gpu in gpus}
        if finding.cause in ("nvlink", "network", "pcie"):
            return {path for need in self._needs.get(node, []) for path in need.runs}
        return set()

    @cached_property
    def _instants(self) -> list[set[float | None]]:
        return [
            {row.end for row in run.measurements} | {event.time for event in run.event_records}
            for run in self._runs
        ]


def _marks(events: Sequence[Event]) -> Iterator[Mapping[str, Any]]:
    """Yield the events of each kind and GPU. Those too close to tell apart on a plot share a mark."""

    def name(event: Event) -> str:
        return f"XID {fixed(event.value)}" if event.kind == "xid" else MARKED[event.kind]

    timed = [(event.time, event) for event in events if event.time is not None]
    for (gpu, kind), own in grouped(timed, lambda pair: (pair[1].index, name(pair[1]))).items():
        times = sorted(time for time, _ in own)
        apart_s = (times[-1] - times[0]) / (MOST_MARKS - 1) or 1
        firsts = grouped(times, lambda time: int((time - times[0]) / apart_s)).values()  # noqa: B023
        yield {
            "gpu": gpu,
            "name": kind,
            "count": len(times),
            "times": [round(alike[0], 2) for alike in firsts],
            "message": plain(min(own, key=lambda pair: pair[0])[1].message),
        }


def phases(run: Run) -> list[dict[str, Any]]:
    """Return each step's start and end. The end is None if the run was killed during the step."""
    ends = {(e.step, e.attempt): e.time for e in run.event_records if e.kind == "step-end"}
    return [
        {"label": plain(event.message), "start": event.time, "end": ends.get((event.step, event.attempt))}
        for event in run.event_records
        if event.kind == "step" and event.time is not None
    ]
