"""The site's own program. Only a checksum that differs twice fails a GPU: all else may be its doing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleet.analysis.figures.commands import (
    ChecksumGroup,
    checksum_groups,
    command_trials,
    failed_attempts,
)
from fleet.analysis.figures.trials import Trial
from fleet.analysis.findings import Action, Observation, Place, Rule, places_with
from fleet.analysis.fleet_figures import NO_REASON, FleetFigures
from fleet.analysis.rules import actions
from fleet.analysis.rules.presence import lost_places
from fleet.grouping import grouped
from fleet.records.results import Measurement
from fleet.text import counted

_DIFFERS = "disagrees with {most} peers on {load}: its checksum is {own}, theirs {usual}."
ODD_TWICE = Rule(
    "command-checksum",
    "wrong-results",
    "fail",
    _DIFFERS + " By itself it differed again, with {again}.",
    actions.REPLACE,
)
UNCONFIRMED = Rule(
    "command-checksum-unconfirmed",
    "wrong-results",
    "warn",
    _DIFFERS,
    Action("retest", "Run the command again, and `fleet run integrity` too."),
)
AGREED_ALONE = "By itself it agreed with them, so the program may not be quite deterministic."
AGREED_AT_FIRST = "That was a repeat. At first it agreed, so the program may keep state between runs."
REPEATS_DIFFER = "A repeat on another GPU of its node differed too, so a repeat proves nothing."
NOT_REPEATED = "It gave no second checksum by itself, so that does not count."
NO_REPEAT_AGREED = "No other GPU has shown that the program gives the usual checksum when it is repeated."
BY_CHANCE = "Another GPU differed only once, so the program may differ by chance."
MAYBE_THE_NODE = "It gave the same checksum again, as another library or other data on its node would."
SHARED = "Other GPUs gave that checksum too, and faulty chips do not make the same error."
CHECK_SETUP = Action(
    "configure", "Check that the program, its libraries and its data are the same everywhere."
)
ODD_NODE = replace(
    UNCONFIRMED,
    message="has {gpus} whose checksums in {load} differ from the {usual} of most others. No GPU is blamed.",
    action=CHECK_SETUP,
)
NOT_DETERMINISTIC = Rule(
    "command-not-deterministic",
    "wrong-results",
    "info",
    "is not judged by the checksum of {load}: {why}.",
    Action("configure", "Make the program deterministic, or leave `checksum` out."),
)

FAILED = Rule(
    "command-failed",
    "crash",
    "warn",
    "failed in {load}, which ran well on other GPUs: {reason}.",
    Action("retest", "Read its output, and run again. See that the copies do not share a port or a file."),
)
FAILED_EVERYWHERE = Rule(
    "command-error",
    "crash",
    "warn",
    "could not run {load} on {where}, so no GPU is blamed: {reason}.",
    Action("retest", "Read its output, and try the program by hand on that node. Then run again."),
)
SLOW = Rule(
    "command-slow",
    "unknown",
    "warn",
    "is {shortfall}.",
    Action(
        "retest", "The program's CPUs or its data may be the cause. `fleet run quick` tests the GPU alone."
    ),
)
GPU_UNUSED = Rule(
    "command-without-gpu",
    "unknown",
    "warn",
    "was not seen at work while {load} ran, so that says nothing about it.",
    Action("configure", "Check that the program computes on the GPU, and has not fallen back to the CPU."),
)

_LONGEST_QUOTE = 160


def odd_checksums(fleet: FleetFigures) -> Iterator[Observation]:
    """No later run clears a failure, so the trials that were measured again are judged too."""
    counting, found = set(fleet.trials), []
    for group in checksum_groups((*fleet.trials, *fleet.replaced)):
        for trial, one in _of_group(group):
            if trial in counting:
                found.append(one)
            elif one.severity == "fail":
                found.append(
                    replace(one, details=["That was in an earlier run, and a clean run does not clear it."])
                )
    failed = places_with(found, "wrong-results")
    return (one for one in found if one.severity == "fail" or one.place not in failed)


def _of_group(group: ChecksumGroup) -> Iterator[tuple[Trial, Observation]]:
    on_node = grouped(group.trials, lambda trial: trial.place[0])
    if why := _why_not_compared(group):
        for node, (trial, *_) in on_node.items():
            yield trial, NOT_DETERMINISTIC.at((node, None), load=trial.label, why=why)
        return
    givers = Counter(one for t in group.odd for one in {row.checksum for row in group.odd_attempts(t)})
    for node, odd in grouped(group.odd, lambda trial: trial.place[0]).items():
        if len(odd) > 1 and len(odd) >= len(on_node[node]) / 2:
            gpus = counted(len(odd), "GPU")
            yield odd[0], ODD_NODE.at((node, None), gpus=gpus, load=odd[0].label, usual=group.usual)
        else:
            yield from ((trial, _of_odd_gpu(trial, group, on_node[node], givers)) for trial in odd)


def _why_not_compared(group: ChecksumGroup) -> str | None:
    if len(group.trials) > 1 and not group.usual:
        return f"no checksum is shared by most of the {len(group.trials)} GPUs that should agree"
    if len(group.odd_at_times) > 1 and not group.deterministic:
        return f"{len(group.odd_at_times)} GPUs differed once, and then agreed with the others"
    return None


def _of_odd_gpu(
    trial: Trial, group: ChecksumGroup, on_node: Sequence[Trial], givers: Counter[str | None]
) -> Observation:
    first, *later = group.odd_attempts(trial)
    beside = {row.attempt for t in on_node if t is not trial for row in t.attempts if row.status != "skipped"}
    again = next((row.checksum for row in later if row.attempt not in beside), None)
    doubt, action = None, None
    if any(givers[row.checksum] > 1 for row in (first, *later)):
        doubt, action = SHARED, CHECK_SETUP
    elif trial in group.odd_when_repeated:
        doubt = AGREED_AT_FIRST
    elif not again:
        doubt = AGREED_ALONE if trial in group.odd_at_times else NOT_REPEATED
    elif len(on_node) == 1 and again == first.checksum:
        doubt, action = MAYBE_THE_NODE, CHECK_SETUP
    elif any(other in group.odd_when_repeated for other in on_node):
        doubt = REPEATS_DIFFER
    elif not group.deterministic:
        doubt = BY_CHANCE
    elif not group.repeats:
        doubt = NO_REPEAT_AGREED
    evidence = {"load": trial.label, "own": first.checksum, "usual": group.usual, "again": again}
    found = (UNCONFIRMED if doubt else ODD_TWICE).at(
        trial.place, None, action, [doubt] if doubt else [], most=group.first_counts[group.usual], **evidence
    )
    return found.during(*trial.span)


def agreeing_trials(fleet: FleetFigures) -> set[Trial]:
    """Return the trials whose checksum is that of most of their peers."""
    groups = checksum_groups((*fleet.trials, *fleet.replaced))
    return {trial for group in groups if not _why_not_compared(group) for trial in group.agreeing}


def failed_commands(fleet: FleetFigures) -> Iterator[Observation]:
    lost, counting = lost_places(fleet), set(fleet.trials)
    ran = (t for t in command_trials((*fleet.trials, *fleet.replaced)) if t.timed or failed_attempts(t))
    for alike in grouped(ran, lambda trial: (trial.run, trial.key)).values():
        ran_somewhere = any(trial.timed for trial in alike)
        for (node, _), own in grouped(alike, lambda t: (t.place[0], t.gpu and t.gpu.model)).items():
            first_well = min(
                (t.timed[0].attempt for t in (own if len(own) > 1 else alike) if t.timed), default=0
            )
            put_right = all(t.attempts[-1].status == "ok" for t in own)  # before the run was resumed
            failed = [
                t
                for t in own
                if t in counting and t.place not in lost
                if any(row.attempt >= first_well or not put_right for row in failed_attempts(t))
            ]
            if any(trial.timed for trial in own):
                yield from (_failure(FAILED, t.place, t, _when_alone(t)) for t in failed)
            elif failed:
                details = ["It ran well on other GPUs of the fleet."] * ran_somewhere
                where = f"any of its {len(own)} GPUs" if len(own) > 1 else f"GPU {own[0].place[1]}"
                yield _failure(FAILED_EVERYWHERE, (node, None), failed[0], details, where=where)


def _when_alone(trial: Trial) -> list[str]:
    if trial.attempts[-1].status == "ok":
        return ["It ran well when it was tried again, so the copies may have got in each other's way."]
    return ["It failed again by itself." if len(failed_attempts(trial)) > 1 else "It was not tried again."]


def _failure(rule: Rule, place: Place, trial: Trial, details: list[str], **evidence: str) -> Observation:
    row = failed_attempts(trial)[-1]
    if last_line := _last_line(row):
        details = ['Its last line was "{last_line}".', *details]
    reason = (row.reason or NO_REASON).rstrip(".")
    found = rule.at(
        place, None, None, details, load=trial.label, reason=reason, last_line=last_line, **evidence
    )
    return found.during(*trial.span)


def _last_line(row: Measurement) -> str:
    line = (row.output or "").rpartition("\n")[2].strip()
    return line if len(line) <= _LONGEST_QUOTE else f"{line[:_LONGEST_QUOTE]}..."


def slow_commands(fleet: FleetFigures) -> Iterator[Observation]:
    for score in fleet.scores:
        trial, first, retest = score.trial, score.first, score.retest
        if trial.workload.external and first and first.severity:
            alone = retest and (f"it is {1 - retest.ratio:.0%} down" if retest.severity else "it keeps up")
            details = [f"Measured again by itself, {alone}."] if alone else []
            yield SLOW.at(trial.place, details=details, shortfall=first.in_load(trial.label)).during(
                *trial.span
            )


def unused_gpus(fleet: FleetFigures) -> Iterator[Observation]:
    for trial in command_trials(fleet.trials):
        if trial.timed and trial.row.gpu_used is False:
            yield GPU_UNUSED.at(trial.place, load=trial.label).during(*trial.span)
