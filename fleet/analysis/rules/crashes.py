"""Crashes and hangs. One that hits every peer alike is a software fault, and blames no GPU."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from fleet.analysis.figures.collectives import GroupResult, broke_down, group_results
from fleet.analysis.figures.trials import Trial
from fleet.analysis.findings import Action, Observation, Place, Rule, Severity, places_with
from fleet.analysis.fleet_figures import FleetFigures
from fleet.analysis.rules import actions
from fleet.analysis.rules.counters import risen_counters
from fleet.analysis.rules.memory import new_remaps
from fleet.analysis.rules.nvlink import lost_links
from fleet.analysis.rules.pairs import shared_members
from fleet.analysis.rules.presence import lost_places
from fleet.analysis.rules.xids import hardware_xids
from fleet.grouping import grouped
from fleet.records.results import Measurement
from fleet.text import counted, listed


def _rule(name: str, severity: Severity, why: str, action: Action) -> Rule:
    """The cause becomes `hang` where the first failure was one."""
    return Rule(name, "crash", severity, "{failed} in {loads}" + why + "{reason}.", action)


RUN_AGAIN = Action("retest", "Run again. It is a failure only if it recurs.")
WITH_HARDWARE_ERROR = _rule("recurring-crash", "fail", ", along with a hardware error", actions.POWER_CYCLE)
RECURRING = _rule(
    "recurring-crash",
    "fail",
    ", in a fresh worker too, while its peers ran without errors",
    actions.POWER_CYCLE,
)
WITH_SEVERAL_PARTNERS = _rule(
    "recurring-crash", "fail", ", with several partners that ran well with others", actions.POWER_CYCLE
)
ONLY_ONCE = _rule("single-crash", "warn", ", and ran without errors in a fresh worker", RUN_AGAIN)
NOT_RETRIED = _rule("single-crash", "warn", ", and was not tried again", RUN_AGAIN)
WITHOUT_PEERS = _rule(
    "single-crash",
    "warn",
    ", with no peer to tell a bad GPU from a software fault",
    Action("retest", "Run it beside another GPU, and look for XIDs in dmesg."),
)
ON_MOST_GPUS = _rule(
    "software-crash",
    "warn",
    " on {gpus} alike, so no GPU is blamed",
    Action(
        "configure",
        "Check the node's driver, CUDA libraries and free memory. If they are fine, report it as a bug.",
    ),
)
IN_PAIRS = _rule("link-crash", "warn", " between {pairs}", actions.NVLINK)
IN_COLLECTIVE = _rule(
    "link-crash",
    "warn",
    ", as part of a collective",
    Action("retest", "Check its links and network, and run again."),
)
STOPPED_THE_OTHERS = _rule(
    "rank-failed",
    "warn",
    ", and the other ranks waited for it",
    Action("retest", "Look in dmesg for an XID or a killed process at that time, and run again."),
)


@dataclass(frozen=True, slots=True)
class Crash:
    trial: Trial
    row: Measurement
    peers: Literal["fine", "crashed", "none"]


def crashes(fleet: FleetFigures) -> Iterator[Observation]:
    errors = fleet.found(risen_counters, new_remaps, lost_links, hardware_xids)
    faulty = {
        one.place for one in errors if one.severity == "fail" or (one.cause, one.severity) == ("xid", "warn")
    }
    failed = lost_places(fleet)  # these need no further blame
    # A crash is held against the peers of its own run, even if a later run has measured those again.
    ran, replaced = (
        [
            t
            for t in (*fleet.replaced, *fleet.trials)
            if t.gpu and t.row.primary and t.participants != "group" and not t.workload.external
        ],
        set(fleet.replaced),
    )
    every = (crash for crash in _crashes(ran) if crash.trial not in replaced)
    by_participants = grouped(every, lambda crash: crash.trial.participants)
    alone = [crash for crash in by_participants.get("gpu", []) if crash.trial.place not in failed]
    found = [
        one
        for at, own in grouped(alone, lambda c: c.trial.place).items()
        if (one := _of_gpu(own, at in faulty))
    ]
    failed |= places_with(found, "crash", "hang")
    common = [crash for crash in alone if crash.peers == "crashed" and crash.trial.place not in failed]
    for node, own in grouped(common, lambda crash: crash.trial.place[0]).items():
        gpus = counted(len({crash.trial.place for crash in own}), "GPU")
        found.append(_observed(ON_MOST_GPUS, (node, None), own, gpus=gpus))
    found += _of_pairs(by_participants.get("pair", []), fleet.places, failed)
    bad_nodes = {node for node, _ in failed | faulty | places_with(found, "crash", "hang")}
    yield from found
    yield from _of_collectives(group_results(fleet.trials), bad_nodes)


def _crashed(trial: Trial) -> list[Measurement]:
    return [row for row in trial.attempts if broke_down(row)]


def _crashes(trials: Sequence[Trial]) -> Iterator[Crash]:
    if not any(broke_down(row) for trial in trials for row in trial.attempts):
        return
    ran = (trial for trial in trials if _crashed(trial) or trial.timed)
    for alike in grouped(ran, lambda t: (t.run, t.key, t.gpu and t.gpu.model)).values():
        fleet_peers = _peers(alike)
        for own in grouped(alike, lambda trial: trial.place[0]).values():
            # What crashes most of a node is that node's problem, however well the other nodes run.
            peers = _peers(own) if len(own) > 1 else fleet_peers
            yield from (Crash(trial, row, peers) for trial in own for row in _crashed(trial))


def _peers(alike: Sequence[Trial]) -> Literal["fine", "crashed", "none"]:
    if len(alike) == 1:
        return "none"
    return "crashed" if sum(bool(_crashed(trial)) for trial in alike) > len(alike) / 2 else "fine"


def _of_gpu(own: Sequence[Crash], faulty: bool) -> Observation | None:
    place, by_peers = own[0].trial.place, grouped(own, lambda crash: crash.peers)
    if faulty:
        return _observed(WITH_HARDWARE_ERROR, place, own)
    if only := by_peers.get("fine"):
        return _observed(
            RECURRING if len(only) > 1 else ONLY_ONCE if only[0].trial.timed else NOT_RETRIED, place, only
        )
    return _observed(WITHOUT_PEERS, place, by_peers["none"]) if "none" in by_peers else None


def _of_pairs(
    every: Sequence[Crash], places: Mapping[str | None, Place], failed: set[Place]
) -> Iterator[Observation]:
    """A copy crashes its sender, whichever end is at fault."""
    ends = ((crash, (crash.trial.place, places.get(crash.row.peer, crash.trial.place))) for crash in every)
    unexplained = ((crash, pair) for crash, pair in ends if not failed.intersection(pair))
    for node, own in grouped(unexplained, lambda both: both[0].trial.place[0]).items():
        blamed, _ = shared_members((pair for crash, pair in own if crash.peers == "fine"), ())
        for place in sorted(blamed):
            yield _observed(WITH_SEVERAL_PARTNERS, place, [crash for crash, pair in own if place in pair])
        if rest := [(crash, pair) for crash, pair in own if not blamed.intersection(pair)]:
            pairs = listed(f"GPU {pair[0][1]} and {pair[1][1]}" for _, pair in rest)
            yield _observed(IN_PAIRS, (node, None), [crash for crash, _ in rest], pairs=pairs)


def _of_collectives(results: Sequence[GroupResult], bad: set[str]) -> Iterator[Observation]:
    """Name the rank whose own process died or froze. A lasting stall between nodes has its own rules."""
    of_gpus, of_nodes = [], []
    for result in results:
        every = [Crash(trial, row, "none") for trial in result.trials for row in _crashed(trial)]
        if not every or not bad.isdisjoint(member.node for member in result.ranks):
            continue
        for own in grouped(every, lambda crash: crash.row.attempt).values():
            culprits = [crash for crash in own if crash.row.waited is False] or own
            if 2 * len(culprits) <= len(result.trials):
                on_node = grouped(culprits, lambda crash: crash.trial.place[0]).values()
                of_gpus += [one[0] for one in on_node if len(one) == 1]
                of_nodes += [crash for one in on_node if len(one) > 1 for crash in one]
            elif result.scope == "node" or not result.stalled:
                of_nodes += culprits
    for place, own in grouped(of_gpus, lambda crash: crash.trial.place).items():
        yield _observed(STOPPED_THE_OTHERS, place, own)
    for node, own in grouped(of_nodes, lambda crash: crash.trial.place[0]).items():
        yield _observed(IN_COLLECTIVE, (node, None), own)


def _observed(rule: Rule, place: Place, own: Sequence[Crash], **evidence: Any) -> Observation:
    first = own[0].row
    hung = first.trouble == "hang"
    return (replace(rule, cause="hang") if hung else rule).at(
        place,
        failed="hung" if hung else "crashed",
        loads=listed(crash.trial.label for crash in own),
        reason=f": {first.reason.rstrip('.')}" if first.reason else "",
        **evidence,
    )
