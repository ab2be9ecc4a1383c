"""Which GPUs a live run measures again before any of them fails for speed. It needs no pandas."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from fleet.analysis.figures.trials import trials_of
from fleet.analysis.findings import Place
from fleet.analysis.norms.scores import Score, scores
from fleet.analysis.rules.speed import shortfalls_of
from fleet.analysis.rules.speed_causes import SLOW_AT_ITS_LIMIT, shown_by_sensors
from fleet.records.header import Header
from fleet.records.results import Measurement


class Suspicion(NamedTuple):
    """A reason to fail a GPU or a node. One retest settles it for all loads that give the same reason."""

    place: Place
    cause: str  # of a collective, its scope


def suspects(results: Sequence[Measurement], header: Header) -> set[str]:
    """Return the UUIDs of the GPUs that would fail for speed, given the rows of one step."""
    return uuids_at({score.trial.place for score in _failing(results, header)}, results)


def suspicions(results: Sequence[Measurement], header: Header) -> dict[Suspicion, bool]:
    """Return the suspicions that one step raises, each with whether its retest has confirmed it."""
    # In a run that is not complete, the rules take a missing retest for one that was cut off.
    failing = _failing(results, replace(header, state="complete"))
    return {Suspicion(s.trial.place, cause): confirmed for s in failing for cause, confirmed in _causes(s)}


def uuids_at(places: set[Place], results: Sequence[Measurement]) -> set[str]:
    """Return the UUIDs of these GPUs, and of all GPUs of these nodes, as far as they have a row."""
    return {row.uuid for row in results if row.uuid and places & {(row.node, row.index), (row.node, None)}}


def _failing(results: Sequence[Measurement], header: Header) -> list[Score]:
    """Pairs of GPUs or of nodes are left out, since the round with another partner confirms a slow link."""
    trials = trials_of((row for row in results if row.primary and not row.peer), header)
    return [s for s in scores(trials, header.thresholds) if s.first and s.first.severity == "fail"]


def _causes(score: Score) -> Iterator[tuple[str, bool]]:
    if score.trial.participants != "gpu":
        yield str(score.trial.row.params.get("scope", "node")), score.confirmed
        return
    for one in shortfalls_of(score, badly_cooled=False):
        fails = one.why.severity == "fail"
        # That rule warns until a retest has been made.
        may_fail = fails or (one.why.rule is SLOW_AT_ITS_LIMIT and one.first.severity == "fail")
        if may_fail and not shown_by_sensors(score, one.why):
            yield one.why.cause, fails and score.retest is not None
