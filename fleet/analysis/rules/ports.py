"""The state of the ports that serve GPUs. Spare, storage and management ports are left alone."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fleet.analysis.findings import Action, Observation, Place, Rule, Severity
from fleet.analysis.fleet_figures import FleetFigures, NodeState
from fleet.analysis.rules.actions import CABLE
from fleet.grouping import grouped
from fleet.records.inventory import GpuInfo, InfinibandPort, NodeInfo
from fleet.records.rails import is_beside, port_gb_s, rail_ports, rails_of
from fleet.text import counted, listed

USUAL_GPUS = 8  # of a node of which only the ports are known

PORT_DOWN = Rule("port-down", "network", "warn", "has {port} {state}, {why}.", CABLE)
NO_CABLES = Rule(
    "port-down",
    "network",
    "info",
    "has no active port among {ports}.",
    Action("none", "If they have cables, check those and the subnet manager."),
    leaves_untested="network",
)
TOO_FEW_RAILS = Rule(
    "rail-missing",
    "network",
    "fail",
    "has {rails} where {wanted} are expected.",
    Action(
        "repair",
        "Look for the adapters in lspci and ibstat. Load their driver, power-cycle the node, or reseat them.",
    ),
)
NO_ADAPTER = replace(
    TOO_FEW_RAILS, message="has no adapter behind its PCIe switch, where like nodes have one."
)
FEWER_ADAPTERS = replace(TOO_FEW_RAILS, message="has {rails} for its GPUs, where like nodes have {usual}.")
PORT_SLOW = Rule(
    "port-slow", "network", "warn", "runs {port} at {rate:g} Gbit/s, where {why} {usual:g}.", CABLE
)
ADAPTER_LINK = Rule(
    "adapter-link",
    "network",
    "warn",
    "has the adapter of {port} at PCIe Gen {gen} x{width}, "
    "where it and its slot can do Gen {most_gen} x{most_width}.",
    Action("repair", "Power-cycle the node. If the link stays slow, have the adapter reseated."),
)


@dataclass(frozen=True, slots=True)
class LikeNodes:
    """The rails of all nodes of one make."""

    count: int
    rates: dict[str, list[float]]  # of each port, on the nodes where it is active, the lowest first
    with_adapter: Counter[str | None]  # by a GPU's address, the nodes on which it has a port beside it
    adapters: list[int]  # each node's number of rails, whatever their state

    def most_others(self, having: int) -> bool:
        return having > (self.count - 1) / 2


def port_faults(states: Sequence[NodeState]) -> Iterator[Observation]:
    """`fleet doctor` applies this too. It takes all nodes, since like nodes tell which ports have cables."""
    for alike in _makes([state for state in states if state.node.infiniband or state.node.ports_read]):
        ports = [port for state in alike for port in rail_ports(state.node) if port.active]
        like = LikeNodes(
            len(alike),
            {key: sorted(port.rate_gbit_s or 0 for port in own) for key, own in grouped(ports, _key).items()},
            Counter(
                gpu.pci_address for state in alike for gpu in state.node.gpus if _has_adapter(gpu, state.node)
            ),
            [len(rail_ports(state.node)) for state in alike],
        )
        for state in alike:
            yield from _of_node(state, like)


def faulty_ports(fleet: FleetFigures) -> Iterator[Observation]:
    """Judge the ports as they were before the run, and add what was different after it."""
    seen = set()
    for nodes in (fleet.nodes, list(fleet.afterwards.values())):
        states = [NodeState(node, None, fleet.node_runs[node.name].header.expect) for node in nodes]
        for one in port_faults(states):
            key = one.place, one.rule.id, one.evidence.get("port")
            if key not in seen and (one.place[1] is None or one.place in fleet.gpus):
                seen.add(key)
                yield one


def _makes(states: Sequence[NodeState]) -> Iterable[list[NodeState]]:
    """Nodes with another type of adapter were built differently. One that lacks a type may have lost it."""

    def product(state: NodeState) -> object:
        return state.node.product, state.node.family.pattern

    def types(state: NodeState) -> frozenset[object]:
        return frozenset((port.adapter_type, port.link_layer) for port in state.node.infiniband)

    counts = {key: Counter(map(types, own)) for key, own in grouped(states, product).items()}
    usual = {
        key: max((n, len(own), at, own) for at, (own, n) in enumerate(c.items()))[-1]
        for key, c in counts.items()
    }
    return grouped(states, lambda state: (product(state), types(state) - usual[product(state)])).values()


def _key(port: InfinibandPort) -> str:
    """The names of the ports close up when an adapter is missing."""
    return f"{port.pci_address}/{port.name.partition('/')[2]}" if port.pci_address else port.name


def _has_adapter(gpu: GpuInfo, node: NodeInfo) -> bool:
    return any(is_beside(gpu, port) for port in node.infiniband)


def _of_node(state: NodeState, like: LikeNodes) -> Iterator[Observation]:
    node, ports, rails = state.node, rail_ports(state.node), rails_of(state.node)
    gpus = {rails[gpu.index]: gpu for gpu in reversed(node.gpus) if gpu.index in rails}
    placed = {port for port, gpu in gpus.items() if is_beside(gpu, port)}
    if placed and len(node.gpus) == node.gpus_present:  # then the PCI paths tell all of its rails
        ports = [port for port in ports if any(is_beside(gpu, port) for gpu in node.gpus)]
    active = [port for port in ports if port.active]
    lacking = max((state.expect.rails or 0) - len(active), 0)

    def place(port: InfinibandPort) -> Place:
        return node.name, gpus[port].index if port in placed else None

    # Links train for a while after a boot, and then wait for the subnet manager.
    down = [] if state.just_booted else [port for port in ports if not port.active]
    # Where fewer rails are lacking than ports are down, some of those are spare.
    expected = {port for port in down if lacking >= len(down) or (lacking and port in placed)}
    found = [
        one for port in down if (one := _down(port, place(port), state, len(active), like, port in expected))
    ]
    yield from found
    if lacking > sum(one.severity == "fail" for one in found) and not state.just_booted:
        rails_up = counted(len(active), "active rail")
        yield TOO_FEW_RAILS.at((node.name, None), rails=rails_up, wanted=state.expect.rails)
    elif ports and not (active or found):
        yield NO_CABLES.at((node.name, None), ports=listed(port.title for port in ports))
    yield from _gone(node, like, bool(placed)) if state.expect.rails is None else ()
    # Where more ports are active than there are GPUs, a slower one may well be for storage.
    surely_rails = (
        active if len(active) <= (node.gpus_present or USUAL_GPUS) else [p for p in active if p in placed]
    )
    for port in surely_rails:
        yield from _slow(port, place(port), surely_rails, like)
        yield from _adapter_link(port, place(port))


def _gone(node: NodeInfo, like: LikeNodes, placed: bool) -> Iterator[Observation]:
    """A node without any adapter may have been bought so, and of two nodes either may be the odd one."""
    own = len(rail_ports(node))
    if not like.most_others(len(more := [count for count in like.adapters if count > own])) or not more:
        return
    severity: Severity = "fail" if placed and like.count > 2 else "warn"
    lacking = (gpu for gpu in node.gpus if placed and not _has_adapter(gpu, node))
    gpus = [gpu for gpu in lacking if like.most_others(like.with_adapter[gpu.pci_address])]
    yield from (NO_ADAPTER.at(gpu.place, severity) for gpu in gpus)
    if not gpus:
        # Among more ports than GPUs, the one that is gone may have been for storage.
        severity = severity if min(more) <= node.gpus_present else "warn"
        yield FEWER_ADAPTERS.at((node.name, None), severity, rails=counted(own, "port"), usual=min(more))


def _down(
    port: InfinibandPort, place: Place, state: NodeState, active: int, like: LikeNodes, expected: bool
) -> Observation | None:
    """Only an expectation, or its PCI place together with like nodes, makes a port that is down a failure."""
    placed, up_elsewhere = place[1] is not None, len(like.rates.get(_key(port), ()))
    evidence: dict[str, Any] = {
        "port": port.title,
        "state": port.state.lower() if port.state == "DOWN" else f"in the state {port.state}",
    }
    if expected:
        why = f"and {active} rails are up where {state.expect.rails} are expected"
        return PORT_DOWN.at(place, "fail", why=why, **evidence)
    if state.expect.rails is not None and active >= state.expect.rails:
        return None
    if up_elsewhere and like.most_others(up_elsewhere) and (placed or like.count > 2):
        # Of two nodes, one may just have fewer cables.
        sure = placed and (like.count > 2 or active)
        return PORT_DOWN.at(place, "fail" if sure else "warn", why="where like nodes have it up", **evidence)
    gpus = state.node.gpus_present or USUAL_GPUS
    uncabled = like.count > 2 and not up_elsewhere
    # A site that saves on cables gives every second or fourth GPU one.
    if 0 < active < gpus and gpus % active and not (uncabled and not placed):
        return PORT_DOWN.at(place, why=f"while {active} ports of its type are up", **evidence)
    return None


def _slow(
    port: InfinibandPort, place: Place, own: Sequence[InfinibandPort], like: LikeNodes
) -> Iterator[Observation]:
    """A link that has lost lanes trains to a lower rate. A site may run all of its ports at one."""
    rate = port.rate_gbit_s or 0
    faster_here = [other.rate_gbit_s or 0 for other in own if (other.rate_gbit_s or 0) > rate]
    rates = like.rates.get(_key(port), [])
    faster_elsewhere = rates[bisect_right(rates, rate) :]
    here, elsewhere = (
        len(faster_here) > len(own) / 2,
        bool(faster_elsewhere) and like.most_others(len(faster_elsewhere)),
    )
    by_design = like.count > 2 and not faster_elsewhere
    if rate and ((here and not by_design) or elsewhere):
        yield PORT_SLOW.at(
            place,
            "fail" if here and elsewhere and place[1] is not None else "warn",
            port=port.title,
            rate=rate,
            usual=max(faster_elsewhere if elsewhere else faster_here),
            why="like nodes run it at" if elsewhere else "its other rails run at",
        )


def _adapter_link(port: InfinibandPort, place: Place) -> Iterator[Observation]:
    gen, width, most_gen, most_width = port.pcie_gen, port.pcie_width, port.max_pcie_gen, port.max_pcie_width
    if gen and width and most_gen and most_width and (gen < most_gen or width < most_width):
        costs = (port_gb_s(port) or 0) < (
            port_gb_s(replace(port, pcie_gen=most_gen, pcie_width=most_width)) or 0
        )
        yield ADAPTER_LINK.at(
            place,
            "fail" if costs and place[1] is not None else "warn",
            port=port.title,
            gen=gen,
            width=width,
            most_gen=most_gen,
            most_width=most_width,
        )
