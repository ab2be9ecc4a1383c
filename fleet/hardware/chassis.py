"""How many GPUs a machine has, and where they sit in its airflow."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml


@dataclass(frozen=True, slots=True, kw_only=True)
class Chassis:
    name: str
    title: str | None = None
    source: str | None = None
    products: tuple[str, ...] = ()  # parts of the DMI product name
    gpus: int
    nvlinks: int | None = None  # per GPU
    trays: tuple[tuple[tuple[int, ...], ...], ...] = ()  # tray, row from inlet to outlet, GPU index

    def row_of(self, index: int) -> int | None:
        """Return the GPU's row in the airflow, 0 being at the inlet, or None if the layout is unknown."""
        return next((depth for tray in self.trays for depth, row in enumerate(tray) if index in row), None)


@cache
def known_chassis() -> dict[str, Chassis]:
    known = {}
    for entry in yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), yaml.CSafeLoader):
        trays = tuple(tuple(map(tuple, tray)) for tray in entry.get("trays", ()))
        known[entry["name"]] = Chassis(**entry | {"trays": trays, "products": tuple(entry["products"])})
    return known


def chassis_of_product(product: str | None) -> Chassis | None:
    matches = (c for c in known_chassis().values() if any(name in (product or "") for name in c.products))
    return next(matches, None)
