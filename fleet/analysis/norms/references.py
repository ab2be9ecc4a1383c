"""What a rate is compared with apart from its peers: the model's reference and the site's floors."""

import math
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Literal

from fleet.analysis.figures.collectives import link_of
from fleet.analysis.figures.trials import Trial, clock_of, speed_of
from fleet.hardware.families import family_of
from fleet.hardware.gpus import gpu_model
from fleet.hardware.references import LoadReference, host_copy_gb_s, reference
from fleet.records.cold import COLD, is_cold
from fleet.records.criteria import floor_fits, is_lower_limit
from fleet.records.inventory import GpuInfo
from fleet.records.results import Measurement
from fleet.records.steps import describe
from fleet.text import figure

# At its power limit an H100 starts at its boost clock and then swings by 3%, so a load this short
# may run faster or slower than a sustained one.
BRIEF_S = 2.6
BRIEF_MARGIN = 0.05

# A load with no reference of its own may be hotter than the one under which `loaded_clock_mhz` was measured.
LOADED_CLOCK_MARGIN = 0.18

# An unthrottled data-centre GPU runs at its highest clock. A consumer card or a GB10 runs at 0.8 of it.
FREE_CLOCK_MARGIN, BOOSTING_CLOCK_MARGIN = 0.05, 0.25

# Cycles that are counted on the device lie this close to a locked clock.
LOCK_TOLERANCE = 0.03

# A rate falls at most this much faster than the power limit, since memory and leakage take their share first.
# Under a deep limit they may take all of it.
LOSS_PER_LIMIT_CUT, DEEP_LIMIT = 1.5, 0.6

# The power limit has affected a rate if it was reached in this share of the samples.
CAPPED_SHARE = 0.05

# The shares under which a collective warns and fails. NCCL gets about 80% of a port. Azure accepts 85% of
# the H100's reference. Through the host's memory, a collective gets under a tenth of what NVLink carries.
OF_CEILING, OF_COLLECTIVE_REFERENCE, OF_NVLINKS = (0.6, 0.0), (0.75, 0.5), (0.15, 0.0)
OF_CEILING_FOR_MANY = (0.1, 0.0)  # over thousands of GPUs, latency takes most of the time at this size
COLLECTIVE_MIB = 255  # the references are for 256 MiB, less some rounding; a larger size is no slower

SOCKETS = "NET/Socket"  # in NCCL's name for its transport


@dataclass(frozen=True, slots=True, kw_only=True)
class Reference:
    kind: Literal["peers", "baseline", "floor", "reference", "per-clock", "clock", "ceiling"]
    name: str  # "its peers"
    level: float  # what a healthy GPU shows, as `reading` gives it
    margin: float = 0.0  # the share below `level` from which the thresholds count
    can_fail: bool = True  # False: it is too uncertain for more than a warning
    clock_mhz: float | None = None  # at which a baseline reached its level
    shares: tuple[float, float] | None = None  # of `level`, under which it warns and fails at any thresholds

    def reading(self, row: Measurement) -> float | None:
        if self.kind == "per-clock":
            return row.share_per_clock
        return clock_of(row) if self.kind == "clock" else speed_of(row)

    def level_in_unit(self, row: Measurement) -> float:
        return 1 / self.level if row.better == "lower" else self.level

    def figures(self, row: Measurement) -> str:
        """Return "58.1 against 66.3 TFLOP/s"."""
        reading = self.reading(row) or 0.0
        if self.kind == "per-clock":
            return f"{reading:.0%} of the limit per clock against {self.level:.0%}"
        if self.kind == "clock":
            return f"{reading:,.0f} against {self.level:,.0f} MHz"
        own, level = figure(row.value or 0, 3), figure(self.level_in_unit(row), 3)
        return f"{own} against {level} {row.unit or ''}".rstrip()


def is_brief(row: Measurement) -> bool:
    lasted_s = None if row.start is None or row.end is None else row.end - row.start
    return row.schedule == "pulse" or (lasted_s is not None and lasted_s < BRIEF_S)


