"""The DGX study's figures, as lines with labelled axes for `plots.js`."""

from collections.abc import Callable, Sequence
from typing import Any

from fleet.analysis.figures.step_traces import StepTrace
from fleet.records.series import Floats
from fleet.sections import Plot
from fleet.studies.dgx.staircases import Staircase, mhz_of
from fleet.studies.dgx.tables import WORK, work_words
from fleet.studies.energy.curves import EnergyPoint
from fleet.studies.energy.tables import per_watt_unit
from fleet.text import finite, plain

Chart = dict[str, Any]

# For each sensor, the name of its chart in `plots.js` and the title of its axis.
_SENSORS = {
    "temp_c": ("temperatureByTime", "temperature, °C"),
    "power_w": ("powerByTime", "power, W"),
    "sm_clock_mhz": ("clockByTime", "SM clock (NVML), MHz"),
}


def over_time(title: str, trace: StepTrace, sensors: Sequence[str]) -> Plot | None:
    """Return a line for each GPU, or None if no GPU has any of these sensors."""
    header = trace.span.run.header
    node = next(node for node in header.inventory if node.name == trace.span.node)
    chassis = header.chassis_of(node)
    layout = chassis if chassis and len(node.gpus) == chassis.gpus else None

    def line(index: int, means: Floats) -> Chart:
        row = layout.row_of(index) if layout else None
        place = "" if row is None else ", rear" if row else ", front"
        values = [finite(value) for value in means.round(1).tolist()]
        return {"name": f"GPU {index}{place}", "y": values, "dotted": bool(row)}

    charts = {
        _SENSORS[sensor][0]: {
            "across": "time, s",
            "up": _SENSORS[sensor][1],
            "x": trace.seconds.round(2).tolist(),
            "lines": [line(index, means) for index, means in trace.means[sensor].items()],
        }
        for sensor in sensors
        if sensor in trace.means
    }
    note = f"Sampled at {header.sample_hz:g} Hz. A point is the mean of {2 * trace.seconds[0]:.2g} s."
    return Plot(title, tuple(charts), charts, note=note, folded=True) if charts else None


def by_clock(title: str, staircases: Sequence[Staircase]) -> Plot:
    """Return energy, speed and efficiency. Arithmetic gets a logarithmic scale: its types lie far apart."""
    first = staircases[0]
    work, (scale, unit), computing = WORK[first.limit], per_watt_unit(first.unit), first.limit == "compute"

    def chart(up: str, value: Callable[[EnergyPoint], float], sides: bool = True) -> Chart:
        lines = [_line(one, value) for one in staircases if sides or not one.side]
        return {"across": "SM clock, MHz", "up": plain(up), "logarithmic": computing, "lines": lines}

    charts = {"energyByClock": chart(f"energy for {work_words(first)}, J", lambda p: work / p.per_watt)}
    if computing:
        charts["speedByClock"] = chart(f"time for {work_words(first)}, s", lambda p: work / p.rate)
    else:
        charts["speedByClock"] = chart(f"bandwidth, {first.unit}", lambda p: p.rate, sides=False)
    charts["efficiencyByClock"] = chart(f"efficiency, {unit}", lambda p: scale * p.per_watt)
    note = "Each line is the median GPU. ◆ marks the base, ★ the best clock, and ✕ a clock that did not hold."
    return Plot(title, tuple(charts), charts, note=note, folded=True)


def _line(staircase: Staircase, value: Callable[[EnergyPoint], float]) -> Chart:
    every = (point for point in dict.fromkeys([*staircase.points, staircase.baseline]) if mhz_of(point))
    points = sorted(every, key=lambda point: mhz_of(point) or 0)
    marks = {staircase.baseline: "base", staircase.best: "best"}
    return {
        "name": plain(staircase.label),
        "x": [round(mhz_of(point) or 0) for point in points],
        "y": [float(f"{value(point):.5g}") for point in points],
        "marks": ["not held" if point.not_held else marks.get(point, "") for point in points],
    }
