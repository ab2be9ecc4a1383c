"""Fill in the page's template."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from urllib.parse import urlencode

from fleet.analysis.verdicts import Report
from fleet.report import case_report, summary
from fleet.report.case import GpuCase
from fleet.report.finding_groups import finding_groups
from fleet.report.page.data import REMEDIES, page_data, run_names
from fleet.report.tables import checks, delivered, fleet, links, rails
from fleet.report.tables.gaps import gap_table
from fleet.report.tables.replaced import removed_section
from fleet.sections import SIMULATED, Section
from fleet.store.reader import Run
from fleet.studies.catalogue import STUDIES, study_sections
from fleet.template import load_template, page_assets
from fleet.text import plain

SCRIPTS = ("gpus.js", "node.js", "marks.js", "timeline.js", "fleet.js")


def to_html(report: Report, runs: Sequence[Run], case: GpuCase | None = None) -> str:
    removed, report = removed_section(report), report.present
    loads, groups = report.loads, finding_groups(summary.findings(report))
    acute = [group for group in groups if group.acute]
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
        runs=run_names(runs),
        acute=acute,
        for_information=[group for group in groups if not group.acute],
        remedies=REMEDIES,
        address=_address,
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
        lead_section=case_report.case_section(case) if case else removed,
        first_sections=first,
        last_sections=[
            Section("rails", "Rails", list(rails.rail_maps(report))),
            Section("by-size", "By size", links.by_size(report)),
            *last,
        ],
        **page_assets(page_data(report, runs), scripts),
    )


def _address(one: summary.PlacedFinding) -> str:
    """Return where the page shows this finding on its plot."""
    gpu = {} if one.index is None else {"gpu": one.index}
    return "#" + urlencode({"node": plain(one.node), **gpu, "finding": one.finding.cause})
