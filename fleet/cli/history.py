"""`fleet history`"""

import gc
from pathlib import Path
from typing import Annotated

import typer

from fleet.cli import flags
from fleet.cli.exits import Exit


def command(
    folders: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Runs of one fleet, in any order.")],
    as_json: flags.Json = False,
    html: Annotated[
        Path | None,
        typer.Option("--html", metavar="FILE", help="Write one page with plots.", readable=False),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning.")] = False,
) -> None:
    """Follow each GPU and node over time, and find drift and steps against its own past."""
    from fleet.documents import to_json
    from fleet.report import files
    from fleet.report.drawing import Sheet
    from fleet.store.reader import load_run
    from fleet.studies.history.analysis import history_of
    from fleet.studies.history.tables import history_sections

    runs = list({run.path.resolve(): run for run in map(load_run, folders)}.values())
    files.check_targets(filter(None, [html]), folders)
    gc.set_threshold(200_000)  # nearly all of the objects stay alive
    history = history_of(runs)
    if html:
        from fleet.studies.history.page import history_html

        files.write(html, history_html(history))
    if as_json:
        print(to_json(history))
    else:
        Sheet(None).sections(history_sections(history))
    warns = any(finding.severity == "warn" for finding in history.findings)
    raise typer.Exit(Exit.FAILED if strict and warns else Exit.OK)
