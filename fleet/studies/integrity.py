"""A plan that only looks for wrong results: how many GPUs each of its loads found right."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fleet.analysis.figures.loads import label
from fleet.analysis.verdicts import Report
from fleet.grouping import grouped
from fleet.records.results import Measurement
from fleet.sections import Row, Section, table
from fleet.studies.study import Study


def _sections(report: Report, page: bool) -> Iterator[Section]:
    loads = [info for info in report.workloads.values() if info.limit != "none" or info.tests_results]
    if not all(info.tests_results for info in loads):
        return  # in any other plan, the check `results` says enough
    rows = (row for row in report.results if row.primary and report.workloads[row.workload].tests_results)
    lines = (_line(name, own) for name, own in grouped(rows, label).items())
    yield Section("integrity", "Integrity", [table("GPUs by their results under each load", lines, ["load"])])


def _line(name: str, rows: Sequence[Measurement]) -> Row:
    outcomes = Counter(map(_outcome, grouped(rows, lambda row: (row.node, row.index)).values()))
    return {"load": name, **{outcome: outcomes[outcome] for outcome in ("right", "wrong", "no result")}}


def _outcome(rows: Sequence[Measurement]) -> str:
    if any(row.trouble == "wrong-results" for row in rows):
        return "wrong"
    return "right" if all(row.status == "ok" for row in rows) else "no result"


INTEGRITY = Study(name="integrity", sections=_sections)
