"""The peak figures of GPU models and architectures."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from fleet.hardware.families import family_of
from fleet.records.inventory import GpuInfo


@dataclass(frozen=True, slots=True, kw_only=True)
class GpuModel:
    name: str
    source: str
    compute_capability: str
    sm_count: int
    max_sm_clock_mhz: int
    memory_gb_s: float
    power_limit_w: float | None = None
    nvlinks: int = 0
    nvlink_gb_s: float | None = None
    unified_memory: bool = False  # the GPU's memory is the host's


@cache
def _data() -> dict[str, Any]:
    return dict(yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), yaml.CSafeLoader))


def operations_per_clock(compute_capability: str | None, unit: str, dtype: str) -> int | None:
    """Return one SM's limit for the unit "fma" or "tensor". A type without tensor cores runs as FMA."""
    known = _data()["architectures"].get(compute_capability)
    limits: dict[str, int | None] = known[unit if dtype in known[unit] else "fma"] if known else {}
    return limits.get(dtype)


@cache
def gpu_model(name: str | None) -> GpuModel | None:
    """Return the model with exactly this name. Older drivers leave "NVIDIA" out of it."""
    for entry in _data()["models"]:
        if name in (entry["name"], entry["name"].removeprefix("NVIDIA ")):
            return GpuModel(**entry)
    return None


def default_limit_w(gpu: GpuInfo) -> float | None:
    """Return the GPU's default power limit, or else its model's."""
    model = gpu_model(gpu.model)
    return gpu.default_power_limit_w or (model.power_limit_w if model else None)


def top_clock_mhz(gpu: GpuInfo) -> int | None:
    """Return the GPU's highest SM clock, or else its model's."""
    model = gpu_model(gpu.model)
    return gpu.max_sm_clock_mhz or (model.max_sm_clock_mhz if model else family_of(gpu.model).top_mhz)
