"""The content of `run.json`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from fleet.hardware.chassis import Chassis
from fleet.records.criteria import Expect, Thresholds
from fleet.records.format_1 import FORMAT_1_WORKLOADS
from fleet.records.inventory import NodeInfo
from fleet.records.workloads import WorkloadInfo

FORMAT = 3

Source = Literal["measured", "simulated", "imported"]
State = Literal["running", "complete", "stopped", "failed"]  # a killed run stays "running"


@dataclass(frozen=True, slots=True, kw_only=True)
class Start:
    """One start or resume of a run."""

    time: datetime
    inventory: tuple[NodeInfo, ...]
    # The nodes that were read again when the plan or the watch ended, with their state at that time.
    afterwards: tuple[NodeInfo, ...] = ()
    versions: Mapping[str, str] = field(default_factory=dict)
    clock_offsets_s: Mapping[str, float] = field(default_factory=dict)  # UTC minus the monotonic clock


@dataclass(frozen=True, slots=True, kw_only=True)
class Header:
    format: int = FORMAT
    source: Source
    name: str  # of the plan
    state: State = "running"
    # False for a watch and for an imported log, whose load was a user's job and not one of our workloads.
    controlled: bool = True
    plan: Mapping[str, Any] | None = None  # as a plan file would hold it
    options: Mapping[str, Any] = field(default_factory=dict)  # the arguments that chose nodes and GPUs
    sample_hz: float | None = None
    expect: Expect = field(default_factory=Expect)
    thresholds: Thresholds = field(default_factory=Thresholds)
    chassis: tuple[Chassis, ...] = ()  # the layouts that the nodes name
    notes: tuple[str, ...] = ()  # for the report's reader: rows that an import could not read
    workloads: Mapping[str, WorkloadInfo] = field(default_factory=dict)  # those of the plan, by name
    starts: tuple[Start, ...]

    @property
    def inventory(self) -> tuple[NodeInfo, ...]:
        """Every node, as found by the latest start that reached it."""
        nodes: dict[str, NodeInfo] = {}
        for start in self.starts:
            nodes.update({n.name: n for n in start.inventory if not (n.absent and n.name in nodes)})
        return tuple(nodes.values())

    def workload(self, name: str) -> WorkloadInfo:
        return self.workloads.get(name) or FORMAT_1_WORKLOADS.get(name) or WorkloadInfo(kind=name)

    def chassis_of(self, node: NodeInfo) -> Chassis | None:
        return next((chassis for chassis in self.chassis if chassis.name == node.chassis), None)
