"""What a healthy GPU of each model delivers. A GPU that has no healthy peer is compared with this."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from fleet.hardware.gpus import gpu_model

# The rate of one lane in one direction after line coding, by PCIe generation (PCI-SIG).
PCIE_LANE_GB_S = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.563}

# Pinned copies to healthy H100 and H200 reached 46 to 55 GB/s of a Gen 5 x16 link's 63.
PCIE_COPY_SHARE = 0.73


@dataclass(frozen=True, slots=True, kw_only=True)
class LoadReference:
    """`references.yaml` explains the fields."""

    rate: float | None = None
    room: float = 0.0
    per_clock: float | None = None
    per_clock_room: float = 0.0
    clock_mhz: float | None = None
    ranks: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelReference:
    source: str
    loads: Mapping[str, LoadReference]  # by workload and variant: "gemm bf16"
    loaded_clock_mhz: float | None = None  # the lowest seen at the default power limit


@cache
def _by_model() -> dict[str, ModelReference]:
    known = {}
    for entry in yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), yaml.CSafeLoader):
        models = entry.pop("models")
        loads = {label: LoadReference(**figures) for label, figures in entry.pop("loads").items()}
        known.update(dict.fromkeys(models, ModelReference(loads=loads, **entry)))
    return known


def reference(model: str | None) -> ModelReference | None:
    known = gpu_model(model)
    return _by_model().get(known.name) if known else None


def host_copy_gb_s(generation: int | None, width: int | None) -> float | None:
    """Return the copy rate that the slowest healthy host reaches on such a link, if it is not shared."""
    lane_gb_s = PCIE_LANE_GB_S.get(generation or 0)
    return lane_gb_s * width * PCIE_COPY_SHARE if lane_gb_s and width else None
