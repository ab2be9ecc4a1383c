"""Why a rate is low, judging by the clock, power, temperature and throttle reasons during the load."""

from fleet.analysis.figures.episodes import HOT_K
from fleet.analysis.figures.neighbours import FULL_POWER
from fleet.analysis.figures.trials import Trial, clock_of, speed_of
from fleet.analysis.findings import Action, Cause, Observation, Rule
from fleet.analysis.norms.clocks import HARDWARE_SHARE, THERMAL_SHARE
from fleet.analysis.norms.references import least_share, link_degraded, load_reference, set_on_purpose
from fleet.analysis.norms.scores import Deviation, Score
from fleet.analysis.rules import actions
from fleet.records.criteria import is_lower_limit
from fleet.records.inventory import GpuInfo
from fleet.records.results import Measurement


def _slow(name: str, cause: Cause, why: str, action: Action) -> Rule:
    """`speed.py` adds the shortfall and decides the severity."""
    return Rule(name, cause, "warn", "{shortfall}" + why, action)


THERMAL_THROTTLING = _slow(
    "thermal-throttling", "cooling", ": it throttles for heat {share:.0%} of the time{heat}.", actions.COOLING
)
HARDWARE_SLOWDOWN = _slow(
    "hardware-slowdown",
    "power-limit",
    ": the hardware slowdown or the power brake is on {share:.0%} of the time.",
    actions.POWER_SUPPLY,
)
AT_LOW_LIMIT = _slow(
    "low-power-limit",
    "power-limit",
    ": it runs into a power limit of {limit_w:.0f} W, not {wanted_w:.0f} W.",
    actions.POWER_LIMIT,
)
BEYOND_LIMIT = _slow(
    "slow-unexplained",
    "unknown",
    ", which is more than its power limit of {limit_w:.0f} W, not {wanted_w:.0f} W, can explain.",
    Action("retest", "Restore its power limit, and run again to learn the other cause."),
)
SLOW_AT_ITS_LIMIT = _slow(
    "inefficient-chip",
    "silicon",
    ", so its power limit is not the only cause.",
    Action("retest", "Restore its power limit, and run again before it is pulled."),
)
HOT_AND_SLOW = _slow("hot-gpu", "cooling", ": it runs hot{heat}.", actions.COOLING)
INEFFICIENT_CHIP = _slow("inefficient-chip", "silicon", ": at full power {clock}.", actions.REPLACE)
STUCK_CLOCK = _slow(
    "stuck-clock", "stuck-clock", ": {clock}, with power and temperature to spare.", actions.CLOCK
)
LOW_CLOCK = _slow(
    "low-clock",
    "unknown",
    ": {clock}.",
    Action("configure", "Check its clock and power settings: nvidia-smi -q -d CLOCK,POWER."),
)
SLOW_MEMORY = _slow(
    "slow-memory",
    "memory",
    ": its memory is slow{at_clock}.",
    Action(
        "replace",
        "Check its memory clock and temperature (nvidia-smi -q). If both are normal, have it replaced.",
    ),
)
SLOW_CHIP = _slow("slow-chip", "silicon", ": it does less work{at_clock}.", actions.REPLACE)
SLOW_HOST_COPY = _slow("slow-host-copy", "pcie", "{link}.", actions.PCIE)
UNEXPLAINED = _slow("slow-unexplained", "unknown", "{heat}.", actions.RUN_QUICK)
UNEVEN = _slow(
    "uneven-rate",
    "unknown",
    ", though its best lap is normal.",
    Action("retest", "Run again while nothing else uses the node, and look for XIDs in dmesg."),
)
ON_NODE = Action("retest", "Run `fleet run acceptance` on the node.")


# What leakage costs a hot chip at its power limit, at most. A hot slot does not explain a large loss.
LOSS_PER_K = 0.003

# A GPU that is this much hotter than those in the hot slots does not owe its heat to its slot.
BEYOND_HOT_SLOTS_K = 6.0


