"""Every unit that training uses, on every SM. The parts are in `workers/integrity`."""

from fleet.records.steps import Params, Task
from fleet.records.workloads import Unvalidated, WorkloadInfo
from fleet.workers.cuda.job import Device, Job
from fleet.workers.integrity.job import EXERCISE, OPERANDS, SEEDS, Instructions
from fleet.workers.workloads import burn
from fleet.workers.workloads.spec import Choice, Demand, Number, Workload


def heater(device: Device) -> Job:
    on_hopper = device.capability in burn.VALIDATED
    return burn.TensorAndMemory(device) if on_hopper else burn.by_library(device, short=True)


def _build(device: Device, task: Task) -> Job:
    seed = int(task.params["seed"]) if "seed" in task.params else None
    return Instructions(device, seed, heater(device) if task.params["heat"] == "burn" else None)


def _demand(params: Params) -> Demand:
    """The scales give the rates of an H200."""
    return Demand("tensor", "fp16", 0.15) if params["heat"] == "burn" else Demand("fma", "fp32", 5.7)


INSTRUCTIONS = Workload(
    name="instructions",
    summary="every kind of instruction that training uses, on every SM; the SMs outvote a faulty one",
    parameters=(Choice("heat", ("burn", "none")), Number("seed", 0, SEEDS - 1)),
    info=WorkloadInfo(
        kind="instructions",
        judged=False,
        tests_results=True,
        unvalidated=(Unvalidated(except_capabilities=("9.0",)),),
    ),
    unit=lambda params: "rounds/s",
    demand=_demand,
    sources=lambda capability, params: (EXERCISE, OPERANDS),
    build=_build,
)
