"""The energy study in a terminal and on the page."""

from collections.abc import Iterator, Sequence

from fleet.analysis.verdicts import Report
from fleet.grouping import grouped
from fleet.records.settings import POWER_LIMIT
from fleet.sections import LIST_ROWS, Block, Paragraph, Plot, Section
from fleet.studies.energy import tables
from fleet.studies.energy.advice import Recommendation
from fleet.studies.energy.analysis import Energy, energy
from fleet.studies.energy.balance_section import balance_section
from fleet.studies.energy.curves import EnergyCurve, EnergyPoint
from fleet.studies.energy.document import EnergyDocument
from fleet.studies.study import Study
from fleet.text import listed, percent, plain

MOST_DRAWN = 32  # GPUs in one plot, spread evenly from the least saving to the most


def _sections(report: Report, page: bool) -> Iterator[Section]:
    found: Energy = report.studies["energy"]
    blocks: list[Block] = [tables.recommendations(found)] if page else [*_advice(found.recommendations)]
    sweeps = tables.sweeps(found)
    if page or any(len(curves) > 1 for curves in sweeps.values()):
        blocks.append(tables.each_load(found))
    blocks += (_plot(name, curves) for name, curves in sweeps.items())
    yield Section("energy", "Energy", [*blocks, *tables.clock_changes(found)])
    yield balance_section(found.balance, page)


def _advice(recommendations: Sequence[Recommendation]) -> Iterator[Paragraph]:
    alike = list(grouped(recommendations, lambda advice: (advice.setting, advice.command)).values())
    for own in alike[:LIST_ROWS]:
        nodes, advice = listed(advice.node for advice in own), own[0]
        if advice.command is None:
            yield Paragraph(f"{nodes}: keep the default. No setting that was tried saves 1% over all loads.")
            continue
        saved, longer = percent(min(a.saved for a in own)), percent(max(a.time_added for a in own))
        yield Paragraph(
            f"{nodes}: {advice.setting} saves {saved} of the energy and adds at most {longer} to the time, "
            f"over {listed(effect.load for effect in advice.effects)}. As root:"
        )
        yield Paragraph(f"    {advice.command}", "command")
    if len(alike) > LIST_ROWS:
        yield Paragraph("--html and --json have the other nodes.", "note")


def _plot(name: str, curves: list[EnergyCurve]) -> Plot:
    first = curves[0]
    knob = max(first.knobs, key=lambda knob: len({point.setting.knobs[knob] for point in first.points}))
    scale, unit = tables.per_watt_unit(first.unit)
    ordered = sorted(curves, key=lambda curve: curve.best.saved)
    drawn = ordered[:: -(-len(ordered) // MOST_DRAWN)]

    def drawn_point(curve: EnergyCurve, point: EnergyPoint) -> dict[str, object]:
        return {
            "x": round(curve.level(point, knob)),
            "setting": str(point.setting),
            "energy": round(100 * (1 - point.saved), 2),
            "time": round(100 * (1 + point.time_added), 2),
            "per_watt": float(f"{scale * point.per_watt:.4g}"),
            "mark": "not held" if point.not_held else "best" if point == curve.best else "",
        }

    lines = []
    for curve in drawn:
        points = sorted(dict.fromkeys([*curve.points, curve.baseline]), key=lambda p: curve.level(p, knob))
        lines.append({"name": plain(curve.gpu.name), "points": [drawn_point(curve, p) for p in points]})
    axis = f"{tables.KNOB_NAMES[knob]}, {'W' if knob == POWER_LIMIT else 'MHz'}"
    data = {"axis": axis, "unit": plain(unit), "lines": lines}
    note = "★ marks a GPU's best setting, and ✕ a setting that did not hold."
    note += f" {len(drawn)} of the {len(curves)} GPUs are drawn." if len(drawn) < len(curves) else ""
    figures = [tables.each_gpu(name, curves), tables.each_setting(name, curves)]
    return Plot(name, ("energyAndTime", "efficiency"), data, figures, note, folded=True)


ENERGY = Study(
    name="energy", analyse=energy, document=EnergyDocument, sections=_sections, script="energy/plots.js"
)
