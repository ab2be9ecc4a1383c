"""What to expect of a GPU from its name alone: its form, its board and its links."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import yaml


@dataclass(frozen=True, slots=True, kw_only=True)
class Family:
    """`families.yaml` explains the fields. The defaults are those of an unknown GPU."""

    pattern: str = ""
    form: Literal["module", "card", "superchip"] | None = None
    board: int | None = None
    small_board: int | None = None
    nvlinks: int | None = None
    inferred: bool = False
    top_mhz: int | None = None
    limits_w: Sequence[int] = ()


@cache
def _families() -> list[Family]:
    text = Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8")
    return [Family(**entry) for entry in yaml.load(text, yaml.CSafeLoader)]


@cache
def family_of(model: str | None) -> Family:
    """A vGPU's name, such as "NVIDIA H100-80C", says nothing about a board."""
    name = "" if re.search(r"^GRID|-\d+[ABCQ]$", model or "") else model or ""
    fitting = (one for one in _families() if re.search(rf"\b({one.pattern})\b", name, re.IGNORECASE))
    return next(fitting, Family())
