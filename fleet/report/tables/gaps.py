"""The loads that gave no figure, and why."""

from collections.abc import Iterable, Sequence

from fleet.analysis.figures.loads import label
from fleet.grouping import grouped
from fleet.records.results import Measurement
from fleet.sections import Paragraph, Section, Table, bullets, table
from fleet.text import listed, places

_COLUMNS = ("", "loads", "where", "reason")
_SENTENCE = "{loads} on {where}: {reason}"


def missed(results: Sequence[Measurement]) -> list[Paragraph]:
    """Return the errors and skips as sentences for the terminal."""
    return [Paragraph(_SENTENCE.format_map(gap), tag=gap[""]) for gap in _gaps(results, "error", "skipped")]


def gap_sections(title: str, results: Sequence[Measurement]) -> list[Section]:
    """Return the errors and skips, and then the loads that do not apply."""
    not_applicable = [_SENTENCE.format_map(gap) for gap in _gaps(results, "not-applicable")]
    return [
        Section("", title, missed(results)),
        bullets("Not applicable", not_applicable, len(not_applicable)),
    ]


def gap_table(title: str, results: Sequence[Measurement], *statuses: str) -> Table:
    return table(title, _gaps(results, *statuses), _COLUMNS)


def _gaps(results: Sequence[Measurement], *statuses: str) -> Iterable[dict[str, str]]:
    """Yield a row for each reason and set of GPUs, so that no GPU is named for a load that it did run."""
    for status in statuses:
        rows = (row for row in results if row.status == status and row.primary)
        for reason, own in grouped(rows, lambda row: row.reason or row.trouble or "no reason given").items():
            for alike in grouped(grouped(own, label).values(), lambda load: frozenset(_gpus(load))).values():
                loads, where = listed(label(load[0]) for load in alike), places(_gpus(alike[0]))
                yield {"": status.upper(), "loads": loads, "where": where, "reason": reason}


def _gpus(rows: Iterable[Measurement]) -> list[tuple[str, int | None]]:
    return [(row.node, row.index) for row in rows]
