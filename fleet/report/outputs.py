"""Write the report in the formats that were asked for. Only one goes to standard output."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from fleet.analysis.verdicts import Report
from fleet.grouping import grouped
from fleet.report import files
from fleet.report.case import GpuCase, started_s
from fleet.report.case_report import print_case
from fleet.report.csv_report import to_csv
from fleet.report.drain import doubtful_names, drain_lines, drain_reasons, undrain_lines
from fleet.report.follow_up import FollowUp
from fleet.report.json_report import to_json
from fleet.report.overview import print_overview
from fleet.report.page.html import to_html
from fleet.report.prometheus import to_prometheus
from fleet.report.repairs import EarlierFailure
from fleet.report.summary import headline, source_word
from fleet.report.terminal import print_report
from fleet.store.reader import Run
from fleet.text import listed, plain

POD_NAME = "the imported data may give a pod's name, and not the node's"


def write_files(
    report: Report,
    runs: Sequence[Run],
    case: GpuCase | None,
    *,
    html: Path | None,
    csv: Path | None,
    prometheus: Path | None,
) -> None:
    if csv:
        write(csv, to_csv(report))
    if prometheus:
        write(prometheus, to_prometheus(report, max(map(started_s, runs))))
    if html:
        write(html, to_html(report, runs, case))


def show(report: Report, case: GpuCase | None, after: FollowUp, *, as_json: bool, full: bool) -> None:
    if as_json:
        print(to_json(report, case, retest=after.retest), flush=True)
    elif case:
        print_case(case, full=full)
    else:
        (print_report if full else print_overview)(report, after=after)


def show_drain(report: Report, scheduler: str) -> None:
    lines = drain_lines(report, scheduler)
    _show_lines(report, lines, "drain", dict.fromkeys(drain_reasons(report)))


def show_undrain(report: Report, failures: Sequence[EarlierFailure], scheduler: str) -> None:
    held_back = {one.node.info.name: one.held_back for one in failures}
    lines = undrain_lines(report, (node for node, why in held_back.items() if not why), scheduler)
    _show_lines(report, lines, "put back", held_back)
    if not failures:
        print(
            "No node failed before the latest of these runs. Name the run that failed too.", file=sys.stderr
        )


def _show_lines(report: Report, lines: Sequence[str], verb: str, held_back: Mapping[str, str | None]) -> None:
    """`held_back` has every node in question, with the reason if it gets no line."""
    sys.stdout.writelines(f"{line}\n" for line in lines)
    doubtful = doubtful_names(report)
    reasons = {node: why or (POD_NAME if node in doubtful else None) for node, why in held_back.items()}
    outcome = "Nothing was run." if lines or reasons else f"There is no node to {verb}."
    print(plain(f"{headline(report)} ({source_word(report)}) {outcome}"), file=sys.stderr)
    for why, nodes in grouped(filter(reasons.get, reasons), reasons.get).items():
        print(plain(f"No line for {listed(nodes, 24)}: {why}."), file=sys.stderr)


def write(path: Path, text: str) -> None:
    files.write(path, text)
    print(f"Wrote {plain(str(path))}", file=sys.stderr)
