"""GPUs that are slow by themselves. Each cause gets one finding, and only a confirmed one fails."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from fleet.analysis.figures.sharing import uneven_share
from fleet.analysis.figures.trials import Trial, clock_of
from fleet.analysis.findings import SEVERITY_RANK, Action, Observation, Rule, places_with
from fleet.analysis.fleet_figures import FleetFigures
from fleet.analysis.norms.references import LOCK_TOLERANCE, link_degraded
from fleet.analysis.norms.scores import Deviation, Score
from fleet.analysis.rules import actions
from fleet.analysis.rules.cooling import bad_cooling
from fleet.analysis.rules.speed_causes import (
    BEYOND_LIMIT,
    HARDWARE_SLOWDOWN,
    SLOW_AT_ITS_LIMIT,
    SLOW_CHIP,
    SLOW_MEMORY,
    UNEVEN,
    explain,
    link_state,
    per_clock_cause,
    per_clock_ratio,
    shown_by_sensors,
)
from fleet.grouping import grouped, median_of
from fleet.records.criteria import is_lower_limit
from fleet.text import listed

SLOW_ONCE = Rule(
    "slow-once",
    "unknown",
    "warn",
    "{shortfall}.",
    Action("retest", "Nothing lasting shows. Run again, and watch whether it recurs."),
)
SLOW_SLOT = Rule(
    "slow-slot",
    "slot",
    "info",
    "is {down:.0%} below the fleet in {load}, and its slot costs {cost:.0%} on the other nodes too.",
    actions.LEAVE_ALONE,
)
CHECK_SLOT = Action("repair", "Look at this slot's airflow and wiring.")
DEGRADED_LINK = Rule("pcie-degraded", "pcie", "warn", "has a degraded PCIe link: {link}.", actions.PCIE)
NOT_YET_REPLACE = Action(
    "retest", "Keep it out of large synchronous jobs, and test it again with --baseline."
)


SITE_SETTING = "No tested GPU of its node is set higher, so the site or a job may have chosen that."
RULE_OUT_SHARING = Action("retest", "Run again while nothing else uses the node. If it stays, call service.")

LOW_MEMORY_CLOCK = Rule(
    "low-memory-clock",
    "stuck-clock",
    "warn",
    "{shortfall}: its memory clock is {clock_mhz:,.0f} of {top_mhz:,} MHz.",
    Action(
        "configure",
        "Undo any setting of it (nvidia-smi -i {id} -rmc and nvidia-smi -i {id} -rac), and run again.",
    ),
)
FULL_MEMORY_CLOCK = 0.9  # a consumer card computes a little below its highest memory clock

CHIP_CAUSES = ("silicon", "memory")


@dataclass(frozen=True, slots=True)
class Shortfall:
    score: Score
    first: Deviation
    why: Observation  # with the severity that the retest leaves


def slow_gpus(fleet: FleetFigures) -> Iterator[Observation]:
    badly_cooled = places_with(fleet.found(bad_cooling), "cooling", severity="warn")
    scores = [s for s in fleet.scores if s.trial.participants == "gpu" and not s.trial.workload.external]
    by_model = grouped(scores, lambda score: score.trial.gpu.model if score.trial.gpu else None)
    widths = {model: median_of(s.trial.timed[-1].pcie_width for s in own) for model, own in by_model.items()}
    on_node = grouped(scores, lambda score: (score.trial.place[0], score.trial.key))
    for place, own in grouped(scores, lambda score: score.trial.place).items():
        shortfalls = [
            _unless_set_by_site(found, on_node[place[0], score.trial.key])
            for score in own
            for found in shortfalls_of(score, place in badly_cooled)
        ]
        yield from (_unless_memory_clock(one, fleet) for one in map(_combined, _by_cause(shortfalls)))
        if not shortfalls:
            yield from _slow_slot(own)
        if not any(shortfall.why.cause == "pcie" for shortfall in shortfalls):
            yield from _degraded_link(own, widths)


def relative_speed(scores: Sequence[Score]) -> float | None:
    """Return one GPU's worst rate over what is normal. Host copies scatter, so only a slow one counts."""
    ratios = []
    for score in scores:
        if shortfall := next(shortfalls_of(score, badly_cooled=False), None):
            retest = score.retest if shortfall.why.cause != "cooling" else None
            ratios.append((retest or shortfall.first).ratio)
        elif score.judged and score.trial.workload.limit != "pcie":
            ratios += [
                d.ratio
                for d in score.deviations
                if d.reference.can_fail and d.reference.kind not in ("floor", "ceiling")
            ][:1]
    return min(ratios, default=None)


