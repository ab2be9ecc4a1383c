"""What a rate is held against where peers cannot tell: the model's reference and the site's floors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from fleet.analysis.grouping import figure
from fleet.analysis.preflight import POWER_LIMIT_TOLERANCE, expected_power_limit_w
from fleet.analysis.trials import Trial, speed_of
from fleet.hardware.gpus import gpu_model
from fleet.hardware.references import LoadReference, host_copy_gb_s, reference
from fleet.records.criteria import floor_fits
from fleet.records.inventory import GpuInfo
from fleet.records.models import MODEL_LOADS
from fleet.records.results import Measurement
from fleet.records.steps import describe

# Those that keep a healthy GPU at its highest clock, or else at the power cap.
CLOCKED_LOADS = ("fma", "tensor", "gemm", "burn", *MODEL_LOADS)

# At the power cap an H100 starts at its boost clock and then swings by 3%, so a load this short
# may run faster or slower than a sustained one.
BRIEF_S = 2.6
BRIEF_ROOM = 0.05

# A load with no reference of its own may be hotter than the one that `loaded_clock_mhz` was seen under.
LOADED_CLOCK_ROOM = 0.18

# Below this share of its highest clock, a GPU that nothing throttles is being held. A GB10 runs at 0.8.
FREE_CLOCK_SHARE = 0.65

# Share of the samples from which the power cap counts as having shaped a rate.
CAPPED_SHARE = 0.05

REFERENCE_GEMM_SIZE = 8192

Kind = Literal["peers", "baseline", "floor", "reference", "per-clock", "clock"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Yardstick:
    kind: Kind
    words: str  # "its peers"
    level: float  # what a healthy GPU shows, as `reading` gives it
    room: float = 0.0  # the share below `level` from which the thresholds count
    sure: bool = True  # False: it can warn, but not fail
    clock_mhz: float | None = None  # at which a baseline reached its level

    def reading(self, row: Measurement) -> float | None:
        if self.kind == "per-clock":
            return row.share_per_clock
        return clock_of(row) if self.kind == "clock" else speed_of(row)

    def ratio(self, row: Measurement) -> float | None:
        reading = self.reading(row)
        return None if reading is None else reading / self.level

    def evidence(self, row: Measurement) -> str:
        """ "58.1 against 66.3 TFLOP/s"."""
        reading = self.reading(row) or 0.0
        if self.kind == "per-clock":
            return f"{reading:.0%} of the limit per clock against {self.level:.0%}"
        if self.kind == "clock":
            return f"{figure(reading)} against {figure(self.level)} MHz"
        level = 1 / self.level if row.better == "lower" else self.level
        return f"{figure(row.value or 0)} against {figure(level)} {row.unit or ''}".rstrip()


def clock_of(row: Measurement) -> float | None:
    return row.clock_mhz or row.nvml_clock_mhz


def is_brief(row: Measurement) -> bool:
    lasted_s = None if row.start is None or row.end is None else row.end - row.start
    return row.schedule == "pulse" or (lasted_s is not None and lasted_s < BRIEF_S)


def set_on_purpose(row: Measurement) -> bool:
    """Whether the plan chose the clock or the power that this row ran at."""
    return any(name.endswith(("clock_mhz", "power_limit_w")) for name in row.params)


def load_reference(gpu: GpuInfo, row: Measurement) -> LoadReference | None:
    known = reference(gpu.model)
    words = {name: word for name, word in row.params.items() if isinstance(word, str)}
    return known.loads.get(describe(row.workload, words)) if known else None


def fixed_yardsticks(trial: Trial) -> Iterator[Yardstick]:
    row = trial.timed[0]
    yield from _floors(trial, row)
    if trial.gpu is None or not trial.setting.live:
        return  # another tool's figure for the same GPU is not ours
    if row.workload == "pcie":
        yield from _host_link(trial.gpu, row)
    elif row.workload != "p2p" or trial.gpu.nvlinks_up:
        yield from _model(trial, trial.gpu, row)


def _floors(trial: Trial, row: Measurement) -> Iterator[Yardstick]:
    for label, floor in trial.setting.expect.floors.items():
        if (
            floor_fits(label, trial.label)
            and floor > 0
            and row.better == "higher"
            and not set_on_purpose(row)
        ):
            yield Yardstick(kind="floor", words="the plan's floor", level=floor)


def _model(trial: Trial, gpu: GpuInfo, row: Measurement) -> Iterator[Yardstick]:
    known, load = reference(gpu.model), load_reference(gpu, row)
    words = f"a healthy {(gpu.model or 'GPU').removeprefix('NVIDIA ')}"
    if load and load.per_clock:
        yield Yardstick(kind="per-clock", words=words, level=load.per_clock, room=load.per_clock_room)
    capped = row.power_capped_share is None or row.power_capped_share >= CAPPED_SHARE
    if set_on_purpose(row) or (capped and _site_caps(trial, gpu)):
        return
    brief_room = BRIEF_ROOM if capped and is_brief(row) else 0.0
    if load and load.rate and _as_the_reference_ran(row):
        yield Yardstick(kind="reference", words=words, level=load.rate, room=load.room + brief_room)
    elif row.workload in CLOCKED_LOADS and known and known.loaded_clock_mhz:
        yield Yardstick(
            kind="clock", words=words, level=known.loaded_clock_mhz, room=LOADED_CLOCK_ROOM + brief_room
        )
    elif row.workload in CLOCKED_LOADS and gpu.max_sm_clock_mhz and not capped:
        level, room = gpu.max_sm_clock_mhz, 1 - FREE_CLOCK_SHARE
        yield Yardstick(kind="clock", words="its highest clock", level=level, room=room, sure=False)


def _as_the_reference_ran(row: Measurement) -> bool:
    numbers = {name: value for name, value in row.params.items() if not isinstance(value, str)}
    return not numbers or (row.workload == "gemm" and numbers == {"size": REFERENCE_GEMM_SIZE})


def _site_caps(trial: Trial, gpu: GpuInfo) -> bool:
    """Whether the site or the board's maker allows less power than the reference was measured at."""
    model, allowed_w = gpu_model(gpu.model), expected_power_limit_w(gpu, trial.setting.expect)
    full_w = model.power_limit_w if model else None
    return bool(full_w and allowed_w and allowed_w < full_w * (1 - POWER_LIMIT_TOLERANCE))


def _host_link(gpu: GpuInfo, row: Measurement) -> Iterator[Yardstick]:
    """GPUs share their switch's way to the host, and hosts take data back at rates of their own."""
    level = host_copy_gb_s(gpu.max_pcie_gen, gpu.max_pcie_width)
    degraded = link_degraded(gpu, row)
    if level and row.params.get("direction") == "h2d" and (row.schedule == "staggered" or degraded):
        words = f"a healthy Gen {gpu.max_pcie_gen} x{gpu.max_pcie_width} link"
        yield Yardstick(kind="reference", words=words, level=level, sure=degraded)


def link_degraded(gpu: GpuInfo, row: Measurement) -> bool:
    """Whether the PCIe link trained below what GPU and slot can do. A GB10 does not copy over its link."""
    model = gpu_model(gpu.model)
    pairs = ((row.pcie_gen, gpu.max_pcie_gen), (row.pcie_width, gpu.max_pcie_width))
    return not (model and model.unified_memory) and any(now and best and now < best for now, best in pairs)
