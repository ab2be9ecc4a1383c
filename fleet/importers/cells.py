"""Split a table's lines into columns of text, one block at a time.

Arrow's string functions do the splitting, and `csv` where there are quotes. `pyarrow.csv` cannot: it takes
neither dmon's runs of spaces nor rows with extra empty cells, and an open quote swallows the lines after it.
"""

import contextlib
import csv
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fleet.importers.fields import key
from fleet.importers.layout import DMON, SPACES, TABLE, TableLayout, kind_of, split
from fleet.importers.names import DRIVER_MESSAGE
from fleet.importers.summary import DRIVER_ERROR
from fleet.importers.text_file import TextFile

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# The number of its first line, its text, its lines, and their cells unless it has quotes.
_SplitBlock = tuple[int, str, pa.StringArray, pa.ListArray | None]

LINES_COMPARED = 200  # with the last line, to see whether it was cut short
QUOTED_LINES = 50  # that a cell in quotes may span
MESSAGES_KEPT = 1000  # different ones, of the driver

_BRACKETED_WORDS = re.compile(r"(?i)\[[a-z]+( [a-z]+)+\]")  # one cell, even where spaces separate cells
_DIGITS_TO_ZERO = str.maketrans("123456789abcdefABCDEF", "0" * 21)


def matches(texts: pa.StringArray, pattern: str) -> Mask:
    return np.array(pc.match_substring_regex(texts, pattern))


class TextColumn:
    """A column's distinct texts. Sensors repeat their readings, so each text is parsed only once."""

    def __init__(self, cells: pa.StringArray, lines: pd.Index) -> None:
        encoded = cells.dictionary_encode()
        self.texts = pc.utf8_trim_whitespace(encoded.dictionary)
        self.codes: NDArray[np.int32] = encoded.indices.to_numpy()  # each row's position in `texts`
        self.lines = lines

    def text(self, row: int) -> str:
        return str(self.texts[self.codes[row]])

    def first_line(self, code: int) -> int:
        return int(self.lines[self.codes == code][0])

    def rows_matching(self, pattern: str) -> Mask:
        return matches(self.texts, pattern)[self.codes]


