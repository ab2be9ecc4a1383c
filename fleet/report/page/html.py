"""Fill in the page's template."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files

from plotly.offline import get_plotlyjs

from fleet.analysis.verdicts import Report
from fleet.documents import to_json
from fleet.report import case_report, summary
from fleet.report.case import GpuCase, started_s
from fleet.report.page.data import page_data, worst_first
from fleet.report.tables import checks, delivered, fleet, links, rails
from fleet.report.tables.gaps import gap_table
from fleet.report.tables.replaced import removed_section
from fleet.sections import SIMULATED, Section
from fleet.store.reader import Run
from fleet.studies.catalogue import STUDIES, study_sections
from fleet.template import load_template
from fleet.text import utc_minute

SCRIPTS = ("common.js", "saving.js", "node.js", "timeline.js", "fleet.js")


def to_html(report: Report, runs: Sequence[Run], case: GpuCase | None = None) -> str:
    removed, report = removed_section(report), report.present
    loads = report.loads
    first, last = (study_sections(report, page=True, last=last) for last in (False, True))
    assets = files(__package__)
    study_scripts = (files("fleet.studies") / study.script for study in STUDIES if study.script)
    scripts = [*(assets / name for name in SCRIPTS), *study_scripts, assets / "start.js"]
    return load_template(assets / "page.html").render(
        report=report,
        verdict=summary.verdict_word(report),
        headline=summary.headline(report),
        hardware=summary.hardware(report),
        simulated=SIMULATED if report.source == "simulated" else None,
        runs=[f"{r.path.resolve().name} ({r.header.name}, {utc_minute(started_s(r))} UTC)" for r in runs],
        findings=summary.by_severity_and_cause(summary.findings(report)),
        node_numbers={node.info.name: number for number, node in enumerate(worst_first(report))},
        missed=gap_table("Errors and gaps", report.results, "error", "skipped"),
        not_applicable=gap_table("Not applicable", report.results, "not-applicable"),
        case=case,
        stragglers=fleet.stragglers(report),
        suspects=None if case else fleet.suspects(report),
        checks=[checks.matrix(report.gpus, report.nodes), checks.untested(report.gpus)],
        ranking=fleet.node_ranking(report),
        delivered=[replace(table, note=delivered.legend(loads)) for table in delivered.each_load(loads)],
        readings=None if loads else fleet.readings(report),
        spread=[delivered.slowest(report), *fleet.variation(report)],
        first_sections=[case_report.case_section(case), *first] if case else [removed, *first],
        last_sections=[
            Section("rails", "Rails", list(rails.rail_maps(report))),
            Section("by-size", "By size", links.by_size(report)),
            *last,
        ],
        # Only "<" can end a script element, or open a comment that hides its end.
        data=to_json(page_data(report, runs), indent=None).replace("<", "\\u003c"),
        style=(assets / "page.css").read_text(encoding="utf-8"),
        script="\n".join(script.read_text(encoding="utf-8") for script in scripts),
        plotly=get_plotlyjs(),
    )
