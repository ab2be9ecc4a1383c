"""Chooses the kernels of later steps that each worker compiles while it runs the current one."""

from collections.abc import Sequence
from dataclasses import replace

from fleet.grouping import grouped
from fleet.planning.stages import Stage
from fleet.records.steps import Step
from fleet.workers.workloads.catalogue import WORKLOADS

STEPS_AHEAD = 24


def with_precompiling(step: Step, stages: Sequence[Stage], number: int) -> Step:
    """Divide the kernels among a node's workers, which share a cache. Each keeps its part at every step.

    All workers get the next step first, since each computes its expected answers for itself.
    """
    coming = enumerate(stages[number + 1 : number + 1 + STEPS_AHEAD], number + 1)
    wanted = [(n, stage.phase) for n, stage in coming if WORKLOADS[stage.phase.workload].sources]
    if not wanted:
        return step
    tasks = (
        replace(
            task,
            ahead=tuple((p.workload, p.params) for n, p in wanted if n == number + 1 or n % len(own) == rank),
        )
        for own in grouped(step.tasks, lambda task: task.node).values()
        for rank, task in enumerate(own)
    )
    return replace(step, tasks=tuple(tasks))
