"""Which GPUs were tested, and which lack something that was asked for."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from fleet.analysis.figures.commands import command_trials
from fleet.analysis.figures.trials import Trial
from fleet.analysis.findings import Place
from fleet.analysis.fleet_figures import FleetFigures
from fleet.analysis.rules.answers import unreadable_nodes
from fleet.analysis.rules.commands import failed_commands
from fleet.analysis.rules.network import NO_FASTER_PEER, slow_pairs
from fleet.analysis.rules.wrong_results import mostly_wrong, wrong_alike
from fleet.grouping import grouped
from fleet.records.settings import is_changed


@dataclass(frozen=True, slots=True, kw_only=True)
class Coverage:
    tested: set[Place]  # the GPUs that could have failed
    gaps: set[Place]  # the GPUs and nodes that lack something that was asked for
    finished: bool  # False: there is a gap that belongs to no node


def coverage(fleet: FleetFigures) -> Coverage:
    tested = {score.trial.place for score in fleet.scores if score.judged}
    tested |= {
        trial.place
        for trial in fleet.trials
        if trial.live
        if (trial.timed and (trial.timed[0].better or trial.workload.study == "gemm"))
        or (trial.timed and trial.workload.tests_results)
        or trial.row.trouble == "wrong-results"
    }
    # The site's program warns where it fails on some GPUs only, so there it has done its job.
    warned = {one.place for one in fleet.found(failed_commands) if one.place[1] is not None}
    tested |= warned | {trial.place for trial in command_trials(fleet.trials) if trial.timed}
    # A collective is judged for its whole node.
    tested |= {t.place for t in fleet.trials if t.row.ranks and t.timed and (t.place[0], None) in tested}
    # Nothing can measure an imported crash again, so it is all that will be known of that GPU.
    tested |= {t.place for t in fleet.trials if not t.live and t.row.trouble in ("crash", "hang")}
    # In a log, trouble shows in a working GPU's throttle reasons, or in comparison with its peers.
    tested |= {one.gpu.place for one in fleet.clocks if one.deficit is not None or one.readings.throttled}
    tested |= {at for at in with_cooling_peers(fleet) if fleet.sources[at].logged}
    # A watch or a log that shows nothing does not pass.
    planned = not all(source.logged for source in fleet.sources.values())
    finished = all(run.complete for run in fleet.runs) and (planned or bool(tested))
    unjudged = _unjudged_nodes(fleet, {node for node, _ in tested})
    return Coverage(tested=tested, gaps={*_gaps(fleet), *((n, None) for n in unjudged)}, finished=finished)


def with_cooling_peers(fleet: FleetFigures) -> set[Place]:
    """Return the heavily loaded GPUs with a neighbour to compare with. In a job it needs as much work."""
    return {
        one.gpu.place
        for own in grouped(fleet.sensors.temperatures.values(), lambda one: one.gpu.node).values()
        for one in own
        if any(
            other is not one and (other.has_as_much_work(one) or not fleet.sources[one.gpu.place].logged)
            for other in own
        )
    }


def _unjudged_nodes(fleet: FleetFigures, tested: Collection[str]) -> Iterator[str]:
    """Yield the nodes on which no GPU was tested, unless a study asked for no more than it measured."""
    for node, own in grouped((t for t in fleet.all_trials if t.live), lambda trial: trial.place[0]).items():
        if node not in tested and (
            any(map(_meant_to_judge, own)) or not any(t.row.status == "ok" for t in own)
        ):
            yield node


def _meant_to_judge(trial: Trial) -> bool:
    workload = trial.workload
    studied = not workload.listed or workload.switches_clock or is_changed(trial.row.params)
    return workload.judged and not studied and trial.row.better is not None


def _gaps(fleet: FleetFigures) -> Iterator[Place]:
    warned = {one.place for one in fleet.found(failed_commands)}
    yield from (
        t.place
        for t in fleet.trials
        if t.missed and not (t.place in warned and t.row.trouble == "command-failed")
    )
    yield from (trial.place for trial in wrong_alike(fleet.trials))
    yield from (trial.place for wrong, _ in mostly_wrong(fleet.trials) for trial in wrong)
    yield from (one.place for one in fleet.found(slow_pairs) if one.rule is NO_FASTER_PEER)
    unreadable = unreadable_nodes(fleet)
    yield from (place for place in fleet.gpus if place[0] in unreadable)
    for node in fleet.nodes:
        lost = any(event.kind == "node-lost" for event in fleet.events.get((node.name, None), ()))
        # A resumed run measures what a lost node missed. A watch has no rows that could show the loss.
        unseen = node.gpus_seen < (node.gpus_granted or 0)
        if (
            node.absent
            or node.driver_error
            or unseen
            or (lost and not fleet.node_runs[node.name].header.controlled)
        ):
            yield node.name, None
    with_rows = {trial.place for trial in fleet.all_trials}
    for place, gpu in fleet.gpus.items():
        source = fleet.sources[place]
        if gpu.selected and not source.logged and (place not in with_rows or not source.run.complete):
            yield place
