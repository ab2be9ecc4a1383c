"""Reads a program's rate and checksum from its output, and keeps the end of it, in constant memory."""

import hashlib
import math
import re
import signal
import statistics
from collections import deque

from fleet.text import plain

TAIL_LINES, TAIL_CHARACTERS = 40, 4_000
LONGEST_LINE = 4_096  # bytes; a longer one is read in pieces
LONGEST_CHECKSUM = 64  # a longer one is stored as its SHA-256
SEARCH_S = 1.0  # of CPU time, for one line
_MOST_RATES = 20_000

_LINE = re.compile(rb"[^\r\n]{0,%d}(?:\r*\n|\r+(?=[^\r\n]))|[^\r\n]{%d}(?=[^\r\n])" % ((LONGEST_LINE,) * 2))
# Colours and cursor movements, and the sequences that set a title or a link.
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")

_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_DECIMAL_COMMA = re.compile(r"([1-9]\d{0,2}(\.\d{3})+|\d+),\d+")
_FACTORS = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}


class SlowPattern(Exception):
    """A regular expression took too long on one line."""


def parse_rate(text: str) -> float | None:
    """Return the rate in "1234.5", "1,234.5", "1234,5" or "1.2k", or None if it is no rate above zero."""
    text = text.strip().rstrip(",;.)]}|")
    factor = _FACTORS.get(text[-1:])
    text = text[:-1] if factor else text
    if _THOUSANDS.fullmatch(text):
        text = text.replace(",", "")
    elif _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(".", "").replace(",", ".")
    try:
        rate = float(text) * (factor or 1)
    except ValueError:
        return None
    return rate if 0 < rate < math.inf else None


class ProgramOutput:
    """Each stream is split into lines by itself, so that a warning cannot land inside a checksum.

    Use it in the main thread: a signal is the only way to interrupt a regular expression.
    """

    def __init__(self, value: str | None, checksum: str | None) -> None:
        written = {"value": value, "checksum": checksum}
        self._patterns = {key: re.compile(text) for key, text in written.items() if text}
        self.last_match: dict[str, str] = {}  # by the pattern's key
        self.new_rate: float | None = None  # the latest, until the caller takes it
        self._rates: list[float] = []
        self._rates_seen, self._stride = 0, 1
        self._unfinished: dict[int, bytes] = {}
        self._lines: deque[str] = deque(maxlen=TAIL_LINES)
        self._redrawn = False  # whether the last line ended in a carriage return, as a progress bar does
        self._searches = self._searches_at_alarm = 0

    def add(self, stream: int, data: bytes) -> None:
        """Take a piece of a stream. An empty one is its end."""
        data, at = self._unfinished.get(stream, b"") + (data or b"\n"), 0
        self._searches_at_alarm = -1
        handler = signal.signal(signal.SIGVTALRM, self._on_alarm)
        signal.setitimer(signal.ITIMER_VIRTUAL, SEARCH_S, SEARCH_S)
        try:
            while line := _LINE.match(data, at):
                at = line.end()
                self._add_line(line[0])
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, handler)
        self._unfinished[stream] = data[at : at + LONGEST_LINE + 1]

    @property
    def rate(self) -> float | None:
        """The median of the later half of the rates, which leaves the warm-up out."""
        return statistics.median(self._rates[len(self._rates) // 2 :]) if self._rates else None

    @property
    def checksum(self) -> str | None:
        text = self.last_match.get("checksum", "")
        if len(text) > LONGEST_CHECKSUM or not text.isprintable():
            return hashlib.sha256(text.encode()).hexdigest()
        return text or None

    @property
    def tail(self) -> str:
        """The last lines, with every character that could steer a terminal spelled out."""
        return "\n".join(plain(line.expandtabs()) for line in self._lines)[-TAIL_CHARACTERS:]

    def _on_alarm(self, *_: object) -> None:
        if self._searches == self._searches_at_alarm:
            self._patterns = {}
            raise SlowPattern(self._searching)
        self._searches_at_alarm = self._searches

    def _add_line(self, raw: bytes) -> None:
        line = _ESCAPES.sub("", raw.decode(errors="replace")).rstrip("\r\n")
        if not line or line.isspace():
            return
        if self._redrawn and raw.endswith(b"\r"):
            self._lines.pop()
        self._lines.append(line)
        self._redrawn = raw.endswith(b"\r")
        for key, pattern in self._patterns.items():
            self._searches, self._searching = self._searches + 1, key
            for text in filter(None, pattern.findall(line)):
                self.last_match[key] = text
                if key == "value" and (rate := parse_rate(text)) is not None:
                    self._add_rate(rate)

    def _add_rate(self, rate: float) -> None:
        """Keep an evenly spaced choice of the rates."""
        self.new_rate = rate
        if self._rates_seen % self._stride == 0:
            self._rates.append(rate)
        self._rates_seen += 1
        if len(self._rates) > _MOST_RATES:
            self._rates, self._stride = self._rates[::2], 2 * self._stride
