"""Divides a plan's phases into stages, for a fleet of a given size.

A stage is a step that may come. It has the step's id and length, but no tasks yet: those depend on the
outcomes of the steps before it. A retest or a resume runs the same stage again.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from fleet.planning.halving import halving_rounds
from fleet.planning.pairing import PAIR_ROUNDS, round_count
from fleet.planning.plan import MOST_STEPS, Phase, Plan
from fleet.planning.schedules import timetable
from fleet.planning.sweeps import MOST_SEARCHED, Requested, Sweep
from fleet.records.errors import UsageError
from fleet.records.settings import BALANCE_MARK, BALANCED_LIMITS, EQUAL_LIMITS, SEARCH_MARK, GpuSetting
from fleet.records.steps import HALVING, TRAYS, Params, describe

# Temperatures count as settled after this long at the earliest.
SHORTEST_STEADY_S = 30.0

# The steps of a balance, by the end of their ids. The first also warms the GPUs up. So equal limits are
# measured once more, just before the limits that they are compared with.
BALANCE_STEPS = {
    "start": "equal limits",
    **{str(number): f"try {number}/5" for number in range(1, 6)},
    EQUAL_LIMITS: "equal limits again",
    BALANCED_LIMITS: "result",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class SweepPoint:
    """The clocks and power limit of one stage of a sweep."""

    requested: Requested
    requested_before: Sequence[Requested]
    earlier: tuple[str, ...] = ()  # the stages of the same search so far


@dataclass(frozen=True, slots=True, kw_only=True)
class Stage:
    id: str
    label: str
    phase: Phase
    least_s: float
    most_s: float
    part: int | None = None  # a round of pairs, or the turn of a GPU that runs until steady
    resting: bool = False
    after: tuple[str, ...] = ()  # the stages whose results decide this one's groups
    params: Params = field(default_factory=dict)  # what it adds to those of its phase
    sweep_point: SweepPoint | None = None
    balance: str | None = None  # what the ids of all stages of its balance begin with


def stages(plan: Plan, gpus: int, nodes: int) -> list[Stage]:
    """Return the plan's stages in order. `gpus` is the largest number of GPUs on any node."""
    found: list[Stage] = []
    for number, phase in enumerate(plan.phases, 1):
        own = _stages_of(phase, number, max(gpus, 1), nodes)
        found.extend(islice(_swept([*own], phase.sweep, gpus) if phase.sweep else own, MOST_STEPS + 1))
        if len(found) > MOST_STEPS:
            raise UsageError(f"On {gpus} GPUs, '{plan.name}' is over the limit of {MOST_STEPS:,} steps.")
    return found


def _stages_of(phase: Phase, number: int, gpus: int, nodes: int) -> Iterator[Stage]:
    label = describe(phase.workload, phase.params)
    if phase.schedule != "together":
        label += f" {phase.schedule}"
    length_s = phase.duration_s if phase.steady else timetable(phase, gpus).duration_s
    name = f"{number:02}-{re.sub(r'[^a-z0-9.]+', '-', label)}"
    whole = Stage(id=name, label=label, phase=phase, least_s=length_s, most_s=length_s)
    if phase.steady:
        yield from _until_steady(whole, gpus)
    elif phase.info.participants == "pair" and gpus > 1:
        rounds = round_count(gpus) * (1 if phase.params.get("direction") == "both" else 2)
        rounds = min(rounds, phase.rounds or rounds)
        yield from (_part(whole, part, rounds) for part in range(rounds))
    elif phase.info.participants == "group":
        # At each setting of a sweep, only the node that had no partner gets a second round.
        yield from islice(
            _collective(whole, gpus, nodes), 1 + (phase.params["scope"] == "pairs") if phase.sweep else None
        )
    else:
        yield whole


