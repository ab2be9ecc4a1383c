"""The whole report in a terminal, for `--full`: the verdict and what to do, and then the evidence."""

from collections.abc import Iterator, Sequence

from rich.console import Console

from fleet.analysis.verdicts import Report
from fleet.grouping import grouped
from fleet.report import summary
from fleet.report.drawing import Sheet
from fleet.report.finding_groups import finding_groups
from fleet.report.follow_up import FollowUp
from fleet.report.retest import retest_section
from fleet.report.summary import PlacedFinding
from fleet.report.tables import checks, delivered, fleet, links
from fleet.report.tables.gaps import gap_sections
from fleet.report.tables.replaced import removed_section
from fleet.report.what_to_do import TITLE, print_findings
from fleet.sections import SIMULATED, Block, Paragraph, Section, bullets
from fleet.studies.catalogue import study_sections
from fleet.text import counted, listed, places

# Beyond these, the GPUs' figures are summed up. The page, the CSV and the JSON have each of them.
GPU_LINES_IN_FULL = 160  # 16 GPUs under 10 loads
GPUS_SIDE_BY_SIDE = 16


def print_report(
    report: Report, console: Console | None = None, after: FollowUp | None = None, read: Sequence[str] = ()
) -> None:
    """`read` has an import's sentences on its files."""
    sheet, removed, report = Sheet(console, every_row=True), removed_section(report), report.present
    findings, after = summary.findings(report), after or FollowUp()
    groups, nodes = finding_groups(findings), {node.info.name: node.info for node in report.nodes}
    _verdict(sheet, report)
    sheet.line(summary.hardware(report), "dim")
    print_findings(sheet, TITLE, [one for one in groups if one.severity != "info"], nodes, after)
    sheet.blocks(fleet.suspects(report), checks.matrix(report.gpus, report.nodes))
    sheet.sections([removed])
    not_wrong = [row for row in report.results if row.trouble != "wrong-results"]
    sheet.sections(gap_sections("Not measured", not_wrong))
    sheet.blocks(fleet.stragglers(report))
    sheet.sections([*study_sections(report, page=False, last=False), _delivered(report)])
    sheet.blocks(*_links(report, sheet.console.width), *links.by_size(report)[:6], *fleet.variation(report))
    sheet.blocks(fleet.node_ranking(report))
    sheet.sections(study_sections(report, page=False, last=True))
    print_findings(sheet, "For information", [one for one in groups if one.severity == "info"], nodes, after)
    files = Section("", "Files", [Paragraph(sentence) for sentence in read])
    notes = bullets("Notes", report.notes, len(report.notes))
    sheet.sections([notes, files, Section("", "To go on", after.resume), retest_section(after.retest)])
    sheet.blank()
    _recap(sheet, findings)
    _verdict(sheet, report)  # again, since the first has scrolled away by now


def _recap(sheet: Sheet, findings: Sequence[PlacedFinding]) -> None:
    serious = (one for one in findings if one.finding.severity != "info")
    for severity, own in grouped(serious, lambda one: one.finding.severity).items():
        causes = [
            f"{cause} ({places(((one.node, one.index) for one in alike), 3)})"
            for cause, alike in grouped(own, lambda one: one.finding.cause).items()
        ]
        sheet.line(f"{listed(causes, 6)}.", tag=severity.upper())


def _verdict(sheet: Sheet, report: Report) -> None:
    sheet.line(summary.headline(report), "bold", tag=summary.verdict_word(report))
    if report.source == "simulated":
        sheet.line(SIMULATED, "bold magenta")


def _delivered(report: Report) -> Section:
    if not (loads := report.loads):
        return Section("", "", [fleet.readings(report)])
    gpus = len({(row.node, row.index) for load in loads for row in load.rows})
    blocks: list[Block] = []
    if gpus > 1 and sum(len(load.rows) for load in loads) <= GPU_LINES_IN_FULL:
        mixed = len({load.model for load in loads}) > 1
        blocks += (delivered.each_gpu(load, mixed) for load in loads)
    else:
        blocks += delivered.each_load(loads)
        if gpus > 1:
            many = gpus > GPUS_SIDE_BY_SIDE
            blocks += [delivered.slowest(report)] if many else delivered.side_by_side(loads, per_table=8)
            blocks.append(Paragraph("--html, --csv and --json have every figure of every GPU.", "note"))
    if legend := delivered.legend(loads):
        blocks.append(Paragraph(legend, "note"))
    return Section("", "What each GPU delivered", blocks)


def _links(report: Report, width: int) -> Iterator[Block]:
    by_node = grouped(links.peer_matrices(report), lambda matrix: matrix.node)

    def slowest_pair(node: str) -> float:
        return min(value or 0 for value in by_node[node][0].values.values())

    for matrix in by_node[min(by_node, key=slowest_pair)][:3] if by_node else []:
        yield from links.peer_tables(matrix, 16 if width >= 110 else 8)
    if len(by_node) > 1:
        others = counted(len(by_node) - 1, "other node")
        yield Paragraph(f"This node has the slowest pair. --html shows {others} too.", "note")
