"""What a site tells the analysis: what it expects, and how large a deficit matters."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True, kw_only=True)
class Expect:
    gpus: int | None = None  # per node
    nvlinks: int | None = None  # per GPU
    power_limit_w: float | None = None
    # The least rate, in the workload's unit, by workload and any of its words: "gemm bf16".
    floors: Mapping[str, float] = field(default_factory=dict)


def floor_fits(floor: str, load: str) -> bool:
    return set(floor.lower().split()) <= set(load.lower().split())


@dataclass(frozen=True, slots=True, kw_only=True)
class Thresholds:
    """Shares below the peers. Host copies differ by 20% between healthy machines, so they have their own."""

    warn: float = 0.05
    fail: float = 0.10
    host_copy_warn: float = 0.20
    host_copy_fail: float = 0.35