def _collective(whole: Stage, gpus: int, nodes: int) -> Iterator[Stage]:
    """Yield the first round, and those that follow only where a group was slow or stalled."""
    scope, most = whole.phase.params["scope"], whole.phase.max_pairs
    pairs = math.ceil(nodes * (gpus if scope == "rail" else 1) / 2)
    rounds = PAIR_ROUNDS + (3 * (math.ceil(pairs / most) - 1) if most else 0)
    if scope in ("pairs", "rail") and (nodes > 2 or (scope == "rail" and gpus > 2)):
        yield from _rounds(whole, (), rounds)
        return
    yield whole
    if scope in ("all", "domain"):
        halves = replace(whole, id=f"{whole.id}-half", label=f"{whole.label} in halves", least_s=0.0)
        for stage in _rounds(halves, (whole.id,), halving_rounds(nodes)):
            yield replace(stage, params={HALVING: len(stage.after)})
    if scope == "domain" and nodes > 2:
        in_pairs = replace(whole, id=f"{whole.id}-pairs", label=f"{whole.label} in pairs", params={TRAYS: 2})
        yield from (replace(stage, part=1) for stage in _rounds(replace(in_pairs, least_s=0.0), (), rounds))


def _rounds(whole: Stage, after: tuple[str, ...], count: int) -> Iterator[Stage]:
    for number in range(1, count + 1):
        label, least_s = f"{whole.label}, round {number}", 0.0 if after else whole.least_s
        yield replace(
            whole, id=f"{whole.id}-{number}", label=label, least_s=least_s, part=len(after), after=after
        )
        after += (f"{whole.id}-{number}",)


def _until_steady(whole: Stage, gpus: int) -> Iterator[Stage]:
    """Make each GPU's turn and each rest a stage of its own, because the length of a turn is not known."""
    phase = whole.phase
    whole = replace(whole, least_s=min(SHORTEST_STEADY_S, phase.duration_s))
    turns = [whole] if phase.schedule == "together" else [_part(whole, part, gpus) for part in range(gpus)]
    for turn in turns:
        yield turn
        if phase.rest_s and (phase.schedule == "staggered" or turn is turns[-1]):
            rest = replace(turn, id=f"{turn.id}-rest", label="rest", resting=True)
            yield replace(rest, least_s=phase.rest_s, most_s=phase.rest_s)


def _swept(plain: list[Stage], sweep: Sweep, gpus: int) -> Iterator[Stage]:
    """Yield the phase's stages at each of its settings."""
    if sweep.budget:
        (whole,), point = plain, SweepPoint(requested={}, requested_before=())
        whole = replace(whole, balance=whole.id + BALANCE_MARK)
        for end, words in BALANCE_STEPS.items():
            yield _at(whole, point, BALANCE_MARK + end, f", balance: {words}")
        return
    for number, requested in enumerate(sweep.points):
        point = SweepPoint(requested=requested, requested_before=sweep.points[:number])
        words = str(GpuSetting.of(requested))
        if not sweep.searched:
            yield from (_at(stage, point, f"-at-{number + 1}", f" at {words}") for stage in plain)
            continue
        fixed = (f"-at-{number + 1}", f" at {words}") if len(sweep.points) > 1 or requested else ("", "")
        searches = [_at(stage, point, *fixed) for stage in _searched(plain, gpus)]
        for turn in range(MOST_SEARCHED):
            for stage in searches:
                earlier = tuple(f"{stage.id}{SEARCH_MARK}{n + 1}" for n in range(turn))
                words = f", search {turn + 1}/{MOST_SEARCHED}"
                tried = _at(stage, replace(point, earlier=earlier), f"{SEARCH_MARK}{turn + 1}", words)
                yield replace(tried, least_s=0.0) if turn else tried


def _searched(plain: list[Stage], gpus: int) -> list[Stage]:
    """Return the stages that a search repeats. Pairs keep one partner, and copy once in each direction."""
    first = plain[0]
    if first.phase.info.participants != "pair" or gpus < 2:
        return [stage for stage in plain if not stage.after]
    whole = replace(first, id=first.id.rpartition("-")[0], label=first.label.rpartition(" (")[0])
    return [replace(_part(whole, way, 2), part=way * round_count(gpus)) for way in (0, 1)]


def _at(stage: Stage, point: SweepPoint, suffix: str, words: str) -> Stage:
    label = stage.label if stage.resting else stage.label + words
    after = tuple(earlier + suffix for earlier in stage.after)
    return replace(stage, id=stage.id + suffix, label=label, after=after, sweep_point=point)


def _part(whole: Stage, part: int, parts: int) -> Stage:
    return replace(whole, id=f"{whole.id}-{part + 1}", label=f"{whole.label} ({part + 1}/{parts})", part=part)
