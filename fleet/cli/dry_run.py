"""`fleet run --dry-run`: prints a plan's steps and how long they take, and starts nothing."""

import json

from rich.console import Console
from rich.table import Column, Table

from fleet.controller.options import RunOptions
from fleet.controller.progress import BETWEEN_STEPS_S
from fleet.hardware.chassis import known_chassis
from fleet.hardware.gpus import GpuModel, gpu_model
from fleet.planning.allowed_settings import CLOCK_LOCK_WARNING, allowed_plan, locks_clocks
from fleet.planning.durations import format_duration
from fleet.planning.plan import Plan
from fleet.planning.reachable import reachable
from fleet.planning.stages import Stage, stages
from fleet.text import counted, listed, plain
from fleet.workers.workloads.catalogue import WORKLOADS

USUAL_GPUS = 8
EXAMPLES = {"Tesla V100-SXM3-32GB": "V100", "NVIDIA A100-SXM4-40GB": "A100", "NVIDIA H100 80GB HBM3": "H100"}


def print_steps(plan: Plan, options: RunOptions, as_json: bool) -> None:
    if options.skip_clock_changes:
        plan = allowed_plan(plan, options.cluster.allow_clock_changes, skip=True)
    gpus, nodes, assumed = _fleet_size(plan, options)
    every = stages(plan, gpus, nodes)
    all_stages = (
        _on_model(every, _simulated_model(options.simulation.chassis)) if options.simulation else every
    )
    least_s, most_s = _seconds(all_stages)
    # A staircase of clocks is shorter on a GPU whose highest clock is lower.
    by_model = (
        {} if options.simulation else {name: _seconds(_on_model(every, gpu_model(name))) for name in EXAMPLES}
    )
    by_model = by_model if len(set(by_model.values())) > 1 else {}
    least_s = min([least_s, *(least for least, _ in by_model.values())])
    if as_json:
        steps = [
            {
                "id": stage.id,
                "workload": "idle" if stage.resting else stage.phase.workload,
                "params": {} if stage.resting else _params(stage),
                "schedule": stage.phase.schedule,
                "least_s": stage.least_s,
                "most_s": stage.most_s,
            }
            for stage in all_stages
        ]
        size = {"gpus_per_node": gpus, "nodes": nodes, "least_s": least_s, "most_s": most_s}
        print(json.dumps({"format": 1, "plan": plan.name, **size, "steps": steps}, indent=1))
        return
    table = Table(
        Column("step", overflow="fold"), "runs", Column("takes", justify="right"), box=None, pad_edge=False
    )
    planned = [stage for stage in all_stages if not stage.after]
    for stage in planned:
        table.add_row(stage.id, stage.label, _span(stage.least_s, stage.most_s))
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(table)
    simulated = " SIMULATED" if options.simulation else ""
    console.print(
        f"\n{plain(plan.name)}: {counted(len(planned), 'step')}, {_span(least_s, most_s)} with "
        f"{counted(gpus, 'GPU')} to a{simulated} node{' (assumed; --gpus sets it)' if assumed else ''}.\n"
        f"Starting up adds about 5 s, and each step {BETWEEN_STEPS_S:g} s. A GPU that seems slow or crashes "
        "repeats its step."
        + (" A collective takes more rounds to single out a slow member." if planned != all_stages else "")
        + (" The plan changes settings, and needs --allow-clock-changes." if plan.changes_settings else "")
    )
    commands = (phase.params for phase in plan.phases if phase.info.external)
    for line in dict.fromkeys(f"in {one['directory']}: {one['run']}" for one in commands):
        console.print(f"It needs --allow-commands, and runs on each node {plain(line)}", soft_wrap=True)
    if by_model:
        times = (f"{_span(*span)} on {EXAMPLES[name]}" for name, span in by_model.items())
        console.print(f"A GPU leaves out the clocks and types that it lacks, so it takes {listed(times)}.")
    if locks_clocks(plan):
        console.print(CLOCK_LOCK_WARNING)


def _simulated_model(chassis: str) -> GpuModel:
    from fleet.workers.simulator.profiles import profiles

    return profiles()[chassis].model


def _on_model(every: list[Stage], model: GpuModel | None) -> list[Stage]:
    """Return the stages without the steps of a sweep that this model cannot run."""
    if model is None:
        return every

    def lacks(stage: Stage) -> bool:
        workload = WORKLOADS[stage.phase.workload]
        return bool(stage.sweep_point and workload.lacks(model.compute_capability, stage.phase.params))

    return [stage for stage in reachable(every, model.max_sm_clock_mhz) if not lacks(stage)]


def _seconds(own: list[Stage]) -> tuple[float, float]:
    return sum(stage.least_s for stage in own), sum(stage.most_s for stage in own)


def _params(stage: Stage) -> dict[str, object]:
    return {**stage.phase.params, **(stage.sweep_point.requested if stage.sweep_point else {})}


def _span(least_s: float, most_s: float) -> str:
    return " to ".join(dict.fromkeys(map(format_duration, (least_s, most_s))))


def _fleet_size(plan: Plan, options: RunOptions) -> tuple[int, int, bool]:
    """Return the GPUs per node, the number of nodes, and whether the first is only assumed."""
    simulation, choice = options.simulation, options.gpu_choice
    chassis = known_chassis()[simulation.chassis] if simulation else options.layout
    nodes = len(options.node_names or ()) or (simulation.nodes if simulation else 1)
    chosen = len(choice.indices) + len(choice.uuids) if choice else 0
    known = chosen or (chassis and chassis.gpus) or plan.expect.gpus
    return known or USUAL_GPUS, nodes, not known
