"""Collectives that are slow as a whole: within a node, in an NVLink domain, or over all nodes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from fleet.analysis.figures.collectives import link_of
from fleet.analysis.findings import SEVERITY_RANK, Action, Observation, Rule, Severity, places_with
from fleet.analysis.fleet_figures import FleetFigures
from fleet.analysis.norms.references import SOCKETS
from fleet.analysis.norms.scores import Deviation, Score
from fleet.analysis.rules import actions
from fleet.analysis.rules.nvlink import SLOW_PCIE_TREE, slow_by_themselves, slow_links
from fleet.analysis.rules.speed import slow_gpus
from fleet.analysis.rules.state import state_before_load
from fleet.grouping import grouped
from fleet.records.results import Measurement

SLOW_WITHIN_NODE = Rule(
    "slow-fabric", "nvlink", "warn", "is {shortfall}, among its own GPUs.", actions.NVSWITCH
)
SLOW_CLUSTER = Rule(
    "slow-cluster",
    "network",
    "warn",
    "is in a collective over all nodes that is {shortfall}.",
    Action("retest", "Run it with scope: [pairs, rail], which singles out a slow node or port."),
)
SLOW_DOMAIN = Rule(
    "slow-domain", "nvlink", "warn", "is in an NVLink domain that is {shortfall}.", actions.NVLINK_DOMAIN
)

# The ways round that NCCL takes without a warning.
SHARED_MEMORY = "NCCL went through the host's shared memory in place of NVLink."
USE_NVLINK = Action("configure", "Unset NCCL_P2P_DISABLE and NCCL_P2P_LEVEL, and check nvidia-fabricmanager.")
NO_GPU_DIRECT = "NCCL went through the host's memory, without GPUDirect RDMA."
USE_GPU_DIRECT = Action("configure", "Load nvidia-peermem, and check NCCL_NET_GDR_LEVEL, the IOMMU and ACS.")
NOT_OVER_NVLINK = "NCCL went over the network in place of NVLink."
USE_IMEX = Action("configure", "Check nvidia-imex on every tray, and unset NCCL_MNNVL_ENABLE.")


def with_detour(found: Observation, rows: Iterable[Measurement], has_nvlink: bool = True) -> Observation:
    """Add the reason that NCCL's log gives for a low rate, if it gives one. That is then what to change."""
    for row in rows:
        kernel, on_nvlink = row.kernel or "", has_nvlink and link_of(row) == "nvlink"
        for applies, reason, action in (
            (on_nvlink and "SHM" in kernel, SHARED_MEMORY, USE_NVLINK),
            (on_nvlink and "NET/" in kernel, NOT_OVER_NVLINK, USE_IMEX),
            (SOCKETS in kernel, "NCCL went over TCP sockets.", actions.USE_RDMA),
            (row.gpu_direct is False, NO_GPU_DIRECT, USE_GPU_DIRECT),
        ):
            if applies:
                return replace(found, details=[*found.details, reason], action=action)
    return found


def shortfalls(scores: Iterable[Score]) -> list[tuple[Score, Deviation]]:
    """Return the scores that are too low, the worst first."""
    low = ((score, score.first) for score in scores if score.first and score.first.severity)
    return sorted(low, key=lambda pair: (-SEVERITY_RANK[pair[1].severity], pair[1].ratio))


def slow_inside(fleet: FleetFigures) -> set[str]:
    """Return the nodes with a GPU or a link that is reason enough for a slow collective."""
    return _explained(fleet) | {one.place[0] for one in fleet.found(slow_within_nodes)}


def slow_within_nodes(fleet: FleetFigures) -> Iterator[Observation]:
    explained, over_pcie = _explained(fleet), _without_nvlink(fleet)
    # Once a retest has confirmed that a node is slow, its later collectives are not repeated.
    low = sorted(shortfalls(_of_scope(fleet, "node")), key=lambda pair: not pair[0].confirmed)
    for node, ((score, first), *_) in grouped(low, lambda pair: pair[0].trial.place[0]).items():
        severity, details = first.severity, []
        if retest := score.retest:
            again = f"it is {1 - retest.ratio:.0%} down" if retest.severity else "it keeps up"
            details = [f"Measured again, {again}."]
            severity = severity if retest.severity == "fail" else "warn"
        rule = (
            replace(SLOW_PCIE_TREE, message=SLOW_WITHIN_NODE.message)
            if node in over_pcie
            else SLOW_WITHIN_NODE
        )
        found = rule.at((node, None), severity, None, details, shortfall=first.in_load(score.trial.label))
        if node not in explained:
            yield with_detour(found, [first.row], node not in over_pcie).during(*score.trial.span)


def slow_large_groups(fleet: FleetFigures, singled_out: Iterable[Observation]) -> Iterator[Observation]:
    """`singled_out` is what the pairs have found. One slow member makes a whole group slow."""
    if {one.place[0] for one in singled_out if one.severity != "info"} | slow_inside(fleet):
        return
    low = shortfalls(score for scope in ("all", "domain") for score in _of_scope(fleet, scope))
    for (node, link), ((score, first), *_) in grouped(
        low, lambda p: (p[0].trial.place[0], link_of(p[1].row))
    ).items():
        severity: Severity = "fail" if first.reference.kind == "floor" else "warn"
        rule = SLOW_DOMAIN if link == "nvlink" else SLOW_CLUSTER
        yield with_detour(
            rule.at((node, None), severity, shortfall=first.in_load(score.trial.label)), [first.row]
        )


def _of_scope(fleet: FleetFigures, scope: str) -> Iterator[Score]:
    groups = (score for score in fleet.scores if score.trial.participants == "group")
    return (score for score in groups if score.trial.row.params.get("scope") == scope)


def _without_nvlink(fleet: FleetFigures) -> set[str]:
    cards = (node for node in fleet.nodes if node.family.form == "card")
    return {node.name for node in cards if not any(gpu.nvlinks_up for gpu in node.gpus)}


def _explained(fleet: FleetFigures) -> set[str]:
    failed_links = (one.place for one in fleet.found(slow_links) if one.severity == "fail")
    links_down = places_with(fleet.found(state_before_load), "nvlink")
    slow_pcie = {one.place[0] for one in fleet.found(slow_gpus, slow_links) if one.cause == "pcie"}
    return {node for node, _ in (*slow_by_themselves(fleet), *failed_links, *links_down)} | (
        slow_pcie & _without_nvlink(fleet)
    )
