"""Findings grouped by fault, in order of urgency. Eight GPUs with one fault are one finding."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from fleet.analysis.findings import ANY_GPU, Cause, Finding
from fleet.grouping import grouped
from fleet.records.inventory import NodeInfo
from fleet.report.summary import WORST_FIRST, PlacedFinding
from fleet.text import counted, places

# Within a severity, wrong results come first, since they spoil work unseen. Then comes what ends a job, then
# what may harm the hardware, and last what only slows a job down.
URGENT_CAUSES: tuple[tuple[Cause, ...], ...] = (
    ("wrong-results",),
    ("lost", "missing", "ecc", "xid", "driver", "hang", "crash"),
    ("cooling",),
)
_URGENCY = {cause: rank for rank, causes in enumerate(URGENT_CAUSES) for cause in causes}

NODES_NAMED = 3


@dataclass(frozen=True, slots=True)
class FindingGroup:
    """The GPUs, or the nodes, that have the same rule, severity and action."""

    members: Sequence[PlacedFinding]  # the worst first

    @property
    def first(self) -> Finding:
        return self.members[0].finding

    @property
    def severity(self) -> str:
        return self.first.severity

    @property
    def cause(self) -> str:
        return self.first.cause

    @property
    def acute(self) -> bool:
        """Whether there is something to do."""
        return self.severity != "info" or self.first.remedy != "none"

    @property
    def by_node(self) -> dict[str, list[PlacedFinding]]:
        return grouped(self.members, lambda one: one.node)

    @property
    def where(self) -> str:
        return self.naming(NODES_NAMED)

    def naming(self, most_nodes: int) -> str:
        """Return "dgx-1 GPU 0-7", or "40 GPUs (dgx-1 GPU 0-7; dgx-2 GPU 5 and 7 more nodes)"."""
        named = places(((one.node, one.index) for one in self.members), most_nodes)
        if len(self.by_node) == 1:
            return named
        return f"{counted(len(self.members), 'node' if self.members[0].index is None else 'GPU')} ({named})"

    @property
    def same_evidence(self) -> bool:
        return len({one.finding.statement or one.finding.message for one in self.members}) == 1

    @property
    def message(self) -> str:
        return self.message_about(self.where)

    def message_about(self, where: str) -> str:
        if len(self.members) == 1:
            return self.first.message
        if self.same_evidence and self.first.statement:
            return f"{where}: each {self.first.statement}"
        return f"{where}. For example, {self.first.message}"

    def actions(self, nodes: Mapping[str, NodeInfo]) -> dict[str, list[str]]:
        """Return each wording of the action with the nodes that it is for. Only commands make them differ."""
        by_node, general = self.by_node, self.first.general_action

        def action_on(name: str) -> str:
            own = sorted(by_node[name], key=lambda one: one.index or 0)
            if len(own) == 1 or ANY_GPU not in general:
                return own[0].finding.action
            # Where the bus was not counted, the node may have other tenants' GPUs too.
            if len(own) == len(nodes[name].gpus) == nodes[name].gpus_on_bus:
                return general.replace(f" -i {ANY_GPU}", "")
            return general.replace(ANY_GPU, shlex.quote(",".join(one.finding.gpu_id for one in own)))

        return grouped(by_node, action_on)


def finding_groups(placed: Iterable[PlacedFinding]) -> list[FindingGroup]:
    """Group the findings. Among equally urgent groups, the larger is first, and then their order stays."""

    def fault(one: PlacedFinding) -> object:
        found = one.finding
        return (
            found.severity,
            found.cause,
            found.rule,
            found.general_action or found.action,
            one.index is None,
        )

    def urgency(group: FindingGroup) -> tuple[int, ...]:
        cause = _URGENCY.get(group.first.cause, len(URGENT_CAUSES))
        return WORST_FIRST[group.severity], group.first.remedy == "none", cause, -len(group.members)

    return sorted(map(FindingGroup, grouped(placed, fault).values()), key=urgency)