def set_on_purpose(row: Measurement) -> bool:
    """Whether the plan chose the clock or the power limit that this row ran at."""
    return any(name.endswith(("clock_mhz", "power_limit_w")) for name in row.params)


def least_share(limit_w: float, wanted_w: float) -> float:
    """Return the share of its rate that a healthy GPU keeps under a lower power limit, at the least."""
    return 1 - LOSS_PER_LIMIT_CUT * (1 - limit_w / wanted_w) if limit_w >= DEEP_LIMIT * wanted_w else 0.0


def load_reference(trial: Trial) -> LoadReference | None:
    """A cold load has a reference of its own where it differs from the sustained one, and that is known."""
    return _listed(trial) or (_listed(trial, without=COLD) if is_cold(trial.row.params) else None)


def _listed(trial: Trial, without: Container[str] = ()) -> LoadReference | None:
    known = reference(trial.gpu.model) if trial.gpu else None
    words = {
        name: word for name, word in trial.row.params.items() if isinstance(word, str) and name not in without
    }
    return known.loads.get(describe(trial.workload.kind, words)) if known else None


def fixed_references(trial: Trial) -> Iterator[Reference]:
    row, gpu = trial.timed[0], trial.gpu
    for label, floor in trial.header.expect.floors.items():
        if (
            floor_fits(label, trial.label)
            and floor > 0
            and row.better == "higher"
            and not set_on_purpose(row)
        ):
            yield Reference(kind="floor", name="the plan's floor", level=floor)
    if trial.participants == "group":
        yield from _collective(trial, row)
        return
    if gpu is None or not trial.live:
        return  # our references do not apply to another tool's figures
    if trial.workload.limit == "pcie":
        yield from _host_link(trial, gpu, row)
    elif (trial.participants != "pair" or gpu.nvlinks_up) and not trial.never_run:
        yield from _model(trial, gpu, row)


def _collective(trial: Trial, row: Measurement) -> Iterator[Reference]:
    """A reference holds only for the same collective, ranks, topology and size."""
    gpu, scope = trial.rank_gpu, row.params.get("scope")
    if float(row.params.get("max_mib", COLLECTIVE_MIB)) < COLLECTIVE_MIB or "dtype" in row.params:
        return
    if trial.ceiling:
        name, pair = "the ceiling of its port" if row.port else "the ceiling of its ports", trial.members == 2
        if SOCKETS not in (row.kernel or ""):  # that has a rule of its own
            yield Reference(
                kind="ceiling",
                name=name,
                level=trial.ceiling,
                can_fail=pair,
                shares=OF_CEILING if pair else OF_CEILING_FOR_MANY,
            )
        return
    family, model = family_of(gpu.model if gpu else None), gpu_model(gpu.model if gpu else None)
    linked = gpu and family.nvlinks and (gpu.nvlinks_up or (gpu.nvlinks_up is None and not trial.live))
    if not (gpu and model and linked and link_of(row) == "nvlink") or set_on_purpose(row):
        return
    name, known = f"a healthy {model.name.removeprefix('NVIDIA ')}", reference(gpu.model)
    load = known.loads.get(f"{trial.workload.kind} {scope}") if known else None
    ranks = row.ranks or sum(g.selected for n in trial.header.inventory if n.name == row.node for g in n.gpus)
    if load and load.rate and ranks == load.ranks == family.board:
        yield Reference(
            kind="reference", name=f"{name} board", level=load.rate, shares=OF_COLLECTIVE_REFERENCE
        )
    elif model.nvlink_gb_s and ranks > 1:
        name = f"the NVLinks of {name}"
        yield Reference(kind="ceiling", name=name, level=model.nvlink_gb_s, can_fail=False, shares=OF_NVLINKS)


