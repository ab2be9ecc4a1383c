"""The thermal analysis of one node, from its telemetry to its couplings and groups."""

import itertools
from dataclasses import replace

import pandas as pd

from fleet.analysis.figures.heat import GpuHeat, NodeHeat
from fleet.analysis.figures.thermal.excerpt import excerpt
from fleet.analysis.figures.thermal.fit import Fit, fit
from fleet.analysis.figures.thermal.grid import resample
from fleet.analysis.figures.thermal.groups import MIN_GPUS, Groups, groups_from_fit, groups_from_load
from fleet.analysis.figures.thermal.rises import NodeRises, fitted_rises
from fleet.analysis.figures.thermal.signals import PowerSignals
from fleet.analysis.figures.thermal.sources import usable_part
from fleet.records.inventory import NodeInfo

# The fit's cost grows with the sixth power of this. The largest chassis has 16.
MAX_GPUS = 32


def node_heat(node: NodeInfo, telemetry: pd.DataFrame) -> NodeHeat:
    """Analyse a node's telemetry, which must have the columns `time`, `gpu` and `COLUMNS`."""
    indices = [gpu.index for gpu in node.gpus]
    rises, groups = _analyse(node, indices, telemetry)
    # An imported table may list thousands of GPUs under one node, with no samples.
    pairs = itertools.permutations(indices, 2) if len(indices) <= MAX_GPUS else ()
    return NodeHeat(
        node=node.name,
        gpus=tuple(_with_group(rises.own(index), groups.get(index)) for index in indices),
        coupling=tuple(itertools.starmap(rises.coupling, pairs)),
    )


def _analyse(node: NodeInfo, indices: list[int], telemetry: pd.DataFrame) -> tuple[NodeRises, Groups]:
    if len(indices) > MAX_GPUS:
        too_many = dict.fromkeys(indices, f"it is one of more than {MAX_GPUS} GPUs in its node")
        return NodeRises(node.name, too_many), {}
    grid, bad_samples = resample(indices, excerpt(telemetry))
    if grid is None:
        return NodeRises(node.name, bad_samples), {}
    signals = PowerSignals(grid)
    part, bad_sources = usable_part(signals)
    if len(bad_sources) == len(grid.indices):
        return NodeRises(node.name, bad_samples, bad_sources), _groups(node, signals, None)
    model = fit(part)
    fitted = fitted_rises(grid.indices, model, skip=bad_sources)
    time_constant_s = dict(zip(grid.indices, model.time_constant_s.tolist(), strict=True))
    groups = _groups(node, signals, None if bad_sources else model)
    mean_w = part.grid.power_w[:, part.grid.valid].mean(axis=1)
    mean_c = model.unpowered_c + model.k_per_w @ mean_w
    means = {index: (float(mean_w[row]), float(mean_c[row])) for row, index in enumerate(grid.indices)}
    return NodeRises(node.name, bad_samples, bad_sources, fitted, time_constant_s, means), groups


def _groups(node: NodeInfo, signals: PowerSignals, model: Fit | None) -> Groups:
    indices = signals.grid.indices
    if len(indices) < MIN_GPUS:
        return dict.fromkeys(indices, f"cool and hot slots show only among {MIN_GPUS} or more GPUs")
    if len({gpu.model for gpu in node.gpus if gpu.index in indices and gpu.model}) > 1:
        return dict.fromkeys(indices, "GPUs of different models run at different temperatures anyway")
    return groups_from_load(signals) if model is None else groups_from_fit(signals, model)


def _with_group(heat: GpuHeat, group: int | str | None) -> GpuHeat:
    if isinstance(group, str):
        return replace(heat, reason=f"{heat.reason}; {group}" if heat.reason else group)
    return replace(heat, group=group)
