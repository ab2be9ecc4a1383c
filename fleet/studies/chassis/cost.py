"""What a synchronous job loses to a node's slowest GPU, and how much of that is slot, neighbours and chip."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fleet.analysis.figures.heat_loss import HeatLoss
from fleet.analysis.figures.thermal.groups import INLET_C
from fleet.analysis.findings import Cause, Observation, Place
from fleet.analysis.fleet_figures import FleetFigures
from fleet.analysis.norms.peers import MAD_TO_SIGMA
from fleet.grouping import grouped, median_of
from fleet.records.criteria import is_lower_limit
from fleet.records.inventory import GpuInfo
from fleet.records.series import Floats
from fleet.studies.chassis.loads import NodeLoad, couplings

# Healthy GPUs at their full clock differ by about this much from one measurement to the next.
LEAST_COST = 0.003

# A load that has warmed the GPUs is chosen unless a shorter one costs this much more.
WARM_PREFERRED = 0.01

THROTTLED_SHARE = 0.1

# Findings that explain a low rate, so that neither the slot nor the chip may be blamed for it.
_EXPLAINING: tuple[Cause, ...] = ("power-limit", "stuck-clock", "memory", "busy", "unknown")

# A slot's own rate is used only if it is known from this many nodes, to within this share of the cost.
LEAST_NODES = 4
MOST_SLOT_MARGIN = 1 / 3
_MEDIAN_MARGIN = 2.5  # half of a median's 95% interval, in standard errors of a mean

Basis = Literal["fault", "throttling", "full-clock", "temperature", "other-nodes"]


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeCost:
    """The parts are shares like `cost`, and add up to it. One is negative if it favours the slowest GPU."""

    gpu: GpuInfo  # the slowest
    load: str
    unit: str | None
    gpus: int
    cost: float  # 1 less the slowest GPU's rate over the mean rate
    rate: float | None  # of the slowest
    hotter_k: float | None = None  # than the mean, at equal power
    slot: float | None = None  # with the neighbours' heat, where that is not known by itself
    neighbours: float | None = None
    chip: float | None = None
    fault: float | None = None
    cause: Cause | None = None  # of the fault
    basis: Basis | None = None  # None: the cost is too small to divide, or the data cannot tell

    @property
    def reason(self) -> str | None:
        if self.basis:
            return None
        return "the GPUs keep pace" if self.cost < LEAST_COST else "the data cannot tell slot from chip"


def costs(
    fleet: FleetFigures,
    loads: Sequence[NodeLoad],
    losses: Mapping[str | None, HeatLoss],
    findings: Mapping[Place, Sequence[Observation]],
) -> Iterator[NodeCost]:
    """Yield each node's cost under the load in which it is highest."""
    together = [load for load in loads if load.together]
    slots = _SlotRates(fleet, together)
    for node, own in grouped(together, lambda load: load.gpus[0].node).items():
        load = max(own, key=lambda load: load.cost + WARM_PREFERRED * load.warm)
        at = int(load.rates.argmin())
        gpu, row, hotter_k = load.gpus[at], load.rows[at], _hotter_k(load)
        cost = NodeCost(
            gpu=gpu,
            load=load.label,
            unit=row.unit,
            gpus=len(load.gpus),
            cost=load.cost,
            rate=row.value,
            hotter_k=None if hotter_k is None else float(hotter_k[at]),
        )
        causes = {one.cause for one in findings.get(gpu.place, ())}
        if cost.cost < LEAST_COST:
            yield cost
        elif cause := _fault(load, at, causes):
            yield replace(cost, fault=cost.cost, cause=cause, basis="fault")
        else:
            by_heat = _by_heat(cost, load, hotter_k, _neighbours_k(fleet, node, load), losses.get(gpu.model))
            if by_heat and by_heat.slot and "cooling" in causes:  # its own heat is not the slot's doing
                by_heat = replace(by_heat, slot=None, fault=by_heat.slot, cause="cooling")
            yield by_heat or slots.divided(cost, load)


def _fault(load: NodeLoad, at: int, causes: set[Cause]) -> Cause | None:
    row = load.rows[at]
    usual_w = median_of(other.power_limit_w for other in load.rows if other is not row)
    if row.power_capped_share and is_lower_limit(row.power_limit_w, usual_w):
        return "power-limit"
    braked, hot = (
        (share or 0) >= THROTTLED_SHARE
        for share in (row.hardware_slowdown_share, row.thermal_throttled_share)
    )
    if hot and "cooling" in causes:
        return "cooling"
    explained = next((cause for cause in _EXPLAINING if cause in causes), None)
    return explained or ("unknown" if braked and not hot else None)


def _hotter_k(load: NodeLoad) -> Floats | None:
    """Return how much each GPU is above the mean, had all drawn the same power."""
    temp_c, power_w = load.column("temp_c"), load.column("power_w")
    if not (np.isfinite(temp_c).all() and (power_w > 0).all()):
        return None
    equal_c = (temp_c - INLET_C) * power_w.mean() / power_w
    return np.asarray(equal_c - equal_c.mean())


