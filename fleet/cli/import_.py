"""`fleet import`"""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from fleet.cli import flags


def _option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


class _ProgressLines:
    """Says on standard error how far the reading of a server is, at each tenth of it."""

    def __init__(self) -> None:
        self._tenths = -1

    def __call__(self, done: float, sentence: str) -> None:
        from fleet.text import plain

        if sentence:
            print(plain(sentence), file=sys.stderr, flush=True)
        elif (tenths := int(round(done, 6) * 10)) > self._tenths:
            self._tenths = tenths
            print(f"Reading the server: {done:.0%}", file=sys.stderr, flush=True)


def command(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="nvidia-smi's CSV, dmon or -q, a kernel log, a bug report, gpu-burn's output, SuperBench's"
            " JSON Lines, dcgm-exporter's metrics, dcgmi dmon or any table. Files may be gzipped. Or the"
            " address of a Prometheus server, whose token is read from FLEET_PROMETHEUS_TOKEN.",
        ),
    ],
    out: Annotated[Path, _option("--out", "RUN", "The run folder to make.")],
    since: Annotated[
        str | None,
        _option("--since", "TIME", "Leave out what is earlier: 24h, 7d or '2026-03-06 10:40' (UTC)."),
    ] = None,
    until: Annotated[str | None, _option("--until", "TIME", "Leave out what is later.")] = None,
    columns: Annotated[
        str | None, _option("--columns", "LIST", "The --query-gpu list of a file with no header.")
    ] = None,
    maps: Annotated[
        list[str] | None,
        _option(
            "--map",
            "ROLE=COLUMN",
            "A column's role: time, node, gpu, model, power, temp, clock, util, throttle, limit, "
            "default_limit, max_clock, replays, pcie_gen or value.",
        ),
    ] = None,
    lower_is_better: Annotated[bool, typer.Option("--lower-is-better", help="The value is a time.")] = False,
    nodes: Annotated[
        list[str] | None,
        _option("--node", "NAME", "The node for files that name none. Give one for all, or one for each."),
    ] = None,
    date_order: Annotated[
        str | None, _option("--date-order", "dmy|mdy|ymd", "The order in a date such as 06/10/2026.")
    ] = None,
    decimal: Annotated[
        str | None, _option("--decimal", "point|comma", "The decimal mark in a number such as 1,234.")
    ] = None,
    plan: flags.Plan = None,
    full: flags.Full = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON document and nothing else.")
    ] = False,
) -> None:
    """Make a run folder from other tools' files, and give the verdict. Exits 0 whatever the verdict."""
    from fleet.importers.options import ImportOptions
    from fleet.planning.loading import load_criteria

    options = ImportOptions(
        columns=columns,
        maps=maps or (),
        nodes=nodes or (),
        lower_is_better=lower_is_better,
        date_order=date_order,
        decimal=decimal,
        since=since,
        until=until,
    )
    criteria = load_criteria(plan)

    from fleet import analyse
    from fleet.importers.dcgm import answers, scrape, server
    from fleet.importers.dcgm.connection import is_address
    from fleet.importers.dumps.dump import KINDS
    from fleet.importers.importing import import_files
    from fleet.report.follow_up import FollowUp, report_command
    from fleet.report.json_report import to_json
    from fleet.report.overview import print_overview
    from fleet.report.terminal import print_report
    from fleet.store.reader import load_run
    from fleet.text import counted, listed

    paths = [text if is_address(text) else Path(text) for text in files]
    summaries = import_files(paths, out, options, criteria, _ProgressLines())
    if as_json:
        print(to_json(analyse(load_run(out)), files=summaries))
        return
    read = [f"Stored in {out}."]
    shown: set[tuple[str, ...]] = {()}
    for one in summaries:
        unread = f"; {one.unreadable:,} could not be read (see the notes)" if one.unreadable else ""
        of_samples = one.kind in (answers.KIND, scrape.KIND, server.KIND)
        rows = counted(one.rows, "line" if one.kind.startswith(KINDS) else "sample" if of_samples else "row")
        read.append(f"Read {one.path}: {one.kind}, {rows}{unread}.")
        if one.unused_columns not in shown:
            shown.add(one.unused_columns)
            what = "Metrics" if one.kind.startswith(("dcgm", "Prometheus")) else "Columns"
            read.append(f"{what} not used: {listed(one.unused_columns, 12)}.")
    after = FollowUp(report=report_command([out]))
    (print_report if full else print_overview)(analyse(load_run(out)), after=after, read=read)
