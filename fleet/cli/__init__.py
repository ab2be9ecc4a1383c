"""The command line: one file for each command. Heavy imports stay inside the commands."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated

import typer

import fleet
from fleet.cli import (
    compare,
    demo,
    doctor,
    history,
    import_,
    node,
    plans,
    report,
    restore,
    run,
    streams,
    watch,
)
from fleet.cli.exits import Exit
from fleet.cli.help import CommandWithExamples, GroupWithExamples
from fleet.records.errors import FleetError, UsageError, explained
from fleet.store.each_node import use_all_cores
from fleet.workers.environment import with_originals

app = typer.Typer(
    cls=GroupWithExamples, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _with_literal_paths(command: Callable[..., None]) -> Callable[..., None]:
    """A `~` that the shell has left in a path is part of a name. `load_run` would take it for the home."""

    def literal(value: object) -> object:
        if isinstance(value, list):
            return list(map(literal, value))
        return value.absolute() if isinstance(value, Path) and str(value).startswith("~") else value

    @wraps(command)
    def call(**arguments: object) -> None:
        command(**{name: literal(value) for name, value in arguments.items()})

    return call


for _module in (demo, doctor, run, watch, report, compare, history, import_, plans, node, restore):
    app.command(_module.__name__.rpartition(".")[2].rstrip("_"), cls=CommandWithExamples)(
        _with_literal_paths(_module.command)
    )


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fleet {fleet.__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Load every GPU of a fleet at once, and learn which ones are off and why. Start with `fleet demo`."""


def main() -> None:
    # The analysis's matrices are tiny, and a thread for each core of a DGX only slows them down.
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        os.environ.update(with_originals({"OPENBLAS_NUM_THREADS": "1"}, os.environ))
    use_all_cores()
    streams.set_up()
    status = _run_command()
    if "ray" in sys.modules:
        # Ray's threads can still be waiting for a dead head, and would crash the interpreter's own exit.
        sys.stderr.flush()
        os._exit(status)
    gc.freeze()  # Python would search every object for garbage before it exits
    sys.exit(status)


def _run_command() -> int:
    try:
        try:
            app(prog_name="fleet")
        finally:
            sys.stdout.flush()
    except SystemExit as exit:
        # typer exits 1 when a reader such as `head` goes away, and 1 means that a GPU failed.
        return 128 + signal.SIGPIPE if isinstance(exit.__context__, BrokenPipeError) else int(exit.code or 0)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except Exception as error:
        if not (known := explained(error)):
            traceback.print_exc()
            known = FleetError("this is a fault in fleet itself. It says nothing about the hardware.")
        from fleet.text import plain

        print("fleet: " + "\n".join(map(plain, str(known).split("\n"))), file=sys.stderr)
        return Exit.USAGE if isinstance(known, UsageError) else Exit.OUR_FAULT
    return Exit.OK
