"""Decides what to run next. That includes retesting a GPU that crashed or seemed slow, and resuming."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import accumulate

from fleet.analysis.figures.trials import with_busy_ranks
from fleet.analysis.suspects import Suspicion, suspicions
from fleet.planning.exclusions import Exclusions
from fleet.planning.outcomes import Outcome, groups_in
from fleet.planning.plan import Plan
from fleet.planning.precompile import with_precompiling
from fleet.planning.reachable import highest_clock_mhz, reachable
from fleet.planning.retesting import gpus_to_retest, with_retest_windows
from fleet.planning.stages import Stage, stages
from fleet.planning.tasks import Assignment
from fleet.planning.tuning import tune
from fleet.records.header import Header, Start
from fleet.records.inventory import NodeInfo
from fleet.records.results import Measurement
from fleet.records.steps import Step, Task


@dataclass(frozen=True, slots=True, kw_only=True)
class PlannedStep:
    step: Step
    left_out: tuple[Measurement, ...] = ()  # a row with the reason for each GPU that gets no task
    runs: bool = True  # False if there is neither a task nor a rest
    retest: bool = False
    number: int  # of the stage, from 1
    count: int  # of the stages
    before_s: float  # the longest that the stages before this one can take
    after_s: float


def stages_for(plan: Plan, inventory: Sequence[NodeInfo]) -> list[Stage]:
    """Return the plan's stages for the GPUs that are selected in this inventory."""
    return stages(plan, *_size(inventory))


def next_step(plan: Plan, inventory: tuple[NodeInfo, ...], outcomes: Iterable[Outcome]) -> PlannedStep | None:
    """Return the step that follows `outcomes`, or None at the plan's end. A run keeps a `Planner` instead."""
    return Planner(plan, outcomes).next_step(inventory)


