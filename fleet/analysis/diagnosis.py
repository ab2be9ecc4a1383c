"""Every check, in the order in which one finding can explain another."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from fleet.analysis.answers import answer_findings
from fleet.analysis.cooling import cooling_findings
from fleet.analysis.counters import counter_findings
from fleet.analysis.differences import difference_findings
from fleet.analysis.evidence import Evidence
from fleet.analysis.findings import Cause, Finding, Place, Placed
from fleet.analysis.grouping import grouped
from fleet.analysis.links import link_findings
from fleet.analysis.network import collective_findings, port_findings, transport_findings
from fleet.analysis.outages import driver_finding, outage_findings
from fleet.analysis.preflight import preflight
from fleet.analysis.slots import hot_slot_findings
from fleet.analysis.speed import speed_findings
from fleet.analysis.standings import Standing
from fleet.analysis.stragglers import Pace, clock_finding, slow_node_findings, throttle_finding
from fleet.analysis.strikes import strike_findings
from fleet.analysis.telemetry import Observed
from fleet.analysis.together import node_first
from fleet.analysis.trials import is_shared
from fleet.analysis.xids import application_xids, hardware_xids
from fleet.records.criteria import Thresholds
from fleet.records.inventory import all_gpus

HARDWARE_ERRORS: tuple[Cause, ...] = ("ecc", "xid", "nvlink")
CLOCK_CAUSES: tuple[Cause, ...] = ("cooling", "power-limit", "stuck-clock", "silicon", "memory")


def diagnose(
    evidence: Evidence,
    observed: Observed,
    standings: Sequence[Standing],
    paces: Sequence[Pace],
    thresholds: Thresholds,
) -> list[Placed]:
    """Where two findings on a GPU have the same cause and weight, the earlier leads."""
    before = list(_before_any_load(evidence))
    events = list(_from_events(evidence, lost=_places(before, ("lost",))))
    heat = list(_heat(evidence, observed))
    slow = list(
        speed_findings([s for s in standings if not is_shared(s.trial)], _places(heat, ("cooling",), "warn"))
    )
    # A rate that ran into the power limit has named that limit already.
    said = {(place, finding.action) for place, finding in slow if finding.cause == "power-limit"}
    before = [(place, finding) for place, finding in before if (place, finding.action) not in said]
    throttling = _throttling(evidence, observed, paces, slow, thresholds)
    overheated = [(place, finding) for place, finding in events if finding.cause == "cooling"]
    found = list(node_first([*slow, *overheated, *heat, *throttling], evidence.nodes))
    found += [(place, finding) for place, finding in events if finding.cause != "cooling"] + before
    faulty = _places(events, HARDWARE_ERRORS) | _places(events, ("xid",), "warn")
    found += _of_loads(evidence, faulty, lost=_places(found, ("lost",)))
    found = [*_of_links(evidence, standings, slow), *found, *difference_findings(evidence.nodes)]
    found += slow_node_findings(paces, thresholds)
    # "Leave it alone" is no advice for a GPU that has a fault as well.
    troubled = {place for place, finding in found if finding.severity != "info" and finding.cause != "slot"}
    return [(place, finding) for place, finding in found if finding.cause != "slot" or place not in troubled]


def _places(found: Iterable[Placed], causes: Sequence[Cause], severity: str = "fail") -> set[Place]:
    return {place for place, finding in found if finding.cause in causes and finding.severity == severity}


def _before_any_load(evidence: Evidence) -> Iterator[Placed]:
    loaded = {trial.place for trial in evidence.trials if trial.timed}
    limits_w = {(gpu.model, gpu.power_limit_w) for gpu in all_gpus(evidence.nodes) if gpu.power_limit_w}
    one_limit = len(limits_w) == len(dict(limits_w))
    for node in evidence.nodes:
        header = evidence.node_runs[node.name].header
        # A watch or a log has no plan to state the site's cap in: a limit that all GPUs have is taken for it.
        site_cap = one_limit and not (header.controlled and header.source != "imported")
        site_cap = site_cap and not any(gpu.unrestored for gpu in node.gpus)
        # The count of GPUs is that of the latest run, whichever others were seen here before.
        stored = (
            next((one for one in header.inventory if one.name == node.name), None)
            if len(evidence.runs) > 1
            else node
        )
        own, _ = preflight(stored, header.chassis_of(node), header.expect) if stored else ((), {})
        yield from (((node.name, None), finding) for finding in own)
        for index, findings in preflight(node, header.chassis_of(node), header.expect)[1].items():
            unasked = not header.controlled or (node.name, index) in loaded
            for finding in findings:
                if finding.cause == "power-limit" and site_cap:
                    action = "Nothing, if that is the site's cap."
                    yield (node.name, index), replace(finding, severity="info", action=action)
                elif not (finding.cause == "busy" and unasked):
                    yield (node.name, index), finding


def _from_events(evidence: Evidence, lost: set[Place]) -> Iterator[Placed]:
    gpus = {(gpu.node, gpu.index): gpu for gpu in all_gpus(evidence.nodes)}
    trials = grouped(evidence.trials, lambda trial: trial.place)
    unfinished = {trial.place[0] for trial in evidence.trials if trial.missed}
    for place in dict.fromkeys([*trials, *evidence.events]):
        events = evidence.events.get(place, [])
        if place[0] not in unfinished and len(evidence.node_runs[place[0]].header.starts) > 1:
            events = [event for event in events if event.kind != "node-lost"]  # a resume made up for it
        outages = list(outage_findings(place, trials.get(place, []), events))
        gone = place in lost or any(finding.cause == "lost" for finding in outages)
        findings: list[Finding] = [f for f in outages if f.cause != "lost" or place not in lost]
        findings += counter_findings(place, gpus.get(place), events)  # type: ignore[arg-type]
        findings += hardware_xids(place, [event for event in events if event.kind == "xid"], gone)
        yield from ((place, finding) for finding in findings)
        if not gone and (stall := driver_finding(place, events)):
            yield (place[0], None), stall


def _heat(evidence: Evidence, observed: Observed) -> Iterator[Placed]:
    makes = {node.name: (node.product, node.chassis) for node in evidence.nodes}
    origins = evidence.origins

    def likeness(place: Place) -> object:
        gpu, header = origins[place].gpu, origins[place].run.header
        # Without a model, nothing says that two nodes are alike.
        return gpu.model or gpu.node, makes[place[0]], header.name, header.controlled

    for alike in grouped(observed.warmths, likeness).values():
        yield from cooling_findings([observed.warmths[place] for place in alike])
    for on_node in grouped(observed.warmths.values(), lambda warmth: warmth.gpu.node).values():
        yield from hot_slot_findings(on_node, observed.gpu_heat)


def _throttling(
    evidence: Evidence,
    observed: Observed,
    paces: Sequence[Pace],
    slow: Sequence[Placed],
    thresholds: Thresholds,
) -> Iterator[Placed]:
    by_place = {(pace.gpu.node, pace.gpu.index): pace for pace in paces}
    said = {(place, finding.cause) for place, finding in slow}
    for gpu in all_gpus(evidence.nodes):
        place, pace = (gpu.node, gpu.index), by_place.get((gpu.node, gpu.index))
        throttles = throttle_finding(gpu, observed.readings[place], pace, thresholds)
        for finding in (throttles, clock_finding(pace, thresholds) if pace else None):
            if finding and (place, finding.cause) not in said:
                yield place, finding


def _of_loads(evidence: Evidence, faulty: set[Place], lost: set[Place]) -> Iterator[Placed]:
    places: dict[str | None, Place] = {g.uuid: (g.node, g.index) for g in all_gpus(evidence.nodes) if g.uuid}
    yield from node_first(list(answer_findings(evidence.trials, places)), evidence.nodes)
    yield from strike_findings(evidence.trials, places, faulty, lost)
    rows = [row for trial in evidence.shown if trial.setting.live for row in trial.attempts]
    # A kernel that has never run is the likely cause of a program's fault.
    untried = {(trial.place, trial.row.step) for trial in evidence.shown if trial.never_run}
    xids = {
        place: [event for event in own if event.kind == "xid" and (place, event.step) not in untried]
        for place, own in evidence.events.items()
    }
    yield from application_xids(
        xids,
        loaded={(row.node, row.index) for row in rows if row.status in ("ok", "error")},
        # Ending a load, or a rank whose partner failed, can raise one too.
        crashed={(row.node, row.index) for row in rows if row.trouble not in (None, "busy", "wrong-results")},
    )


def _of_links(evidence: Evidence, standings: Sequence[Standing], slow: Sequence[Placed]) -> Iterator[Placed]:
    shared = [standing for standing in standings if is_shared(standing.trial)]
    held_down = _places(slow, CLOCK_CAUSES)
    chassis = {node.name: evidence.node_runs[node.name].header.chassis_of(node) for node in evidence.nodes}
    switched = {name for name, layout in chassis.items() if layout and layout.nvlinks}
    links = list(link_findings(shared, evidence.trials, held_down, switched))
    yield from links
    explained = {node for node, _ in held_down} | {node for (node, _), f in links if f.severity == "fail"}
    yield from collective_findings(evidence.nodes, shared, evidence.trials, explained)
    yield from transport_findings(evidence.nodes, evidence.trials)
    yield from port_findings(evidence.nodes)