def _neighbours_k(fleet: FleetFigures, node: str, load: NodeLoad) -> Floats | None:
    """Return how much more than the mean each GPU was warmed by the others."""
    k_per_w = couplings(fleet.sensors.node_heat.get(node), load.gpus)
    heats = [fleet.sensors.gpu_heat.get(gpu.place) for gpu in load.gpus]
    own = np.array([heat and heat.k_per_w for heat in heats], dtype=np.float64)
    if (hotter_k := _hotter_k(load)) is None or np.isnan(k_per_w).any() or np.isnan(own).any():
        return None
    power_w = load.column("power_w")
    from_others, from_itself = (k - k.mean() for k in (k_per_w @ power_w, own * power_w.mean()))
    # The fit gives steady rises. The measured temperatures show how far this load got towards them.
    steady = from_others + from_itself
    return np.asarray(from_others * np.clip(steady @ hotter_k / max(steady @ steady, 1e-9), 0, 1))


def _by_heat(
    cost: NodeCost,
    load: NodeLoad,
    hotter_k: Floats | None,
    neighbours_k: Floats | None,
    loss: HeatLoss | None,
) -> NodeCost | None:
    at = int(load.rates.argmin())
    row = load.rows[at]
    if (row.thermal_throttled_share or 0) >= THROTTLED_SHARE:
        if hotter_k is None or neighbours_k is None or hotter_k[at] <= 0:
            return replace(cost, slot=cost.cost, chip=0.0, basis="throttling")
        share = float(np.clip(neighbours_k[at] / hotter_k[at], 0, 1))
        parts = (1 - share) * cost.cost, share * cost.cost
        return replace(cost, slot=parts[0], neighbours=parts[1], chip=0.0, basis="throttling")
    if row.power_capped_share == 0 and row.thermal_throttled_share == 0:
        return replace(cost, slot=0.0, neighbours=0.0, chip=cost.cost, basis="full-clock")
    per_k = np.nan_to_num(load.column("power_capped_share")) * (loss.per_k if loss else 0)
    if hotter_k is None or not per_k[at]:
        return None

    def lost(kelvins: Floats) -> float:
        return float((per_k * kelvins)[at] - (per_k * kelvins).mean()) * (1 - cost.cost)

    heat, neighbours = lost(hotter_k), None if neighbours_k is None else lost(neighbours_k)
    slot = heat - (neighbours or 0)
    return replace(cost, slot=slot, neighbours=neighbours, chip=cost.cost - heat, basis="temperature")


class _SlotRates:
    """What each slot loses in all nodes of one make. It takes many, since chips differ more than slots."""

    def __init__(self, fleet: FleetFigures, loads: Sequence[NodeLoad]) -> None:
        self._makes = {node.name: (node.chassis, node.product, node.gpus_present) for node in fleet.nodes}
        placed = (load for load in loads if all(gpu.placed for gpu in load.gpus))
        self._alike = grouped(placed, self._kind)
        self._known: dict[object, dict[int, tuple[float, float]]] = {}

    def divided(self, cost: NodeCost, load: NodeLoad) -> NodeCost:
        if (kind := self._kind(load)) not in self._known:
            self._known[kind] = dict(_slot_losses(self._alike.get(kind, ())))
        slot, margin = self._known[kind].get(cost.gpu.slot, (0.0, np.inf))
        if not cost.gpu.placed or margin > MOST_SLOT_MARGIN * cost.cost:
            return cost
        return replace(cost, slot=slot, chip=cost.cost - slot, basis="other-nodes")

    def _kind(self, load: NodeLoad) -> object:
        return load.key, load.gpus[0].model, self._makes.get(load.gpus[0].node)


def _slot_losses(loads: Sequence[NodeLoad]) -> Iterator[tuple[int, tuple[float, float]]]:
    """Yield each slot's median loss against the mean of the slots, with its margin."""
    below = (
        (gpu.slot, share)
        for load in loads
        for gpu, share in zip(load.gpus, 1 - load.rates / np.median(load.rates), strict=True)
    )
    by_slot = {slot: np.array([s for _, s in own]) for slot, own in grouped(below, lambda p: p[0]).items()}
    medians = {slot: float(np.median(own)) for slot, own in by_slot.items() if len(own) >= LEAST_NODES}
    if len(medians) < 2:
        return
    sigma = MAD_TO_SIGMA * np.median(np.abs(np.concatenate([by_slot[s] - m for s, m in medians.items()])))
    usual = float(np.mean(list(medians.values())))
    for slot, median in medians.items():
        yield slot, (median - usual, float(_MEDIAN_MARGIN * sigma / np.sqrt(len(by_slot[slot]))))