def _model(trial: Trial, gpu: GpuInfo, row: Measurement) -> Iterator[Reference]:
    known, load, workload = reference(gpu.model), load_reference(trial), trial.workload
    name = f"a healthy {(gpu.model or 'GPU').removeprefix('NVIDIA ')}"
    if load and load.per_clock:
        yield Reference(kind="per-clock", name=name, level=load.per_clock, margin=load.per_clock_room)
    capped = row.power_capped_share is None or row.power_capped_share >= CAPPED_SHARE
    # The site or the board's maker may allow less power than the reference was measured with.
    model, allowed_w = gpu_model(gpu.model), trial.header.expect.power_limit_of(gpu)
    if set_on_purpose(row):
        return
    own_reference = is_cold(row.params) and _listed(trial)
    brief = BRIEF_MARGIN if capped and is_brief(row) and not own_reference else 0.0
    numbers = {key: value for key, value in row.params.items() if not isinstance(value, str)}
    if (
        capped
        and allowed_w
        and model
        and model.power_limit_w
        and is_lower_limit(allowed_w, model.power_limit_w)
    ):
        left = least_share(allowed_w, model.power_limit_w)
        if load and load.rate and left > 0 and not numbers and not trial.header.expect.sm_clock_mhz:
            name = f"the least that {name} does at {allowed_w:.0f} W"
            yield Reference(
                kind="reference", name=name, level=load.rate * left, margin=load.room + brief, can_fail=False
            )
        return
    locked_mhz = trial.header.expect.sm_clock_mhz or math.inf
    if load and load.rate and numbers in ({}, workload.reference_params):
        # No rate falls faster than the clock.
        share = min(1.0, locked_mhz / (load.clock_mhz or gpu.max_sm_clock_mhz or 1))
        name += f" at {locked_mhz:,.0f} MHz" if share < 1 else ""
        yield Reference(kind="reference", name=name, level=load.rate * share, margin=load.room + brief)
    elif workload.full_clock and known and known.loaded_clock_mhz:
        level = min(known.loaded_clock_mhz, locked_mhz)
        yield Reference(kind="clock", name=name, level=level, margin=LOADED_CLOCK_MARGIN + brief)
    elif workload.full_clock and gpu.max_sm_clock_mhz and not capped:
        yield _free_clock(gpu.max_sm_clock_mhz, locked_mhz, bool(model and not model.unified_memory))


def _free_clock(top_mhz: float, locked_mhz: float, runs_at_top: bool) -> Reference:
    """Return the clock of a GPU that nothing throttles. It needs no measurement of the model."""
    margin = FREE_CLOCK_MARGIN if runs_at_top else BOOSTING_CLOCK_MARGIN
    if locked_mhz < top_mhz * (1 - margin):
        return Reference(kind="clock", name="the expected clock", level=locked_mhz, can_fail=False)
    return Reference(kind="clock", name="its highest clock", level=top_mhz, margin=margin, can_fail=False)


def _host_link(trial: Trial, gpu: GpuInfo, row: Measurement) -> Iterator[Reference]:
    """Only a lone copy to the GPU has a reference: GPUs share a switch, and hosts receive unequally."""
    level = host_copy_gb_s(gpu.max_pcie_gen, trial.built_width)
    degraded = link_degraded(trial, row)
    if level and row.params.get("direction") == "h2d" and (row.schedule == "staggered" or degraded):
        name = f"a healthy Gen {gpu.max_pcie_gen} x{trial.built_width} link"
        yield Reference(kind="reference", name=name, level=level, can_fail=degraded)


def link_degraded(trial: Trial, row: Measurement) -> bool:
    """Whether the PCIe link trained below what GPU and slot can do. A GB10 does not copy over its link."""
    model = gpu_model(trial.gpu.model) if trial.gpu else None
    pairs = ((row.pcie_gen, trial.gpu and trial.gpu.max_pcie_gen), (row.pcie_width, trial.built_width))
    return not (model and model.unified_memory) and any(now and best and now < best for now, best in pairs)
