"""The result of the analysis."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from fleet.analysis.checks import CheckResult
from fleet.analysis.figures.heat import GpuHeat, NodeHeat
from fleet.analysis.figures.loads import LoadResults, loads_of
from fleet.analysis.figures.placement import GpuMove, Replacement
from fleet.analysis.figures.variation import Variation
from fleet.analysis.findings import Finding
from fleet.analysis.norms.scores import PeerRate
from fleet.records.header import Source
from fleet.records.inventory import GpuInfo, NodeInfo
from fleet.records.results import Measurement
from fleet.records.settings import is_changed
from fleet.records.workloads import WorkloadInfo

Verdict = Literal["pass", "warn", "fail", "incomplete"]
GpuState = Literal["pass", "warn", "fail", "untested"]


@dataclass(frozen=True, slots=True, kw_only=True)
class GpuVerdict:
    info: GpuInfo
    verdict: GpuState
    findings: tuple[Finding, ...] = ()  # the gravest first
    samples: int = 0
    mean_power_w: float | None = None
    max_temp_c: float | None = None
    heat: GpuHeat | None = None
    heated_in: Path | None = None  # the run whose temperatures under load were judged
    speed: float | None = None  # its worst judged rate over its peers' or its reference's; 1.0 is on par
    checks: Mapping[str, CheckResult] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeVerdict:
    info: NodeInfo
    verdict: Verdict  # of the node and its GPUs together
    findings: tuple[Finding, ...] = ()  # of the node itself
    heat: NodeHeat | None = None
    speed: float | None = None  # of its slowest GPU, which is what a synchronous job gets
    slowest_gpu: int | None = None
    rank: int | None = None  # from 1, the fastest
    checks: Mapping[str, CheckResult] = field(default_factory=dict)
    tested_s: float | None = None  # the start of the latest run that tested one of its GPUs, in Unix time


@dataclass(frozen=True, slots=True, kw_only=True)
class RetestNeed:
    """What it takes to clear or confirm a node's failures, and to fill its gaps."""

    node: str
    runs: frozenset[Path]  # those whose loads showed them
    links_only: bool  # the loads on PCIe, NVLink and the network will do
    all_gpus: bool  # even those that the earlier run left out
    partners: bool  # it needs healthy nodes too, as the other end of a link or as peers


@dataclass(frozen=True, slots=True, kw_only=True)
class Straggler:
    """A GPU that was at work during a watch or in a log. Its processes are in `info`."""

    info: GpuInfo
    clock_mhz: float | None  # while it worked
    clock_deficit: float | None  # share below its peers that draw as much power; None where it has none
    throttled: dict[str, float]  # share of the working time, by reason
    errors: int  # XIDs and rises of the error counters


@dataclass(frozen=True, kw_only=True)
class Report:
    source: Source
    complete: bool  # all that was asked for was measured
    verdict: Verdict
    nodes: tuple[NodeVerdict, ...]
    gpus: tuple[GpuVerdict, ...]
    results: tuple[Measurement, ...]  # those that count: a GPU's latest of each measurement
    removed: frozenset[str] = frozenset()  # the nodes that only list replaced GPUs, and move no verdict
    replacements: tuple[Replacement, ...] = ()
    moves: tuple[GpuMove, ...] = ()  # of GPUs from one node to another
    set_aside: Mapping[str, str] = field(default_factory=dict)  # NODE@RUN to NODE, where they still count
    retests: tuple[RetestNeed, ...] = ()
    unjudged: tuple[str, ...] = ()  # the loads whose rates had neither peers nor a reference
    variation: tuple[Variation, ...] = ()
    notes: tuple[str, ...] = ()  # what was not measured, and what this data cannot show
    stragglers: tuple[Straggler, ...] = ()  # of a watch or a log: the working GPUs, the worst first
    peer_rates: tuple[PeerRate, ...] = ()
    workloads: Mapping[str, WorkloadInfo] = field(default_factory=dict)  # of every result, by name
    studies: Mapping[str, Any] = field(default_factory=dict)  # each study's result, by its name
    traces: Mapping[tuple[Path, str], dict[str, Any]] = field(
        default_factory=dict
    )  # by run and node, for a page

    @property
    def present(self) -> "Report":
        """The report without the GPUs that were replaced."""
        if not self.removed:
            return self
        return replace(
            self,
            nodes=tuple(node for node in self.nodes if node.info.name not in self.removed),
            gpus=tuple(gpu for gpu in self.gpus if gpu.info.node not in self.removed),
            results=tuple(row for row in self.results if row.node not in self.removed),
            removed=frozenset(),
        )

    @property
    def removed_gpus(self) -> list[tuple[Replacement, GpuVerdict]]:
        gpus = {gpu.info.place: gpu for gpu in self.gpus if gpu.info.node in self.removed}
        found = ((one, gpus.get((one.listed_under, one.removed.index))) for one in self.replacements)
        return [(one, gpu) for one, gpu in found if gpu]

    @cached_property
    def loads(self) -> list[LoadResults]:
        """The delivered rates. Studies show the rest: sweeps, and loads at a changed clock or power limit."""

        def listed(row: Measurement) -> bool:
            workload = self.workloads[row.workload]
            return bool(row.better or workload.listed) and (
                workload.limit == "none" or not is_changed(row.params)
            )

        return loads_of(filter(listed, self.results), (gpu.info for gpu in self.gpus))


def overall(states: Collection[str], complete: bool = True) -> Verdict:
    """Combine severities and verdicts into one verdict."""
    if "fail" in states:
        return "fail"
    if not complete:
        return "incomplete"
    return "warn" if "warn" in states else "pass"
