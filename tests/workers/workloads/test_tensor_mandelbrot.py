import time
from dataclasses import replace

import numpy as np
import pytest

from fleet.records.steps import Window
from fleet.workers.workloads import tensor_mandelbrot as mandelbrot
from fleet.workers.workloads.tensor_mandelbrot import ITERATIONS, MATRICES, THREADS, TensorMandelbrot
from tests.kernels.machine_code import count, counts
from tests.workers.cuda.fakes import FakeDevice, view
from tests.workers.tasks import figures
from tests.workers.workloads.test_on_gpu import executor, flip_one_bit, gpu, prepare  # noqa: F401

KERNELS = [("7.0", "fp16"), ("7.5", "fp16"), ("9.0", "fp16"), ("8.0", "fp64"), ("9.0", "fp64")]
SHAPES = [("fp16", 16), ("fp16", 32), ("fp64", 16)]


def orbit_of(c, z=None, steps=ITERATIONS):
    """As the kernel computes it: with the transpose, and rounded once for each 8 along K."""
    z, orbit = c if z is None else z, []
    for _ in range(steps):
        wide, z = z.astype(np.float64), c
        for part in np.split(wide, c.shape[-1] // 8, axis=-1):
            z = (part @ part.swapaxes(-1, -2) + z).astype(c.dtype)
        orbit.append(z)
    return np.array(orbit)


class TracingDevice(FakeDevice):
    def __init__(self, dtype, size, spoil=lambda orbit: None):
        super().__init__()
        self._type, self._shape, self._spoil = mandelbrot.numpy_type(dtype), (MATRICES, size, size), spoil

    def _tensor_mandelbrot_trace(self, blocks, threads, constants, stored):
        orbit = orbit_of(view(constants, self._type).reshape(self._shape))
        self._spoil(orbit)
        view(stored, self._type)[:] = orbit.ravel()

    def _tensor_mandelbrot_iterate(self, *arguments):
        raise AssertionError("only the trace is run here")


def job_on(capability, dtype, spoil=lambda orbit: None, traced=True):
    source = mandelbrot.source(capability, dtype)
    device = TracingDevice(dtype, source.defines["SIZE"], spoil)
    if not traced:
        device._tensor_mandelbrot_trace = lambda *arguments: None
    return TensorMandelbrot(device, dtype, source)


@pytest.mark.parametrize(("dtype", "size"), SHAPES)
def test_the_values_neither_overflow_nor_decay_nor_repeat(dtype, size):
    orbit = orbit_of(mandelbrot.constants(dtype, size)).astype(np.float64)
    assert np.abs(orbit).max() < 1.86
    assert np.median(np.abs(orbit[-32:]), axis=(0, 2, 3)).min() > 0.05
    assert np.abs(orbit[-1] - orbit[-65:-1]).mean(axis=(2, 3)).min() > 0.02


@pytest.mark.parametrize(("dtype", "size"), SHAPES)
def test_a_wrong_bit_in_the_middle_of_a_round_shows_at_its_end(dtype, size):
    c = mandelbrot.constants(dtype, size)
    orbit = orbit_of(c)
    spoilt = orbit[100].copy()
    spoilt.view(f"u{c.itemsize}")[:, 3, 5] ^= 1 << 7
    assert (orbit_of(c, spoilt, ITERATIONS - 101)[-1] != orbit[-1]).mean(axis=(1, 2)).min() > 0.9


@pytest.mark.parametrize(
    ("dtype", "error"), [("fp16", 0), ("fp16", 0.05), ("fp16", np.inf), ("fp64", 0), ("fp64", np.nan)]
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_host_checks_every_step(dtype, error):
    def spoil(orbit):
        orbit[200, 2, 3, 5] += error

    assert (job_on("7.0", dtype, spoil).finish().mismatches > 0) == (error != 0)


@pytest.mark.parametrize(
    ("capability", "dtype", "operation", "multiply_adds"),
    [
        ("7.5", "fp16", r"HMMA\.1688\.F16", 16 * 8 * 8),
        ("8.0", "fp16", r"HMMA\.16816\.F16", 16 * 8 * 16),
        ("8.0", "fp64", r"DMMA\.884", 8 * 8 * 4),
        ("9.0", "fp64", r"DMMA\.16x8x16", 16 * 8 * 16),
        ("10.0", "fp16", r"HMMA\.16816\.F16", 16 * 8 * 16),
    ],
)
def test_the_loop_does_the_work_counted_and_touches_no_memory(
    disassemble, capability, dtype, operation, multiply_adds
):
    _, loops = disassemble(mandelbrot.source(capability, dtype), capability)
    (issued,) = counts([loop for loop in loops if not count(loop, "(LD|ST).*")], operation)
    per_round = 2 * issued * multiply_adds * ITERATIONS // 4 * THREADS // 32  # four iterations are unrolled
    assert job_on(capability, dtype, traced=False).work == pytest.approx(
        per_round * FakeDevice.sm_count / 1e12
    )


def test_volta_does_the_work_counted(disassemble):
    whole, _ = disassemble(mandelbrot.source("7.0", "fp16"), "7.0")
    # Four unrolled iterations and the trace's one. Four products of 8 x 8 x 4 take two instructions.
    per_round = 2 * whole["HMMA.884"] // 5 * (4 * 8 * 8 * 4 // 2) * ITERATIONS * THREADS // 32
    assert job_on("7.0", "fp16", traced=False).work == pytest.approx(per_round * FakeDevice.sm_count / 1e12)


@pytest.mark.gpu
@pytest.mark.parametrize(("capability", "dtype"), [*KERNELS, (None, "fp16"), (None, "fp64")])
def test_it_runs_clean_on_a_gpu_and_then_catches_one_flipped_bit(prepare, executor, gpu, capability, dtype):  # noqa: F811
    """Without a capability it is this GPU's own kernel, as a plan runs it. `-s` shows the rates."""
    if capability and float(capability) > float(gpu.compute_capability):
        pytest.skip("this GPU is older")
    job = capability and (lambda gpu: TensorMandelbrot(gpu, dtype, mandelbrot.source(capability, dtype)))
    task, load = prepare("tensor", {"dtype": dtype, "method": "mandelbrot"}, job, seconds=0.2 if job else 3.5)
    row, *_ = figures(task, load, time.monotonic())
    print(f"\n{gpu.model}, {dtype} for {capability or 'itself'}: {row.value} {row.unit}, best {row.best},")
    print(f"{row.share_per_clock} of the limit at {row.clock_mhz} MHz, checksum {row.checksum}")
    assert (row.status, row.mismatches) == ("ok", 0), row.reason
    assert row.value > 0 and (row.share_per_clock or 0) < 1.005

    flip_one_bit(executor.device, load.job.inputs, offset=7, bit=2)
    task = replace(task, windows=(Window(0, 0.05),))
    assert figures(task, load, time.monotonic())[0].trouble == "wrong-results"
