"""What was judged, what was asked for and not measured, and what the data cannot show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fleet.analysis.answers import wrong_alike
from fleet.analysis.evidence import Evidence
from fleet.analysis.findings import Finding, Place, Placed, name_of
from fleet.analysis.grouping import counted, grouped, listed, places
from fleet.analysis.standings import PEERS, Standing
from fleet.analysis.stragglers import Pace
from fleet.analysis.telemetry import Observed
from fleet.analysis.tiling.study import is_tiled
from fleet.records.criteria import floor_fits
from fleet.records.inventory import all_gpus
from fleet.records.settings import is_changed

ENDINGS = {"running": "is still going, or was killed", "stopped": "was stopped", "failed": "broke off"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Coverage:
    tested: set[Place]  # something about the GPU could have failed
    gaps: set[Place]  # GPUs and nodes that lack something that was asked for
    whole: bool  # False: there is a gap that belongs to no node
    findings: tuple[Placed, ...]
    notes: tuple[str, ...]


def coverage(
    evidence: Evidence, observed: Observed, standings: Sequence[Standing], paces: Sequence[Pace]
) -> Coverage:
    judged = {standing.trial.place for standing in standings if standing.judged}
    checked = {
        trial.place
        for trial in evidence.trials
        if trial.setting.live
        and (
            (trial.timed and (trial.timed[0].better or is_tiled(trial)))
            or trial.row.trouble == "wrong-results"
        )
    }
    # A log shows trouble in a working GPU by its throttle reasons, or beside its peers.
    warm_nodes = grouped(observed.warmths, lambda place: place[0])
    seen: set[Place] = {
        (pace.gpu.node, pace.gpu.index)
        for pace in paces
        if pace.deficit is not None or pace.readings.throttled
    } | {
        place
        for place in observed.warmths
        if len(warm_nodes[place[0]]) > 1 and evidence.origins[place].logged
    }
    tested = judged | checked | seen
    # A plan may ask for nothing that can fail. A watch or a log that shows nothing is no pass.
    planned = not all(origin.logged for origin in evidence.origins.values())
    return Coverage(
        tested=tested,
        gaps=set(_gaps(evidence)),
        whole=all(run.complete for run in evidence.runs) and (planned or bool(tested)),
        findings=tuple(_not_judged(standings, judged)),
        notes=tuple(dict.fromkeys(_notes(evidence, observed, standings, tested, paces))),
    )


def _gaps(evidence: Evidence) -> Iterator[Place]:
    yield from (trial.place for trial in evidence.trials if trial.missed)
    yield from (trial.place for trial in wrong_alike(evidence.trials))
    with_rows = {trial.place for trial in evidence.shown}
    for node in evidence.nodes:
        lost = any(event.kind == "node-lost" for event in evidence.events.get((node.name, None), ()))
        # A resumed run makes up for a lost node, and then none of its rows is missed; a watch has no rows.
        if node.absent or node.driver_error or (lost and not evidence.node_runs[node.name].header.controlled):
            yield node.name, None
        for gpu in node.gpus:
            place = gpu.node, gpu.index
            origin = evidence.origins[place]
            if gpu.selected and not origin.logged and (place not in with_rows or not origin.run.complete):
                yield place


def _not_judged(standings: Sequence[Standing], judged: set[Place]) -> Iterator[Placed]:
    for place, own in grouped(standings, lambda standing: standing.trial.place).items():
        gpu = own[0].trial.gpu
        if gpu and place not in judged:
            reference = (
                f"no reference for {gpu.model}" if gpu.model and own[0].trial.setting.live else "no reference"
            )
            split = any(y.words == PEERS for standing in own for y in standing.yardsticks)
            peers = "peers that split into a fast and a slow group" if split else "fewer than two like peers"
            message = f"{name_of(place)}: performance not judged, with {peers} and {reference}."
            action = (
                "Measure it beside more GPUs of its model, or give --baseline RUN or floors under expect:."
            )
            yield place, Finding(cause="unknown", severity="info", message=message, action=action)


def _notes(
    evidence: Evidence,
    observed: Observed,
    standings: Sequence[Standing],
    tested: set[Place],
    paces: Sequence[Pace],
) -> Iterator[str]:
    for run in evidence.runs:
        yield from run.header.notes
        if not run.complete:
            yield f"The run {run.path.name} {ENDINGS[run.header.state]}: its plan was not finished."
    yield from evidence.notes
    by_gpu = grouped(evidence.trials, lambda trial: trial.place)
    if pieced := [place for place, own in by_gpu.items() if len({t.setting.run for t in own}) > 1]:
        yield f"Earlier results still count for loads that were not run again: {places(pieced, 4)}."
    gpus = [(gpu.node, gpu.index) for gpu in all_gpus(evidence.nodes)]
    if unjudged := [standing for standing in standings if not standing.judged]:
        loads = listed((standing.trial.label for standing in unjudged), most=6)
        yield f"Performance not judged, for want of like peers or a reference: {loads}."
    if idle := _idle_floors(evidence, standings):
        yield f"These floors held nothing, since no such rate was judged: {listed(idle)}."
    if any(is_tiled(trial) and trial.timed for trial in evidence.trials) and not standings:
        yield (
            "Performance not judged: the answers of tiled-gemm were checked, but its rates judge a GPU only "
            "in steps of 5 s or more, and never with a cluster of 2x2x1."
        )
    if loads_alone := _among_themselves(standings):
        yield (
            "With no reference and no other node, a fault that all GPUs share would not show in: "
            f"{listed(loads_alone)}."
        )
    if any(is_changed(trial.row.params) for trial in evidence.trials):
        yield "At a changed clock or power limit, answers are checked but rates are not judged."
    if any(not standing.trial.setting.live for standing in standings):
        yield "Imported figures are held against each other alone, and no suspect could be measured again."
    logged = [place for place in gpus if evidence.origins[place].logged]
    if any(observed.readings[place].samples for place in logged):
        yield from _log_notes([place for place in logged if place not in tested], paces)
    elif not tested and gpus and not standings:
        yield "No GPU was tested: nothing that ran has a rate or an answer to judge."
    sampled = [place for place in gpus if observed.readings[place].samples]
    if len(observed.warmths) < 2 and sampled:
        yield "Cooling is not judged: that takes the temperatures of two or more GPUs under heavy load."


def _idle_floors(evidence: Evidence, standings: Sequence[Standing]) -> list[str]:
    held = {s.trial.label for s in standings if any(y.kind == "floor" for y in s.yardsticks)}
    floors = (floor for run in evidence.runs for floor in run.header.expect.floors)
    return [floor for floor in floors if not any(floor_fits(floor, load) for load in held)]


def _among_themselves(standings: Sequence[Standing]) -> list[str]:
    """The workloads in which the GPUs of a lone node were held against each other alone."""
    if len({standing.trial.place[0] for standing in standings}) > 1:
        return []
    judged = (standing for standing in standings if standing.judged and standing.trial.setting.live)
    return [
        workload
        for workload, own in grouped(judged, lambda standing: standing.trial.measure.workload).items()
        if all(yardstick.kind == "peers" for standing in own for yardstick in standing.yardsticks)
    ]


def _log_notes(untested: Sequence[Place], paces: Sequence[Pace]) -> Iterator[str]:
    yield (
        "This is a record of somebody's job, not an experiment: it cannot show wrong results or a GPU "
        "that is slow at a normal clock, and a GPU that was given less work is no outlier."
    )
    if untested:
        names = places(untested, 4)
        gpus = counted(len(untested), "GPU")
        yield f"Cannot tell for {gpus}, with too little work or too few samples or peers: {names}."
    if paces and not any(pace.readings.clock_mhz for pace in paces):
        yield "Performance not judged: there is no SM clock in the data."
    if paces and not any(pace.readings.throttled for pace in paces):
        yield "There are no throttle reasons in the data."
