"""Why a GPU was not loaded, or its rate was not judged."""

from collections.abc import Iterator
from dataclasses import replace

from fleet.analysis.findings import Action, Observation, Rule
from fleet.analysis.fleet_figures import NO_REASON, FleetFigures, NodeState
from fleet.grouping import grouped
from fleet.text import listed

MIG_MODE = Rule(
    "mig-mode",
    "busy",
    "info",
    "is in MIG mode, and is not loaded.",
    Action("configure", "To test it, switch MIG off: nvidia-smi -i {id} -mig 0."),
)
IN_USE = Rule(
    "gpu-in-use",
    "busy",
    "info",
    "is in use, and is not loaded: {reason}.",
    Action("retest", "Test it once it is free."),
)
DISTURBED = replace(IN_USE, message="is untested in {loads}: {reason}.")
OUT_OF_MEMORY = Rule(
    "out-of-memory",
    "busy",
    "warn",
    "had no memory for {loads}: {reason}.",
    Action("retest", "See what holds its memory, and run again."),
)
NO_WORK = Rule(
    "no-work",
    "unknown",
    "warn",
    "finished no work in {loads}, so there is no rate to judge.",
    Action("retest", "Run again, with a longer duration."),
)
TOOL_ERROR = Rule(
    "tool-error",
    "unknown",
    "info",
    "gave an error in {loads}{reason}.",
    Action("retest", "Read that tool's log, and run it again."),
)
NOT_JUDGED = Rule(
    "not-judged",
    "unknown",
    "info",
    "has {peers} and no reference{model}, so its performance is not judged.",
    Action(
        "retest",
        "Measure it beside more GPUs of its model, or give a run as --baseline or floors under expect:.",
    ),
)


def use_state(state: NodeState) -> Iterator[Observation]:
    for gpu in state.answering_gpus:
        if gpu.mig:
            yield MIG_MODE.at(gpu.place)
        elif gpu.busy and gpu.selected:
            yield IN_USE.at(
                gpu.place, reason=gpu.busy + (f" ({listed(gpu.processes)})" if gpu.processes else "")
            )


def missed_loads(fleet: FleetFigures) -> Iterator[Observation]:
    for place, own in grouped((trial for trial in fleet.trials if trial.missed), lambda t: t.place).items():
        by_trouble = grouped(own, lambda trial: trial.row.trouble)
        if (busy := by_trouble.get("busy")) and not (own[0].gpu and own[0].gpu.busy):
            found = DISTURBED.at(
                place, loads=listed(t.label for t in busy), reason=busy[0].row.reason or NO_REASON
            )
            yield found.during(*(time for trial in busy for time in trial.span))
        if short := by_trouble.get("no-memory"):
            yield OUT_OF_MEMORY.at(
                place, loads=listed(t.label for t in short), reason=short[0].row.reason or NO_REASON
            )
        if idle := [trial.label for trial in own if trial.row.status == "ok"]:
            yield NO_WORK.at(place, loads=listed(idle))
        if errors := [
            trial.row
            for trial in own
            if trial.row.status == "error" and not (trial.live or trial.row.trouble)
        ]:
            reason = f": {errors[0].reason.rstrip('.')}" if errors[0].reason else ""
            yield TOOL_ERROR.at(place, loads=listed(row.workload for row in errors), reason=reason)


def unjudged_gpus(fleet: FleetFigures) -> Iterator[Observation]:
    for place, own in grouped(fleet.scores, lambda score: score.trial.place).items():
        gpu = own[0].trial.gpu
        if gpu and not any(score.judged for score in own):
            split = any(score.peers_split for score in own)
            yield NOT_JUDGED.at(
                place,
                peers="peers that split into a fast and a slow group" if split else "fewer than two peers",
                model=f" for {gpu.model}" if gpu.model and own[0].trial.live else "",
            )
