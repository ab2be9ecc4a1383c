"""The report's notes: what was not measured, and what the data cannot show."""

from collections.abc import Collection, Iterator, Sequence

from fleet.analysis.figures.shared_nodes import SHARED_NODE, on_shared_path
from fleet.analysis.findings import Place
from fleet.analysis.fleet_figures import FleetFigures
from fleet.analysis.norms.scores import Score
from fleet.grouping import grouped
from fleet.records.cold import is_cold
from fleet.records.criteria import floor_fits
from fleet.records.settings import is_changed
from fleet.store.reader import Run
from fleet.text import counted, listed, places

ENDINGS = {"running": "is still going, or was killed", "stopped": "was stopped", "failed": "broke off"}


def notes(fleet: FleetFigures, tested: Collection[Place], baseline: Run | None) -> Iterator[str]:
    for run in fleet.runs:
        yield from run.header.notes
        if not run.complete:
            yield f"The run {run.path.name} {ENDINGS[run.header.state]}: its plan was not finished."
    yield from _placement_notes(fleet)
    yield from fleet.notes
    by_gpu = grouped((t for t in fleet.trials if not fleet.is_inherited(t)), lambda trial: trial.place)
    if several := [place for place, own in by_gpu.items() if len({trial.run for trial in own}) > 1]:
        yield f"Earlier results still count for loads that were not run again: {places(several)}."
    yield from _rate_notes(fleet)
    sampled = [place for place, readings in fleet.sensors.readings.items() if readings.samples]
    if any(fleet.sources[place].logged for place in sampled):
        yield from _log_notes(
            fleet, [at for at in fleet.gpus if fleet.sources[at].logged and at not in tested]
        )
    elif not tested and fleet.all_trials and not fleet.scores:
        yield "No GPU was tested: nothing that ran has a rate or a result to judge."
    ran = {trial.place for trial in fleet.all_trials if trial.live and trial.gpu and trial.timed}
    if unsampled := ran.difference(sampled):
        yield f"There is no telemetry of {places(sorted(unsampled))}, so cooling and power are untested."
    if len(fleet.sensors.temperatures) < 2 and sampled:
        yield "Cooling is not judged: that takes the temperatures of two or more GPUs under heavy load."
    if baseline and not _compared_with("baseline", fleet.scores):
        yield f"The baseline {baseline.path.name} was not used: it has no equal load on the same model."


def _placement_notes(fleet: FleetFigures) -> Iterator[str]:
    placed = fleet.placement
    for name, own in grouped(placed.replacements, lambda one: one.listed_under).items():
        gone = places(one.removed.place for one in own)
        yield f"{gone}: replaced. What was removed is listed under {name}, and no longer moves the verdict."
    for name, node in placed.set_aside.items():
        yield (
            f"{name} holds the GPUs of {node} whose index another GPU has taken since. They still count, "
            "since nothing shows that they were taken out."
        )
    for (old, new), moves in grouped(placed.moves, lambda move: (move.before.node, move.after.node)).items():
        yield f"Moved from {old} to {new}, with its results: {places(move.after.place for move in moves)}."
    if placed.vacated:
        yield f"Not tested since a GPU was moved out of it: {listed(sorted(placed.vacated))}."


def _rate_notes(fleet: FleetFigures) -> Iterator[str]:
    if unjudged := [
        score.trial.label for score in fleet.scores if not (score.judged or on_shared_path(score.trial))
    ]:
        yield f"Performance not judged, with too few peers and no reference: {listed(unjudged, most=6)}."
    if shared := [score.trial.label for score in fleet.scores if on_shared_path(score.trial)]:
        yield f"Not judged, since {SHARED_NODE}: {listed(shared)}."
    if any(is_cold(trial.row.params) for trial in fleet.trials):
        yield "Cold loads are too short to pass the cooling or to show rare errors. Run a longer plan too."
    with_floor = _compared_with("floor", fleet.scores)
    floors = (floor for run in fleet.runs for floor in run.header.expect.floors)
    if unused := [floor for floor in floors if not any(floor_fits(floor, load) for load in with_floor)]:
        yield f"These floors matched no judged rate: {listed(unused)}."
    sweeps = [trial.row.workload for trial in fleet.trials if trial.is_of_study("gemm") and trial.timed]
    if sweeps and not fleet.scores:
        yield (
            f"Performance not judged: the results of {listed(sweeps)} were checked, but its rates judge a "
            "GPU only in steps of 5 s or more, and never with a cluster of 2x2x1."
        )
    judged = grouped((s for s in fleet.scores if s.judged and s.trial.live), lambda s: s.trial.key.workload)
    peers_only = [
        name for name, own in judged.items() if all(r.kind == "peers" for s in own for r in s.references)
    ]
    if peers_only and len({score.trial.place[0] for score in fleet.scores}) == 1:
        yield (
            "With no reference and no other node, a fault that all GPUs share would not show in: "
            f"{listed(peers_only)}."
        )
    if any(is_changed(trial.row.params) for trial in fleet.trials):
        yield "At a changed clock or power limit, results are checked but rates are not judged."
    if any(not score.trial.live for score in fleet.scores):
        yield "Imported figures are compared only with each other, and no suspect could be measured again."


def _compared_with(kind: str, scores: Sequence[Score]) -> set[str]:
    return {score.trial.label for score in scores if any(one.kind == kind for one in score.references)}


def _log_notes(fleet: FleetFigures, untested: Sequence[Place]) -> Iterator[str]:
    yield (
        "This is a record of somebody's job, not an experiment: it cannot show wrong results or a GPU "
        "that is slow at a normal clock, and a GPU that was given less work is no outlier."
    )
    if untested:
        gpus = counted(len(untested), "GPU")
        yield f"Cannot tell for {gpus}, with too little work or too few samples or peers: {places(untested)}."
    if fleet.clocks and not any(one.readings.clock_mhz for one in fleet.clocks):
        yield "Performance not judged: there is no SM clock in the data."
    if fleet.clocks and not any(one.readings.throttled for one in fleet.clocks):
        yield "There are no throttle reasons in the data."