class Planner:
    """Its answer depends only on the plan, the inventory and the outcomes that were added.

    It keeps what it has worked out, so that a step costs the same however many came before it.
    """

    def __init__(self, plan: Plan, outcomes: Iterable[Outcome] = ()) -> None:
        self._plan = plan
        self._outcomes: list[Outcome] = []
        self._of_step: dict[str, list[Outcome]] = {}
        self._read = 0  # so many outcomes have gone into `_exclusions` and `_confirmed`
        self._exclusions = Exclusions()
        self._confirmed: set[Suspicion] = set()
        self._stages: dict[tuple[int, int, int], _Stages] = {}  # by the fleet's size and highest clock
        for outcome in outcomes:
            self.add(outcome)

    def add(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        self._of_step.setdefault(outcome.step, []).append(outcome)

    def next_step(self, inventory: tuple[NodeInfo, ...]) -> PlannedStep | None:
        """Return the step that follows the outcomes so far, or None at the plan's end."""
        if (size := (*_size(inventory), highest_clock_mhz(inventory))) not in self._stages:
            self._stages[size] = _Stages(reachable(stages(self._plan, *size[:2]), size[2]))
        known, header = self._stages[size], _header(self._plan, inventory)
        self._read_outcomes(header)
        last = self._outcomes[-1] if self._outcomes and not self._outcomes[-1].before_resume else None
        position = known.position[last.step] if last else -1
        to_retest = gpus_to_retest(self._rows(last.step, header), header, self._confirmed) if last else set()
        for number in range(position if to_retest else position + 1, len(known.all)):
            stage, again = known.all[number], number == position
            if stage.after and stage.after[-1] not in self._of_step:
                continue  # the round before it had nothing to do
            step, left_out = self._step(stage, header, to_retest if again else None)
            resting = stage.resting and last is not None
            if step.tasks or left_out or resting:
                return PlannedStep(
                    step=with_precompiling(step, known.all, number),
                    left_out=left_out,
                    runs=bool(step.tasks) or resting,
                    retest=again,
                    number=known.counts[number + 1],
                    count=known.counts[-1],
                    before_s=known.starts_s[number],
                    after_s=known.starts_s[-1] - known.starts_s[number + 1],
                )
        return None

    def _read_outcomes(self, header: Header) -> None:
        new = [outcome for outcome in self._outcomes[self._read :] if not outcome.before_resume]
        self._read = len(self._outcomes)
        for outcome in new:
            self._exclusions.add(outcome, header)
        for step in {outcome.step for outcome in new if outcome.retest}:
            raised = suspicions(self._rows(step, header), header)
            self._confirmed.update(one for one, confirmed in raised.items() if confirmed)

    def _rows(self, step: str, header: Header) -> list[Measurement]:
        """Return the rows of all attempts at a step since the run was started or resumed.

        Those of a command from before count too, since its checksums are judged by their majority.
        """
        rows = [
            row
            for outcome in self._of_step[step]
            for row in outcome.results
            if not outcome.before_resume or header.workload(row.workload).external
        ]
        return with_busy_ranks(rows, header)

    def _step(
        self, stage: Stage, header: Header, to_retest: Collection[str] | None
    ) -> tuple[Step, tuple[Measurement, ...]]:
        if stage.resting:
            return Step(id=stage.id, label=stage.label, duration_s=stage.most_s), ()
        tried, inventory = self._of_step.get(stage.id, []), header.inventory
        attempt = 1 + max((outcome.attempt for outcome in tried), default=0)
        assignment = Assignment(stage, attempt, inventory, self._exclusions.of(stage, header))
        rounds = (outcome for step in stage.after for outcome in self._of_step.get(step, ()))
        tasks = assignment.tasks(groups_in(rounds, header), self._plan.thresholds.warn)
        phase, label, left_out = stage.phase, stage.label, assignment.left_out
        if stage.sweep_point:
            tasks, left_out = tune(stage, tasks, left_out, inventory, self._outcomes)
        if to_retest is not None:
            tasks, left_out = with_retest_windows(_with_other_ranks(tasks, to_retest), phase), []
            label = f"{label}, again"
        else:
            finished = frozenset[str | None]().union(*(outcome.finished for outcome in tried))
            if not stage.balance:  # which starts again on the nodes that have not finished all of it
                tasks = _with_other_ranks(tasks, {task.uuid for task in tasks} - finished)
            left_out = [row for row in left_out if row.uuid not in finished]
        loaded_s = max((task.windows[-1].end_s for task in tasks), default=0.0)
        if phase.steady:
            duration_s = loaded_s
        elif to_retest is None and phase.schedule in ("coded", "pulse"):  # these may end with the load off
            duration_s = stage.most_s
        else:
            duration_s = loaded_s + phase.rest_s
        step = Step(id=stage.id, attempt=attempt, label=label, duration_s=duration_s, steady=phase.steady)
        return replace(step, tasks=tuple(tasks), balance=stage.balance), tuple(left_out)


class _Stages:
    """A plan's stages, with the number and the length of those before each."""

    def __init__(self, every: list[Stage]) -> None:
        self.all = every
        self.position = {stage.id: number for number, stage in enumerate(every)}
        # The rounds that follow only on a fault would make a healthy run seem far longer.
        self.counts = [0, *accumulate(int(not stage.after) for stage in every)]
        self.starts_s = [0.0, *accumulate(0.0 if stage.after else stage.most_s for stage in every)]


def _size(inventory: Sequence[NodeInfo]) -> tuple[int, int]:
    """Return the most GPUs that are selected on any node, and the number of nodes that have one."""
    chosen = [sum(gpu.selected for gpu in node.gpus) for node in inventory]
    return max(chosen, default=0), sum(map(bool, chosen))


def _header(plan: Plan, inventory: tuple[NodeInfo, ...]) -> Header:
    start = Start(time=datetime.min, inventory=inventory)
    return plan.described_in(Header(source="measured", name=plan.name, starts=(start,)))


def _with_other_ranks(tasks: list[Task], uuids: Collection[str | None]) -> list[Task]:
    """Return the tasks of these GPUs, of the other ranks of their collectives, and of their balances."""
    balanced = {task.node for task in tasks if task.node_limits and task.uuid in uuids}
    uuids = {*uuids, *(task.uuid for task in tasks if task.node in balanced)}
    groups = {task.group.name for task in tasks if task.group and task.uuid in uuids}
    return [task for task in tasks if task.uuid in uuids or (task.group and task.group.name in groups)]
