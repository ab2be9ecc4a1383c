"""The tensor cores at their limit."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from fleet.records.architecture import BLOCK_SCALED, NARROW, TCGEN05
from fleet.records.steps import Params, Task
from fleet.records.workloads import NEVER_RUN, Unvalidated, WorkloadInfo
from fleet.workers.architecture.problems import TensorProblem, dense, overlapping
from fleet.workers.backend import Summary
from fleet.workers.cuda.compiler import Source
from fleet.workers.cuda.faults import Faults, summarise
from fleet.workers.cuda.job import Device, Job
from fleet.workers.cuda.memory import Argument, Buffer
from fleet.workers.workloads import limits, tensor_mandelbrot
from fleet.workers.workloads.dtypes import TENSOR_SINCE, arithmetic_demand, lacking
from fleet.workers.workloads.operands import checksum
from fleet.workers.workloads.spec import Choice, Parsed, Workload

PEAK, MANDELBROT = "peak", "mandelbrot"

PASSES = 128  # the products in one round, that is, from one check to the next

# The error allowed for one pass, as a share of the largest sum. Tensor cores truncate rather than round, and
# Hopper's keep only about 14 bits of an FP8 sum.
_LOSS = {"fp64": 2**-48, "tf32": 2**-19, "fp16": 2**-19, "bf16": 2**-19, "fp8": 2**-9, "int8": 0}
_LOSS |= dict.fromkeys(NARROW, 2**-12)  # assumed

_BLACKWELL_KERNELS = (
    Unvalidated(dtypes=NARROW),
    Unvalidated(dtypes=("bf16", "fp16", "tf32", "fp8", "int8"), capabilities=TCGEN05),
)


@dataclass(frozen=True, slots=True)
class Variant:
    """A kernel, and the product that each of its blocks computes."""

    instruction: str
    source: Source
    rows: int = 64
    columns: int = 128
    threads: int = 256
    remark: str = ""
    problem: Callable[[str, int, int], TensorProblem] = dense


def variant(capability: str, dtype: str) -> Variant:
    generation, defines = int(capability.replace(".", "")), {dtype.upper(): 1}
    if generation == 90 and dtype != "fp64":
        return Variant("wgmma", Source("wgmma.cu", defines), rows=128, columns=256)
    if generation < 75:
        return Variant("wmma", Source("wmma.cu"))
    # Blackwell's large GPUs have FP8 only behind `tcgen05`.
    remark = " (emulated in FP16)" if dtype == "fp8" and 100 <= generation < 120 else ""
    return Variant("mma.sync", Source("mma.cu", {**defines, "GENERATION": generation}), remark=remark)


def blackwell_variant(capability: str, dtype: str) -> Variant:
    defines, remark = {dtype.upper(): 1}, f" ({NEVER_RUN})"
    if capability in TCGEN05:
        source = Source("tcgen05.cu", defines, specific=True)
        return Variant("tcgen05", source, 128, 256, 128, remark, overlapping)
    return Variant("block-scaled mma.sync", Source("mma.cu", defines, specific=True), remark=remark)


class Tensor(Job):
    def __init__(self, device: Device, dtype: str, chosen: Variant, *further: Argument) -> None:
        self._device, self._dtype, self._variant, self._further = device, dtype, chosen, further
        self._kernel = device.kernel(chosen.source, "multiply")
        problem = chosen.problem(dtype, chosen.rows, chosen.columns)
        self.work = 2 * chosen.rows * chosen.columns * problem.depth * PASSES * device.sm_count / 1e12
        self.inputs = device.upload(problem.stored)
        self._signatures = device.allocate(4 * chosen.threads)
        self.faults = [Faults(device, "sm")]

        # One pass is checked with a tight tolerance. A whole round shows that all of the work is done.
        reference = problem.reference.ravel()
        sum_type = np.dtype({"fp64": np.float64, "int8": np.int32}.get(dtype, np.float32))
        answer = device.allocate(reference.size * sum_type.itemsize)
        for passes in (1, PASSES):
            self._launch(1, passes, 1, answer)
            sums = device.download(answer, sum_type)
            self.faults[0].compare(sums, passes * reference, passes * _LOSS[dtype])
        self._checksum = checksum(sums)

    def enqueue(self, repeats: int) -> None:
        self._launch(self._device.sm_count, PASSES, repeats, None)

    def finish(self) -> Summary:
        kernel = f"{self._variant.instruction} {self._kernel.build}{self._variant.remark}"
        peaks = limits.arithmetic(self._device, "tensor", self._dtype)
        return summarise(*self.faults, checksum=self._checksum, kernel=kernel, **peaks)

    def _launch(self, blocks: int, passes: int, rounds: int, answer: Buffer | None) -> None:
        work = (self.inputs, np.uint32(passes), np.uint32(rounds))
        checks = (answer, self._signatures, self.faults[0].buffer)
        self._kernel(blocks, self._variant.threads, *work, *checks, *self._further)


def _build(device: Device, task: Task) -> Job:
    dtype = str(task.params["dtype"])
    if task.params.get("method") == MANDELBROT:
        source = tensor_mandelbrot.source(device.capability, dtype)
        return tensor_mandelbrot.TensorMandelbrot(device, dtype, source)
    return Tensor(device, dtype, _chosen(device.capability, task.params))


def _chosen(capability: str, params: Params) -> Variant:
    choose = blackwell_variant if TENSOR.info.never_run(params, capability) else variant
    return choose(capability, str(params["dtype"]))


def _sources(capability: str, params: Params) -> list[Source]:
    if params.get("method") == MANDELBROT:
        return [tensor_mandelbrot.source(capability, str(params["dtype"]))]
    return [_chosen(capability, params).source]


def _method(written: object) -> str | None:
    """Return None for `peak`, which so keeps the label, the step and the reference that it always had."""
    word = str(written).strip().lower()
    if word not in (PEAK, MANDELBROT):
        raise ValueError(f"'{written}' is not a method. Write {PEAK} or {MANDELBROT}.")
    return None if word == PEAK else word


def _complete(params: Params, given: Collection[str]) -> Params:
    if params.get("method") != MANDELBROT or params["dtype"] in tensor_mandelbrot.TOLERANCE:
        return params
    if "dtype" in given:
        raise ValueError(f"'method: {MANDELBROT}' runs in fp16 and fp64, and not in {params['dtype']}.")
    return {**params, "dtype": "fp16"}


def _lacks(capability: str, params: Params) -> str | None:
    dtype, known = str(params["dtype"]), (*TCGEN05, *BLOCK_SCALED)
    if dtype in NARROW and capability and capability not in known:
        needs = f"compute capability {' or '.join(known)}"
        return f"the kernels for {dtype.upper()} need {needs}, and this GPU has {capability}"
    return lacking(TENSOR_SINCE, "tensor cores")(capability, params)


TENSOR = Workload(
    name="tensor",
    summary="the tensor cores at their limit, with no memory traffic",
    parameters=(
        Choice("dtype", ("bf16", "fp16", "fp64", "tf32", "fp8", "int8", *NARROW)),
        Parsed("method", _method),
    ),
    info=WorkloadInfo(kind="tensor", full_clock=True, unvalidated=_BLACKWELL_KERNELS),
    demand=arithmetic_demand,
    lacks=_lacks,
    complete=_complete,
    sources=_sources,
    build=_build,
)
