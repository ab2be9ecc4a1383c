"""Print a report's parts with rich. Everything goes through `Text`, so that no name is read as markup."""

import copy
import re
from collections.abc import Iterable, Iterator

import rich.table
from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from fleet.sections import Block, Plot, Section, Table
from fleet.text import counted, plain

STYLES = {
    **dict.fromkeys(["FAIL", "WRONG", "ERROR"], "bold red"),
    **dict.fromkeys(["INCOMPLETE", "UNTESTED", "SKIPPED", "BUSY"], "bold magenta"),
    "WARN": "bold yellow",
    "PASS": "bold green",
    "INFO": "cyan",
}
_PARAGRAPH_STYLES = {"plain": "", "strong": "bold", "note": "dim", "warning": "bold magenta"}

# A paragraph wider than this is hard to follow, however wide the window.
PROSE_COLUMNS = 110

# Names wrap down to this width. If the window is still too narrow, the table runs over its edge.
LEAST_WORD_COLUMNS = 14

# A command within a sentence. It is never broken over two lines, since it could then not be pasted.
COMMAND = re.compile(
    r"`(?:fleet|srun) [^`]*`"
    r"|nvidia-smi(?: -i (?:'[^']*'|\"'\"|[^\s'])+| -[a-z-]+(?: (?:\d+|[A-Z]+(?:,[A-Z]+)*)\b)?)+"
)
_WORD = re.compile(rf"(?P<command>\(?(?:{COMMAND.pattern})\S*\s*)|\s*\S+\s*")
_CUT = " ..."


def wrapped(text: str, width: int) -> Iterator[str]:
    """Break text between words. Only a line that holds a command may be wider than `width`."""
    line = ""
    for match in _WORD.finditer(text):
        word = match[0]
        if line and cell_len(line + word.rstrip()) > width:
            yield line.rstrip()
            line = ""
        if not match["command"] and cell_len(word.rstrip()) > width:
            *whole, last = chop_cells(word.rstrip(), width)
            yield from whole
            word = f"{last} "
        line += word
    yield line.rstrip()


class Sheet:
    """Prints paragraphs, tables and sections to a console. With `every_row`, no table is shortened."""

    more_rows = "which --html or --json shows"

    def __init__(self, console: Console | None, every_row: bool = False) -> None:
        self.console = console or Console()
        self._every_row = every_row

    def put(self, line: Text) -> None:
        self.console.print(line, soft_wrap=True)

    def blank(self) -> None:
        self.put(Text())

    def rows_of(self, columns: int) -> int:
        """Return how many rows of the window a line of this width takes."""
        return max(1, -(-columns // self.console.width))

    def line(self, text: str, style: str = "", tag: str = "", indent: int = 0, most_rows: int = 0) -> None:
        """Print a paragraph, indented behind its tag. If it has over `most_rows` rows, it ends in dots."""
        indent = max(indent, len(tag) + 2 if tag else 0)
        width = max(min(self.console.width, PROSE_COLUMNS) - indent, 10)
        parts, rows = list[str](), 0
        for part in wrapped(plain(text), width):
            rows += self.rows_of(indent + cell_len(part))
            if most_rows and rows > most_rows:
                last = parts.pop() if parts else ""
                fitting = next(wrapped(last, width - len(_CUT)))
                parts.append(((fitting if cell_len(fitting + _CUT) <= width else "") + _CUT).lstrip())
                break
            parts.append(part)
        for number, part in enumerate(parts):
            lead = Text("" if number else tag, STYLES.get(tag, "bold"))
            self.put(Text.assemble(lead, " " * (indent - len(lead)), (part, style)))

    def heading(self, title: str) -> None:
        self.blank()
        self.line(title, "bold underline")

    def sections(self, sections: Iterable[Section]) -> None:
        for section in (section for section in sections if not section.empty):
            if section.title:
                self.heading(section.title)
            self.blocks(*section.blocks)

    def blocks(self, *blocks: Block) -> None:
        for block in blocks:
            if isinstance(block, Plot):
                self.blocks(*block.tables)
            elif isinstance(block, Table):
                self._table(block)
            elif block.style == "command":
                self.put(Text(plain(block.text)))
            elif block.style == "output":  # the bar keeps a program's line from passing for one of ours
                for line in block.text.split("\n"):
                    self.line(line, "dim", tag="|")
            else:
                self.line(block.text, _PARAGRAPH_STYLES[block.style], block.tag)

    def _table(self, table: Table) -> None:
        if not table.rows and not table.note:
            return
        self.blank()
        self.line(table.title, "bold")
        shown = table.rows if self._every_row else table.rows[: table.most_rows]
        if shown:
            self._grid(table, shown)
        if more := len(table.rows) - len(shown):
            self.line(f"... and {counted(more, 'more line')}, {self.more_rows}.", "dim")
        if table.note:
            self.line(table.note, "dim" if table.rows else "")

    def _grid(self, table: Table, rows: tuple[tuple[str, ...], ...]) -> None:
        """Print the cells. In a narrow window the gaps shrink and then words wrap, but no figure is cut."""
        widths = [max(map(cell_len, column)) for column in zip(table.columns, *rows, strict=True)]
        gap = 2 if sum(widths) + 2 * (len(widths) - 1) <= self.console.width else 1
        grid = rich.table.Table(box=None, padding=(0, gap, 0, 0), pad_edge=False, header_style="dim")
        least = len(widths) - 1
        for column, width in zip(table.columns, widths, strict=True):
            if column in table.words:
                grid.add_column(Text(column), overflow="fold")
            else:
                grid.add_column(Text(column), justify="right", no_wrap=True, min_width=width)
            least += min(width, LEAST_WORD_COLUMNS) if column in table.words else width
        for row in rows:
            grid.add_row(*(Text(cell, STYLES.get(cell, "")) for cell in row))
        room = self.console.options.update_width(max(self.console.width, least))
        for segments in self.console.render_lines(grid, room, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            self.put(line)


class Draft(Sheet):
    """Keeps its lines instead of printing them, to learn how much of the screen they would take."""

    more_rows = "which --full shows"

    def __init__(self, console: Console) -> None:
        super().__init__(console)
        self.lines: list[Text] = []
        self.rows = 0
        self._under_heading = False

    def put(self, line: Text) -> None:
        self.lines.append(line)
        self.rows += self.rows_of(line.cell_len)
        self._under_heading = False

    def blank(self) -> None:
        if not self._under_heading:
            super().blank()

    def heading(self, title: str) -> None:
        super().heading(title)
        self._under_heading = True

    def copy(self) -> "Draft":
        other = copy.copy(self)
        other.lines = list(self.lines)
        return other
