"""Training and inference in PyTorch. The parts are in `workers/models`."""

import os
from functools import partial
from importlib import import_module

from fleet.records.steps import Task
from fleet.records.workloads import Unvalidated, WorkloadInfo
from fleet.workers.backend import NotApplicable, Skipped
from fleet.workers.cuda import probe
from fleet.workers.cuda.job import Device, Job
from fleet.workers.models.cases import MODELS, REPLAYED, ModelCase, ResNet
from fleet.workers.workloads.dtypes import TENSOR_SINCE, arithmetic_demand, lacking
from fleet.workers.workloads.spec import Choice, Demand, Number, Workload

_NOT_INSTALLED = "PyTorch is not installed. Install 'gpu-fleet[models]'"

REPLAY_CASE = ModelCase(REPLAYED, "training", 4, "bf16")


def load_torch(missing: type[Skipped | NotApplicable] = Skipped) -> None:
    if not probe.installed("torch"):
        raise missing(_NOT_INSTALLED)
    # `replay` needs this, and PyTorch reads it only once, which may be for an earlier model.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    try:
        import_module("torch")
    except (ImportError, OSError) as error:  # as a crash, a broken install would count against the GPUs
        raise Skipped(f"PyTorch does not load: {error}") from error


def _build(name: str, device: Device, task: Task) -> Job:
    load_torch()
    from fleet.workers.models.job import ModelJob

    return ModelJob(device, task, ModelCase.of(name, task.params))


def _build_replay(device: Device, task: Task) -> Job:
    load_torch(NotApplicable)  # so that a plan with it is complete on a node without PyTorch
    from fleet.workers.models.replay_job import Replay

    return Replay(device, REPLAY_CASE)


def _workload(name: str, summary: str) -> Workload:
    shape, kind, _ = MODELS[name]
    return Workload(
        name=name,
        summary=summary,
        parameters=(
            Choice("dtype", ("bf16",) if kind == "training" else ("bf16", "fp8")),
            Number("batch", 1, 1024),
        ),
        info=WorkloadInfo(
            kind=name,
            limit="memory" if kind == "decode" else "compute",
            study="models",
            full_clock=True,
            library_bound=True,
        ),
        unit=lambda params: "images/s" if isinstance(shape, ResNet) else "tokens/s",
        demand=(lambda params: Demand("memory")) if kind == "decode" else arithmetic_demand,
        lacks=lacking(TENSOR_SINCE, "tensor cores"),
        build=partial(_build, name),
    )


MODEL_WORKLOADS = (
    _workload("resnet50", "mixed-precision training of ResNet-50"),
    _workload("gpt", "mixed-precision training of a GPT of 1.3 billion weights"),
    _workload("prefill", "a GPT of 6.7 billion weights reads prompts"),
    _workload("decode", "a GPT of 6.7 billion weights gives one more token for each sequence"),
)

REPLAY = Workload(
    name="replay",
    summary="deterministic training of a small GPT, compared bit for bit with its repeats and across GPUs",
    info=WorkloadInfo(
        kind="replay",
        judged=False,
        tests_results=True,
        library_bound=True,
        unvalidated=(Unvalidated(except_capabilities=("9.0",)),),
    ),
    unit=lambda params: "tokens/s",
    demand=lambda params: Demand("tensor", "bf16", 0.37 / REPLAY_CASE.cost),
    lacks=lambda capability, params: lacking(TENSOR_SINCE, "tensor cores")(capability, {"dtype": "bf16"}),
    build=_build_replay,
)
