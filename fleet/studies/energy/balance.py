"""What a balance of power limits gained on each node, and the lines that set those limits."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from fleet.analysis.figures.trials import Trial
from fleet.analysis.fleet_figures import FleetFigures
from fleet.analysis.rules.catalogue import diagnose
from fleet.grouping import grouped
from fleet.records.inventory import GpuInfo
from fleet.records.results import Measurement
from fleet.records.settings import (
    BALANCE_MARK,
    BALANCED_LIMITS,
    BUDGET,
    EQUAL_LIMITS,
    POWER_LIMIT,
    is_at_limit,
    load_params,
)
from fleet.records.steps import Params
from fleet.text import ranges

# Two measurements at the same power limit differ by about this much.
LEAST_GAIN = 0.003


@dataclass(frozen=True, slots=True, kw_only=True)
class BalancedGpu:
    gpu: GpuInfo
    equal_w: int
    limit_w: int
    before: float | None  # its rate under equal limits
    after: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeBalance:
    node: str
    workload: str
    params: Params
    unit: str
    budget_w: int
    settings: int
    gpus: tuple[BalancedGpu, ...]  # those of the last two steps
    reason: str | None = None  # why its limits are not recommended

    @property
    def limits_w(self) -> dict[str, int]:
        return {one.gpu.uuid or "": one.limit_w for one in self.gpus}

    @property
    def before(self) -> float | None:
        return min((one.before for one in self.gpus if one.before and one.after), default=None)

    @property
    def after(self) -> float | None:
        return min((one.after for one in self.gpus if one.before and one.after), default=None)

    @property
    def gain(self) -> float | None:
        return self.after / self.before - 1 if self.before and self.after else None

    @property
    def commands(self) -> list[str]:
        return self._lines((one.gpu, one.gpu.power_limit_w or 0, one.limit_w) for one in self.gpus)

    @property
    def undo(self) -> list[str]:
        return self._lines((one.gpu, one.limit_w, one.gpu.power_limit_w or 0) for one in self.gpus)

    def _lines(self, changes: Iterable[tuple[GpuInfo, float, float]]) -> list[str]:
        """Lower limits before raising any. Name a GPU by UUID, since its index differs inside a job."""
        ordered = () if self.reason else sorted(changes, key=lambda change: change[2] - change[1])
        return [f"nvidia-smi -i {shlex.quote(gpu.uuid or '')} -pl {watts:g}" for gpu, _, watts in ordered]


def balances(fleet: FleetFigures) -> Iterator[NodeBalance]:
    """Yield the balances of each node's latest run that has any."""
    trials = [
        t for t in fleet.all_trials if BALANCE_MARK in t.row.step and t.row.primary and t.gpu and t.live
    ]
    failed = {one.place for one in diagnose(fleet) if one.severity == "fail"} if trials else set()
    for node, own in grouped(trials, lambda trial: trial.place[0]).items():
        run = max(trial.run for trial in own)
        latest = (trial for trial in own if trial.run == run and BUDGET in trial.row.params)
        for steps in grouped(latest, lambda trial: trial.row.step.partition(BALANCE_MARK)[0]).values():
            faulty = {trial.place[1] or 0 for trial in steps if trial.place in failed}
            yield _balance(node, steps, faulty, _is_as_measured(fleet, steps))


def _is_as_measured(fleet: FleetFigures, trials: Sequence[Trial]) -> bool:
    """Return whether the node still has the GPUs that shared the budget, and no other has come to it."""
    node = trials[0].place[0]
    then = next((own for own in trials[0].header.inventory if own.name == node), None)
    now = {gpu.uuid for gpu in fleet.gpus.values() if gpu.node == node}
    return then is not None and {gpu.uuid for gpu in then.gpus} == now


def _balance(node: str, trials: Sequence[Trial], faulty: set[int], as_measured: bool) -> NodeBalance:
    equal, balanced = (
        {trial.gpu: trial.row for trial in trials if trial.gpu and trial.row.step.endswith(end)}
        for end in (EQUAL_LIMITS, BALANCED_LIMITS)
    )
    gpus = (
        BalancedGpu(
            gpu=gpu,
            equal_w=int(equal[gpu].params[POWER_LIMIT]),
            limit_w=int(row.params[POWER_LIMIT]),
            before=_rate(equal[gpu]),
            after=_rate(row),
        )
        for gpu, row in sorted(balanced.items(), key=lambda item: item[0].index)
        if gpu in equal
    )
    steps, row = grouped(trials, lambda trial: trial.row.step).values(), trials[-1].row
    found = NodeBalance(
        node=node,
        workload=row.workload,
        params=load_params(row.params),
        unit=row.unit or "",
        budget_w=int(row.params[BUDGET]),
        settings=len({frozenset((t.place, t.row.params[POWER_LIMIT]) for t in step) for step in steps}),
        gpus=tuple(gpus),
    )
    measured = {one.gpu.index for one in found.gpus if one.before and one.after}
    lacking = {trial.place[1] or 0 for trial in trials} - measured
    if found.gain is None:
        reason: str | None = "the balance was not finished"
    elif not as_measured:
        reason = "its GPUs have changed since the balance"
    elif lacking:
        reason = f"GPU {ranges(lacking)} did not finish the balance"
    elif faulty:
        reason = f"GPU {ranges(faulty)} has a failing finding, which more watts will not mend"
    elif loose := next((row for row in balanced.values() if row.setting_held is False), None):
        reason = f"on GPU {loose.index}, {loose.reason}"
    else:
        reason = _why_no_gain(found, list(equal.values())) if found.gain < LEAST_GAIN else None
    return replace(found, reason=reason)


def _rate(row: Measurement) -> float | None:
    return row.value if row.status == "ok" else None


def _why_no_gain(found: NodeBalance, equal: Sequence[Measurement]) -> str:
    slowest = min(equal, key=lambda row: row.value or 0)
    own = next(one for one in found.gpus if one.gpu.index == slowest.index)
    if not any(map(is_at_limit, equal)):
        return "it makes no difference, as this load does not reach the power limits"
    if not is_at_limit(slowest):
        return f"it makes no difference, as the slowest, GPU {slowest.index}, does not reach its power limit"
    if own.limit_w <= own.equal_w and own.equal_w + 1 > (own.gpu.power_limit_w or 0):
        return f"it makes no difference, as the slowest, GPU {slowest.index}, is at its highest limit"
    return "it makes no difference that can be measured"
