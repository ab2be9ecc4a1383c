"""How good the advice on a chassis is, beside the simulator's truth. Every figure is SIMULATED.

The GPUs that `thermal` advises are run, and so are the truly best ones and the first ones. The limits that
`balance` finds are set beside the best that the simulator's physics allows, and beside one proportional step.

    python -m benchmarks.advice [jobs] [balance] [--nodes N] [--seed N]
"""

import argparse
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fleet
from benchmarks.coupling import show
from fleet.records.series import Floats
from fleet.records.simulation import Simulation
from fleet.records.steps import Task, Window
from fleet.studies.chassis.analysis import ChassisStudy
from fleet.workers.simulator.machine import Machine, build
from fleet.workers.simulator.physics import Physics
from fleet.workers.simulator.step_loads import StepLoads

SEED = 271_828  # the advice was tuned on seeds under 100
CHASSIS = ("dgx-a100", "dgx-2", "dgx-h100", "pcie-l40s")
LOADS = ("gemm", "tensor")
JOB_S, STEADY_S = 80, 30

Rows = list[Sequence[str]]


def steady(
    machine: Machine, loaded: Sequence[int], limits_w: Floats | None = None, workload: str = "gemm"
) -> tuple[Floats, Floats, Floats]:
    """Return every GPU's true rate, temperature and power, once these GPUs have been at work for long."""
    physics = Physics(machine)
    physics.context[list(loaded)] = True
    if limits_w is not None:
        physics.power_limit_w = limits_w
    alike: dict[str, Any] = {"step": "truth", "attempt": 1, "node": machine.name, "schedule": "together"}
    alike |= {"workload": workload, "params": {"dtype": "fp16"}, "windows": (Window(0, 1e4),)}
    tasks = [Task(index=index, uuid=machine.uuids[index], **alike) for index in loaded]
    block = physics.settled(StepLoads(machine, tasks, -1e3))
    return block.rate[-1], block.die_c[-1], block.power_w[-1]


def best_choice(machine: Machine, size: int, workload: str) -> tuple[int, ...]:
    """Rank all sets by the true resistances, and let the physics decide among the first few."""
    loaded_w, idle_w = (steady(machine, gpus, workload=workload)[2] for gpus in (range(len(machine)), ()))
    k_per_w = machine.coupling_k_per_w + np.diag(machine.k_per_w)

    def rise_k(gpus: tuple[int, ...]) -> float:
        return float(
            (k_per_w @ np.where(np.isin(range(len(machine)), gpus), loaded_w, idle_w))[[*gpus]].max()
        )

    first = sorted(itertools.combinations(range(len(machine)), size), key=rise_k)[:4]
    return min(first, key=lambda gpus: steady(machine, gpus, workload=workload)[1][[*gpus]].max())


def best_rate(machine: Machine, budget_w: float, most_w: float) -> float:
    """Return the highest rate that all GPUs can keep within the budget."""
    everyone, grid_w = range(len(machine)), np.linspace(0.55 * most_w, most_w, 10)
    curves = np.array([steady(machine, everyone, np.full(len(machine), watts))[0] for watts in grid_w]).T
    best = 0.0
    for _ in range(4):  # each round corrects the curves for the heat that the new limits have moved
        rates = np.linspace(curves[:, 0].max(), curves[:, -1].min(), 4000)
        needed_w = np.array([np.interp(rates, curve, grid_w) for curve in curves]).T
        limits_w = needed_w[needed_w.sum(axis=1) <= budget_w][-1]
        reached = steady(machine, everyone, limits_w)[0]
        curves *= (reached / [np.interp(w, grid_w, c) for w, c in zip(limits_w, curves, strict=True)])[
            :, None
        ]
        best = max(best, reached.min())
    return best


@contextmanager
def run(simulation: Simulation, plan: Any, **options: Any) -> Iterator[fleet.Run]:
    with tempfile.TemporaryDirectory() as folder:
        simulate = f"{simulation.chassis}:{simulation.nodes}"
        yield fleet.run(
            plan, out=Path(folder, "run"), simulate=simulate, seed=simulation.seed, ray=False, **options
        )


def as_run(machines: Sequence[Machine], choices: Sequence[Sequence[int]], workload: str) -> Floats:
    """Run a job on these GPUs of each node. Return the steady temperatures of the hottest, and the rates."""
    uuids = [machine.uuids[index] for machine, own in zip(machines, choices, strict=True) for index in own]
    plan = {"sample_hz": 2, "phases": [{"workload": workload, "dtype": "fp16", "duration": f"{JOB_S}s"}]}
    figures = []
    with run(machines[0].simulation, plan, gpus=uuids) as job:
        for machine, own in zip(machines, choices, strict=True):
            rows = job.results.query("node == @machine.name and primary and attempt == 1")
            samples, end = job.telemetry(machine.name, ["temp_c"]), rows["end"].min()
            late = samples[samples["time"].between(end - pd.Timedelta(seconds=STEADY_S), end)]
            figures.append((late.groupby("gpu")["temp_c"].mean()[list(own)].max(), rows["value"].min()))
    return np.array(figures).T


