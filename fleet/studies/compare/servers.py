"""Two runs of the DGX study side by side: totals, the spread of power, and the most efficient clocks."""

from collections.abc import Iterator

from fleet.studies.compare.document import StudyFigure
from fleet.studies.dgx.analysis import DgxStudy
from fleet.studies.dgx.staircases import mhz_of
from fleet.studies.dgx.tables import by_label, typical
from fleet.studies.energy.tables import per_watt_unit

Key = tuple[str, str, str]  # the quantity, the load and the unit

TOTAL, TOTAL_SPECIFIED, SPECIFIED = "server total", "server specification", "specification"
SPREAD, LEAST_CLOCK, FRONT, REAR = "power spread", "lowest clock", "front row", "rear row"
BEST_CLOCK, SAVED, TIME_ADDED = "best clock", "energy saved", "time added"
BASE_EFFICIENCY, BEST_EFFICIENCY, BEST_RATE = "base efficiency", "best efficiency", "rate at the best clock"


def study_figures(
    a: DgxStudy, b: DgxStudy, model_a: str | None, model_b: str | None
) -> tuple[StudyFigure, ...]:
    if not (a.asked and b.asked):
        return ()
    old, new = dict(_figures(a, model_a)), dict(_figures(b, model_b))
    return tuple(
        StudyFigure(quantity=key[0], load=key[1], unit=key[2], a=old.get(key), b=new.get(key))
        for key in old | new
        if old.get(key) is not None or new.get(key) is not None
    )


def _figures(study: DgxStudy, model: str | None) -> Iterator[tuple[Key, float | None]]:
    loads = [load for load in study.servers if load.model == model]
    for label, own in by_label(loads, "compute", "memory", "link").items():
        for quantity, name in (
            (SPECIFIED, "specified"),
            (TOTAL, "total"),
            (TOTAL_SPECIFIED, "total_specified"),
        ):
            yield (quantity, label, own[0].unit), typical(own, name)
    for label, own in by_label(loads, "compute").items():
        spread = typical(own, "power_spread")
        yield (SPREAD, label, "%"), spread and 100 * spread
        yield (LEAST_CLOCK, label, "MHz"), typical(own, "least_clock_mhz")
        yield (FRONT, label, "°C"), typical(own, "front_temp_c")
        yield (REAR, label, "°C"), typical(own, "rear_temp_c")
    for one in (one for one in study.staircases if one.model == model):
        scale, unit = per_watt_unit(one.unit)
        yield (BEST_CLOCK, one.label, "MHz"), mhz_of(one.best)
        yield (SAVED, one.label, "%"), 100 * one.best.saved
        yield (TIME_ADDED, one.label, "%"), 100 * one.best.time_added
        yield (BASE_EFFICIENCY, one.label, unit), scale * one.baseline.per_watt
        yield (BEST_EFFICIENCY, one.label, unit), scale * one.best.per_watt
        yield (BEST_RATE, one.label, one.unit), one.best.rate
