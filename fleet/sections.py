"""The parts of a report as plain text and data. The terminal and the page both draw them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from fleet.text import MISSING, plain

# The terminal shows this many rows of a table, or of a list of GPUs or nodes. The page shows all.
TABLE_ROWS = 60
LIST_ROWS = 16

SIMULATED = "SIMULATED: no figure here comes from real hardware."

Row = Mapping[str, str | int | None]  # cells by column title


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    words: tuple[str, ...]  # the columns that are set to the left and wrap; the others hold figures
    note: str = ""
    most_rows: int = TABLE_ROWS


@dataclass(frozen=True, slots=True)
class Paragraph:
    text: str
    # A command is never wrapped. A program's output keeps its lines.
    style: Literal["plain", "strong", "note", "warning", "command", "output"] = "plain"
    tag: str = ""  # a word or a dash before it


@dataclass(frozen=True, slots=True)
class Plot:
    """One or more plots on the page, with their tables. The terminal shows only the tables."""

    title: str
    draw: tuple[str, ...]  # names in the page script's PLOTS, each called with an element and `data`
    data: object
    tables: Sequence[Table] = ()
    note: str = ""
    folded: bool = False  # the tables are collapsed under the plots, instead of standing beside them


Block = Table | Paragraph | Plot


@dataclass(frozen=True, slots=True)
class Section:
    id: str  # its anchor on the page
    title: str
    blocks: Sequence[Block]

    @property
    def empty(self) -> bool:
        return all(isinstance(block, Table) and not (block.rows or block.note) for block in self.blocks)


def table(
    title: str, rows: Iterable[Row], words: Iterable[str] = (), note: str = "", most_rows: int = TABLE_ROWS
) -> Table:
    """Build a table. A cell that is None shows as a dash, and a column without any content is left out."""
    records = list(rows)
    columns = {
        name: [MISSING if (cell := row.get(name)) is None else str(cell) for row in records]
        for name in dict.fromkeys(chain.from_iterable(records))
    }
    names = [name for name, own in columns.items() if not {"", MISSING}.issuperset(own)]
    shown = (
        own if "".join(own).isprintable() else map(plain, own) for own in map(columns.__getitem__, names)
    )
    cells = tuple(zip(*shown, strict=True)) if names else ((),) * len(records)
    return Table(plain(title), tuple(map(plain, names)), cells, tuple(words), plain(note), most_rows)


def shortened(lines: Sequence[Paragraph], most: int = LIST_ROWS) -> list[Paragraph]:
    rest = [Paragraph(f"... and {len(lines) - most:,} more, which --json shows.", "note")]
    return [*lines[:most], *(rest if len(lines) > most else [])]


def bullets(title: str, lines: Iterable[str], most: int = LIST_ROWS) -> Section:
    return Section("", title, shortened([Paragraph(line, tag="-") for line in lines], most))
