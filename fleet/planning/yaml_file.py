"""Reads a YAML file that a person wrote. It limits the size, and keeps the line of every value.

Scalars stay text for the models to interpret, because YAML would read `1:30` as 90 and `no` as false.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from fleet.records.errors import UsageError

LARGEST_BYTES = 1_000_000
MOST_VALUES = 300_000  # with aliases written out; 10,000 phases hold about a third of that
DEEPEST = 12

# The keys of a phase in whose quoted values a space at either end counts.
_VERBATIM = (("run",), ("value",), ("checksum",))

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class YamlFile:
    name: str
    data: Any
    lines: Mapping[KeyPath, int] = field(default_factory=dict)

    def error(self, place: KeyPath, problem: str) -> UsageError:
        """Return an error with its location: `plan.yaml, line 7 (phase 2, dtype): ...`."""
        enclosing = (place[:depth] for depth in range(len(place), 0, -1))
        line = next((self.lines[p] for p in enclosing if p in self.lines), None)
        words = [key for key in place if isinstance(key, str)]
        if len(place) > 1 and place[0] == "phases" and isinstance(place[1], int):
            words[0] = f"phase {place[1] + 1}"
        where = self.name + (f", line {line}" if line else "") + (f" ({', '.join(words)})" if words else "")
        return UsageError(f"{where}: {problem}")


def read_yaml(path: Path) -> YamlFile:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_BYTES + 1)
        if len(content) > LARGEST_BYTES:
            raise UsageError(f"{path} is over the limit of 1 MB.")
        return _YamlReader(str(path), content.decode("utf-8-sig")).read()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


class _YamlReader:
    """Builds the data from the parser's events, so that a limit is enforced before memory is used up."""

    def __init__(self, name: str, text: str) -> None:
        self._name = name
        self._text = text.replace("\N{NO-BREAK SPACE}", " ")  # text copied from a web page has these
        self._events: Iterator[Any] = yaml.parse(self._text, Loader=yaml.CSafeLoader)
        self._lines: dict[KeyPath, int] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0

    def read(self) -> YamlFile:
        try:
            starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
            found = [data for _ in starts if (data := self._value(next(self._events), ())) is not None]
        except yaml.MarkedYAMLError as error:
            number = error.problem_mark.line if error.problem_mark else 0
            tabs = "\t" in "".join(self._text.splitlines()[number : number + 1])
            problem = "YAML allows no tabs here. Use spaces" if tabs else f"not valid YAML: {error.problem}"
            raise UsageError(f"{self._name}, line {number + 1}: {problem}.") from None
        except yaml.YAMLError as error:
            raise UsageError(f"{self._name} is not YAML: {str(error).splitlines()[0]}.") from None
        if len(found) != 1:
            problem = "holds several documents. Remove the '---' between them" if found else "is empty"
            raise UsageError(f"{self._name} {problem}.")
        return YamlFile(self._name, found[0], self._lines)

    def _error(self, event: Any, problem: str) -> UsageError:
        return UsageError(f"{self._name}, line {event.start_mark.line + 1}: {problem}")

    def _value(self, event: Any, place: KeyPath) -> Any:
        before = self._values
        if len(place) > DEEPEST:
            raise self._error(event, f"nested more than {DEEPEST} deep.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"the alias *{event.anchor} names no finished anchor above it.")
            value, size = self._anchors[event.anchor]
            self._count(event, size)
            return value
        self._count(event, 1)
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(place)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                self._lines[*place, len(value)] = item.start_mark.line + 1
                value.append(self._value(item, (*place, len(value))))
        elif event.style and place[2:3] in _VERBATIM:
            value = event.value
        else:
            value = event.value.strip() if event.style or event.value not in ("", "~", "null") else None
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _count(self, event: Any, size: int) -> None:
        self._values += size
        if self._values > MOST_VALUES:
            raise self._error(event, f"over the limit of {MOST_VALUES:,} values, with aliases written out.")

    def _mapping(self, place: KeyPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            line = event.start_mark.line + 1
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be a word.")
            key = event.value.strip().lower().replace("-", "_")
            if key in own:
                first = self._lines[*place, key]
                raise self._error(event, f"the key '{key}' is repeated; it is first on line {first}.")
            self._lines[*place, key] = line
            own[key] = self._value(next(self._events), (*place, key))
        merged = own.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise self._error(event, "'<<' takes an alias of keys and values.")
            own |= {key: value for key, value in base.items() if key not in own}
        return own
