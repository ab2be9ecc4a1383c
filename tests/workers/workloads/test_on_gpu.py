"""Every workload on a real GPU. Nothing here sets a clock or a power limit."""

import os
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from fleet.records.architecture import NARROW
from fleet.records.steps import Group, describe
from fleet.workers.backend import NoMemory, NotApplicable, Skipped
from fleet.workers.cuda import probe
from fleet.workers.cuda.load import CudaLoad
from fleet.workers.cuda.memory import GIB, MIB, Buffer
from fleet.workers.workloads import burn, tensor
from fleet.workers.workloads.catalogue import WORKLOADS, info_of
from fleet.workers.workloads.spec import Choice
from tests.workers.tasks import figures, task_of

pytestmark = pytest.mark.gpu

CASES = [
    pytest.param(name, params, id=describe(name, params))
    for name, workload in WORKLOADS.items()
    for choices in [[p for p in workload.parameters if isinstance(p, Choice)]]
    for words in product(*(choice.words for choice in choices))
    for params in [{choice.name: word for choice, word in zip(choices, words, strict=True)}]
    if workload.build and params.get("scope", "node") == "node" and name not in ("clock", "tiled-gemm")
    if not workload.info.tests_results  # their inputs are renewed, so they have tests of their own
    if info_of(name).study not in ("models", "architecture") and params.get("dtype") not in NARROW
]
assert len(CASES) > 30  # pytest would only skip an empty list


@pytest.fixture(scope="module")
def gpu():
    if problem := probe.problem():
        pytest.skip(problem)
    from fleet.workers.nvml.sensors import NvmlSensors

    with closing(NvmlSensors("node", dict(os.environ))) as sensors:
        return next(gpu for gpu in sensors.inventory().gpus if gpu.selected)


@pytest.fixture(scope="module")
def executor(gpu):
    from fleet.workers.cuda.executor import CudaExecutor

    return CudaExecutor(gpu, lambda: None)


@pytest.fixture
def prepare(executor, gpu):
    """With one GPU, it is its own peer, and a group has one rank."""

    def prepare(workload, params, job=None, **more):
        company = {
            "pair": {"peer": gpu.uuid},
            "group": {"group": Group(name="node", rank=0, size=1, nodes=("node",))},
        }.get(WORKLOADS[workload].info.participants, {})
        task = task_of(workload, params, uuid=gpu.uuid, **{"seconds": 0.1} | company | more)
        try:
            load = CudaLoad(executor.device, job(executor.device)) if job else executor.prepare(task)
        except (NotApplicable, Skipped) as lack:
            if gpu.compute_capability == "9.0" and info_of(workload).participants != "group":
                raise
            pytest.skip(str(lack))
        if load.rendezvous_id:
            load.connect(load.rendezvous_id)
        return task, load

    yield prepare
    executor.device.release()


def flip_one_bit(device, buffer, offset, bit):
    place = buffer.part(offset, 1)
    byte = device.download(place, np.uint8) ^ np.uint8(1 << bit)
    device.copy(place, Buffer(byte.ctypes.data, 1))
    device.wait()


@pytest.mark.parametrize(("workload", "params"), CASES)
def test_a_load_runs_clean_and_then_catches_one_flipped_bit(prepare, executor, workload, params):
    task, load = prepare(workload, params)
    clean, *_ = figures(task, load, time.monotonic())
    assert (clean.status, clean.mismatches) == ("ok", 0), clean.reason
    assert clean.value > 0 or task.group  # one rank puts nothing on a bus
    assert clean.share_per_clock is None or clean.share_per_clock < 1.005
    assert 200 < clean.clock_mhz < 4000

    flip_one_bit(executor.device, load.job.inputs, offset=7, bit=2)
    flipped, *_ = figures(task, load, time.monotonic())
    assert (flipped.status, flipped.trouble) == ("error", "wrong-results")


def test_memtest_says_where_and_which_bit(prepare, executor):
    free = executor.device.spare_bytes()
    task, load = prepare("memtest", {"pattern": "address"})
    flip_one_bit(executor.device, load.job.inputs, offset=GIB + 0x1235, bit=3)
    row, tested, _ = figures(task, load, time.monotonic())
    assert row.mismatches == 1
    assert "byte 0x40001230 " in row.reason and "bit 43 " in row.reason
    assert tested.value == pytest.approx(0.9 * free / 1e9, rel=0.01)


def test_a_nan_is_a_mismatch(prepare, executor):
    task, load = prepare("tensor", {"dtype": "fp16"})
    executor.device.fill(load.job.inputs, 0xFF)
    assert figures(task, load, time.monotonic())[0].trouble == "wrong-results"


