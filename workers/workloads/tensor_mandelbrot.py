"""The Mandelbrot iteration Z = Z·Z + C on the tensor cores: `tensor` with `method: mandelbrot`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleet.workers.backend import Summary
from fleet.workers.cuda.compiler import Source
from fleet.workers.cuda.faults import Faults, summarise
from fleet.workers.cuda.job import Device, Job
from fleet.workers.workloads import limits
from fleet.workers.workloads.operands import checksum, numpy_type

# The types in which `mma` returns a result as it takes an operand, and the error allowed for one step, as a
# share of the largest value. In FP16 each partial sum is rounded.
TOLERANCE = {"fp16": 2**-7, "fp64": 2**-45}

THREADS = 512  # one block per SM, with four warps for each tensor core
MATRICES = 4  # with orbits of their own; the other warps repeat them
ITERATIONS = 256  # from one check to the next

# Z² has no negative eigenvalue, so those of Z² + C lie between C's lowest, and C's highest plus |Z|². Since
# 1.86² - 1.62 < 1.86, no element of Z ever exceeds 1.86. In this range the orbits are also chaotic.
EIGENVALUES = (-1.85, -1.62)

_VOLTA_MATRICES = 4  # that a warp multiplies at once


def source(capability: str, dtype: str) -> Source:
    """Return the kernel. Its matrices are as large as 16 registers of each lane can hold."""
    generation = int(capability.replace(".", ""))
    size = 32 if dtype == "fp16" and generation >= 75 else 16
    shape = {"SIZE": size, "MATRICES": MATRICES, "THREADS": THREADS, "ITERATIONS": ITERATIONS}
    return Source("tensor_mandelbrot.cu", {dtype.upper(): 1, "GENERATION": generation, **shape})


def constants(dtype: str, size: int) -> NDArray[Any]:
    """Return random symmetric matrices whose eigenvalues are spread over `EIGENVALUES`.

    They are made by reflections, since LAPACK's last bits differ between hosts, and peers must agree.
    """
    generator = np.random.default_rng(0)
    c = np.tile(np.diag(np.linspace(*EIGENVALUES, size)), (MATRICES, 1, 1))
    for _ in range(size):
        normal = generator.integers(-99, 100, (MATRICES, size, 1))
        normal_squared = (normal * normal).sum(axis=1, keepdims=True)
        for _ in range(2):  # from the left, then from the right
            c = (c - 2 * normal * (normal * c).sum(axis=1, keepdims=True) / normal_squared).swapaxes(1, 2)
    return np.ascontiguousarray((c + c.swapaxes(1, 2)) / 2, numpy_type(dtype))


def step(z: NDArray[Any], c: NDArray[Any]) -> NDArray[np.float64]:
    """Return Z·Z + C in doubles. BLAS is avoided, since its threads would keep spinning during the load."""
    wide = z.astype(np.float64)
    return np.asarray(np.einsum("...ik,...kj->...ij", wide, wide) + c)


class TensorMandelbrot(Job):
    def __init__(self, device: Device, dtype: str, chosen: Source) -> None:
        self._device, self._dtype = device, dtype
        self._kernel = device.kernel(chosen, "iterate")
        size = int(chosen.defines["SIZE"])
        per_block = THREADS // 32 * (_VOLTA_MATRICES if chosen.defines["GENERATION"] < 75 else 1)
        self.work = 2 * size**3 * ITERATIONS * per_block * device.sm_count / 1e12
        c = constants(dtype, size)
        self.inputs = device.upload(c)
        self._faults = Faults(device, "sm")

        # No host rounds as the tensor cores do, and so none can follow a chaotic orbit. It checks each step.
        stored = device.allocate(ITERATIONS * c.nbytes)
        device.kernel(chosen, "trace")(1, 32 * MATRICES, self.inputs, stored)
        orbit = device.download(stored, c.dtype).reshape(ITERATIONS, *c.shape)
        before = np.concatenate([c[None], orbit[:-1]])
        # A wrong value must not widen the tolerance of the others.
        self._faults.compare(orbit, step(before, c).clip(-2, 2), TOLERANCE[dtype])
        self._ends = stored.part(stored.size - c.nbytes, c.nbytes)
        self._checksum = checksum(orbit[-1])

    def enqueue(self, repeats: int) -> None:
        blocks = self._device.sm_count
        self._kernel(blocks, THREADS, self.inputs, self._ends, np.uint32(repeats), self._faults.buffer)

    def finish(self) -> Summary:
        kernel = f"mma.sync mandelbrot {self._kernel.build}"
        peaks = limits.arithmetic(self._device, "tensor", self._dtype)
        return summarise(self._faults, checksum=self._checksum, kernel=kernel, **peaks)