def explain(score: Score, deviation: Deviation, badly_cooled: bool = False) -> Observation:
    """`badly_cooled` says that the GPU's temperatures show a cooling fault, whatever its speed."""
    gpu, row, place = score.trial.gpu, deviation.row, score.trial.place
    if gpu is None:
        return UNEXPLAINED.at(place, action=ON_NODE, heat="")
    if score.trial.workload.limit == "pcie":
        degraded = link_degraded(score.trial, row)
        return SLOW_HOST_COPY.at(place, link=f": {link_state(score.trial, row)}" if degraded else "")
    return (
        _throttled(score, gpu, deviation)
        or _low_clock(score, gpu, deviation, badly_cooled)
        or per_clock_cause(score, row)
    )


def shown_by_sensors(score: Score, why: Observation) -> bool:
    """Return whether the sensors prove this cause of a low rate, so that a retest has nothing to add.

    A rear row that overheats as a whole may keep up once the front row rests, so that needs its retest.
    """
    temp_c, usual_c = score.trial.timed[0].temp_c, score.hot_slots_c
    too_hot = bool(temp_c and usual_c and temp_c >= usual_c + BEYOND_HOT_SLOTS_K)
    return why.rule is AT_LOW_LIMIT or (why.cause == "cooling" and too_hot)


def per_clock_ratio(score: Score, deviation: Deviation) -> float | None:
    """Return the rate over the reference's at an equal clock, where the device counted the cycles."""
    gpu, row, kind = score.trial.gpu, deviation.row, deviation.reference.kind
    if kind == "per-clock":
        return deviation.ratio
    if gpu is None or kind in ("clock", "floor") or score.trial.workload.limit == "pcie" or not row.clock_mhz:
        return None
    usual_mhz = _usual_clock_mhz(score, gpu, deviation)
    return deviation.ratio * max(1.0, usual_mhz / row.clock_mhz) if usual_mhz else None


def link_state(trial: Trial, row: Measurement) -> str:
    best_gen = trial.gpu and trial.gpu.max_pcie_gen
    return (
        f"its link runs at Gen {row.pcie_gen or '?'} x{row.pcie_width or '?'} under load, "
        f"and can do Gen {best_gen or '?'} x{trial.built_width or '?'}"
    )


def _throttled(score: Score, gpu: GpuInfo, deviation: Deviation) -> Observation | None:
    """Return a cause that the driver states."""
    row = deviation.row
    if (share := row.thermal_throttled_share or 0) >= THERMAL_SHARE:
        return THERMAL_THROTTLING.at(gpu.place, share=share, heat=_heat(score, row))
    if (share := row.hardware_slowdown_share or 0) >= HARDWARE_SHARE:
        return HARDWARE_SLOWDOWN.at(gpu.place, share=share)
    limit_w = row.power_limit_w or gpu.power_limit_w
    expected_w = None if set_on_purpose(row) else score.trial.header.expect.power_limit_of(gpu)
    wanted_w = max(expected_w or 0, score.peers.power_limit_w or 0)
    if limit_w and is_lower_limit(limit_w, wanted_w) and _at_limit(row, limit_w):
        explained = deviation.ratio + score.fail >= least_share(limit_w, wanted_w)
        return (AT_LOW_LIMIT if explained else BEYOND_LIMIT).at(gpu.place, limit_w=limit_w, wanted_w=wanted_w)
    return None


def _at_limit(row: Measurement, limit_w: float | None) -> bool:
    by_power = bool(row.power_w and limit_w and row.power_w >= FULL_POWER * limit_w)
    return by_power or (row.power_capped_share or 0) >= 0.5


