"""Recommend one setting for a node, over all of its GPUs and all loads that were tried."""

import shlex
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from fleet.grouping import grouped
from fleet.records.inventory import GpuInfo, NodeInfo
from fleet.records.settings import MEMORY_CLOCK, POWER_LIMIT, SM_CLOCK, GpuSetting
from fleet.studies.energy.curves import EnergyCurve, EnergyPoint

# A smaller saving is not worth the work of maintaining a setting.
LEAST_SAVING = 0.01

_APPLY = {MEMORY_CLOCK: "-lmc {0},{0}", SM_CLOCK: "-lgc {0},{0}", POWER_LIMIT: "-pl {0}"}


@dataclass(frozen=True, slots=True, kw_only=True)
class LoadEffect:
    """A setting's effect under one load, as the mean over the node's GPUs."""

    load: str
    saved: float
    time_added: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Recommendation:
    node: str
    setting: GpuSetting  # the default, where nothing saves enough
    saved: float = 0.0  # the mean over the loads
    time_added: float = 0.0  # under the load that loses most
    effects: tuple[LoadEffect, ...] = ()
    command: str | None = None
    undo: str | None = None


def recommend(node: NodeInfo, curves: Sequence[EnergyCurve]) -> Recommendation | None:
    """Return the setting that saves most, or None if no curve includes the default setting.

    Sweeps with a bound on the slowdown are preferred, and then the sweeps that cover the most loads.
    """
    usable = [curve for curve in curves if not curve.baseline.setting.knobs]
    if not usable:
        return None
    alike = max(grouped(usable, lambda curve: curve.gpu.model).values(), key=len)
    sweeps = grouped(alike, lambda curve: curve.knobs).values()
    ranks = [(any(c.max_slowdown for c in sweep), len({c.label for c in sweep})) for sweep in sweeps]
    options = [
        (fmean(effect.saved for effect in effects), setting, effects, sweep)
        for sweep, rank in zip(sweeps, ranks, strict=True)
        if rank == max(ranks)
        for setting in dict.fromkeys(p.setting for curve in sweep for p in curve.points if p.held)
        if (effects := _effects(sweep, setting))
    ]
    worthwhile = [option for option in options if option[0] >= LEAST_SAVING]
    if not worthwhile:
        return Recommendation(node=node.name, setting=GpuSetting())
    saved, setting, effects, sweep = max(worthwhile, key=lambda option: option[0])
    gpus = sorted({curve.gpu.index: curve.gpu for curve in sweep}.values(), key=lambda gpu: gpu.index)
    undo = {MEMORY_CLOCK: "-rmc", SM_CLOCK: "-rgc", POWER_LIMIT: f"-pl {gpus[0].power_limit_w or 0:.0f}"}
    smi, knobs = _nvidia_smi(node, gpus), [knob for knob in _APPLY if knob in setting.knobs]
    return Recommendation(
        node=node.name,
        setting=setting,
        saved=saved,
        time_added=max(effect.time_added for effect in effects),
        effects=effects,
        command=" && ".join(f"{smi} {_APPLY[knob].format(setting.knobs[knob])}" for knob in knobs),
        undo=" && ".join(f"{smi} {undo[knob]}" for knob in knobs),
    )


def _nvidia_smi(node: NodeInfo, gpus: Sequence[GpuInfo]) -> str:
    """Name the GPUs by UUID unless all are meant, since their indices differ inside a job or a container."""
    if len(gpus) >= max(len(node.gpus), node.gpus_on_bus or 0):
        return "nvidia-smi"
    return f"nvidia-smi -i {shlex.quote(','.join(gpu.uuid or str(gpu.index) for gpu in gpus))}"


def _effects(curves: Sequence[EnergyCurve], setting: GpuSetting) -> tuple[LoadEffect, ...]:
    """Return the effect under each load, or nothing if any curve lacks the setting or is too slow at it."""
    by_load: dict[str, list[EnergyPoint]] = {}
    for curve in curves:
        if (point := _at(curve, setting)) is None:
            return ()
        by_load.setdefault(curve.label, []).append(point)
    return tuple(
        LoadEffect(load=load, saved=fmean(p.saved for p in own), time_added=fmean(p.time_added for p in own))
        for load, own in by_load.items()
    )


def _at(curve: EnergyCurve, setting: GpuSetting) -> EnergyPoint | None:
    """Return the measured point, or interpolate one, since each GPU's search tries other settings."""
    at = bisect_left(curve.points, [*setting.knobs.values()], key=lambda p: [*p.setting.knobs.values()])
    lower = higher = next((point for point in curve.points[at : at + 1] if point.setting == setting), None)
    share = 0.0
    for knob, wanted in setting.knobs.items() if lower is None else ():
        line = [p for p in curve.points if p.setting.knobs | {knob: wanted} == setting.knobs]
        if below := [point for point in line if point.setting.knobs[knob] < wanted]:
            lower, higher = below[-1], [*line[len(below) :], curve.baseline][0]
            low, high = lower.setting.knobs[knob], curve.level(higher, knob)
            share = (wanted - low) / (high - low) if high > wanted else 1.0
            break
    # The rate may drop in one step anywhere between the two points, so the lower one must meet the bound.
    if not lower or not higher or (curve.max_slowdown is not None and lower.time_added > curve.max_slowdown):
        return None
    rate = lower.rate + share * (higher.rate - lower.rate)
    power_w = lower.power_w + share * (higher.power_w - lower.power_w)
    return EnergyPoint(setting=setting, rate=rate, power_w=power_w).against(curve.baseline)
