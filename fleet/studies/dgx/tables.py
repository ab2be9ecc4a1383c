"""The DGX study's tables. Each takes the loads of one GPU model, and gives the medians over the nodes."""

from collections.abc import Sequence

from fleet.grouping import grouped, median_of
from fleet.sections import Row, Table, table
from fleet.studies.dgx.servers import ServerLoad
from fleet.studies.dgx.staircases import Staircase, mhz_of
from fleet.studies.energy.tables import per_watt_unit
from fleet.text import figure, fixed, percent

WORDS = ("load", "unit", "least on")

# The work for which the paper gives energy and time, in a rate's unit times a second.
WORK = {"compute": 81.92, "memory": 7924.0, "link": 859.0}


def typical(loads: Sequence[ServerLoad], name: str) -> float | None:
    return median_of(getattr(load, name) for load in loads)


def by_label(loads: Sequence[ServerLoad], *limits: str) -> dict[str, list[ServerLoad]]:
    return grouped((load for load in loads if load.limit in limits), lambda load: load.label)


def work_words(staircase: Staircase) -> str:
    return f"{WORK[staircase.limit]:,g} {staircase.unit.removesuffix('/s')}"


def _over(part: float | None, whole: float | None) -> float | None:
    return part / whole if part and whole else None


def against_specification(title: str, loads: Sequence[ServerLoad], limit: str) -> Table:
    rows: list[Row] = []
    for label, own in by_label(loads, limit).items():
        rate, specified = typical(own, "rate"), typical(own, "specified")
        receiver_w = typical(own, "receiver_power_w")
        sides = {"sender": receiver_w and typical(own, "power_w"), "receiver": receiver_w}
        rows.append(
            {
                "load": label,
                "specification": figure(specified),
                "median": figure(rate),
                "best": figure(typical(own, "best")),
                "unit": own[0].unit,
                "reached": percent(_over(rate, specified)),
                **{f"{side}, J/GB": figure(_over(watts, rate), 3) for side, watts in sides.items()},
            }
        )
    return table(title, rows, WORDS)


def totals(title: str, loads: Sequence[ServerLoad]) -> Table:
    rows: list[Row] = []
    for label, own in by_label(loads, "compute", "memory").items():
        ordered = sorted(own, key=lambda load: load.total or 0)
        least, middle = ordered[0], ordered[len(own) // 2]
        rows.append(
            {
                "load": label,
                "GPUs": f"{middle.gpus} of {middle.installed}",
                "specification": figure(middle.total_specified),
                "delivered": figure(middle.total),
                "unit": middle.unit,
                "reached": percent(_over(middle.total, middle.total_specified)),
                "W": fixed(middle.total_power_w),
                **({"least": figure(least.total), "least on": least.node} if len(own) > 1 else {}),
            }
        )
    note = (
        "These are sums over the GPUs that ran at once. The specification is their limit at the highest "
        "clock, or the memory's pin rate. The watts are the GPUs' alone."
    )
    note += " The figures are the median node's." if len({load.node for load in loads}) > 1 else ""
    return table(title, rows, WORDS, note if rows else "")


def variation(title: str, loads: Sequence[ServerLoad]) -> Table:
    rows = (
        {
            "load": label,
            "least W": fixed(typical(own, "least_power_w")),
            "most W": fixed(typical(own, "most_power_w")),
            "spread": percent(typical(own, "power_spread")),
            "least MHz": fixed(typical(own, "least_clock_mhz")),
            "front °C": fixed(typical(own, "front_temp_c")),
            "rear °C": fixed(typical(own, "rear_temp_c")),
            "max °C": "" if own[0].rear_temp_c else fixed(typical(own, "max_temp_c")),
        }
        for label, own in by_label(loads, "compute").items()
    )
    return table(title, rows, WORDS)


def best_clocks(title: str, staircases: Sequence[Staircase]) -> Table:
    rows: list[Row] = []
    for one in staircases:
        scale, unit = per_watt_unit(one.unit)
        for name, point in (("base", one.baseline), ("best", one.best)):
            seconds = WORK[one.limit] / point.rate
            gains = {"time added": percent(point.time_added), "energy saved": percent(point.saved)}
            rows.append(
                {
                    "load": one.label if name == "base" else "",
                    "clock": f"{name} {fixed(mhz_of(point))} MHz",
                    "s": figure(seconds, 3),
                    "J": figure(seconds * point.power_w, 3),
                    unit: figure(scale * point.per_watt, 3),
                    **(gains if name == "best" else dict.fromkeys(gains, "")),
                }
            )
    note = f"Seconds and joules are the median GPU's for {work_words(staircases[0])}."
    return table(title, rows, (*WORDS, "clock"), note)
