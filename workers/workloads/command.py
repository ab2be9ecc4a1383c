"""The site's own program, once for each GPU. The parts that run it are in `workers/command`."""

import os
import re
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path

from fleet.records.steps import Params
from fleet.records.workloads import WorkloadInfo
from fleet.workers.workloads.spec import Demand, Parsed, Workload

LONGEST_COMMAND = 16_000  # characters; every result holds a copy
LONGEST_NAME = 40

_EXAMPLE = "run: [python, train.py, --steps, 50]"


def _text(written: object) -> str:
    if isinstance(written, bool) or not isinstance(written, str | int | float | os.PathLike):
        raise ValueError("this must be text. Put it in quotes.")
    if re.search(r"[\0\ud800-\udfff]", str(written)):
        raise ValueError("it holds a null character, or a character that is not UTF-8.")
    return str(written)


def _command(written: object) -> str:
    """Return the words as one line, from which `shlex.split` gets them back unchanged."""
    if not isinstance(written, list | tuple):
        if len(_text(written).split()) > 1:
            raise ValueError(f"no shell splits this into words. Write a list, as in {_EXAMPLE}.")
        written = [written]
    words = []
    for number, word in enumerate(written, 1):
        try:
            words.append(_text(word))
        except ValueError as error:
            raise ValueError(f"word {number}: {error}") from None
    if not words or not words[0]:
        raise ValueError(f"no program is named. Write it like {_EXAMPLE}.")
    if len(line := shlex.join(words)) > LONGEST_COMMAND:
        raise ValueError(f"over the limit of {LONGEST_COMMAND:,} characters. Put it into a script.")
    return line


def _pattern(written: object) -> str:
    try:
        groups = re.compile(text := _text(written)).groups
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"this is not a regular expression: {error}.") from None
    if groups != 1:
        raise ValueError(
            f"the pattern has {groups} groups. Put one pair of parentheses around the part to read, as in "
            r"'tokens/s: (\S+)', and write any other pair as (?:...)."
        )
    return text


def _unit(written: object) -> str:
    text = _text(written).strip()
    if not (0 < len(text) <= LONGEST_NAME and text.isprintable()):
        raise ValueError(f"write 1 to {LONGEST_NAME} printable characters, such as tokens/s.")
    if text.lower() in ("s", "ms", "us", "min") or re.match(r"(?i)(m?s|sec\w*)/", text):
        raise ValueError(f"'{text}' is a time. The value must be a rate, of which more is better.")
    return text


def _name(written: object) -> str:
    if not re.fullmatch(rf"[\w.-]{{1,{LONGEST_NAME}}}", text := _text(written)):
        raise ValueError(f"write one word of at most {LONGEST_NAME} letters, digits, dots and dashes.")
    return text.lower().replace("_", "-")  # as the name of a floor is read


def _directory(written: object) -> str:
    if not (text := _text(written)):
        raise ValueError("a value is missing.")
    return str(Path(os.path.expanduser(text)).absolute())  # noqa: PTH111


def _complete(params: Params, given: Collection[str]) -> Params:
    if "run" not in params:
        raise ValueError(f"the key 'run' is missing. Write it like {_EXAMPLE}.")
    if "unit" in params and "value" not in params:
        raise ValueError("unit only goes with 'value', the pattern that finds the rate in the output.")
    return {**params, "directory": params.get("directory") or _directory(".")}


def with_directory(phase: Mapping[str, object]) -> dict[str, object]:
    """Return a valid phase as the plan has it, but with a command's directory as an absolute path."""
    if "run" not in phase:
        return dict(phase)
    given = phase.get("directory", ".")
    paths = list(map(_directory, given)) if isinstance(given, list | tuple) else _directory(given)
    return {**phase, "directory": paths}


COMMAND = Workload(
    name="command",
    summary="the site's own program, once for each GPU",
    info=WorkloadInfo(kind="command", external=True, study="commands"),
    parameters=(
        Parsed("name", _name),
        Parsed("run", _command),
        Parsed("value", _pattern),
        Parsed("unit", _unit),
        Parsed("checksum", _pattern),
        Parsed("directory", _directory),
    ),
    complete=_complete,
    metric="value",
    # Without a pattern for its rate, the time that it took is shown.
    unit=lambda params: str(params.get("unit", "1/s" if "value" in params else "s")),
    demand=lambda params: Demand("tensor", "fp16"),
    # A program's own clock goes on while it is paused between two windows.
    judges=lambda task: "value" in task.params and len(task.windows) == 1,
    build=None,
)
