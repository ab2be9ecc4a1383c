"""Gives each task of a stage its setting: the nearest that its GPU supports, or the search's next."""

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from fleet.grouping import grouped
from fleet.planning.balance import with_limits
from fleet.planning.outcomes import Outcome
from fleet.planning.search import TriedSetting, next_setting
from fleet.planning.stages import Stage
from fleet.planning.sweeps import Requested, Sweep
from fleet.records.inventory import Choices, GpuInfo, NodeInfo, all_gpus
from fleet.records.results import Measurement
from fleet.records.settings import MAX_SLOWDOWN, MEMORY_CLOCK, POWER_LIMIT, SM_CLOCK, total_power_w
from fleet.records.steps import Task
from fleet.workers.load_worker import without_figure

_NAMES = {SM_CLOCK: "SM clock", MEMORY_CLOCK: "memory clock", POWER_LIMIT: "power limit"}
_SEARCHED_W = 5  # power limits are searched in steps of this


def supported(gpu: GpuInfo, knob: str) -> Sequence[int]:
    """Return the values in rising order. Power limits end at the default, even if the GPU allows more."""
    choices = gpu.choices or Choices()
    if knob == POWER_LIMIT:
        least_w, default_w = choices.power_limits_w or (1, 0)
        return range(least_w, default_w + 1)
    return choices.sm_clocks_mhz if knob == SM_CLOCK else choices.memory_clocks_mhz


def nearest_supported(gpu: GpuInfo, requested: Requested) -> dict[str, int]:
    return {knob: _nearest(supported(gpu, knob), value) for knob, value in requested.items()}


def tune(
    stage: Stage,
    tasks: Sequence[Task],
    left_out: Iterable[Measurement],
    inventory: tuple[NodeInfo, ...],
    outcomes: Sequence[Outcome],
) -> tuple[list[Task], list[Measurement]]:
    """Return the tasks with their settings, and the rows of the GPUs left out. Repeats are dropped."""
    sweep, point = stage.phase.sweep, stage.sweep_point
    assert sweep and point
    if stage.balance:
        tuned, refused = with_limits(stage, tasks, inventory, outcomes)
        return tuned, _new_reasons([*left_out, *refused], stage, outcomes)
    gpus = {gpu.uuid: gpu for gpu in all_gpus(inventory)}
    before = [outcome for outcome in outcomes if outcome.step in point.earlier] if point.earlier else []
    tuned, left_out = [], list(left_out)
    # Each GPU has its own search, but the ranks of a collective have one rate and so share one search.
    rows = grouped((row for outcome in before for row in outcome.results), lambda row: row.uuid)
    for group in grouped(tasks, lambda task: task.group.name if task.group else task.uuid).values():
        involved = [gpus[uuid] for task in group for uuid in (task.uuid, task.peer) if uuid]
        if reason := _why_unsupported(involved, [*point.requested, *filter(None, [sweep.searched])]):
            lacking = (replace(task, params={**task.params, **point.requested}) for task in group)
            left_out += [without_figure(task, status="not-applicable", reason=reason) for task in lacking]
            continue
        setting: Mapping[str, float] | None = nearest_supported(involved[0], point.requested)
        if len(point.requested_before) not in _first_requests(sweep, involved[0]):
            continue
        if sweep.searched:
            history = [row for task in group for row in rows.get(task.uuid, ())]
            setting = _next_in_search(sweep, involved[0], point.requested, history) if point.earlier else {}
        if setting is not None:
            tuned += [replace(task, params={**task.params, **setting}, swept=True) for task in group]
    return tuned, _new_reasons(left_out, stage, outcomes)


def _first_requests(sweep: Sweep, gpu: GpuInfo) -> set[int]:
    """Return the numbers of the points that do not give the GPU the setting of an earlier one."""
    if gpu.choices not in sweep.firsts:
        firsts: dict[Hashable, int] = {}
        for number, requested in enumerate(sweep.points):
            if all(supported(gpu, knob) for knob in requested):
                firsts.setdefault(frozenset(nearest_supported(gpu, requested).items()), number)
        sweep.firsts[gpu.choices] = set(firsts.values())
    return sweep.firsts[gpu.choices]


def _new_reasons(rows: Sequence[Measurement], stage: Stage, outcomes: Sequence[Outcome]) -> list[Measurement]:
    """Keep each reason only once in a phase, or a resume would find skipped rows that it cannot replace."""
    phase = stage.id[: stage.id.index("-") + 1]
    own = (o for o in outcomes if rows and o.step.startswith(phase) and not o.before_resume)
    known = {reason for outcome in own for reason in outcome.reasons}
    return [row for row in rows if (row.node, row.index, row.reason) not in known]


def _nearest(values: Sequence[int], wanted: float) -> int:
    above = bisect_left(values, wanted)
    return min(values[max(above - 1, 0) : above + 1], key=lambda value: abs(value - wanted))


def _why_unsupported(gpus: Sequence[GpuInfo], knobs: Sequence[str]) -> str | None:
    fixed = (knob for knob in knobs for gpu in gpus if len(supported(gpu, knob)) < 2)
    return next((f"this GPU offers no choice of {_NAMES[knob]}" for knob in fixed), None)


def _next_in_search(
    sweep: Sweep, gpu: GpuInfo, requested: Requested, history: Sequence[Measurement]
) -> Requested | None:
    knob = sweep.searched or ""
    by_setting = grouped(
        (row for row in history if row.status == "ok" and row.value and total_power_w(row)),
        lambda row: row.params.get(knob),
    )
    if None not in by_setting or any(row.status == "not-applicable" for row in history):
        return None  # nothing to compare with: the default gave no rate or no power
    tried = {setting: _tried(gpu, knob, rows) for setting, rows in by_setting.items()}
    values = supported(gpu, knob)[:: _SEARCHED_W if knob == POWER_LIMIT else 1]
    # A setting whose load failed is not tried again: the retest has done that.
    used = {*tried, *(row.params.get(knob) for row in history if row.status == "error")}
    # A setting above what the GPU reached by default, or at its power limit, would change nothing.
    ceiling = min(one.setting for wanted, one in tried.items() if one.setting < float(wanted or math.inf))
    if knob == POWER_LIMIT:  # a GPU may draw a little more than its limit, which may be a site's cap
        ceiling = min(ceiling, gpu.power_limit_w or math.inf)
    fresh = [value for value in values if value not in used and value < ceiling - 1]
    least_rate = 0.0 if sweep.max_slowdown is None else tried[None].rate / (1 + sweep.max_slowdown)
    if (value := next_setting(fresh, list(tried.values()), least_rate)) is None:
        return None
    bound = {} if sweep.max_slowdown is None else {MAX_SLOWDOWN: sweep.max_slowdown}
    return {**nearest_supported(gpu, requested), knob: value, **bound}


def _tried(gpu: GpuInfo, knob: str, rows: Sequence[Measurement]) -> TriedSetting:
    def reached(row: Measurement) -> float:
        if knob in row.params and row.setting_held:
            return float(row.params[knob])
        seen = {SM_CLOCK: row.clock_mhz or row.nvml_clock_mhz, POWER_LIMIT: row.power_w}.get(knob)
        return seen or float(row.params.get(knob, supported(gpu, knob)[-1]))

    return TriedSetting(
        fmean(map(reached, rows)),
        fmean(row.value or 0 for row in rows),
        fmean(total_power_w(row) or 0 for row in rows),
    )
