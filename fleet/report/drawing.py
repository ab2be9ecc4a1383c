"""Print a report's parts with rich. Everything goes through `Text`, so that no name is read as markup."""

from collections.abc import Iterable

import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from fleet.sections import Block, Plot, Section, Table
from fleet.text import plain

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


class Sheet:
    """Prints paragraphs, tables and sections to a console."""

    def __init__(self, console: Console | None) -> None:
        self.console = console or Console()

    def line(self, text: str, style: str = "", tag: str = "", indent: int = 0) -> None:
        """Print a paragraph, indented behind its tag."""
        indent = max(indent, len(tag) + 2 if tag else 0)
        width = max(min(self.console.width, PROSE_COLUMNS) - indent, 10)
        for number, part in enumerate(Text(plain(text), style).wrap(self.console, width)):
            part.rstrip()
            lead = Text("" if number else tag, STYLES.get(tag, "bold"))
            self.console.print(Text.assemble(lead, " " * (indent - len(lead)), part), soft_wrap=True)

    def heading(self, title: str) -> None:
        self.console.print()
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
                self.console.print(Text(plain(block.text)), soft_wrap=True)
            elif block.style == "output":  # the bar keeps a program's line from passing for one of ours
                for line in block.text.split("\n"):
                    self.line(line, "dim", tag="|")
            else:
                self.line(block.text, _PARAGRAPH_STYLES[block.style], block.tag)

    def _table(self, table: Table) -> None:
        if not table.rows and not table.note:
            return
        self.console.print()
        self.line(table.title, "bold")
        if table.rows:
            self._grid(table, table.rows[: table.most_rows])
        if (more := len(table.rows) - table.most_rows) > 0:
            self.line(f"... and {more:,} more lines, which --html or --json shows.", "dim")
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
            self.console.print(line, soft_wrap=True)
