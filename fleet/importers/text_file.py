"""Read a file's text once from start to end, so that the file may also be a pipe."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator

from fleet.importers import limits
from fleet.importers.summary import FileSummary

GZIP_MAGIC = b"\x1f\x8b"
BLOCK_CHARACTERS = 4_000_000  # larger blocks are no faster, and need more memory
ESTIMATE_MARGIN = 1.2  # the number of rows is estimated from the file's start, which may differ from the rest

_STRAY_BYTE = re.compile("[\udc80-\udcff]")  # as "surrogateescape" keeps a byte that is not UTF-8
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}[mK]")


def cleaned(text: str) -> str:
    """Undo what terminals, web pages and crashes do to a log: colours, no-break spaces, NULs, stray bytes."""
    text = text.encode(errors="surrogateescape").decode(errors="replace")
    return _COLOUR.sub("", text).replace("\xa0", " ").replace("\0", "")


class _TruncatedGzip(gzip.GzipFile):
    """Reads as far as the stream goes, because a logger that was killed leaves it without an end."""

    is_truncated = False

    def read1(self, size: int = -1) -> bytes:
        try:
            return super().read1(size)
        except EOFError:
            self.is_truncated = True
            return b""


class TextFile:
    def __init__(self, file: io.BufferedReader, summary: FileSummary) -> None:
        self.summary = summary
        self.blocks_at_once = 1  # a reader may raise it between two blocks
        self._file = file
        stream = _TruncatedGzip(fileobj=file) if file.peek(2)[:2] == GZIP_MAGIC else file
        self._text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
        # Decoding the usual 8 KiB at a time takes twice as long.
        self._text._CHUNK_SIZE = BLOCK_CHARACTERS // 32  # type: ignore[attr-defined]
        self.first_block = self._read()
        if not self.first_block.strip():
            raise summary.error("it is empty.")
        if self.first_block[257:262] == "ustar":  # the files in it would be read as one node's log
            raise summary.error("it is a tar archive. Unpack it, and name the files in it.")
        self.head = self.first_block.split("\n", limits.LINES_ABOVE_HEADER)[: limits.LINES_ABOVE_HEADER]

    def require_utf8(self) -> None:
        """Refuse the file if its first block is not UTF-8."""
        self._checked(self.first_block)

    def check_line_length(self, block: str) -> None:
        last_line = len(block) - 1 - block.rfind("\n", 0, -1)  # all other lines are shorter than a block
        what = f"characters in a line of {self.summary.path}"
        limits.check(last_line, limits.LINE_CHARACTERS, what, "Is it a log or a table?")

    def blocks(self) -> Iterator[tuple[int, str]]:
        """Yield blocks of whole lines, each with the number of its first line."""
        return ((first, self._checked(text)) for first, text in self._blocks())

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line with its number, `cleaned`. Unlike `blocks`, this refuses no stray byte."""
        for first, text in self._blocks():
            yield from enumerate(map(str.rstrip, cleaned(text).removesuffix("\n").split("\n")), first)

    def whole(self, most_characters: int) -> str:
        """Return all of the text, however long its lines are."""
        parts, count = [self.first_block], 0
        while parts[-1]:
            count += len(self._checked(parts[-1]))
            limits.check(count, most_characters, f"characters in {self.summary.path}")
            parts.append(self._read())
        return "".join(parts)

    def _checked(self, text: str) -> str:
        if not text.isascii() and _STRAY_BYTE.search(text):
            raise self.summary.error(
                "it is not UTF-8 text, plain or in gzip. Unpack any other archive, and save a spreadsheet as"
                " 'CSV UTF-8'. Convert the UTF-16 that PowerShell writes with: iconv -f UTF-16 -t UTF-8."
            )
        return text

    def _blocks(self) -> Iterator[tuple[int, str]]:
        text, done = self.first_block, 0
        while text:
            self.check_line_length(text)
            first, done = done + 1, done + text.count("\n")
            size = os.fstat(self._file.fileno()).st_size if self._file.seekable() else 0
            estimate = done * size / self._file.tell() / ESTIMATE_MARGIN if size else 0
            limits.check(max(done, int(estimate)), limits.ROWS, f"rows in {self.summary.path}")
            yield first, text
            text = self._read()
        if isinstance(self._text.buffer, _TruncatedGzip) and self._text.buffer.is_truncated:
            self.summary.remark("Its gzip stream ends early. It was read as far as it goes")

    def _read(self) -> str:
        try:
            text = self._text.read(BLOCK_CHARACTERS * self.blocks_at_once)
            rest = self._text.readline(limits.LINE_CHARACTERS + 1)
        except (gzip.BadGzipFile, zlib.error) as error:
            raise self.summary.error(f"its gzip stream is damaged ({error}).") from None
        return text + rest
