"""Parse a command line as `fleet` does, without running it."""

from functools import cache

import typer

from fleet.cli import app


@cache
def commands():
    return typer.main.get_command(app).commands


def parse(words):
    """Return the arguments by name, or raise the error that a user would get."""
    try:
        return commands()[words[0]].make_context(words[0], list(words[1:])).params
    except Exception as error:
        raise AssertionError(f"fleet {' '.join(words)}: {error!r}") from None
