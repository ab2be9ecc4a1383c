"""A fault that most GPUs of a node have. Chips seldom fail together, so suspect what they share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleet.analysis.findings import (
    Action,
    Cause,
    Observation,
    Remedy,
)
from fleet.analysis.norms.peers import MIN_PEERS
from fleet.analysis.rules import commands
from fleet.analysis.rules.untested import NO_WORK
from fleet.records.inventory import NodeInfo


def _check(remedy: Remedy, parts: str) -> Action:
    return Action(
        remedy,
        f"Half of the node's GPUs or more show this. Before any is pulled, check what they share: {parts}.",
    )


_SETUP = _check("configure", "its power supplies, clock settings, driver and VBIOS")
SHARED_PARTS: dict[Cause, Action] = {
    "cooling": _check("repair", "its fans, filters and inlet temperature"),
    "silicon": _SETUP,
    "memory": _SETUP,
    "unknown": _check("retest", "its power supplies, cooling and clock settings"),
    "wrong-results": _check("configure", "its power supplies, driver and CUDA libraries"),
}


def blame_node_first(found: Sequence[Observation], nodes: Sequence[NodeInfo]) -> Iterator[Observation]:
    """Yield the same observations, with an action on the node where half of its GPUs or more have a fault."""

    def shareable(one: Observation) -> bool:
        on_gpu = one.place[1] is not None and one.rule not in (NO_WORK, commands.GPU_UNUSED, commands.SLOW)
        return on_gpu and one.cause in SHARED_PARTS and one.severity != "info"

    counts = Counter(
        (node, cause) for (node, _), cause in {(o.place, o.cause) for o in found if shareable(o)}
    )
    least = {node.name: max(MIN_PEERS, len(node.gpus) / 2) for node in nodes}
    for one in found:
        shared = shareable(one) and counts[one.place[0], one.cause] >= least[one.place[0]]
        yield replace(one, action=SHARED_PARTS[one.cause]) if shared else one