def _low_clock(score: Score, gpu: GpuInfo, deviation: Deviation, badly_cooled: bool) -> Observation | None:
    """Return a cause that lowers the rate by lowering the clock."""
    row, peers, kind = deviation.row, score.peers, deviation.reference.kind
    clock_mhz, usual_mhz = clock_of(row), _usual_clock_mhz(score, gpu, deviation)
    by_clock = bool(clock_mhz and usual_mhz and 1 - clock_mhz / usual_mhz >= (1 - deviation.ratio) / 2)
    excess_k = row.temp_c - peers.temp_c if row.temp_c and peers.temp_c else 0.0
    hot = excess_k >= HOT_K
    leaks = hot and 1 - deviation.ratio <= score.warn + LOSS_PER_K * excess_k
    at_limit = _at_limit(row, row.power_limit_w or gpu.power_limit_w or peers.power_w)
    # Without throttle reasons, a median clock can hide the dips that heat causes. And even before it
    # throttles, a hot chip leaks more, so less of its power limit is left for the clock.
    if (hot and row.thermal_throttled_share is None) or ((leaks or badly_cooled) and by_clock and at_limit):
        return HOT_AND_SLOW.at(gpu.place, heat=_heat(score, row))
    if not by_clock or kind == "per-clock":
        return None
    clock = f"it holds {clock_mhz:,.0f} MHz where {usual_mhz:,.0f} is usual"
    if kind == "clock":
        clock = "its clock stays low"  # the shortfall gives the figures
    elif at_limit and usual_mhz == gpu.max_sm_clock_mhz and not peers.clock_mhz:
        clock = f"it holds {clock_mhz:,.0f} of at most {usual_mhz:,.0f} MHz"
    power_known = row.power_capped_share is not None or (
        row.power_w and (row.power_limit_w or gpu.power_limit_w)
    )
    return (INEFFICIENT_CHIP if at_limit else STUCK_CLOCK if power_known else LOW_CLOCK).at(
        gpu.place, clock=clock
    )


def _usual_clock_mhz(score: Score, gpu: GpuInfo, deviation: Deviation) -> float | None:
    """Return the clock at which the reference reached its level. The peers may all run below that."""
    reference, load = deviation.reference, load_reference(score.trial)
    if reference.kind == "clock":
        return reference.level
    if reference.kind == "peers" or not score.trial.live or set_on_purpose(deviation.row):
        return reference.clock_mhz or score.peers.clock_mhz
    usual_mhz = reference.clock_mhz or (load.clock_mhz if load else None) or gpu.max_sm_clock_mhz
    return min(filter(None, (usual_mhz, score.trial.header.expect.sm_clock_mhz)), default=None)


def per_clock_cause(score: Score, row: Measurement, clock_is_low: bool = False) -> Observation:
    """Return a cause that lowers the work that is done in each cycle."""
    place, clock_mhz = score.trial.place, clock_of(row)
    at_clock = f" at a normal clock ({clock_mhz:,.0f} MHz)" if clock_mhz else ""
    if clock_is_low and clock_mhz:
        at_clock = f", even for its low clock ({clock_mhz:,.0f} MHz)"
    if not speed_of(row):
        return UNEXPLAINED.at(place, action=actions.POWER_CYCLE, heat="")
    if score.trial.workload.limit == "memory":
        return SLOW_MEMORY.at(place, at_clock=at_clock)
    if score.trial.live and clock_mhz:
        return SLOW_CHIP.at(place, at_clock=at_clock)
    return UNEXPLAINED.at(place, heat=_heat(score, row))


def _heat(score: Score, row: Measurement) -> str:
    """Return ", at 87 °C and 310 W, where its peers hold 76 °C at 400 W", as far as that is known."""
    if row.temp_c is None or row.power_w is None:
        return "" if row.temp_c is None else f", at {row.temp_c:.0f} °C"
    own, peers = f", at {row.temp_c:.0f} °C and {row.power_w:.0f} W", score.peers
    if peers.temp_c is None or peers.power_w is None:
        return own
    return f"{own}, where its peers hold {peers.temp_c:.0f} °C at {peers.power_w:.0f} W"
