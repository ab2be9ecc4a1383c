"""The list of all detectors. A detector is a function that applies rules to a fleet."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleet.analysis.findings import SEVERITY_RANK, Observation
from fleet.analysis.fleet_figures import Detector, FleetFigures
from fleet.analysis.rules import (
    answers,
    clocks,
    collectives,
    commands,
    cooling,
    counters,
    crashes,
    drift,
    memory,
    network,
    nvlink,
    ports,
    presence,
    sensors,
    settings,
    speed,
    stalls,
    state,
    throttling,
    transports,
    untested,
    wrong_results,
    xids,
)
from fleet.analysis.rules.whole_node import blame_node_first
from fleet.grouping import grouped

# Where two observations on a GPU have the same cause and severity, the earlier detector leads the finding.
DETECTORS: tuple[Detector, ...] = (
    nvlink.slow_links,
    collectives.slow_within_nodes,
    ports.faulty_ports,
    stalls.stalled_groups,
    network.slow_pairs,
    transports.unused_links,
    throttling.throttled_gpus,
    speed.slow_gpus,
    cooling.overheated,
    cooling.bad_cooling,
    cooling.hot_slots,
    cooling.hot_stretches,
    clocks.low_clocks,
    presence.losses,
    answers.silent_gpus,
    answers.fewer_gpus,
    sensors.impossible_readings,
    settings.limits_in_logs,
    settings.not_restored,
    untested.missed_loads,
    counters.risen_counters,
    nvlink.lost_links,
    memory.new_remaps,
    xids.hardware_xids,
    presence.driver_stalls,
    state.state_before_load,
    state.state_after_load,
    wrong_results.wrong_results,
    commands.odd_checksums,
    crashes.crashes,
    commands.failed_commands,
    commands.slow_commands,
    commands.unused_gpus,
    xids.application_xids,
    settings.different_setups,
    clocks.low_clock_nodes,
    untested.unjudged_gpus,
    drift.drift_and_steps,
)


def diagnose(fleet: FleetFigures) -> list[Observation]:
    found = list(blame_node_first(list(_without_repeats(fleet.found(*DETECTORS))), fleet.nodes))
    # "Leave it alone" is wrong advice for a GPU that has a fault as well.
    faulty = {one.place for one in found if one.severity != "info" and one.cause != "slot"}
    return [one for one in found if one.cause != "slot" or one.place not in faulty]


def _without_repeats(found: Sequence[Observation]) -> Iterator[Observation]:
    """Leave out a state that a load or the telemetry has shown too, since those give more evidence."""

    def key(one: Observation) -> object:
        return one.place, one.rule.id

    states = grouped((one for one in found if "state" in one.checks), key)
    shown = grouped((one for one in found if "state" not in one.checks), key)
    for one in found:
        if "state" not in one.checks:
            yield replace(one, checks=(*one.checks, *(c for s in states.get(key(one), ()) for c in s.checks)))
        elif all(
            SEVERITY_RANK[other.severity] < SEVERITY_RANK[one.severity] for other in shown.get(key(one), ())
        ):
            yield one
