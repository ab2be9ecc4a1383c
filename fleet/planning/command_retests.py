"""Chooses the GPUs that run the site's own program again, each by itself on its node."""

from collections.abc import Iterator, Sequence

from fleet.analysis.figures.commands import ChecksumGroup, checksum_groups, failed_attempts, with_checksum
from fleet.analysis.figures.trials import Trial, trials_of
from fleet.analysis.norms.scores import scores
from fleet.grouping import grouped
from fleet.planning.outcomes import MOST_RETAKES
from fleet.records.header import Header
from fleet.records.results import Measurement

# A failure or a low rate only warns, so a node repeats the program for at most this many of its GPUs.
MOST_REPEATS = 2


def next_to_run_alone(rows: Sequence[Measurement], header: Header) -> set[str]:
    """Return the UUID of at most one GPU of each node, given all rows of one step so far."""
    trials = trials_of(rows, header)
    if all(row.value is None for row in rows):
        return set()  # a program that fails everywhere has shown all that it can
    for_checksums = [trial for group in checksum_groups(trials) for trial in _to_confirm(group)]
    slow = (s for s in scores(trials, header.thresholds) if s.first and s.first.ratio <= 1 - s.fail)
    doubtful = dict.fromkeys([*filter(failed_attempts, trials), *(score.trial for score in slow)])
    disturbed = (t for t in trials if t.attempts[-1].trouble == "busy" and t.attempts[-1].value is not None)
    chosen = {trial.place[0]: trial for trial in disturbed if len(trial.attempts) <= MOST_RETAKES}
    for node, own in grouped(doubtful, lambda trial: trial.place[0]).items():
        if waiting := [trial for trial in own[:MOST_REPEATS] if len(trial.attempts) == 1]:
            chosen[node] = waiting[0]
    chosen |= {trial.place[0]: trial for trial in for_checksums[::-1]}
    return {trial.row.uuid or "" for trial in chosen.values()}


def _to_confirm(group: ChecksumGroup) -> Iterator[Trial]:
    """Yield the odd GPUs, and then a neighbour of one that differed again, to see that a repeat can agree."""
    yield from (t for t in group.odd if len(with_checksum(t)) == 1 and t.attempts[-1].status == "ok")
    nodes = {trial.place[0] for trial in group.odd if len(group.odd_attempts(trial)) > 1}
    nodes -= {trial.place[0] for trial in group.odd_when_repeated}
    by_node = grouped(group.agreeing, lambda trial: trial.place[0])
    # Where those GPUs have no neighbour, another node's GPU does it.
    chosen = [by_node[node] for node in sorted(nodes) if node in by_node] or [group.agreeing] * bool(nodes)
    yield from (own[0] for own in chosen if own and all(len(trial.attempts) == 1 for trial in own))