@pytest.mark.parametrize("workload", ["fma", "tensor", "gemm"])
def test_the_checksum_does_not_depend_on_how_long_a_load_ran(prepare, workload):
    runs = (prepare(workload, {"dtype": "fp16"}, seconds=seconds) for seconds in (0.02, 0.2))
    short, long = (figures(task, load, time.monotonic())[0].checksum for task, load in runs)
    assert short and short == long


@pytest.mark.parametrize(
    ("capability", "dtype"),
    [("7.0", "fp16"), ("7.5", "fp16"), ("7.5", "int8")] + [("8.9", dtype) for dtype in tensor.TENSOR_SINCE],
)
def test_the_kernels_of_other_generations_give_right_answers(prepare, gpu, capability, dtype):
    if float(capability) > float(gpu.compute_capability):
        pytest.skip("this GPU is older")
    variant = tensor.variant(capability, dtype)
    task, load = prepare("tensor", {"dtype": dtype}, lambda device: tensor.Tensor(device, dtype, variant))
    assert figures(task, load, time.monotonic())[0].mismatches == 0


@pytest.mark.parametrize("short", [False, True])
def test_the_burn_of_other_generations_catches_one_flipped_bit(prepare, executor, short):
    task, load = prepare("burn", {}, lambda device: burn.by_library(device, short))
    clean, *_ = figures(task, load, time.monotonic())
    assert clean.mismatches == 0 and clean.kernel.startswith("cublaslt")
    flip_one_bit(executor.device, load.job.inputs, offset=7, bit=2)
    assert figures(task, load, time.monotonic())[0].trouble == "wrong-results"


def test_the_burn_checks_the_memory_that_it_reads(prepare, executor, gpu):
    if gpu.compute_capability not in burn.VALIDATED:
        pytest.skip("the burn is cuBLASLt's here")
    task, load = prepare("burn", {})
    flip_one_bit(executor.device, load.job.memory, offset=GIB, bit=5)
    assert "0x40000000 of the memory read; bit 5 " in figures(task, load, time.monotonic())[0].reason


@pytest.mark.parametrize(("dtype", "size"), [("bf16", 256), ("fp32", 1001), ("int8", 2048)])
def test_gemm_of_other_sizes(prepare, dtype, size):
    task, load = prepare("gemm", {"dtype": dtype, "size": size})
    assert figures(task, load, time.monotonic())[0].mismatches == 0


def test_a_stopped_load_leaves_the_gpu_idle_and_its_memory_free(prepare, executor):
    free = executor.device.spare_bytes()
    task, load = prepare("stream", {"op": "triad"}, seconds=3600)
    start = time.monotonic()
    row, *_ = figures(task, load, start, keep_running=lambda: time.monotonic() < start + 0.3)
    assert row.value > 0 and executor.device.stream.done
    load.close()
    assert executor.device.spare_bytes() > free - 64 * MIB


def test_a_failed_allocation_is_no_pass_and_harms_no_later_load(prepare, executor):
    device = executor.device
    with pytest.raises(NoMemory, match="MiB"):
        device.allocate(2 * device.total_bytes)
    task, load = prepare("fma", {"dtype": "fp32"})
    assert figures(task, load, time.monotonic())[0].status == "ok"


def test_another_gpu_than_the_one_asked_for_is_refused(executor, gpu):
    other = replace(gpu, uuid="GPU-00000000-0000-0000-0000-000000000000")
    with pytest.raises(RuntimeError, match=gpu.uuid):
        type(executor)(other, lambda: None).prepare(task_of("fma", {"dtype": "fp32"}))


NEIGHBOUR = """
import cupy
matrix = cupy.ones((4096, 4096), "float32")
while True:
    matrix @ matrix
    cupy.cuda.Device().synchronize()
    print(flush=True)
"""


def test_a_neighbour_is_noticed_and_nobody_else(prepare):
    task, load = prepare("fma", {"dtype": "fp32"}, seconds=2)
    alone, *_ = figures(task, load, time.monotonic())
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR], stdout=subprocess.PIPE) as neighbour:
        try:
            neighbour.stdout.readline()
            shared, *_ = figures(task, load, time.monotonic())
        finally:
            neighbour.kill()
    assert (alone.status, alone.shared_share, alone.hidden_sharing) == ("ok", 0, None)
    assert (shared.status, shared.trouble) == ("skipped", "busy") and shared.shared_share > 0.2
