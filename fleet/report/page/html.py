"""Filling in the page's template."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files

import jinja2
from plotly.offline import get_plotlyjs

from fleet.analysis.grouping import grouped
from fleet.analysis.verdicts import Report
from fleet.records.architecture import CYCLES
from fleet.report import case_report, summary
from fleet.report.case import Case, started_s
from fleet.report.energy import page_tables
from fleet.report.json_report import dump
from fleet.report.loads import loads
from fleet.report.page.data import page_data, worst_first
from fleet.report.tables import delivered, heat, links, standing, tiling
from fleet.report.tables.architecture import architecture_tables
from fleet.report.tables.gaps import gap_table, gaps
from fleet.report.tables.models import model_tables
from fleet.report.text import moment, plain
from fleet.store.reader import Run

SCRIPTS = ("common.js", "node.js", "timeline.js", "fleet.js", "energy.js", "tiling.js", "start.js")


def to_html(report: Report, runs: Sequence[Run], case: Case | None = None) -> str:
    measured = loads(report)
    findings = summary.findings(report)
    found, curves = gaps(report.results), links.curves(report)
    assets = files(__package__)
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["plain"] = plain
    return environment.from_string((assets / "page.html").read_text(encoding="utf-8")).render(
        report=report,
        verdict=summary.verdict_word(report),
        headline=summary.headline(report),
        hardware=summary.hardware(report),
        simulated=summary.SIMULATED if report.source == "simulated" else None,
        runs=[f"{r.path.resolve().name} ({r.header.name}, {moment(started_s(r))} UTC)" for r in runs],
        findings=grouped(findings, lambda one: (one.finding.severity, one.finding.cause)),
        node_numbers={node.info.name: number for number, node in enumerate(worst_first(report))},
        missed=gap_table("Errors and gaps", (gap for gap in found if gap.status != "not-applicable")),
        not_applicable=gap_table("Not applicable", (gap for gap in found if gap.status == "not-applicable")),
        case=case and [part(case) for part in case_report.PARTS],
        command=case and case.command,
        stragglers=standing.stragglers(report),
        suspects=None if case else standing.suspects(report),
        ranking=standing.node_ranking(report),
        delivered=[
            replace(table, note=delivered.legend(measured)) for table in delivered.each_load(measured)
        ],
        models=model_tables(measured, report),
        readings=None if measured else standing.readings(report),
        spread=[delivered.slowest(measured), *standing.variation(report)],
        gemm=[(tiling.title(study), tiling.tables(study, whole=True)) for study in report.gemm],
        architecture=architecture_tables(report, whole=True),
        rough=tiling.ROUGH,
        energy=page_tables(report.energy),
        heat=[heat.groups(report), heat.couplings(report)],
        latencies=[links.curve_table(curve) for curve in curves if curve.unit == CYCLES],
        curves=[links.curve_table(curve) for curve in curves if curve.unit != CYCLES],
        # Only "<" can end a script element, or open a comment that hides its end.
        data=dump(page_data(report, runs, measured), indent=None).replace("<", "\\u003c"),
        style=(assets / "page.css").read_text(encoding="utf-8"),
        script="\n".join((assets / name).read_text(encoding="utf-8") for name in SCRIPTS),
        plotly=get_plotlyjs(),
    )
