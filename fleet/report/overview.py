"""The report on one screen: the verdict, what to do, the checks, a few figures, and where the rest is.

Each part can draft itself within a number of rows. The parts ask for rows in turn, the most important first,
and ask again while any are left.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from rich.console import Console

from fleet.analysis.verdicts import Report
from fleet.report import summary, what_to_do
from fleet.report.drain import drain_reasons
from fleet.report.drawing import Draft, Sheet
from fleet.report.finding_groups import finding_groups
from fleet.report.follow_up import FollowUp
from fleet.report.retest import retest_section
from fleet.report.tables import checks, delivered, fleet
from fleet.report.tables.gaps import missed
from fleet.sections import SIMULATED, Block, Paragraph, Plot, Section, Table
from fleet.studies.catalogue import study_sections
from fleet.text import counted, listed

# A screen has 60 rows. The last few are for what a command adds on standard error, such as "Wrote FILE".
ROWS = 56

LEFT_OUT_ROWS = 2  # kept free, to name the parts that got no room
SENTENCE_ROWS = 4  # of a note, or of the reason for a gap

# The plans `thermal` and `stagger` load the GPUs in turn, to learn how they heat each other.
HEAT_SCHEDULES = ("coded", "staggered")


@dataclass(eq=False)
class _Part:
    within: Callable[[int, Draft], Draft]  # fills an empty draft; a result that is too long is not used
    name: str = ""  # what the last part calls it if it got no room
    draft: Draft | None = None

    @property
    def rows(self) -> int:
        return self.draft.rows if self.draft else 0


def print_overview(
    report: Report, console: Console | None = None, after: FollowUp | None = None, read: Sequence[str] = ()
) -> None:
    """`read` has an import's sentences on its files."""
    sheet, report, after = Sheet(console), report.present, after or FollowUp()
    groups = finding_groups(summary.findings(report))
    acute = [group for group in groups if group.acute]
    nodes = {node.info.name: node.info for node in report.nodes}
    gaps = missed([row for row in report.results if row.trouble != "wrong-results"])
    remarks = [*report.notes, *(f"[{g.cause}] {g.message} {g.first.action}" for g in groups if not g.acute)]

    verdict = _Part(partial(_verdict, report))
    to_do = _Part(partial(what_to_do.within, groups=acute, nodes=nodes, after=after))
    checked = _section_part(Section("", "", [checks.tally(report.gpus, report.nodes)]), "the checks")
    not_measured = _sentences_part("Not measured", gaps, counted(len(gaps), "gap"))
    studies = [_section_part(section, f"'{section.title}'") for section in _studies(report)]
    figures = _section_part(Section("", "", [_figures(report)]), "the figures")
    notes = _sentences_part(
        "Notes", [Paragraph(one, tag="-") for one in remarks], counted(len(remarks), "note")
    )
    files = _sentences_part("Files", [Paragraph(sentence) for sentence in read], "the files")
    resume = _section_part(Section("", "To go on", after.resume), "the command that resumes")
    retest = retest_section(after.retest)
    again = _section_part(replace(retest, blocks=retest.blocks[:2]), "the command that retests")
    rest = _Part(partial(_rest, report, after, ()))
    parts = [verdict, to_do, checked, not_measured, *studies, figures, notes, files, resume, again, rest]

    def grow(rows: int, *growing: _Part) -> None:
        for part in growing:
            room = min(rows, ROWS - LEFT_OUT_ROWS - sum(other.rows for other in parts if other is not part))
            if room > part.rows and (draft := part.within(room, Draft(sheet.console))).rows <= room:
                part.draft = draft

    one_node = [figures] if len(report.nodes) == 1 else []
    grow(ROWS, verdict, rest)
    grow(14, to_do)
    grow(11, checked)
    grow(8, *studies[:1], *one_node)
    grow(26, to_do)
    grow(6, resume, again, not_measured)
    if any(group.severity == "fail" for group in acute):
        grow(ROWS, to_do)
    grow(8, *studies)
    grow(6, notes, files)
    grow(14, *studies, *one_node)
    grow(ROWS, to_do, checked, resume, again, not_measured, *studies, *one_node, notes, files)
    grow(14, figures)
    left_out = [part.name for part in parts if part.name and not part.rows]
    rest.draft = _rest(report, after, left_out, ROWS, Draft(sheet.console))
    for line in (line for part in parts if part.draft for line in part.draft.lines):
        sheet.put(line)


def _section_part(section: Section, name: str) -> _Part:
    return _Part(partial(_section, section), "" if section.empty else name)


def _sentences_part(title: str, sentences: Sequence[Paragraph], name: str) -> _Part:
    return _Part(partial(_sentences, title, sentences), name if sentences else "")


