"""What `run`, `demo` and `watch` share: the dashboard while they work, and the verdict afterwards."""

import sys
from collections.abc import Callable
from pathlib import Path

import typer

import fleet
from fleet.cli.exits import exit_code
from fleet.controller.signals import Signals
from fleet.dashboard.show import show
from fleet.records.live import Observer


def with_dashboard(work: Callable[[Observer, Signals], None]) -> int | None:
    """Do the work under the dashboard. Return the signal that stopped it, if one did."""
    with Signals() as signals, show() as observer:
        work(observer, signals)
    return signals.received


def give_verdict(
    folder: Path,
    *,
    as_json: bool,
    full: bool,
    strict: bool,
    stopped_by: int | None,
    kept: bool = True,
    address: str | None = None,
) -> int:
    """Print the report, and return the exit code."""
    from fleet.report.follow_up import FollowUp, follow_up, report_command
    from fleet.report.overview import print_overview
    from fleet.report.retest import path_word
    from fleet.report.terminal import print_report
    from fleet.store.layout import Layout

    if stopped_by and not Layout(folder).header.exists():
        print("Stopped before anything was measured.", file=sys.stderr)
        raise typer.Exit(128 + stopped_by)
    run = fleet.load_run(folder)
    report = fleet.analyse(run)
    after = follow_up(report, [run], report_command([folder]), address) if kept else FollowUp()
    if as_json:
        from fleet.report.json_report import to_json

        print(to_json(report, retest=after.retest), flush=True)
    else:
        (print_report if full else print_overview)(report, after=after)
    if kept:
        charts = f" For charts: {after.report} --html report.html" if as_json or full else ""
        print(f"\nThe run is in {path_word(folder)}.{charts}", file=sys.stderr)
    return 128 + stopped_by if stopped_by else exit_code(report, strict)
