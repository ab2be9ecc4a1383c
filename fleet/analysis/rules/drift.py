"""Drift and steps against a GPU's, a node's or the fleet's own past."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from statistics import fmean

from fleet.analysis.figures.history import GpuRecord, LoadReading, followed_runs, gpu_records
from fleet.analysis.findings import Action, Cause, Observation, Place, Rule
from fleet.analysis.fleet_figures import FleetFigures
from fleet.analysis.norms.declines import LOSS_PER_K, Decline, declines
from fleet.analysis.rules import actions
from fleet.grouping import grouped, median_of
from fleet.text import counted, listed

WATCH = Action("none", "Keep running the same plan; the history shows whether it goes on.")
RETEST = Action(
    "retest",
    "Reset the GPU and run the same plan again. If the loss stays, give the vendor the page from --html.",
)
NODE_PARTS = Action(
    "retest", "Check the node's power supplies, cooling and settings, and run the plan again."
)
NODE_AIR = Action("repair", "Check the fans, their settings and the filters.")
SITE = Action(
    "retest", "No single GPU is to blame. Look for a change in the room, the power or the software."
)
SOFTWARE = Action("configure", "Suspect the software before the hardware: try the earlier version.")


def _loss(name: str, cause: Cause, action: Action) -> Rule:
    return Rule(name, cause, "warn", "{others}lost {share:.1%} in {loads} {when}.", action)


CHIP = _loss("drift-compute", "silicon", RETEST)
MEMORY = _loss("drift-memory", "memory", RETEST)
HOST_COPY = _loss("drift-host-copy", "pcie", actions.PCIE)
CLOCK = _loss("drift-clock", "stuck-clock", actions.CLOCK)
HEAT = _loss("drift-heat", "cooling", actions.COOLING)
NODE = _loss("drift-node", "unknown", NODE_PARTS)
FLEET = _loss("drift-fleet", "unknown", SITE)
UPDATE = _loss("drift-software", "driver", SOFTWARE)
RESISTANCE = Rule(
    "drift-resistance",
    "cooling",
    "info",
    "{others}became {share:.0%} harder to cool {when}.",
    actions.COOLING,
)
POWER = Rule(
    "drift-power", "silicon", "info", "came to need {share:.1%} more power for equal work {when}.", WATCH
)

_BY_LIMIT = {"compute": CHIP, "memory": MEMORY, "pcie": HOST_COPY}
_LOADS = {"compute": "compute loads", "memory": "memory loads", "pcie": "host copies"}

# A loss is put down to the clock if less than this share of it remains in the work for each cycle.
PER_CYCLE_SHARE = 0.25

# Only the heaviest loads of a plan may be throttled for heat, so this share of them is enough.
HOT_SHARE = 0.25


def drift_and_steps(fleet: FleetFigures) -> Iterator[Observation]:
    if len(fleet.history) > 1 and len(runs := followed_runs(fleet.history)) > 1:
        yield from own_past_findings(gpu_records(runs), fleet.places, {node.name for node in fleet.nodes})


def own_past_findings(
    records: Sequence[GpuRecord], places: Mapping[str | None, Place], nodes: Collection[str]
) -> Iterator[Observation]:
    """Judge the GPUs that `places` has by UUID, and these nodes."""
    for alike in grouped(declines(records), lambda one: one.subject).values():
        latest = [now for one in alike for _, _, now in one.runs]
        if alike[0].scope == "gpu":
            place = places.get(latest[0].uuid)
        else:  # a finding on many nodes is filed under one of them, which does not depend on their names
            first = min(
                (now for now in latest if now.gpu.node in nodes), key=lambda now: now.uuid, default=None
            )
            place = (first.gpu.node, None) if first else None
        if place:
            yield from _judged(alike, place)


def _judged(alike: Sequence[Decline], place: Place) -> Iterator[Observation]:
    """Yield the observations on one GPU, node, update or fleet, which may have declined in several plans."""
    worst_first = sorted(alike, key=lambda one: (not one.loss.confirmed, -one.loss.size))
    by_quantity = grouped(worst_first, lambda one: one.quantity)
    rates, hotter = by_quantity.get("rate", []), by_quantity.get("resistance", [])
    rules = [_rule_for(one, bool(hotter)) for one in rates]
    by_clock = any(rule in (CLOCK, HEAT, None) for rule in rules)
    seen = set()
    for one, rule in zip(rates, rules, strict=True):
        follows = by_clock and rule not in (CLOCK, HEAT) and one.loads[0].limit == "memory"
        if rule and rule not in seen and not follows:
            seen.add(rule)
            yield _observation(rule, one, alike, place)
    if hotter:
        yield _observation(RESISTANCE, hotter[0], alike, place)
    # Heat and a lower rate both raise the power for equal work, and then it says nothing new.
    if set(by_quantity) == {"power"}:
        yield _observation(POWER, worst_first[0], alike, place)


def _rule_for(one: Decline, hotter: bool) -> Rule | None:
    """Return None for a clock that is lower on a whole node and is not throttled: that is a setting."""
    pairs = [
        (before.loads[load], now.loads[load])
        for before, _, now in one.runs
        for load in one.loads
        if load in before.loads and load in now.loads and load.limit == "compute"
    ]
    if _follows_clock(pairs, one.loss.size):
        if _is_heat(pairs, one.loss.size, hotter):
            return HEAT
        if not any(now.capped or now.hot for _, now in pairs):
            return CLOCK if one.scope == "gpu" and not one.alone else None
    if one.updates:
        return UPDATE
    return {"node": NODE, "fleet": FLEET}.get(one.scope) or _BY_LIMIT[one.loads[0].limit]


def _follows_clock(pairs: Sequence[tuple[LoadReading, LoadReading]], loss: float) -> bool:
    per_cycle = [
        math.log(before.speed / before.clock_mhz * now.clock_mhz / now.speed)
        for before, now in pairs
        if before.clock_mhz and now.clock_mhz
    ]
    return bool(per_cycle) and fmean(per_cycle) < PER_CYCLE_SHARE * loss


def _is_heat(pairs: Sequence[tuple[LoadReading, LoadReading]], loss: float, hotter: bool) -> bool:
    """Whether it is throttled for heat, or has warmed enough for leakage to explain half of the loss."""
    if fmean(now.hot for _, now in pairs) >= HOT_SHARE:
        return True
    warmer_k = fmean(
        now.capped * (now.temp_c - old.temp_c) if now.temp_c and old.temp_c else 0 for old, now in pairs
    )
    return LOSS_PER_K * warmer_k >= loss / 2 and (hotter or all(now.k_per_w is None for _, now in pairs))


def _observation(rule: Rule, one: Decline, alike: Sequence[Decline], place: Place) -> Observation:
    began, latest = min(first.time for _, first, _ in one.runs), max(now.time for _, _, now in one.runs)
    nodes = {now.gpu.node for each in alike if each.quantity == one.quantity for _, _, now in each.runs}
    how = "in one step, first seen on" if one.loss.shape == "step" else "little by little, from about"
    when = f"{how} {datetime.fromtimestamp(began, UTC):%Y-%m-%d}"
    if one.updates:
        when += ", when " + listed(
            f"the {what} changed from {old} to {new}" for what, old, new in one.updates
        )
    action = NODE_AIR if rule.cause == "cooling" and one.scope != "gpu" else rule.action
    warns = one.loss.confirmed and rule.severity == "warn"
    details = [_comparison(one)]
    if len(one.loads) == 1 and one.scope == "gpu" and one.quantity == "rate":
        details.insert(0, "It went from {before:.4g} to {now:.4g} {unit}.")
    load = one.loads[0]
    before, now = (median_of(_rate(runs[at], one) for runs in one.runs) for at in (0, 2))
    return rule.at(
        place,
        "warn" if warns else "info",
        action if warns or rule.cause in ("cooling", "driver") else WATCH,
        details if before and now else details[-1:],
        others=f"and {counted(len(nodes) - 1, 'other node')} "
        if len(nodes) > 1 and one.scope != "gpu"
        else "",
        share=one.share,
        loads=load.label if len(one.loads) == 1 else f"the mean of {len(one.loads)} {_LOADS[load.limit]}",
        when=when,
        before=before,
        now=now,
        unit=load.unit,
    ).during(began, latest)


def _rate(record: GpuRecord, one: Decline) -> float | None:
    reading = record.loads.get(one.loads[0])
    return one.loads[0].value_of(reading.speed) if reading else None


def _comparison(one: Decline) -> str:
    if one.scope == "gpu" and one.alone:
        return "That is against its own past; too few other GPUs of its node ran to rule out the node."
    return {
        "gpu": "That is against its own past, without what its node's GPUs did together.",
        "node": "That is what its GPUs did together, against their own past.",
        "fleet": "This is one finding on the whole fleet, against its own past.",
        "software": "This is one finding on all GPUs that got the update, against their own past.",
    }[one.scope]
