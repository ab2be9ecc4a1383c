"""The constants of each simulated chassis, as `profiles.yaml` gives them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from fleet.hardware.chassis import Chassis, known_chassis
from fleet.hardware.gpus import GpuModel, gpu_model

Curve = Mapping[float, float]  # by SM clock in MHz; linear between its points and flat beyond them


@dataclass(frozen=True, slots=True, kw_only=True)
class BoardSpec:
    """What the driver reports about the GPU."""

    model: str
    memory_mib: int | None = None
    memory_bus_bits: int | None = None
    memory_mhz: int | None = None
    pcie_gen: int
    pcie_width: int = 16
    module_id: int | None = None  # the same on every GPU, as PCIe cards have it
    driver: str = "580.95.05"
    cuda_driver: str = "13.0"
    power_average_s: float = 1.0  # `nvmlDeviceGetPowerUsage` is instant on the A100 and older


@dataclass(frozen=True, slots=True, kw_only=True)
class Silicon:
    least_mhz: int
    step_mhz: float
    boost_mhz: int | None = None  # set if it is lower than the model's highest clock
    volts: Curve
    board_w: float  # drawn whatever the clock and the temperature
    leakage_w: float  # at 60 °C
    leakage_fold_k: float  # leakage grows e-fold over this rise
    context_w: float  # the switching power of an open CUDA context at the highest clock
    spread: float  # of the switching power between chips, one sigma
    overshoot: float  # the share by which power overshoots its limit after a step in load


@dataclass(frozen=True, slots=True, kw_only=True)
class Cooling:
    inlet_c: float  # the temperature of a GPU that draws no power
    k_per_w: float  # of a cool slot
    hot_factor: float = 1.0
    hot_modules: tuple[int, ...] = ()
    hot_places: tuple[int, ...] = ()  # by index; with neither, the hot slots are the chassis's rear row
    die_share: float  # of the resistance, between die and heat sink
    die_lag_s: float
    sink_lag_s: float
    coupling_k_per_w: float = 0.0  # from a GPU to the one behind it
    air_lag_s: float = 8.0
    throttle_c: float  # the driver lowers the clock to hold this
    slowdown_c: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Fabric:
    p2p_latency_us: float | None = None
    across_sockets: float = 1.0  # the share of a link's rate that is left between the two CPUs
    ports: int
    port_gbit_s: float
    trays: int = 1  # in one NVLink domain


@dataclass(frozen=True, slots=True, kw_only=True)
class OperatingPoint:
    """The steady rate, clock and power of an average chip under one load."""

    rate: float
    mhz: float | None = None
    power_w: float
    uncore_w: float = 0.0  # the part of the power that memory and links draw at any SM clock


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Profile:
    chassis: Chassis
    model: GpuModel
    board: BoardSpec
    silicon: Silicon
    cooling: Cooling
    fabric: Fabric
    curves: Mapping[str, Curve]  # for units other than the SMs: the share of their rate, by SM clock
    loads: Mapping[str, OperatingPoint]
    lacks: frozenset[str]  # the loads that it has no unit for

    @property
    def boost_mhz(self) -> int:
        return self.silicon.boost_mhz or self.model.max_sm_clock_mhz

    @property
    def link_fault(self) -> str:
        """The kind of fault that slows a GPU's traffic with its peers."""
        return "nvlink" if self.model.nvlinks else "pcie"


@cache
def profiles() -> dict[str, Profile]:
    found = {}
    text = Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8")
    for name, entry in yaml.load(text, yaml.CSafeLoader).items():
        model = gpu_model(entry["board"]["model"])
        assert model, f"{name} names a GPU that fleet.hardware does not know"
        cooling: dict[str, Any] = {
            key: tuple(one) if isinstance(one, list) else one for key, one in entry["cooling"].items()
        }
        found[name] = Profile(
            chassis=known_chassis()[name],
            model=model,
            board=BoardSpec(**entry["board"]),
            silicon=Silicon(**entry["silicon"]),
            cooling=Cooling(**cooling),
            fabric=Fabric(**entry["fabric"]),
            curves=entry["curves"],
            loads={load: OperatingPoint(**point) for load, point in entry["loads"].items() if point},
            lacks=frozenset(load for load, point in entry["loads"].items() if not point),
        )
    return found
