"""The GPUs that get no more load, each with the result that is the reason."""

from collections import Counter
from collections.abc import Iterable
from itertools import takewhile

from fleet.analysis.figures.collectives import by_member, sole_suspects
from fleet.grouping import grouped
from fleet.planning.outcomes import MOST_RETAKES, Outcome, groups_in
from fleet.planning.stages import Stage
from fleet.records.header import Header
from fleet.records.inventory import all_gpus
from fleet.records.results import Measurement
from fleet.workers.workloads.catalogue import info_of

Reasons = dict[str, Measurement]  # by UUID


class Exclusions:
    """It is given the outcomes since the run was started or resumed, in their order."""

    def __init__(self) -> None:
        self._outcomes: list[Outcome] = []
        self._excluded: Reasons = {}
        self._stalled: list[str] = []  # the steps in which a collective stalled
        self._cut_off: dict[int, Reasons] = {}  # by the number of stalls that were known

    def add(self, outcome: Outcome, header: Header) -> None:
        """Exclude the GPUs that overheated, stayed in use by somebody else, or failed twice by themselves.

        If every GPU crashes or hangs, the workload is the likely cause, and the next workload may well run.
        """
        first = self._outcomes[-1] if self._outcomes else None
        self._outcomes.append(outcome)
        if outcome.failures:
            capabilities = {gpu.uuid: gpu.compute_capability for gpu in all_gpus(header.inventory)}
            failed_before = {row.uuid for row in first.failures} if first and outcome.retest else set()
            for row in outcome.failures:
                info = info_of(row.workload)
                alone = first and first.any_ok and info.participants == "gpu"
                unvalidated = info.never_run(row.params, capabilities.get(row.uuid))
                if row.trouble == "overheat" or (row.uuid in failed_before and alone and not unvalidated):
                    self._excluded[row.uuid or ""] = row
        if any(row.waited for row in outcome.failures):
            self._stalled.append(outcome.step)
        attempts = takewhile(lambda one: one.step == outcome.step, reversed(self._outcomes))
        in_use = Counter(row.uuid for one in attempts for row in one.in_use)
        self._excluded |= {row.uuid or "": row for row in outcome.in_use if in_use[row.uuid] > MOST_RETAKES}

    def of(self, stage: Stage, header: Header) -> Reasons:
        """Return the GPUs that take no part in this stage."""
        if stage.phase.params.get("scope") not in ("pairs", "all"):
            return self._excluded
        own = {stage.id, *stage.after}
        if (stalls := sum(step not in own for step in self._stalled)) not in self._cut_off:
            earlier = (outcome for outcome in self._outcomes if outcome.step not in own)
            self._cut_off[stalls] = _cut_off(earlier, header) if stalls else {}
        return self._excluded | self._cut_off[stalls]


def _cut_off(outcomes: Iterable[Outcome], header: Header) -> Reasons:
    """Return the GPUs of the nodes that stalled with two sound partners. They would stall any group."""
    results = (one for one in groups_in(outcomes, header) if one.link == "network" and not one.is_loop)
    stalls = {
        member.node: own[-1].ranks[member][0].row
        for of_load in grouped(results, lambda one: one.load).values()
        for member, own in sole_suspects(by_member(of_load))
        if len(own) > 1
    }
    return {gpu.uuid or "": stalls[gpu.node] for gpu in all_gpus(header.inventory) if gpu.node in stalls}