def shortfalls_of(score: Score, badly_cooled: bool) -> Iterator[Shortfall]:
    """Yield the cause of a low rate. If it lowers the clock, yield what the clock leaves unexplained too."""
    first, retest, trial = score.first, score.retest, score.trial
    if first is None or first.severity is None:
        return
    why, severity = explain(score, first, badly_cooled), first.severity
    unfinished = not retest and (trial.header.state != "complete" or trial.attempts[-1].status != "ok")
    if retest:
        # A GPU that is retested alone gets cooler air than it does in service. So the retest cannot clear
        # one that lost its speed to heat, if it is still too hot for its slot or still throttles.
        still_hot = why.cause == "cooling" and (badly_cooled or explain(score, retest).cause == "cooling")
        if retest.severity != "fail" and not still_hot:
            severity = "warn"
        if retest.severity is None and why.cause in CHIP_CAUSES:
            why = SLOW_ONCE.at(trial.place)
    elif unfinished and not shown_by_sensors(score, why):
        severity = "warn"
    if why.cause in CHIP_CAUSES and uneven_share(trial, first.row) >= (1 - first.ratio) / 2:
        # A process that came and went between two probes would look the same, but hardly twice.
        why = replace(why, action=RULE_OUT_SHARING) if retest else UNEVEN.at(trial.place)
    yield Shortfall(score, first, replace(why, severity=severity))
    if why.rule in (SLOW_CHIP, SLOW_MEMORY, HARDWARE_SLOWDOWN) or (
        why.cause == "unknown" and why.rule is not BEYOND_LIMIT
    ):
        return
    left = [score.severity_of(one, per_clock_ratio(score, one)) for one in (first, retest) if one]
    among_capped = score.among_capped if why.cause != "cooling" and not badly_cooled else []
    if all(left):
        why = per_clock_cause(score, first.row, clock_is_low=True)
        yield Shortfall(
            score, first, replace(why, severity="warn" if "warn" in left or unfinished else severity)
        )
    elif why.cause != "silicon" and among_capped and all(one.severity for one in among_capped):
        confirmed = len(among_capped) > 1 and all(one.severity == "fail" for one in among_capped)
        yield Shortfall(
            score, among_capped[0], SLOW_AT_ITS_LIMIT.at(trial.place, "fail" if confirmed else "warn")
        )


def _unless_set_by_site(shortfall: Shortfall, on_node: Sequence[Score]) -> Shortfall:
    """A clock or a power limit that no tested GPU of the node exceeds only warns, unless it breaks a floor.

    GPUs that were left out prove nothing, since a scheduler can set those of one job lower than the rest.
    """
    why, own, rows = shortfall.why, shortfall.first.row, [score.trial.timed[0] for score in on_node]
    if why.cause == "stuck-clock":
        highest = (clock_of(own) or 0) >= (1 - LOCK_TOLERANCE) * max(clock_of(row) or 0 for row in rows)
    elif why.action is actions.POWER_LIMIT:
        limit_w, *limits_w = (_limit_w(score.trial) for score in (shortfall.score, *on_node))
        highest = not any(is_lower_limit(limit_w, other_w) for other_w in limits_w)
    else:
        return shortfall
    under_floor = any(one.reference.kind == "floor" and one.severity for one in shortfall.score.deviations)
    if under_floor or not highest:
        return shortfall
    return replace(shortfall, why=replace(why, severity="warn", details=[SITE_SETTING]))


def _unless_memory_clock(found: Observation, fleet: FleetFigures) -> Observation:
    """A memory clock that is set low slows the memory and every product from it."""
    gpu, readings = fleet.gpus.get(found.place), fleet.sensors.readings.get(found.place)
    clock_mhz, top_mhz = (
        readings.memory_clock_mhz if readings else None,
        gpu.max_memory_clock_mhz if gpu else None,
    )
    if (
        found.cause not in CHIP_CAUSES
        or not (clock_mhz and top_mhz)
        or clock_mhz >= FULL_MEMORY_CLOCK * top_mhz
    ):
        return found
    evidence = {**found.evidence, "clock_mhz": clock_mhz, "top_mhz": top_mhz}
    return replace(
        found, rule=LOW_MEMORY_CLOCK, action=LOW_MEMORY_CLOCK.action, evidence=evidence, checks=("memory",)
    )


def _limit_w(trial: Trial) -> float | None:
    return trial.timed[0].power_limit_w or (trial.gpu.power_limit_w if trial.gpu else None)


