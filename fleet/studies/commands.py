"""The site's own programs: what was run, and the end of what each copy printed."""

from collections.abc import Iterator, Sequence

from fleet.analysis.figures.commands import command_trials
from fleet.analysis.figures.loads import label
from fleet.analysis.fleet_figures import FleetFigures
from fleet.analysis.verdicts import Report
from fleet.documents import document_of
from fleet.grouping import grouped
from fleet.records.results import Measurement
from fleet.sections import Paragraph, Section
from fleet.studies.study import Study
from fleet.text import counted, places

# The most outputs of one command that are shown, by whether it is for the page. The JSON has all of them.
MOST_OUTPUTS = {False: 3, True: 64}
TERMINAL_LINES = 8

ATTEMPT = document_of(
    "CommandAttempt",
    Measurement,
    "step attempt node index uuid params status reason value unit checksum output",
)
_DOCUMENT = list[ATTEMPT] | None  # type: ignore[valid-type]


def _attempts(fleet: FleetFigures) -> list[Measurement] | None:
    """Return every attempt. The report's results hold only the last, which may hide an earlier failure."""
    rows = [row for trial in command_trials(fleet.all_trials) for row in trial.attempts]
    return [row for row in rows if row.output or row.status in ("ok", "error")] or None


def _sections(report: Report, page: bool) -> Iterator[Section]:
    flagged = {gpu.info.place for gpu in report.gpus if gpu.verdict in ("warn", "fail")}
    by_command = grouped(report.studies["commands"] or (), lambda row: (label(row), *row.params.items()))
    blocks: list[Paragraph] = []
    for (name, *_), rows in by_command.items():
        blocks.append(Paragraph(f"{name}, in {rows[0].params['directory']}:", "strong"))
        blocks.append(Paragraph(str(rows[0].params["run"]), "command"))
        rows.sort(key=lambda row: (row.status != "error", (row.node, row.index) not in flagged))
        blocks += _outputs([row for row in rows if row.output], page)
    yield Section("commands", "Commands", blocks)


def _outputs(rows: Sequence[Measurement], page: bool) -> Iterator[Paragraph]:
    """Yield each different output once. The terminal shows only one of those that ended well."""
    alike = list(grouped(rows, lambda row: (row.output, row.trouble and row.reason)).values())
    failed = sum(own[0].status == "error" for own in alike)
    shown = alike[: min(MOST_OUTPUTS[page], len(alike) if page else failed + 1)]
    for own in shown:
        where, first = places((row.node, row.index) for row in own), own[0]
        again = f", attempt {first.attempt}" if len(own) == 1 and first.attempt > 1 else ""
        why = f": {first.reason}" if first.trouble else ""
        yield Paragraph(f"The end of its output on {where}{again}{why}.")
        lines = (first.output or "").split("\n")
        yield Paragraph("\n".join(lines if page else lines[-TERMINAL_LINES:]), "output")
    if rest := len(alike) - len(shown):
        yield Paragraph(f"--json has {counted(rest, 'other output')} too.", "note")


COMMANDS = Study(name="commands", analyse=_attempts, document=_DOCUMENT, sections=_sections)
