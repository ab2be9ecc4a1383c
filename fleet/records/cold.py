"""Cold loads: those of a plan with `cold: true`, which end before the chip has warmed up.

A cold chip is faster. So the word is a parameter of each load, as in `tensor bf16 cold`, and makes it another
load than `tensor bf16` to peers, baselines, references, retests, `compare` and `history`.
"""

from collections.abc import Iterable

from fleet.records.results import Measurement
from fleet.records.steps import Params

COLD: Params = {"start": "cold"}


def is_cold(params: Params) -> bool:
    return params.get("start") == "cold"


def is_cold_run(rows: Iterable[Measurement]) -> bool:
    """Return whether these are the rows of a cold plan. All of its loads are cold, so the first one tells."""
    return next((is_cold(row.params) for row in rows), False)