def jobs(simulation: Simulation) -> None:
    machines = [build(simulation, name) for name in simulation.node_names]
    with run(simulation, "thermal") as thermal:
        study = fleet.analyse(thermal).studies["chassis"]
    title = f"{simulation.chassis}, {simulation.nodes} nodes, SIMULATED"
    rows: Rows = [
        (title, "advised: within 1 K of the best", "peer: the first GPUs", "its speed over the peer's")
    ]
    for size, workload in itertools.product((1, 2, 4), LOADS):
        advice = {job.node: job for job in study.jobs if job.size == size}
        advised = [advice[machine.name].coolest for machine in machines]
        ours, best, first = (
            as_run(machines, choices, workload)
            for choices in (
                [one.indices for one in advised],
                [best_choice(machine, size, workload) for machine in machines],
                [range(size)] * len(machines),
            )
        )
        cells = [
            f"{np.sum(over_k <= 1)} of {len(over_k)}, worst {over_k.max():.2f} K"
            for over_k in (ours[0] - best[0], first[0] - best[0])
        ]
        speed = f"{np.mean(ours[1] / first[1] - 1):+.1%}"
        if workload == LOADS[0]:
            speed += f"; predicted to {np.abs([one.rate for one in advised] / ours[1] - 1).max():.1%}"
        rows.append((f"job of {size}, under {workload}", *cells, speed))
    show([*rows, *parts(machines, study)])


def parts(machines: Sequence[Machine], study: ChassisStudy) -> Rows:
    """The true parts are what the slowest GPU gains without couplings, and then in an average slot."""
    true, found = [], []
    for machine, cost in zip(machines, study.costs, strict=True):
        apart = replace(machine, coupling_k_per_w=np.zeros_like(machine.coupling_k_per_w))
        alike = replace(apart, k_per_w=np.full(len(machine), machine.k_per_w.mean()))
        rates = (steady(one, range(len(machine)))[0] for one in (machine, apart, alike))
        whole, alone, chip = (1 - own[cost.gpu.index] / own.mean() for own in rates)
        true.append((alone - chip, whole - alone, chip))
        found.append((cost.slot if cost.fault is None else cost.fault, cost.neighbours or 0, cost.chip))
    points = 100 * np.array(true), 100 * np.array(found, dtype=np.float64)
    errors = np.abs(points[1] - points[0]).max(axis=0)
    return [
        (
            f"cost's part: {name}",
            f"{np.mean(points[1][:, n]):.2f}% on average",
            f"truth {np.mean(points[0][:, n]):.2f}%",
            f"worst error {errors[n]:.2f} points",
        )
        for n, name in enumerate(("slot", "neighbours", "chip"))
    ]


def balance(simulation: Simulation) -> None:
    shares, gains, settings, over_w = [], [], [], []
    with run(simulation, "balance", allow_clock_changes=True) as done:
        report = fleet.analyse(done)
        for one in report.studies["energy"].balance:
            machine = build(simulation, one.node)
            everyone, most_w = range(len(machine)), one.gpus[0].gpu.power_limit_w
            equal_w = np.full(len(machine), one.budget_w / len(machine))
            equal = steady(machine, everyone, equal_w)[0]
            tried = np.array([*one.limits_w.values()], float), equal_w / equal / np.mean(1 / equal)
            ours, peer = (steady(machine, everyone, limits_w)[0].min() for limits_w in tried)
            best = best_rate(machine, one.budget_w, most_w)
            shares.append((np.array([ours, peer]) - equal.min()) / (best - equal.min()))
            gains.append((one.gain, best / equal.min() - 1))
            settings.append(one.settings)
            rows = done.results.query("node == @one.node and step.str.contains('balance')")
            samples = done.telemetry(one.node, ["power_limit_w"])
            during = samples[samples["time"].between(rows["start"].min(), rows["end"].max(), "neither")]
            over_w.append(during.groupby("time")["power_limit_w"].sum().max() - one.budget_w)
    cells = [
        f"{np.sum(own >= 0.8)} of {len(own)}; median {np.median(own):.0%}, least {own.min():.0%}"
        for own in np.transpose(shares)
    ]
    measured, allowed = np.median(gains, axis=0)
    show(
        [
            (
                f"{simulation.chassis}, {simulation.nodes} nodes, SIMULATED",
                "balance",
                "peer: watts over rate, once",
            ),
            ("80% of the gain that the truth allows", *cells),
            ("median gain", f"{measured:.1%} measured, {allowed:.1%} allowed"),
            ("settings (at most 8)", f"{max(settings)} at most"),
            ("limits over the budget, in any sample", f"{max(0, *over_w):.0f} W"),
            ("GPUs that warn or fail", str(sum(gpu.verdict != "pass" for gpu in report.gpus))),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["jobs", "balance"])
    parser.add_argument("--nodes", type=int, default=20)
    parser.add_argument("--seed", type=int, default=SEED)
    arguments = parser.parse_args()
    for part, chassis in itertools.product(arguments.parts, CHASSIS):
        {"jobs": jobs, "balance": balance}[part](
            Simulation(chassis=chassis, nodes=arguments.nodes, seed=arguments.seed)
        )


if __name__ == "__main__":
    main()
