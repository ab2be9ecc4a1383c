"""A large matrix product through cuBLASLt."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fleet.records.steps import Params, Task
from fleet.records.workloads import NEVER_RUN, Unvalidated, WorkloadInfo
from fleet.workers.backend import Skipped, Summary
from fleet.workers.cuda.compiler import Source
from fleet.workers.cuda.faults import Faults, summarise
from fleet.workers.cuda.job import Device, Job
from fleet.workers.cuda.memory import KIB, Buffer
from fleet.workers.workloads import block_scales, limits
from fleet.workers.workloads.dtypes import TENSOR_SINCE, arithmetic_demand, lacking
from fleet.workers.workloads.operands import checksum, numpy_type, operands, product
from fleet.workers.workloads.spec import Choice, Number, Workload

SIZE = 8192
SLOW_FP64_SIZE = 2048  # where FP64 runs at a 64th of FP32, one product of the full size takes seconds

STRETCH, _THREADS = 64 * KIB, 256  # each stretch of a product has a signature of its own
SIGNATURE = Source("signature.cu", {"STRETCH": STRETCH, "THREADS": _THREADS})

# A matrix repeats this many random numbers. They are primes, so every row starts at another one.
_PERIODS = (1_048_573, 1_048_571)

# The host checks one element in each square of this side. At full size, no tile of cuBLAS is smaller.
_SAMPLED = 64

# A share of the largest element. It covers the rounding of the output, or the error of a long sum.
_TOLERANCE = {"fp64": 1e-12, "fp32": 1e-4, "tf32": 1e-3, "fp16": 2e-3, "bf16": 1e-2, "fp8": 0.1, "int8": 0}
_TOLERANCE["fp4"] = _TOLERANCE["bf16"]  # assumed: its sums are FP32, and its output is BF16
_OUTPUTS = {"fp8": "bf16", "fp4": "bf16"}


@lru_cache(maxsize=2)
def periods(dtype: str) -> list[NDArray[Any]]:
    """Return the numbers that A and B repeat. In FP4, each item is a byte with two of them."""
    if dtype == "fp4":
        return [block_scales.random_pairs(count, seed) for seed, count in enumerate(_PERIODS)]
    return [operands(dtype, count, seed) for seed, count in enumerate(_PERIODS)]


def _length(dtype: str, depth: int) -> int:
    """Return the items in a row of A or B."""
    return depth // 2 if dtype == "fp4" else depth


def _scales(size: int, depth: int) -> list[NDArray[Any]]:
    return [block_scales.random_scales(size, depth, seed) for seed in (2, 3)]


def _sampled(size: int) -> NDArray[np.int64]:
    return np.arange(size // _SAMPLED) * _SAMPLED + np.arange(size // _SAMPLED) % _SAMPLED


@lru_cache(maxsize=2)
def _expected(
    numbers: Callable[[str], list[NDArray[Any]]], dtype: str, size: int, depth: int
) -> NDArray[np.float64]:
    """Return the sampled elements of the product."""
    sample, length = _sampled(size), _length(dtype, depth)
    places = sample[:, None] * length + np.arange(length)
    rows = [period[places % len(period)] for period in numbers(dtype)]
    if dtype == "fp4":
        rows = [
            block_scales.values(own, s[sample]) for own, s in zip(rows, _scales(size, depth), strict=True)
        ]
    return product(*rows)


class Multiplier(Protocol):
    name: str

    def __call__(self, c: Buffer, a: Buffer, b: Buffer) -> None: ...


class RepeatedProduct(Job):
    """Computes the product `c` again and again, and checks that it keeps the bits of the first.

    Checking a product costs 3% of computing it, so without `check_all` only a lap's last one is checked.
    """

    def __init__(
        self,
        device: Device,
        c: Buffer,
        multiply: Callable[[], None],
        teraflop: float,
        batch: int,
        check_all: bool = False,
    ) -> None:
        self._sign, self._c, self._check_all = device.kernel(SIGNATURE, "sign"), c, check_all
        self._signatures = device.allocate(4 * c.size // STRETCH)
        self.faults = Faults(device, "stretch", "the product")
        multiply()
        self._check(record=True)
        self.checksum = checksum(device.download(self._signatures, np.uint8))

        def multiply_batch() -> None:
            for _ in range(batch):
                multiply()

        self._repeat = multiply if batch == 1 else device.record(multiply_batch)
        self.work = batch * teraflop

    def enqueue(self, repeats: int) -> None:
        for left in reversed(range(repeats)):
            self._repeat()
            if self._check_all or not left:
                self._check()

    def finish(self) -> Summary:
        return summarise(self.faults)

    def _check(self, record: bool = False) -> None:
        blocks = self._c.size // STRETCH
        self._sign(blocks, _THREADS, self._c, self._signatures, np.uint32(record), self.faults.buffer)


class Gemm(RepeatedProduct):
    def __init__(self, device: Device, dtype: str, size: int, depth: int, check_all: bool = False) -> None:
        self._device, self._dtype = device, dtype
        self._matmul = self._library(device, size, depth)
        output = np.dtype(np.int32) if dtype == "int8" else numpy_type(_OUTPUTS.get(dtype, dtype))
        numbers = self._numbers(dtype)
        self.inputs, self._b = (_repeated(device, period, size * _length(dtype, depth)) for period in numbers)
        c = device.allocate(math.ceil(size * size * output.itemsize / STRETCH) * STRETCH)
        device.fill(c, 0xFF)  # NaN, wherever nothing gets written
        # Small products are launched in batches, or the rate would depend on Python's speed.
        batch = 1 if check_all else min(512, max(1, (SIZE // 2 // size) ** 3))
        multiply = partial(self._matmul, c, self.inputs, self._b)
        super().__init__(device, c, multiply, 2 * size * size * depth / 1e12, batch, check_all)

        sample, expected = _sampled(size), _expected(self._numbers, dtype, size, depth)
        row_bytes = size * output.itemsize
        rows = [device.download(c.part(row * row_bytes, row_bytes), output) for row in sample.tolist()]
        self.faults.compare(np.array(rows)[:, sample], expected, _TOLERANCE[dtype])

    def finish(self) -> Summary:
        peaks = limits.arithmetic(self._device, "tensor", self._dtype)
        return summarise(self.faults, checksum=self.checksum, kernel=self._matmul.name, **peaks)

    def _library(self, device: Device, size: int, depth: int) -> Multiplier:
        operand = depth, size, depth
        return device.matmul(self._dtype, operand, operand, (size, size, size), (False, False))

    @staticmethod
    def _numbers(dtype: str) -> list[NDArray[Any]]:
        return periods(dtype)


class BlockScaledGemm(Gemm):
    """The product in FP4, with a scale for every 16 numbers. It has never run on a GPU."""

    def finish(self) -> Summary:
        return replace(super().finish(), kernel=f"{self._matmul.name} ({NEVER_RUN})")

    def _library(self, device: Device, size: int, depth: int) -> Multiplier:
        operand = depth, size, depth
        matmul = device.matmul("fp4", operand, operand, (size, size, size), (False, False))
        for buffer, scales in zip(matmul.scales, _scales(size, depth), strict=True):
            device.copy(buffer, device.upload(block_scales.tiled(scales).view(np.uint8)))
        return matmul


def _repeated(device: Device, period: NDArray[Any], count: int) -> Buffer:
    source, matrix = device.upload(period), device.allocate(count * period.itemsize)
    for offset in range(0, matrix.size, source.size):
        size = min(source.size, matrix.size - offset)
        device.copy(matrix.part(offset, size), source.part(0, size))
    return matrix


def _build(device: Device, task: Task) -> Job:
    dtype = str(task.params["dtype"])
    slow = dtype == "fp64" and device.slow_fp64
    size = int(task.params.get("size", SLOW_FP64_SIZE if slow else SIZE))
    if slow and size > 2 * SLOW_FP64_SIZE:
        raise Skipped(f"this GPU's FP64 is so slow that it would seem to hang: use size {SLOW_FP64_SIZE}")
    return (BlockScaledGemm if dtype == "fp4" else Gemm)(device, dtype, size, size)


def _complete(params: Params, given: Collection[str]) -> Params:
    if params["dtype"] == "fp4" and int(params.get("size", SIZE)) % block_scales.TILE_ROWS:
        raise ValueError(f"in fp4, the size must be a multiple of {block_scales.TILE_ROWS}.")
    return params


def _precompute(params: Params) -> None:
    size = int(params.get("size", SIZE))
    _expected(Gemm._numbers, str(params["dtype"]), size, size)


GEMM = Workload(
    name="gemm",
    summary="a square matrix product through cuBLASLt, as applications run it",
    parameters=(
        Choice("dtype", ("bf16", "fp16", "fp32", "fp64", "tf32", "fp8", "int8", "fp4")),
        Number("size", 256, 16384),
    ),
    info=WorkloadInfo(
        kind="gemm",
        full_clock=True,
        reference_params={"size": SIZE},
        unvalidated=(Unvalidated(dtypes=("fp4",)),),
    ),
    demand=arithmetic_demand,
    # Without FP64 tensor cores, cuBLAS uses the ordinary units.
    lacks=lacking(TENSOR_SINCE | {"fp64": 0, "fp4": 10.0}, "tensor cores"),
    complete=_complete,
    precompute=_precompute,
    sources=lambda capability, params: [SIGNATURE],
    build=_build,
)