class CellSplitter:
    def __init__(self, file: TextFile, layout: TableLayout) -> None:
        self.driver_messages: dict[str, int] = {}  # with the line on which each first appears
        self._file = file
        self._layout = layout
        self._header = [*map(key, layout.names)]
        self._padded_width = len(self._header)  # with the unnamed columns at the end
        if layout.header_line:
            self._padded_width = len(split(file.head[layout.header_line - 1], layout.separator, True))
        self._ignored = {"", *filter(self._is_header_or_empty, file.head)}

    def blocks(self) -> Iterator[tuple[pd.Series, pa.ListArray]]:
        """Yield the lines that have the right number of cells, indexed by line number, and their cells."""
        for first, block, texts, cells in self._split_ahead():
            lines = pd.Series(texts, range(first, first + len(texts)), dtype="str")
            if not block.endswith("\n") and self._is_cut_short(lines.tail(LINES_COMPARED).tolist()):
                self._file.summary.reject("the line is cut short", lines.index[-1:], lines.iloc[-1])
                lines = lines.iloc[:-1]
            lines = lines[~lines.isin(self._ignored)]
            if self._layout.kind == TABLE:  # a table's title may look like a row, and a log's title cannot
                self.reject(lines.loc[: self._layout.header_line], "")
                lines = lines.loc[self._layout.header_line + 1 :]
            if cells is None:
                rows = dict(self._split_quoted(lines.tolist()))
                lines, cells = lines.iloc[list(rows)], pa.array(rows.values(), pa.list_(pa.string()))
            elif len(lines) < len(cells):
                cells = cells.take(lines.index.to_numpy() - first)
            fits = self._fits(cells)
            self.reject(lines[~fits], f"the row does not have the {len(self._header)} fields")
            if fits.any():
                yield (lines, cells) if fits.all() else (lines[fits], cells.filter(fits))

    def reject(self, lines: pd.Series, reason: str) -> list[int]:
        """Record why these lines gave no row. Return the numbers of those that were meant to be rows."""
        summary, rows = self._file.summary, []
        for number, line in zip(lines.index, lines.tolist(), strict=True):
            if line in self._ignored or self._is_header_or_empty(line):
                self._ignored.add(line)
            elif message := DRIVER_MESSAGE.search(line):
                summary.reject(DRIVER_ERROR, [number], line)
                if len(self.driver_messages) < MESSAGES_KEPT:
                    self.driver_messages.setdefault(message[0].strip(), number)
            elif number < self._layout.header_line:
                summary.remark("Lines above the header were skipped", [number], line)
            elif self._is_other_header(line):
                raise summary.error("other columns start here. Split the file at this line.", number)
            else:
                summary.reject(reason, [number], line)
                rows.append(number)
        return rows

    def _split_ahead(self) -> Iterator[_SplitBlock]:
        """Another thread splits the next block while the caller parses this one."""
        with ThreadPoolExecutor(1) as pool:
            begun: deque[Future[_SplitBlock]] = deque()
            for first, block in self._file.blocks():
                begun.append(pool.submit(self._split, first, block))
                if len(begun) > 1:
                    yield begun.popleft().result()
            yield from map(Future.result, begun)

    def _split(self, first: int, block: str) -> _SplitBlock:
        lines = pc.split_pattern(pa.array([self._joined(block.removesuffix("\n"))]), "\n").values
        if self._layout.separator == SPACES:
            return first, block, lines, pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
        return first, block, lines, None if '"' in block else pc.split_pattern(lines, self._layout.separator)

    def _joined(self, block: str) -> str:
        if self._layout.separator != SPACES or "[" not in block:
            return block
        return _BRACKETED_WORDS.sub(lambda found: found[0].replace(" ", "\N{NO-BREAK SPACE}"), block)

    def _is_header_or_empty(self, line: str) -> bool:
        """dmon's header has a second line, with the units."""
        names = split(line, self._layout.separator)
        if not names or (key(names[0]) == self._header[0] and [*map(key, names)] == self._header):
            return True
        return self._layout.kind == DMON and bool(re.search(r"(?i)\bidx\b", line))

    def _is_other_header(self, line: str) -> bool:
        """A header that was cut short, or that continues with a row, does not count as another one."""
        if re.search(r"[\s,;]\d", line):
            return False
        names = split(line, self._layout.separator)
        return kind_of(names) != TABLE and not ",".join(self._header).startswith(",".join(map(key, names)))

    def _split_quoted(self, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's position and cells. After a quote that is never closed, go on at the next line."""
        at, widths = 0, range(len(self._header), self._padded_width + 1)
        while (start := at) < len(lines):
            rest = (f"{lines[position]}\n" for position in range(start, len(lines)))
            reader = csv.reader(rest, delimiter=self._layout.separator, skipinitialspace=True)
            with contextlib.suppress(csv.Error):
                for row in reader:
                    span = start + reader.line_num - at
                    if span > QUOTED_LINES or (span > 1 and len(row) not in widths):
                        break
                    yield at, row
                    at += span
            if at < len(lines):
                yield at, []
                at += 1

    def _fits(self, rows: pa.ListArray) -> Mask:
        """A row may end with extra empty cells. Any other extra cell means that its columns are shifted."""
        widths = pc.list_value_length(rows).to_numpy()
        fits: Mask = widths >= len(self._header)
        if (widths > self._padded_width).any():
            extra = pc.list_slice(rows, self._padded_width)
            filled = pc.not_equal(pc.utf8_trim_whitespace(extra.flatten()), "")
            fits[pc.list_parent_indices(extra).filter(filled)] = False
        return fits

    def _is_cut_short(self, lines: list[str]) -> bool:
        """Return whether the last line, which has no line end, stops earlier than the lines before it."""
        columns = self._layout.columns
        *others, last = (split(line, self._layout.separator) for line in lines)
        if len(last) != len(self._header):
            return 0 < len(last) < len(self._header) and not DRIVER_MESSAGE.search(lines[-1])
        cells = [row[-1] for row in others if len(row) == len(last) and re.search(r"\d", row[-1])]
        if columns.get("value") == len(last) - 1:
            # A slow GPU's 95 among values of 100 is complete. A lost digit leaves a tenth at most.
            wholes = [int(found[0]) for cell in cells if (found := re.match(r"\d{1,30}", cell))]
            return bool(wholes and re.fullmatch(r"\d{1,30}", last[-1])) and int(last[-1]) * 5 < min(wholes)
        shape, *shapes = (cell.translate(_DIGITS_TO_ZERO) for cell in (last[-1], *cells))
        is_used = len(last) - 1 in columns.values()
        return is_used and shape not in shapes and any(other.startswith(shape) for other in shapes)
