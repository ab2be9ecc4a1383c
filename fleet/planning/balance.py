"""Gives each task of a balance its power limit, so that no node goes over its budget."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fleet.grouping import grouped
from fleet.planning.outcomes import Outcome
from fleet.planning.pace import Pace, equal_limits, paced_limits
from fleet.planning.plan import Plan
from fleet.planning.stages import BALANCE_STEPS, Stage
from fleet.planning.sweeps import Budget
from fleet.planning.tasks import why_not_loadable
from fleet.records.errors import UsageError
from fleet.records.inventory import GpuInfo, NodeInfo
from fleet.records.results import Measurement, Status
from fleet.records.settings import BUDGET, EQUAL_LIMITS, POWER_LIMIT, is_at_limit
from fleet.records.steps import NodeLimits, Task
from fleet.text import counted
from fleet.workers.load_worker import without_figure

NO_CHOICE = "this GPU offers no choice of power limit"
NO_PARTNER = "a balance needs two or more GPUs in a node"


def limit_range(gpu: GpuInfo, budget: Budget) -> tuple[int, int] | None:
    """Return the lowest and highest limit that the GPU may get. The one that it was found at may be a cap."""
    if not (gpu.choices and gpu.choices.power_limits_w and gpu.power_limit_w):
        return None
    least_w, default_w = gpu.choices.power_limits_w
    most_w = min(default_w, math.floor(budget.allowed_w or gpu.power_limit_w))
    return (least_w, max(most_w, least_w)) if least_w <= gpu.power_limit_w and least_w < default_w else None


@dataclass(frozen=True)
class NodeBudget:
    """A node's budget, and the part of it that is left for the GPUs whose limits can be set."""

    node: NodeInfo
    budget: Budget
    ranges: Mapping[str, tuple[int, int]]  # of those GPUs, by UUID
    rows: Sequence[Measurement] = ()  # of the tasks of this balance so far

    @cached_property
    def total_w(self) -> int:
        """A share is of the limits of the GPUs that took part at the start."""
        if self.rows:
            return int(self.rows[0].params[BUDGET])
        in_force_w = sum(self._found_w[uuid] for uuid in self.ranges)
        return math.floor(self.budget.watts or round((self.budget.share or 0) * in_force_w, 6))

    @cached_property
    def dropped_w(self) -> dict[str, int]:
        """The highest limit that each GPU that has dropped out may still have."""
        limits_w: dict[str, int] = {}
        for row in self.rows:
            if (uuid := row.uuid or "") not in self.ranges:
                asked_w, before_w = int(row.params[POWER_LIMIT]), math.ceil(self._found_w[uuid])
                ran = row.power_limit_w is not None  # a load starts only once its limit is set
                limits_w[uuid] = asked_w if ran else max(asked_w, limits_w.get(uuid, before_w))
        return limits_w

    @cached_property
    def free_w(self) -> int:
        """Watts are for the whole node. A GPU whose limit cannot be read counts with the highest default."""
        free_w = self.total_w - sum(self.dropped_w.values())
        if self.budget.watts:
            gpus = self.node.gpus
            unread_w = max(max(gpu.default_power_limit_w or 0, gpu.power_limit_w or 0) for gpu in gpus)
            others = (gpu for gpu in gpus if gpu.uuid not in {*self.ranges, *self.dropped_w})
            others_w = sum(gpu.power_limit_w or unread_w for gpu in others)
            free_w -= math.ceil(others_w + unread_w * (self.node.gpus_present - len(gpus)))
        return free_w

    @property
    def problem(self) -> str | None:
        least_w = sum(least_w for least_w, _ in self.ranges.values())
        if least_w <= self.free_w:
            return None
        kept_w = self.total_w - self.free_w
        kept = f", and the node's other GPUs keep limits of {kept_w:,} W" if kept_w else ""
        return (
            f"the budget of {self.total_w:,} W is too small: the lowest limits of "
            f"{counted(len(self.ranges), 'GPU')} add up to {least_w:,} W{kept}"
        )

    @cached_property
    def _found_w(self) -> dict[str | None, float]:
        return {gpu.uuid: gpu.power_limit_w or 0.0 for gpu in self.node.gpus}


def check_budgets(plan: Plan, inventory: Sequence[NodeInfo]) -> None:
    """Raise UsageError for a budget that no node can keep. Where only some cannot, they are left out."""
    for budget in dict.fromkeys(p.sweep.budget for p in plan.phases if p.sweep and p.sweep.budget):
        problems = {}
        for node in inventory:
            usable = [gpu for gpu in node.gpus if gpu.selected and not why_not_loadable(node, gpu)]
            least_w = max((least_w for least_w, _ in _ranges(usable, budget).values()), default=0)
            if 0 < budget.allowed_w < least_w:
                raise UsageError(
                    f"max_power_limit_w is {budget.allowed_w:g}, and on {node.name} a GPU's lowest limit is "
                    f"{least_w} W. Raise it. Nothing was changed."
                )
            if ranges := _ranges(usable, budget):
                problems[node.name] = NodeBudget(node, budget, ranges).problem
        if problems and all(problems.values()):
            name, problem = next(iter(problems.items()))
            raise UsageError(f"On {name}, {problem}. Raise budget_w. Nothing was changed.")


