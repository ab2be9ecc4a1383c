"""The summary of a simulated load: its peak rate, its checks and its secondary figures."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from fleet.hardware.gpus import operations_per_clock
from fleet.hardware.references import PCIE_LANE_GB_S
from fleet.records.settings import load_params
from fleet.records.steps import Task, describe
from fleet.records.workloads import bus_factor
from fleet.workers.backend import Reading, Summary
from fleet.workers.integrity import votes
from fleet.workers.integrity.layout import CLASS_NAMES
from fleet.workers.simulator import models, tiles
from fleet.workers.simulator.architecture import summarised
from fleet.workers.simulator.loads import COMPUTE_UNITS, cublas_point, demand_of
from fleet.workers.simulator.machine import Machine, digest, generator, normal
from fleet.workers.workloads.catalogue import info_of
from fleet.workers.workloads.collectives import curve_sizes
from fleet.workers.workloads.spec import Demand

LATENCY_SPREAD = 0.008

# A collective's time is a fixed latency plus its bytes over the bandwidth. The latencies are assumed.
WITHIN_NODE_S = 20e-6
PER_DOUBLING_OF_NODES_S = 15e-6


def summarise(machine: Machine, task: Task, rate: float | None) -> Summary:
    demand, info, model = demand_of(task), info_of(task.workload), machine.profile.model
    per_mhz = _limit_per_mhz(machine, demand)
    mismatches, detail = 0, None
    if "wrong-results" in machine.faults[machine.uuids.index(task.uuid)]:
        rng = generator(task.uuid, task.step, task.attempt)
        mismatches = int(rng.integers(1, 40))
        detail = f"first at byte {4 * int(rng.integers(2**26)):#x}, bits {1 << int(rng.integers(32)):#010x}"
        if info.tests_results and info.library_bound:
            detail = "the first tensor to differ was the output of blocks.0.qkv in step 1"
        elif info.tests_results:
            sm, kind, bit, seed = rng.integers((model.sm_count, len(CLASS_NAMES), 32, 2**32)).tolist()
            detail = votes.describe(
                [votes.Outvoted(sm=sm, kind=CLASS_NAMES[kind], seed=seed, flips=Counter([bit]))]
            )
    checksum = digest(model.name, describe(task.workload, load_params(task.params)))[:16]
    summary = Summary(
        mismatches=mismatches,
        mismatch_detail=detail,
        checksum=checksum if demand.unit in COMPUTE_UNITS else None,
        kernel=f"simulated {task.workload}",
        peak=per_mhz * model.max_sm_clock_mhz if per_mhz else _pin_rate(machine, task, demand),
        peak_per_mhz=per_mhz,
        readings=tuple(_readings(machine, task, demand, rate)) if rate else (),
    )
    if info.study == "models":
        return models.in_samples(summary, task, rate)
    if info.study == "architecture":
        return summarised(summary, model, task)
    if info.study != "gemm":
        return summary
    footprint, cublas = tiles.footprint(model, task.params), cublas_point(machine.profile, task)
    return replace(
        summary, kernel=tiles.KERNEL, footprint=footprint, cublas_rate=None if task.swept else cublas.rate
    )


def _limit_per_mhz(machine: Machine, demand: Demand) -> float | None:
    model = machine.profile.model
    if demand.unit not in COMPUTE_UNITS or not demand.variant or demand.scale:
        return None
    operations = operations_per_clock(model.compute_capability, demand.unit, demand.variant)
    return operations * model.sm_count * 1e-6 if operations else None


def _pin_rate(machine: Machine, task: Task, demand: Demand) -> float | None:
    model, board = machine.profile.model, machine.profile.board
    ways = 2 if demand.variant == "both" else 1
    if demand.unit == "memory":
        return model.memory_gb_s
    if demand.unit == "pcie" and not model.unified_memory:
        return ways * board.pcie_width * PCIE_LANE_GB_S[board.pcie_gen]
    return ways * model.nvlink_gb_s if task.peer and model.nvlink_gb_s else None


def _readings(machine: Machine, task: Task, demand: Demand, rate: float) -> Iterator[Reading]:
    latency_us = machine.profile.fabric.p2p_latency_us
    if task.group:
        latency_s = WITHIN_NODE_S + PER_DOUBLING_OF_NODES_S * math.log2(len(task.group.nodes))
        for size in curve_sizes(task):
            on_bus_gb = size * 1e-9 * bus_factor(info_of(task.workload).kind, task.group.size)
            value = on_bus_gb / (latency_s + on_bus_gb / rate)
            yield Reading(metric="bandwidth", value=value, unit="GB/s", x=size, x_unit="B")
    elif task.peer and demand.variant != "both" and latency_us:
        variation = 1 + LATENCY_SPREAD * normal(task.uuid, task.peer, task.attempt)
        yield Reading(metric="latency", value=latency_us * variation, unit="us", better="lower")
