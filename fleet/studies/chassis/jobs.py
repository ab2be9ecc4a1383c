"""Which GPUs to give a job of 1, 2 or 4: those whose hottest stays coolest while the others idle."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fleet.analysis.figures.heat_loss import HeatLoss
from fleet.analysis.findings import Observation, Place
from fleet.analysis.fleet_figures import FleetFigures
from fleet.grouping import grouped
from fleet.records.inventory import GpuInfo, NodeInfo
from fleet.records.series import Floats
from fleet.studies.chassis.loads import NodeLoad, couplings

JOB_SIZES = (1, 2, 4)

# Chips differ in power under a load that does not reach their limit. So of the choices that are nearly the
# coolest under the main load, those are kept that do best under the other heavy ones, and then the fastest.
NEARLY_COOLEST_K, TIE_K = 0.5, 0.15
HEAVY_SHARE = 0.85

# Sensors give whole degrees, and nobody would pin a job for less speed than this.
LEAST_K, LEAST_SPEED = 1.0, 0.01

# A node that fails for one of these can still run a job on its sound GPUs.
_ELSEWHERE = ("missing", "network")

_UUID = re.compile(r"GPU-[\w-]+", re.ASCII)


@dataclass(frozen=True, slots=True, kw_only=True)
class GpuSet:
    gpus: tuple[GpuInfo, ...]
    temp_c: float  # of the hottest, once steady
    rate: float  # of the slowest
    cooler_k: float  # than the mean of all choices
    speed_gain: float  # over the mean of all choices
    crosses_sockets: bool  # its GPUs reach each other only through the link between two CPUs

    @property
    def indices(self) -> list[int]:
        return [gpu.index for gpu in self.gpus]

    @property
    def line(self) -> str:
        """It has UUIDs, since CUDA may number the GPUs unlike nvidia-smi, and so may a container."""
        return "CUDA_VISIBLE_DEVICES=" + ",".join(gpu.uuid or "" for gpu in self.gpus)


@dataclass(frozen=True, slots=True, kw_only=True)
class JobAdvice:
    node: str
    size: int
    load: str
    unit: str | None
    coolest: GpuSet  # the one that is advised
    fastest: GpuSet
    hottest: GpuSet
    avoided: tuple[int, ...]  # the GPUs that were left out for a finding

    @property
    def heat_matters(self) -> bool:
        return self.coolest.cooler_k >= LEAST_K

    @property
    def matters(self) -> bool:
        return self.heat_matters or self.fastest.speed_gain >= LEAST_SPEED


def job_advice(
    fleet: FleetFigures,
    loads: Sequence[NodeLoad],
    losses: Mapping[str | None, HeatLoss],
    findings: Mapping[Place, Sequence[Observation]],
) -> Iterator[JobAdvice]:
    by_node = grouped(loads, lambda load: load.gpus[0].node)
    for node in fleet.nodes:
        if any(
            one.severity == "fail" and one.cause not in _ELSEWHERE
            for one in findings.get((node.name, None), ())
        ):
            continue
        fitted = tuple(gpu for gpu in node.gpus if _is_fitted(fleet, gpu))
        if len(fitted) < 2 or not (heavy := _heavy(by_node.get(node.name, ()))):
            continue
        measured = set.intersection(*({gpu.index for gpu in load.gpus} for load in heavy))
        gpus = tuple(gpu for gpu in fitted if gpu.index in measured)
        model = _NodeModel(fleet, node, gpus, heavy, losses.get(heavy[0].gpus[0].model))
        severities = {gpu.index: {one.severity for one in findings.get(gpu.place, ())} for gpu in node.gpus}
        for size in (size for size in JOB_SIZES if size < len(node.gpus)):
            # A GPU that warns is taken only if there are too few others.
            for barred in ({"fail", "warn"}, {"fail"}):
                avoided = tuple(index for index, own in severities.items() if own & barred)
                if advice := model.advice(size, avoided):
                    yield advice
                    break


def _is_fitted(fleet: FleetFigures, gpu: GpuInfo) -> bool:
    heat = fleet.sensors.gpu_heat.get(gpu.place)
    usable = _UUID.fullmatch(gpu.uuid or "") and not (gpu.lost or gpu.mig)
    return bool(usable and heat and heat.k_per_w and heat.mean_c is not None)


def _heavy(loads: Sequence[NodeLoad]) -> list[NodeLoad]:
    """Return the loads that draw nearly the most power, with the one to go by first."""
    read = [load for load in loads if (load.column("power_w") > 0).all()]
    if not read:
        return []
    power_w = {load: float(np.median(load.column("power_w"))) for load in read}
    heavy = [load for load in read if power_w[load] >= HEAVY_SHARE * max(power_w.values())]
    first = max(heavy, key=lambda load: (len(load.gpus), load.together, load.warm, power_w[load]))
    return [first, *(load for load in heavy if load is not first and load.gpus == first.gpus)]


class _NodeModel:
    """Predicts a node's steady temperatures and rates from the thermal fit, for any set of loaded GPUs."""

    def __init__(
        self,
        fleet: FleetFigures,
        node: NodeInfo,
        gpus: tuple[GpuInfo, ...],
        loads: Sequence[NodeLoad],
        loss: HeatLoss | None,
    ) -> None:
        self._node, self._gpus, self._load = node, gpus, loads[0]
        heats = [fleet.sensors.gpu_heat[gpu.place] for gpu in gpus]
        own, self._mean_c, self._mean_w = (
            np.array([getattr(heat, name) for heat in heats], float)
            for name in ("k_per_w", "mean_c", "mean_w")
        )
        self._k_per_w = couplings(fleet.sensors.node_heat.get(node.name), gpus) + np.diag(own)
        resting = (fleet.sensors.readings[gpu.place].resting for gpu in gpus)
        self._idle_w = np.array([(means and means.power_w) or 0.0 for means in resting])
        indices = {gpu.index for gpu in gpus}
        kept = [gpu.index in indices for gpu in self._load.gpus]
        self._loaded_w = np.array([load.column("power_w")[kept] for load in loads])
        self._rates, self._measured_c = self._load.rates[kept], self._load.column("temp_c")[kept]
        self._per_k = self._load.column("power_capped_share")[kept] * (loss.per_k if loss else 0.0)

    def advice(self, size: int, avoided: tuple[int, ...]) -> JobAdvice | None:
        allowed = [number for number, gpu in enumerate(self._gpus) if gpu.index not in avoided]
        sets = np.array(list(itertools.combinations(allowed, size)), dtype=np.intp).reshape(-1, size)
        # A set is left out if the fit could not tell whether one of its GPUs heats another.
        sets = sets[np.isfinite(self._k_per_w[sets[:, :, None], sets[:, None, :]]).all(axis=(1, 2))]
        if not len(sets):
            return None
        temps_c = self._temperatures(sets)
        hottest_c = temps_c.max(axis=2)
        slowed = np.nan_to_num(self._per_k[sets] * (temps_c[0] - self._measured_c[sets]))
        rates = (self._rates[sets] * (1 - slowed)).min(axis=1)
        over_k = hottest_c - hottest_c.min(axis=1, keepdims=True)
        worst_k = np.where(over_k[0] <= NEARLY_COOLEST_K, over_k.max(axis=0), np.inf)

        def chosen(number: np.intp) -> GpuSet:
            gpus = tuple(self._gpus[position] for position in sets[number])
            sockets = {gpu.numa_node for gpu in gpus} - {None}
            return GpuSet(
                gpus=gpus,
                temp_c=float(hottest_c[0, number]),
                rate=float(rates[number]),
                cooler_k=float(hottest_c[0].mean() - hottest_c[0, number]),
                speed_gain=float(rates[number] / rates.mean() - 1),
                crosses_sockets=len(sockets) > 1 and not all(gpu.nvlinks_up for gpu in gpus),
            )

        return JobAdvice(
            node=self._node.name,
            size=size,
            load=self._load.label,
            unit=self._load.rows[0].unit,
            coolest=chosen(np.where(worst_k <= worst_k.min() + TIE_K, rates, 0).argmax()),
            fastest=chosen(rates.argmax()),
            hottest=chosen(hottest_c[0].argmax()),
            avoided=avoided,
        )

    def _temperatures(self, sets: NDArray[np.intp]) -> Floats:
        """Return the steady temperatures by load, set and member."""
        on = np.zeros((len(sets), len(self._gpus)), dtype=bool)
        np.put_along_axis(on, sets, True, axis=1)
        more_w = np.where(on, self._loaded_w[:, None], self._idle_w) - self._mean_w
        temps_c = self._mean_c + more_w @ np.nan_to_num(self._k_per_w).T
        return np.take_along_axis(temps_c, sets[None], axis=2)
