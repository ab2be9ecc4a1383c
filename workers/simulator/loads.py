"""The power and the rate of a task on a simulated GPU, and how that GPU's faults lower the rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from fleet.records.steps import Group, Task
from fleet.workers.backend import NotApplicable
from fleet.workers.models.cases import ModelCase
from fleet.workers.simulator import architecture, models, tiles
from fleet.workers.simulator.inventory import JOB_MEMORY_SHARE
from fleet.workers.simulator.machine import Machine
from fleet.workers.simulator.network import RAIL_SHARE, network_share, over_network
from fleet.workers.simulator.power import switching_w
from fleet.workers.simulator.profiles import OperatingPoint, Profile
from fleet.workers.workloads.catalogue import WORKLOADS, info_of
from fleet.workers.workloads.spec import Demand

COMPUTE_UNITS = ("fma", "tensor")

# The switching power of a hung kernel, in idle CUDA contexts. It keeps the SMs awake and little else.
SPINNING_CONTEXTS = 2.0

_OF_ALLREDUCE = {"allgather": 0.85, "reducescatter": 0.85, "alltoall": 0.8}  # assumed


@dataclass(frozen=True, slots=True, kw_only=True)
class Activity:
    """A load on an average, healthy chip."""

    unit: str
    switching_w: float
    uncore_w: float = 0.0
    clocks_mhz: tuple[float, ...] = (0.0,)  # the rate against the SM clock
    rates: tuple[float, ...] = (0.0,)
    held_w: float = math.inf  # the load pauses as much as it takes to stay at this power
    memory_share: float = 0.05  # of the GPU's memory that it holds


def demand_of(task: Task) -> Demand:
    return WORKLOADS[task.workload].demand(task.params)


def activity_of(profile: Profile, task: Task) -> Activity:
    demand, info = demand_of(task), info_of(task.workload)
    lack = WORKLOADS[task.workload].lacks(profile.model.compute_capability, task.params)
    if lack:
        raise NotApplicable(lack)
    if demand.unit == "none":
        raise NotApplicable("there is no load to run: the monitor measures it alone")
    if f"{demand.unit} {demand.variant}" in profile.lacks and info.kind != "gemm":  # cuBLAS does without
        raise NotApplicable(f"an {profile.model.name} has no {str(demand.variant).upper()} tensor cores")
    if info.study == "gemm":
        return _tiled(profile, task)
    if info.study == "models":
        return _model(profile, task, demand.unit)
    if info.study == "architecture":
        return _like_similar_load(profile, task, demand)
    if task.group:
        return _collective(profile, task.group, info.kind, demand.unit)
    names = (f"{info.kind} {demand.variant}", info.kind, f"{demand.unit} {demand.variant}", demand.unit)
    by_method = f"{names[0]} {task.params.get('method')}"
    point = next((profile.loads[name] for name in (by_method, *names) if name in profile.loads), None)
    if point is None:
        raise NotApplicable(f"a {profile.chassis.title} has one GPU, so it has no peer")
    activity = _activity(profile, demand.unit, point)
    if demand.scale:
        return replace(activity, rates=tuple(demand.scale * rate for rate in activity.rates))
    if info.kind == "memtest":
        return replace(activity, memory_share=0.9)
    return replace(activity, held_w=float(task.params["power_w"])) if "power_w" in task.params else activity


def _collective(profile: Profile, group: Group, kind: str, unit: str) -> Activity:
    point = profile.loads.get("allreduce across" if over_network(group) else "allreduce")
    if point is None:
        raise NotApplicable(f"a {profile.chassis.title} has one GPU, so it has no peer")
    fabric, rate = profile.fabric, point.rate * _OF_ALLREDUCE.get(kind, 1.0)
    if group.route.port:
        rate = RAIL_SHARE * fabric.port_gbit_s / 8 * fabric.ports / profile.chassis.gpus
    elif kind == "alltoall" and over_network(group):  # each GPU sends its own data through its own port
        rate = point.rate / profile.chassis.gpus
    return _activity(profile, unit, replace(point, rate=rate))


def cublas_point(profile: Profile, task: Task) -> OperatingPoint:
    return profile.loads.get(f"gemm {task.params['dtype']}", profile.loads["gemm"])


def _tiled(profile: Profile, task: Task) -> Activity:
    cublas = _activity(profile, "tensor", cublas_point(profile, task))
    share = tiles.efficiency(profile.model, task.params)
    switching_w = cublas.switching_w * (tiles.IDLING_SHARE + (1 - tiles.IDLING_SHARE) * share)
    return replace(cublas, switching_w=switching_w, rates=tuple(share * rate for rate in cublas.rates))


def _model(profile: Profile, task: Task, unit: str) -> Activity:
    if total_bytes := (profile.board.memory_mib or 0) * 2**20:
        ModelCase.of(info_of(task.workload).kind, task.params).require_room(total_bytes, total_bytes)
    plain = _activity(profile, unit, profile.loads[unit] if unit == "memory" else cublas_point(profile, task))
    return replace(plain, rates=tuple(models.samples_per_work(task) * rate for rate in plain.rates))


def _like_similar_load(profile: Profile, task: Task, demand: Demand) -> Activity:
    name, share = architecture.similar_load(profile.model, task)
    point = profile.loads.get(f"{name} {demand.variant}") or profile.loads[name]
    plain = _activity(profile, demand.unit, point)
    return replace(plain, rates=tuple(share * rate for rate in plain.rates))


def training_job(profile: Profile) -> Activity:
    """Return a training job's activity. It is mostly GEMMs, and so runs at the power limit."""
    return replace(_activity(profile, "tensor", profile.loads["gemm"]), memory_share=JOB_MEMORY_SHARE)


def spinning(profile: Profile) -> Activity:
    return Activity(unit="fma", switching_w=SPINNING_CONTEXTS * profile.silicon.context_w)


@cache
def _activity(profile: Profile, unit: str, point: OperatingPoint) -> Activity:
    highest = profile.model.max_sm_clock_mhz
    curve = profile.curves.get(unit, {0: 1})
    if unit in COMPUTE_UNITS:
        curve = {0: 0, highest: highest / (point.mhz or profile.boost_mhz)}
    return Activity(
        unit=unit,
        switching_w=switching_w(profile, point),
        uncore_w=point.uncore_w,
        clocks_mhz=tuple(curve),
        rates=tuple(share * point.rate for share in curve.values()),
    )


def rate_share(machine: Machine, task: Task, step: Sequence[Task]) -> float:
    """Return the GPU's rate over an average one's at the same clock. The physics applies `slow` itself."""
    index = machine.uuids.index(task.uuid)
    faults, unit = machine.faults[index], demand_of(task).unit
    link = machine.profile.link_fault
    if task.group and (len(task.group.nodes) > 1 or task.group.route.port):
        return network_share(machine, task)
    if task.group or task.peer:
        name = task.group.name if task.group else None
        ranks = [other.uuid for other in step if other.group and other.group.name == name]
        ends = [machine.uuids.index(uuid) for uuid in ranks or (task.uuid, task.peer)]
        by_design = machine.profile.fabric.across_sockets if len(set(map(machine.socket, ends))) > 1 else 1
        return by_design * (1 - max(machine.faults[end].get(link, 0.0) for end in ends))
    if unit == "memory":
        return float(machine.memory[index]) * (1 - faults.get("memory", 0.0))
    if unit == "pcie":
        return machine.host_copy * (1 - faults.get("pcie", 0.0))
    return 1.0
