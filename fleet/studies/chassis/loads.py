"""The loads under which the GPUs of a node can be set side by side."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fleet.analysis.figures.heat import NodeHeat
from fleet.analysis.figures.trials import MeasureKey, Trial, speed_of
from fleet.analysis.fleet_figures import FleetFigures
from fleet.grouping import grouped
from fleet.records.inventory import GpuInfo
from fleet.records.results import Measurement
from fleet.records.series import Floats
from fleet.records.settings import is_changed

# A table may put a whole cluster under one name.
MOST_GPUS = 32

# Heat sinks have made most of their rise after this time.
WARM_S = 20.0


@dataclass(frozen=True, eq=False)
class NodeLoad:
    """One load on two or more GPUs of one model in one node."""

    key: MeasureKey
    label: str
    gpus: tuple[GpuInfo, ...]
    rows: tuple[Measurement, ...]

    @property
    def together(self) -> bool:
        return self.key.schedule in (None, "together")

    @property
    def warm(self) -> bool:
        return (self.rows[0].end or 0) - (self.rows[0].start or 0) >= WARM_S

    @cached_property
    def rates(self) -> Floats:
        return np.array([speed_of(row) for row in self.rows])

    @cached_property
    def cost(self) -> float:
        """The share of the GPUs' work that is lost if all wait for the slowest."""
        return float(1 - self.rates.min() / self.rates.mean())

    def column(self, name: str) -> Floats:
        """Return a figure of each GPU's result, or NaN."""
        return np.array([getattr(row, name) for row in self.rows], dtype=np.float64)


def node_loads(fleet: FleetFigures) -> Iterator[NodeLoad]:
    """A GPU that was retested counts with its better rate, so that a passing disturbance is no cost."""
    gpus = ((trial, trial.gpu) for trial in fleet.trials if trial.gpu and _is_own_rate(trial))
    for own in grouped(gpus, lambda pair: (pair[1].node, pair[1].model, pair[0].key)).values():
        if 2 <= len(own) <= MOST_GPUS:
            own.sort(key=lambda pair: pair[1].index)
            rows = tuple(max(trial.timed, key=speed_of) for trial, _ in own)
            yield NodeLoad(own[0][0].key, own[0][0].label, tuple(gpu for _, gpu in own), rows)


def _is_own_rate(trial: Trial) -> bool:
    row, workload = trial.row, trial.workload
    if trial.participants != "gpu" or workload.limit not in ("compute", "memory") or not row.primary:
        return False
    shown = workload.listed and not (workload.switches_clock or is_changed(row.params))
    return shown and row.status == "ok" and speed_of(row) > 0 and (trial.live or row.better is not None)


def couplings(heat: NodeHeat | None, gpus: tuple[GpuInfo, ...]) -> Floats:
    """Return the K/W by target and source. It is 0 where none stands out, and NaN where none is known."""
    position: Mapping[int, int] = {gpu.index: number for number, gpu in enumerate(gpus)}
    k_per_w = np.where(np.eye(len(gpus)), 0.0, np.nan)
    for pair in heat.coupling if heat else ():
        if pair.k_per_w is not None and pair.source in position and pair.target in position:
            # The noise of many absent couplings would add up to more than a real one.
            clear = (pair.low or 0) > pair.k_per_w / 3 > 0
            k_per_w[position[pair.target], position[pair.source]] = pair.k_per_w if clear else 0.0
    return k_per_w
