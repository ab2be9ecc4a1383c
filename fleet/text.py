"""Names, counts and figures as text. Findings, reports and the dashboard all format them here."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TypeGuard

from fleet.grouping import grouped

MISSING = "-"


def plain(text: str) -> str:
    """Spell out escape codes, line breaks and direction overrides, so that they have no effect."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def fixed(value: float | None, spec: str = ".0f") -> str:
    return MISSING if value is None or not math.isfinite(value) else format(value, spec)


def figure(value: float | None, digits: int = 4) -> str:
    """Format with at least `digits` significant digits. Four show the 0.1% by which healthy peers differ."""
    if not value or not 1e-4 <= abs(value) < 1e9:
        return fixed(value, ".3g")
    return f"{value:.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:#.{digits}g}".rstrip(".")


def percent(share: float | None) -> str:
    return fixed(share, ".1%")


def utc_minute(seconds: float | None) -> str:
    return MISSING if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"


def is_date(seconds: float | None) -> TypeGuard[float]:
    """A log may count its seconds from its own start, and no GPU's is from before 2000."""
    return seconds is not None and seconds > 9.4e8


def utc_span(start: float, end: float) -> str:
    """Return "from 2026-03-06 10:40:00 to 11:00:00 UTC", or "at 2026-03-06 10:40:00 UTC"."""
    if not is_date(start):
        return f"from second {start:,.0f} to {end:,.0f} of the log"
    first, last = (f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}" for seconds in (start, end))
    if first == last:
        return f"at {first} UTC"
    return f"from {first} to {last.removeprefix(first[:11])} UTC"


def counted(number: float, noun: str) -> str:
    """Return "1 GPU" or "1,120 GPUs"."""
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def listed(words: Iterable[object], most: int = 4) -> str:
    """Return "a, b and c", or "a, b, c, d and 3 more". Each word appears once."""
    *first, last = dict.fromkeys(map(str, words)) or [""]
    if len(first) > most:
        first, last = first[:most], f"{len(first) + 1 - most:,} more"
    return f"{', '.join(first)} and {last}" if first else last


def ranges(indices: Iterable[int]) -> str:
    """Return "0-3,6", as `--gpus` takes it."""
    runs = grouped(enumerate(sorted(set(indices))), lambda pair: pair[1] - pair[0]).values()
    return ",".join(f"{run[0][1]}-{run[-1][1]}" if len(run) > 1 else str(run[0][1]) for run in runs)


def places(gpus: Iterable[tuple[str, int | None]], most_nodes: int = 4) -> str:
    """Return "dgx-1 GPU 0-3; dgx-2 GPU 5 and 7 more nodes". An index of None stands for the node itself."""
    names = []
    for node, own in grouped(gpus, lambda gpu: gpu[0]).items():
        indices = ranges(index for _, index in own if index is not None)
        names.append(f"{node} GPU {indices}" if indices else node)
    rest = f" and {counted(len(names) - most_nodes, 'more node')}" if len(names) > most_nodes else ""
    return "; ".join(names[:most_nodes]) + rest


def watts(power_w: float | None) -> str:
    """Return "398 W" or "2.4 kW"."""
    return f"{fixed(power_w)} W" if power_w is None or power_w < 1000 else f"{power_w / 1000:.1f} kW"


def temperature_range(temps_c: Sequence[float]) -> str:
    """Return "60–77°C", or "60°C" if the lowest and the highest round to the same degree."""
    ends = fixed(min(temps_c, default=None)), fixed(max(temps_c, default=None))
    return "–".join(dict.fromkeys(ends)) + "°C"


def minutes_seconds(seconds: float) -> str:
    """Return "1:23" or "2:01:23", rounded up."""
    hours, rest = divmod(max(0, math.ceil(seconds)), 3600)
    minutes, rest = divmod(rest, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"
