"""Why a rate is low, from the clock, power, temperature and throttle reasons that went with it."""

from dataclasses import dataclass

from fleet.analysis import actions
from fleet.analysis.findings import Cause
from fleet.analysis.preflight import POWER_LIMIT_TOLERANCE, expected_power_limit_w
from fleet.analysis.standings import Mark, Standing
from fleet.analysis.yardsticks import clock_of, link_degraded, load_reference, set_on_purpose
from fleet.records.inventory import GpuInfo
from fleet.records.results import Measurement

MEMORY_LOADS = ("stream", "memtest", "decode")

# Shares of the samples from which a throttle reason is a cause. The hardware slowdown bit also shows
# for a moment at any change of clock.
THERMAL_SHARE = 0.02
HARDWARE_SHARE = 0.10

# Within this share of its limit, or of its peers' power, a GPU is using all that it may.
FULL_POWER = 0.95

# Healthy hot slots lie 8 to 12 K above the cool ones, so at most that above the median of all.
HOT_K = 12.0


@dataclass(frozen=True, slots=True)
class Explanation:
    cause: Cause
    evidence: str  # a clause: "it holds 990 MHz ..."
    action: str


def explain(standing: Standing, mark: Mark, badly_cooled: bool = False) -> Explanation:
    """`badly_cooled`: its temperatures show a cooling fault, whatever its speed."""
    gpu, row = standing.trial.gpu, mark.row
    if gpu is None:
        return Explanation("unknown", "", "Run `fleet run acceptance` on the node.")
    if row.workload == "pcie":
        return Explanation("pcie", link_state(gpu, row), actions.PCIE)
    stated = _throttled(standing, gpu, row)
    return stated or _held_down(standing, gpu, mark, badly_cooled) or _slow_per_clock(standing, row)


def link_state(gpu: GpuInfo, row: Measurement) -> str:
    if not link_degraded(gpu, row):
        return ""
    return (
        f"its link runs at Gen {row.pcie_gen or '?'} x{row.pcie_width or '?'} under load, "
        f"and can do Gen {gpu.max_pcie_gen or '?'} x{gpu.max_pcie_width or '?'}"
    )


def _throttled(standing: Standing, gpu: GpuInfo, row: Measurement) -> Explanation | None:
    """The causes that the driver states."""
    if (share := row.thermal_throttled_share or 0) >= THERMAL_SHARE:
        evidence = f"it throttles for heat {share:.0%} of the time{_heat(standing, row, ', at ')}"
        return Explanation("cooling", evidence, actions.COOLING)
    if (share := row.hardware_slowdown_share or 0) >= HARDWARE_SHARE:
        evidence = f"the hardware slowdown or the power brake is on {share:.0%} of the time"
        return Explanation("power-limit", evidence, actions.POWER_SUPPLY)
    limit_w = row.power_limit_w or gpu.power_limit_w
    wanted_w = expected_power_limit_w(gpu, standing.trial.setting.expect) or 0
    wanted_w = max(0 if set_on_purpose(row) else wanted_w, standing.typical.power_limit_w or 0)
    if limit_w and limit_w < wanted_w * (1 - POWER_LIMIT_TOLERANCE) and _at_cap(row, limit_w):
        evidence = f"it runs into a power limit of {limit_w:.0f} W, not {wanted_w:.0f} W"
        return Explanation("power-limit", evidence, actions.restore_power_limit(gpu.index, wanted_w))
    return None


def _at_cap(row: Measurement, limit_w: float | None) -> bool:
    by_power = bool(row.power_w and limit_w and row.power_w >= FULL_POWER * limit_w)
    return by_power or (row.power_capped_share or 0) >= 0.5


def _held_down(standing: Standing, gpu: GpuInfo, mark: Mark, badly_cooled: bool) -> Explanation | None:
    """The causes that work through the clock."""
    row, typical = mark.row, standing.typical
    clock_mhz, usual_mhz = clock_of(row), _usual_clock_mhz(standing, gpu, mark)
    by_clock = bool(clock_mhz and usual_mhz and 1 - clock_mhz / usual_mhz >= (1 - mark.ratio) / 2)
    hot = row.temp_c is not None and typical.temp_c is not None and row.temp_c >= typical.temp_c + HOT_K
    # Without throttle reasons, a median clock can hide the dips that heat causes.
    # Short of throttling, a hot chip leaks more, and so has less of its power limit left for the clock.
    at_cap = _at_cap(row, row.power_limit_w or gpu.power_limit_w or typical.power_w)
    if (hot and row.thermal_throttled_share is None) or ((hot or badly_cooled) and by_clock and at_cap):
        return Explanation("cooling", _heat(standing, row, "it reaches "), actions.COOLING)
    if not by_clock or mark.yardstick.kind == "per-clock":
        return None
    held = f"it holds {clock_mhz:,.0f} MHz where {usual_mhz:,.0f} is usual"
    if mark.yardstick.kind == "clock":
        held = "its clock stays down"  # the yardstick has given the figures
    elif at_cap and usual_mhz == gpu.max_sm_clock_mhz and not typical.clock_mhz:
        held = f"it holds {clock_mhz:,.0f} of at most {usual_mhz:,.0f} MHz"
    if at_cap:
        return Explanation("silicon", f"at full power {held}", actions.REPLACE)
    if row.power_capped_share is None and not (row.power_w and (row.power_limit_w or gpu.power_limit_w)):
        return Explanation(
            "unknown", held, "Check its clock and power settings: nvidia-smi -q -d CLOCK,POWER."
        )
    return Explanation("stuck-clock", f"{held}, with power and temperature to spare", actions.CLOCK)


def _usual_clock_mhz(standing: Standing, gpu: GpuInfo, mark: Mark) -> float | None:
    if standing.typical.clock_mhz or not standing.trial.setting.live or set_on_purpose(mark.row):
        return standing.typical.clock_mhz
    if mark.yardstick.kind == "clock":
        return mark.yardstick.level
    if mark.yardstick.clock_mhz:
        return mark.yardstick.clock_mhz
    load = load_reference(gpu, mark.row)
    if load and load.clock_mhz:
        return load.clock_mhz
    return gpu.max_sm_clock_mhz


def _slow_per_clock(standing: Standing, row: Measurement) -> Explanation:
    if not row.value:
        return Explanation("unknown", "", actions.POWER_CYCLE)
    at = f"at a normal clock ({clock_mhz:,.0f} MHz)" if (clock_mhz := clock_of(row)) else ""
    if row.workload in MEMORY_LOADS:
        action = (
            "Check its memory clock and temperature (nvidia-smi -q). If both are normal, have it replaced."
        )
        return Explanation("memory", at and f"its memory is slow {at}", action)
    if standing.trial.setting.live and at:
        return Explanation("silicon", f"it does less work {at}, unthrottled", actions.REPLACE)
    return Explanation(
        "unknown", _heat(standing, row, "it runs at "), "Run `fleet run quick` on it to learn why."
    )


def _heat(standing: Standing, row: Measurement, lead: str) -> str:
    """ "87 °C and 310 W, where its peers hold 76 °C at 400 W"."""
    if row.temp_c is None or row.power_w is None:
        return "" if row.temp_c is None else f"{lead}{row.temp_c:.0f} °C"
    own, usual = f"{lead}{row.temp_c:.0f} °C and {row.power_w:.0f} W", standing.typical
    if usual.temp_c is None or usual.power_w is None:
        return own
    return f"{own}, where its peers hold {usual.temp_c:.0f} °C at {usual.power_w:.0f} W"
