"""The results of a step, as far as planning needs them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from fleet.analysis.figures.collectives import GroupResult, group_results
from fleet.analysis.figures.trials import trials_of
from fleet.grouping import grouped
from fleet.records.header import Header
from fleet.records.results import Measurement

RETRIED = ("crash", "hang")
_RESUMED = (*RETRIED, "command-failed")

# How often a measurement is taken again if another process or a busy host disturbed it.
MOST_RETAKES = 2


@dataclass(frozen=True, kw_only=True)
class Outcome:
    step: str
    attempt: int
    results: tuple[Measurement, ...]  # the primary ones
    retest: bool = False  # it repeated the step on GPUs that had crashed, hung, been disturbed or seemed slow
    before_resume: bool = False

    @cached_property
    def finished(self) -> frozenset[str | None]:
        """The GPUs that a resume need not measure again."""
        return frozenset(r.uuid for r in self.results if r.status != "skipped" and r.trouble not in _RESUMED)

    @cached_property
    def failures(self) -> tuple[Measurement, ...]:
        return tuple(r for r in self.results if r.status == "error" and r.trouble in (*RETRIED, "overheat"))

    @cached_property
    def in_use(self) -> tuple[Measurement, ...]:
        """The rows of the GPUs that somebody else used. A host that was busy is not among the reasons."""
        return tuple(r for r in self.results if r.trouble == "busy" and not r.starved)

    @cached_property
    def reasons(self) -> frozenset[tuple[str, int | None, str]]:
        """The reasons that its rows give, each with the node and the GPU."""
        return frozenset((r.node, r.index, r.reason) for r in self.results if r.reason)

    @cached_property
    def any_ok(self) -> bool:
        return any(r.status == "ok" for r in self.results)


def earlier_outcomes(results: tuple[Measurement, ...]) -> list[Outcome]:
    """Return the outcomes that a stored run holds, to resume it."""
    attempts = grouped((row for row in results if row.primary), lambda row: (row.step, row.attempt))
    return [
        Outcome(step=step, attempt=attempt, results=tuple(rows), before_resume=True)
        for (step, attempt), rows in sorted(attempts.items())
    ]


def groups_in(outcomes: Iterable[Outcome], header: Header) -> list[GroupResult]:
    """Return the result of each group that ran a collective in these steps."""
    rows = [row for outcome in outcomes for row in outcome.results if row.group or row.peer]
    return group_results(trials_of(rows, header)) if rows else []