def with_limits(
    stage: Stage, tasks: Sequence[Task], inventory: Sequence[NodeInfo], outcomes: Sequence[Outcome]
) -> tuple[list[Task], list[Measurement]]:
    """Return the tasks with their limits, and the rows of the GPUs that cannot take part.

    A resume starts a node's unfinished balance again: its GPUs have cooled, and its limits may have changed.
    """
    own = [outcome for outcome in outcomes if stage.balance and outcome.step.startswith(stage.balance)]
    finished = _finished([outcome for outcome in own if outcome.before_resume])
    rows = (row for o in own if not o.before_resume for row in o.results if BUDGET in row.params)
    by_node, nodes = grouped(rows, lambda row: row.node), {node.name: node for node in inventory}
    tuned, left_out = [], []
    for name, on_node in grouped(tasks, lambda task: task.node).items():
        if any(task.uuid not in finished for task in on_node):
            more, refused = _on_node(stage, on_node, nodes[name], by_node.get(name, []))
            tuned += more
            left_out += refused
    return tuned, left_out


def _finished(outcomes: Sequence[Outcome]) -> set[str | None]:
    """Return the GPUs that have finished every step of the balance, or to which it does not apply."""
    done = grouped(((u, o.step) for o in outcomes for u in o.finished), lambda pair: pair[0])
    lacking = {row.uuid for o in outcomes for row in o.results if row.status == "not-applicable"}
    return lacking | {uuid for uuid, steps in done.items() if len(set(steps)) == len(BALANCE_STEPS)}


def _ranges(gpus: Iterable[GpuInfo], budget: Budget) -> dict[str, tuple[int, int]]:
    return {gpu.uuid: span for gpu in gpus if gpu.uuid and (span := limit_range(gpu, budget))}


def _on_node(
    stage: Stage, tasks: Sequence[Task], node: NodeInfo, rows: Sequence[Measurement]
) -> tuple[list[Task], list[Measurement]]:
    budget = stage.phase.sweep.budget if stage.phase.sweep else None
    assert budget
    gpus = {gpu.uuid: gpu for gpu in node.gpus}
    ranges = _ranges((gpus[task.uuid] for task in tasks), budget)
    reasons: dict[str | None, tuple[Status, str | None]] = {
        task.uuid: ("not-applicable", NO_CHOICE) for task in tasks if task.uuid not in ranges
    }
    # The driver refused these a limit, and would do so again.
    refused = (row for row in rows if row.status in ("skipped", "not-applicable") and not row.trouble)
    reasons |= {row.uuid: (row.status, row.reason) for row in refused}
    ranges = {uuid: span for uuid, span in ranges.items() if uuid not in reasons}
    watts = NodeBudget(node, budget, ranges, rows)
    if len(ranges) == 1 and not rows:
        alone = sum(gpu.selected for gpu in node.gpus) - len(reasons) == 1
        reasons |= dict.fromkeys(ranges, ("not-applicable" if alone else "skipped", NO_PARTNER))
    elif ranges and watts.problem:
        reasons |= dict.fromkeys(ranges, ("skipped", watts.problem))
    left_out = [
        without_figure(task, status=why[0], reason=why[1])
        for task in tasks
        if (why := reasons.get(task.uuid))
    ]
    if len(left_out) == len(tasks):
        return [], left_out
    if stage.id.endswith(EQUAL_LIMITS):
        limits_w = equal_limits(ranges, watts.free_w)
    else:
        limits_w = paced_limits(ranges, watts.free_w, _paces([row for row in rows if row.step != stage.id]))
    shared = NodeLimits(limits_w=limits_w | watts.dropped_w, allowed_w=budget.allowed_w)
    tuned = [
        replace(
            task,
            params={**task.params, POWER_LIMIT: limits_w[task.uuid], BUDGET: watts.total_w},
            swept=True,
            node_limits=shared,
        )
        for task in tasks
        if task.uuid in limits_w
    ]
    return tuned, left_out


def _paces(rows: Sequence[Measurement]) -> list[dict[str, Pace]]:
    def pace(row: Measurement) -> Pace:
        limit_w = float(row.params[POWER_LIMIT])
        # The BMC may enforce a lower limit than ours, and then more of ours gains nothing.
        if row.power_w and not (is_at_limit(row) and (row.power_limit_w or limit_w) > limit_w - 1):
            return Pace(row.value or 0.0, min(row.power_w, limit_w), at_limit=False)
        return Pace(row.value or 0.0, limit_w, at_limit=True)

    timed = (row for row in rows if row.status == "ok" and 0 < (row.value or 0) < math.inf)
    steps = grouped(timed, lambda row: (row.step, row.attempt)).values()
    return [{row.uuid or "": pace(row) for row in step} for step in steps]
