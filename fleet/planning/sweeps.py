"""Parses a phase's clocks and power limits as people write them: a value, a list, a range or `search`."""

import itertools
import math
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from fleet.records.errors import suggest
from fleet.records.settings import MEMORY_CLOCK, POWER_LIMIT, SM_CLOCK

SEARCH, BALANCE, DEFAULT = "search", "balance", "default"
MOST_SEARCHED = 12  # the most settings that a search tries, including the default
MOST_POINTS = 2_000

Values = tuple[float | None, ...]  # None is the default
Requested = Mapping[str, float]  # by plan key, such as sm_clock_mhz

# The unit, the plausible values, and a range's step where none is given.
_KNOBS = {
    SM_CLOCK: ("mhz", 50, 10_000, 15),
    MEMORY_CLOCK: ("mhz", 50, 30_000, 100),
    POWER_LIMIT: ("w", 5, 5_000, 25),
}
_RANGE = re.compile(
    r"(?P<first>[^-–]+?) ?(?:-|–|\.\.|to) ?(?P<last>[^-–]+?)(?:,? ?(?:step|by) ?(?P<step>.+))?"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """What a node's power limits may add up to: watts, or a share of the limits in force."""

    watts: float | None = None
    share: float | None = None
    allowed_w: float = 0.0  # up to this, a GPU may go above the limit that it was found at


@dataclass(frozen=True, slots=True, kw_only=True)
class Sweep:
    points: tuple[Requested, ...]  # with a search, one search is run at each of these
    searched: str | None = None
    max_slowdown: float | None = None
    budget: Budget | None = None  # of a balance, which has no other settings
    # By a GPU's choices: the numbers of the points that give it a setting for the first time.
    firsts: dict[Hashable, set[int]] = field(default_factory=dict, init=False, compare=False, repr=False)

    @classmethod
    def of(cls, knobs: Mapping[str, Values | str], max_slowdown: float | None) -> "Sweep":
        """Return the sweep over every combination of the values. The last key changes fastest."""
        searched = [knob for knob, values in knobs.items() if values == SEARCH]
        if len(searched) > 1:
            raise ValueError(f"only one of {' and '.join(searched)} can be searched in a phase.")
        if max_slowdown is not None and not searched:
            raise ValueError("max_slowdown only goes with a 'search'.")
        listed = {knob: values for knob, values in knobs.items() if not isinstance(values, str)}
        if math.prod(map(len, listed.values())) > MOST_POINTS:
            raise ValueError(f"over the limit of {MOST_POINTS:,} settings in a phase.")
        points = tuple(
            {knob: value for knob, value in zip(listed, values, strict=True) if value is not None}
            for values in itertools.product(*listed.values())
        )
        return cls(points=points, searched=next(iter(searched), None), max_slowdown=max_slowdown)

    @property
    def changes(self) -> bool:
        return bool(self.searched or self.budget or any(self.points))


def parse_knob(knob: str, written: object) -> Values | str:
    """Return the values of a clock or power limit, "search" or "balance". Raise ValueError if it is none."""
    items = list(written) if isinstance(written, list | tuple) else [written]
    if not items:
        raise ValueError("the list is empty.")
    if any(item is None or isinstance(item, Mapping | list) for item in items):
        raise ValueError(f"a value is missing. {_form(knob)}")
    words = [" ".join(str(item).lower().split()) for item in items]
    if method := next((word for word in words if word in _methods(knob)), None):
        if len(words) > 1:
            raise ValueError(f"'{method}' stands alone, not in a list.")
        return method
    return tuple(value for word in words for value in _values(knob, word))


def parse_budget(written: object) -> Budget:
    """Return a budget that is written like 2700, 2.7 kW or 85%."""
    text, form = "".join(str(written).lower().split()), "Write it like 2700, 2.7 kW or 85%."
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?)(%|kw|w|)", text)):
        raise ValueError(f"'{str(written)[:60]}' is not a budget. {form}")
    number = float(found[1])
    if found[2] == "%":
        if not 0 < number <= 100:
            raise ValueError(f"'{written}' is not between 0% and 100% of the limits in force.")
        return Budget(share=number / 100)
    watts = round(number * (1000 if found[2] == "kw" else 1), 6)
    if watts < 2 * _KNOBS[POWER_LIMIT][1]:
        raise ValueError(f"{watts:g} W is too little for a node. {form}")
    return Budget(watts=watts)


def parse_watts(written: object) -> float:
    text = " ".join(str(written).lower().split())
    if not re.fullmatch(r"[\d.]{1,20} ?w?", text):
        raise ValueError(f"'{text[:60]}' is not a power limit. Write it like 400 or 400 W.")
    return _number(POWER_LIMIT, text)


def _methods(knob: str) -> list[str]:
    return [SEARCH, BALANCE] if knob == POWER_LIMIT else [SEARCH]


def _values(knob: str, word: str) -> Values:
    if word == DEFAULT:
        return (None,)
    if word.isalpha():
        raise ValueError(f"unknown setting '{word}'. {suggest(word, [*_methods(knob), DEFAULT])}")
    if len(word) > 60 or not (span := _RANGE.fullmatch(word)):
        return (_number(knob, word),)
    first, last = _number(knob, span["first"]), _number(knob, span["last"])
    step = _number(knob, span["step"], least=1) if span["step"] else _KNOBS[knob][3]
    between = (
        first + math.copysign(n * step, last - first) for n in range(math.ceil(abs(last - first) / step))
    )
    return (*between, last)


def _number(knob: str, text: str, least: float | None = None) -> float:
    unit, lowest, most, _ = _KNOBS[knob]
    digits = text.removesuffix(unit).strip()
    if not re.fullmatch(r"\d{1,9}(\.\d{1,9})?", digits):
        raise ValueError(f"'{text[:60]}' is not a setting. {_form(knob)}")
    if not (least or lowest) <= float(digits) <= most:
        raise ValueError(
            f"{digits} is not between {least or lowest} and {most:,} {'W' if unit == 'w' else 'MHz'}."
        )
    return float(digits)


def _form(knob: str) -> str:
    low, high = (300, 400) if knob == POWER_LIMIT else (900, 1200)
    return f"Write it like {high}, [{DEFAULT}, {high}], {low}-{high} step 50, or {SEARCH}."