def _verdict(report: Report, rows: int, draft: Draft) -> Draft:
    draft.line(summary.headline(report), "bold", summary.verdict_word(report), most_rows=4)
    if report.source == "simulated":
        draft.line(SIMULATED, "bold magenta")
    draft.line(summary.hardware(report), "dim", most_rows=2)
    return draft


def _studies(report: Report) -> list[Section]:
    """Every run has something on heat and on the chassis. That is shown if the plan was made to find it."""
    if sections := study_sections(report, page=False, last=False):
        return sections
    in_turn = {row.workload for row in report.results if row.schedule in HEAT_SCHEDULES}
    heats = any(report.workloads[name].limit == "compute" for name in in_turn)
    return study_sections(report, page=False, last=True) if heats else []


def _figures(report: Report) -> Table:
    if (stragglers := fleet.stragglers(report)).rows:
        return stragglers
    if not report.loads:
        return fleet.readings(report)
    return replace(delivered.in_brief(report), note=fleet.widest_power_spread(report.variation).strip())


def _section(section: Section, rows: int, empty: Draft) -> Draft:
    """Draft the start of a section. The notes under its tables give way if another table then fits."""
    groups = _inseparable(section.blocks)
    bare = [
        [replace(one, note="") if isinstance(one, Table) and one.rows else one for one in g] for g in groups
    ]
    several = sum(isinstance(group[0], Table) for group in groups) > 1
    tries = (_start_of(section.title, own, rows, empty) for own in ([groups, bare] if several else [groups]))
    return max(tries, key=lambda one: one[0])[1]


def _start_of(title: str, groups: Sequence[Sequence[Block]], rows: int, empty: Draft) -> tuple[int, Draft]:
    """Return the number of tables that fit, and the draft. Only the first table is shortened."""
    tables, draft, fitting = 0, empty.copy(), empty
    if title:
        draft.heading(title)
    for blocks in groups:
        first = blocks[0]
        if isinstance(first, Paragraph) and first.style == "note" and not tables:
            continue
        longer = _fitted(first, draft, rows, not tables) if isinstance(first, Table) else _with(draft, blocks)
        if longer.rows > rows:
            break
        tables, draft, fitting = tables + isinstance(first, Table), longer, longer
    return tables, fitting


def _inseparable(blocks: Iterable[Block]) -> list[list[Block]]:
    """Keep each sentence with the commands or the output that follow it. Half of a list would mislead."""
    groups: list[list[Block]] = []
    for block in chain.from_iterable(one.tables if isinstance(one, Plot) else [one] for one in blocks):
        follows = isinstance(block, Paragraph) and block.style in ("command", "output")
        if follows and groups and isinstance(groups[-1][0], Paragraph):
            groups[-1].append(block)
        elif not isinstance(block, Table) or block.rows or block.note:
            groups.append([block])
    return groups


def _fitted(table: Table, draft: Draft, rows: int, cut: bool) -> Draft:
    """Add the table. If it is too long its note goes, and then with `cut` its last lines."""
    shown = min(len(table.rows), table.most_rows, rows)
    longer = _with(draft, [replace(table, most_rows=shown)])
    if longer.rows <= rows or not shown:
        return longer

    def first(lines: int) -> Draft:
        return _with(draft, [replace(table, note="", most_rows=lines)])

    if (longer := first(shown)).rows <= rows or not cut:
        return longer
    return first(max(1, bisect_right(range(1, shown), rows, key=lambda lines: first(lines).rows)))


def _with(draft: Draft, blocks: Iterable[Block]) -> Draft:
    longer = draft.copy()
    longer.blocks(*blocks)
    return longer


def _sentences(title: str, sentences: Sequence[Paragraph], rows: int, empty: Draft) -> Draft:
    """Draft as many as fit, and count the others."""
    draft = empty
    for shown, sentence in enumerate(sentences):
        longer, others = draft.copy(), len(sentences) - shown
        if not shown:
            longer.heading(title)
        longer.line(sentence.text, tag=sentence.tag, most_rows=min(SENTENCE_ROWS, max(rows - 3, 1)))
        if longer.rows + (others > 1) > rows:
            if shown:
                draft.line(f"... and {others:,} more, which --full shows.", "dim")
            break
        draft = longer
    return draft


def _rest(report: Report, after: FollowUp, left_out: Sequence[str], rows: int, draft: Draft) -> Draft:
    draft.heading("Where the rest is")
    if left_out:
        draft.line(f"There was no room for {listed(left_out, 8)}.", "dim", most_rows=LEFT_OUT_ROWS)
    if not after.report:
        draft.line("This run was not kept. Next time, --out keeps it and --full prints everything.")
        return draft
    options = {"Everything": "--full", "Charts": "--html report.html"}
    options |= {"Drain lines": "--drain"} if drain_reasons(report) else {}
    draft.blocks(
        *(
            Paragraph(f"{what + ':':13}{after.with_option(option)}", "command")
            for what, option in options.items()
        )
    )
    return draft
