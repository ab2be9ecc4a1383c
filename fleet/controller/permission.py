"""Checks that a plan may run commands and change settings, before anything is loaded or written."""

import time
from dataclasses import replace

from fleet.controller.step_runner import StepRunner
from fleet.planning.plan import Plan
from fleet.planning.tasks import why_not_loadable
from fleet.records.errors import UsageError
from fleet.records.inventory import Choices, NodeInfo, all_gpus
from fleet.text import plain

MOST_SIMULATED_COPIES = 64


def require_allowed_commands(plan: Plan, allowed: bool) -> None:
    if not allowed and (phase := next((phase for phase in plan.phases if phase.info.external), None)):
        line = plain(str(phase.params["run"]))
        raise UsageError(
            f"The plan '{plan.name}' runs a program on every node, with your rights there: "
            f"{line[:200]}{'...' * (len(line) > 200)}\nAllow that with --allow-commands."
        )


def require_few_copies(plan: Plan, inventory: tuple[NodeInfo, ...]) -> None:
    """Refuse a large simulated fleet, since each of its GPUs starts the real program."""
    gpus = sum(gpu.selected for gpu in all_gpus(inventory))
    if plan.runs_commands and gpus > MOST_SIMULATED_COPIES:
        raise UsageError(
            f"A simulation really runs the plan's program, once for each of its {gpus:,} GPUs. "
            f"The limit is {MOST_SIMULATED_COPIES}: simulate fewer nodes, or choose GPUs with --gpus."
        )


def require_privilege(runner: StepRunner) -> None:
    """Ask each node whether it may change its GPUs' settings, and add the supported ones to the inventory."""
    if left := next((gpu for gpu in all_gpus(runner.inventory) if gpu.selected and gpu.unrestored), None):
        raise UsageError(
            f"A killed run left {left.name} with {left.unrestored}. Run `fleet restore` on that node first."
        )
    monitors = runner.monitors
    for node in (node for node in runner.inventory if node.name in monitors.alive):
        usable = (gpu for gpu in node.gpus if gpu.selected and not why_not_loadable(node, gpu))
        monitors.alive[node.name].send(inquiry=tuple(gpu.uuid or "" for gpu in usable))
    lost: dict[str, str] = {}
    while any(m.order.inquiry and m.status.choices is None for m in monitors) and not runner.stopping():
        lost |= monitors.poll(1.0)[1]
        time.sleep(0.02)
    answers = {uuid: answer for m in monitors for uuid, answer in (m.status.choices or {}).items()}
    for monitor in monitors:
        monitor.send(inquiry=())
    for gpu in all_gpus(runner.inventory):
        if isinstance(refusal := answers.get(gpu.uuid or ""), str):
            raise UsageError(f"The settings of {gpu.name} cannot be changed: {refusal}. Nothing was loaded.")
    choices: dict[str | None, Choices] = {u: own for u, own in answers.items() if isinstance(own, Choices)}
    runner.inventory = tuple(
        replace(
            node,
            absent=lost.get(node.name, node.absent),
            gpus=tuple(replace(gpu, choices=choices.get(gpu.uuid)) for gpu in node.gpus),
        )
        for node in runner.inventory
    )