def _by_cause(shortfalls: list[Shortfall]) -> list[list[Shortfall]]:
    """Slow memory also slows a GEMM, and a slow chip also slows a copy, so the worst loss names the cause."""
    worst_first = sorted(shortfalls, key=lambda one: (-SEVERITY_RANK[one.why.severity], one.first.ratio))
    groups = grouped(worst_first, lambda shortfall: shortfall.why.cause)
    leader = next((cause for cause in groups if cause not in ("pcie", "unknown")), None)
    for cause in ("silicon", "memory", "unknown"):
        if (
            leader
            and cause != leader
            and cause in groups
            and not _second_fault(groups[cause], groups[leader])
        ):
            groups[leader] += groups.pop(cause)
    return list(groups.values())


def _second_fault(own: Sequence[Shortfall], leading: Sequence[Shortfall]) -> bool:
    """Return whether these shortfalls are more than the leading cause can account for."""
    per_clock = [one for one in own if one.why.rule in (SLOW_CHIP, SLOW_MEMORY, SLOW_AT_ITS_LIMIT)]
    if leading[0].why.cause not in CHIP_CAUSES:  # it lowers the clock, and no more
        return bool(per_clock)
    failed = {one.score.trial.workload.kind for one in per_clock if one.why.severity == "fail"}
    # Of the compute loads, only a matrix product from memory is slowed by that memory.
    return len(failed) > (own[0].why.cause == "silicon")


def _combined(alike: Sequence[Shortfall]) -> Observation:
    worst, *others = alike
    first, why, load = worst.first, worst.why, worst.score.trial.label
    details = [*why.details]
    # One retest that confirms a cause stands for every load that shows it.
    confirming = (one.score for one in others if one.why.severity == why.severity == "fail")
    retested = next((score for score in (worst.score, *confirming) if score.retest), worst.score)
    if retest := retested.retest:
        outcome = f"it is {1 - retest.ratio:.0%} down" if retest.severity else "it keeps up"
        where = "" if retested is worst.score else f" in {retested.trial.label}"
        details.append(f"Measured again by itself{where}, {outcome}.")
    elif first.severity == "fail" and why.severity != "fail" and SITE_SETTING not in details:
        details.append("It could not be measured again.")
    elif first.reference.kind == "peers" and not first.reference.can_fail:
        details.append("Too few GPUs agree to tell which rate is the normal one.")
    if len(others) > 2:
        details.append(
            f"It is down in {len(others)} more loads, by up to {max(1 - o.first.ratio for o in others):.0%}."
        )
    elif others:
        details.append("It is also down in {others}.")
    evidence = {
        "shortfall": f"is {first.in_load(load)}" if first.ratio > 0 else f"did no work in {load}",
        "others": listed(f"{one.score.trial.label} ({1 - one.first.ratio:.0%})" for one in others),
    }
    severity = max((one.why.severity for one in alike), key=SEVERITY_RANK.__getitem__)
    action = NOT_YET_REPLACE if severity == "warn" and why.action is actions.REPLACE else why.action
    found = why.rule.at(why.place, severity, action, details, **why.evidence, **evidence)
    computing = why.cause not in CHIP_CAUSES and any(o.score.trial.workload.limit == "compute" for o in alike)
    found = replace(found, checks=("compute",) * computing)
    return found.during(*(time for one in alike for time in one.score.trial.span))


def _slow_slot(own: Sequence[Score]) -> Iterator[Observation]:
    for score in sorted(own, key=lambda score: score.slot_factor):
        down = 1 - score.first.ratio * score.slot_factor if score.first else 0
        if score.slot_factor < 1 and down >= score.warn:
            found = SLOW_SLOT.at(
                score.trial.place, down=down, load=score.trial.label, cost=1 - score.slot_factor
            )
            yield replace(found, severity="warn", action=CHECK_SLOT) if down >= score.fail else found
            return


def _degraded_link(
    own: Sequence[Score], usual_widths: Mapping[str | None, float | None]
) -> Iterator[Observation]:
    """An idle link drops to a lower generation, so only a copy shows the true one. Lost lanes always show."""
    latest = max(score.trial.run for score in own)  # the link may have been reseated since an earlier run
    for trial in (s.trial for s in own if s.trial.run == latest or s.trial.workload.limit == "pcie"):
        gpu, row = trial.gpu, trial.timed[-1]
        narrow = gpu and 0 < (row.pcie_width or 0) < (usual_widths[gpu.model] or 0)
        if gpu and (narrow or trial.workload.limit == "pcie") and link_degraded(trial, row):
            yield DEGRADED_LINK.at(gpu.place, link=link_state(trial, row))
            return
