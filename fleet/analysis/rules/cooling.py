"""Badly cooled GPUs and nodes, and healthy GPUs in hot slots."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from fleet.analysis.figures.temperatures import Temperature
from fleet.analysis.findings import Action, Observation, Rule
from fleet.analysis.fleet_figures import FleetFigures
from fleet.analysis.norms.cooling import LEAST_EXCESS_K, SAME_SLOT, fleet_effects, too_hot
from fleet.analysis.norms.like_work import is_hot_at_like_work, on_like_nodes
from fleet.analysis.norms.peers import MIN_PEERS
from fleet.analysis.norms.slot_effects import Effects
from fleet.analysis.rules import actions
from fleet.grouping import grouped
from fleet.text import listed

# Racks differ by a few degrees from bottom to top.
WARM_INLET_K = 10.0

OVERHEATED = Rule("overheated", "cooling", "fail", "overheated: {reason}.", actions.COOLING)
HOT_GPU = Rule(
    "hot-gpu",
    "cooling",
    "warn",
    "warms {more:.0%} more per watt than {norm}: {gpu.temp_c:.0f} °C at {gpu.power_w:.0f} W under load, "
    "where {normal_c:.0f} °C would be normal.",
    actions.COOLING,
)
HOT_AT_IDLE = Rule(
    "hot-at-idle",
    "cooling",
    "warn",
    "stays at {stretch.temp_c:.0f} °C while idle {stretch.when}{others}.",
    actions.COOLING,
)
HEATS_UP = replace(
    HOT_GPU,
    message="runs at {stretch.temp_c:.0f} °C instead of {stretch.usual:.0f} {stretch.when}, "
    "while its neighbours at the same power do not warm.",
)
TOO_HOT = replace(HOT_GPU, message="runs at {stretch.temp_c:.0f} °C {stretch.when}.")
_HOT_NODE = "runs {excess_k:.0f} K hotter than the other nodes at equal power, on all of its GPUs"
WEAK_FANS = Rule(
    "weak-fans",
    "cooling",
    "warn",
    _HOT_NODE + ": they warm {more:.0%} more per watt.",
    Action("repair", "Check its fans, filters and baffles."),
)
WARM_INLET = Rule(
    "warm-inlet",
    "cooling",
    "warn",
    _HOT_NODE + ", and also at rest: the air that it takes in is warm.",
    Action("repair", "Check its inlet temperature, the blanking panels and its place in the rack."),
)
HOT_SLOT = Rule(
    "hot-slot",
    "slot",
    "info",
    "sits in a hot slot{behind}: {gpu.temp_c:.0f} °C at {gpu.power_w:.0f} W, "
    "where the cool slots hold {cool_c:.0f} °C at {cool_w:.0f} W.",
    actions.LEAVE_ALONE,
)


def overheated(fleet: FleetFigures) -> Iterator[Observation]:
    return fleet.troubled(OVERHEATED, "overheat")


def hot_stretches(fleet: FleetFigures) -> Iterator[Observation]:
    for place, episodes in fleet.sensors.episodes.items():
        if stretch := episodes.hot_at_idle:
            others = f", where its idle neighbours hold {stretch.usual:.0f} °C" if stretch.usual else ""
            yield HOT_AT_IDLE.at(place, stretch=stretch, others=others).during(stretch.start, stretch.end)
        if stretch := episodes.heating or episodes.too_hot:
            rule = HEATS_UP if episodes.heating else TOO_HOT
            yield rule.at(place, stretch=stretch).during(stretch.start, stretch.end)


def bad_cooling(fleet: FleetFigures) -> Iterator[Observation]:
    makes = {node.name: (node.product, node.chassis) for node in fleet.nodes}

    def peer_key(one: Temperature) -> object:
        source = fleet.sensors.loaded_in[one.gpu.place]
        # Without a model, nothing says that two nodes are alike.
        model = source.gpu.model or source.gpu.node
        header = source.run.header
        # A rise from rest and one from a nominal inlet are different measures.
        return model, makes[one.gpu.node], header.name, header.controlled, bool(one.rest_w)

    for alike in grouped(fleet.sensors.temperatures.values(), peer_key).values():
        source = fleet.sensors.loaded_in[alike[0].gpu.place]
        # As in somebody's job, the copies of the site's own program may give their GPUs unequal work.
        logged = source.logged or any(info.external for info in source.run.header.workloads.values())
        for one, norm in too_hot(alike):
            if logged and not is_hot_at_like_work(one, alike):
                continue
            more, normal_c = one.k_per_w / norm.k_per_w - 1, one.temp_at(norm.k_per_w)
            yield HOT_GPU.at(one.gpu.place, gpu=one, more=more, norm=norm.name, normal_c=normal_c)
        for found in _hot_nodes(*fleet_effects(alike)):
            peers = on_like_nodes(found.place[0], alike) if logged else alike
            again = [found] if len(peers) == len(alike) else _hot_nodes(*fleet_effects(peers))
            yield from (one for one in again if one.place == found.place)


def _hot_nodes(gpus: Sequence[Temperature], effects: Effects | None) -> Iterator[Observation]:
    """Weak fans show as more rise per watt in all of a node's GPUs. A warm inlet shows at rest too."""
    if effects is None or len(effects.node) < MIN_PEERS:
        return
    nodes, usual_w = grouped(gpus, lambda one: one.gpu.node), median(one.power_w for one in gpus)
    usual_c = median(median(one.temp_c for one in nodes[node]) for node in effects.node)
    usual_effect = median(effects.node.values())
    for node, effect in effects.node.items():
        # Take the temperature at the others' power, so that harder work does not look like a fault.
        excess_k = median(one.temp_c + one.k_per_w * (usual_w - one.power_w) for one in nodes[node]) - usual_c
        if (factor := math.exp(effect - usual_effect)) >= SAME_SLOT and excess_k >= LEAST_EXCESS_K:
            yield WEAK_FANS.at((node, None), excess_k=excess_k, more=factor - 1)
        elif excess_k >= WARM_INLET_K:
            yield WARM_INLET.at((node, None), excess_k=excess_k)


def hot_slots(fleet: FleetFigures) -> Iterator[Observation]:
    heat = fleet.sensors.gpu_heat
    for gpus in grouped(fleet.sensors.temperatures.values(), lambda one: one.gpu.node).values():
        cool = [one for one in gpus if heat[one.gpu.place].group == 0]
        hot = [one for one in gpus if heat[one.gpu.place].group]
        # A single hot GPU is not a pattern of the chassis.
        for one in hot if cool and len(hot) > 1 else ():
            ahead = heat[one.gpu.place].behind
            yield HOT_SLOT.at(
                one.gpu.place,
                gpu=one,
                behind=f", behind GPU {listed(ahead)}" if ahead else "",
                cool_c=median(other.temp_c for other in cool),
                cool_w=median(other.power_w for other in cool),
            )
