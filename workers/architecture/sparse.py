"""The tensor cores with a 2:4 sparse A. Operations are counted as if the zeros were multiplied too."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleet.records.architecture import TCGEN05
from fleet.records.workloads import NEVER_RUN
from fleet.workers.architecture.problems import two_of_four
from fleet.workers.backend import Summary
from fleet.workers.cuda.compiler import Source
from fleet.workers.cuda.job import Device
from fleet.workers.workloads.gemm import Gemm, Multiplier, periods
from fleet.workers.workloads.operands import operands
from fleet.workers.workloads.tensor import Tensor, Variant

_FOURS = 262_139  # a prime, as in `gemm`, but it counts groups of four values


def variant(capability: str, dtype: str) -> Variant:
    if capability in TCGEN05:
        source = Source("tcgen05.cu", {dtype.upper(): 1, "SPARSE": 1}, specific=True)
        return Variant("tcgen05.sp", source, 128, 256, 128, f" ({NEVER_RUN})", two_of_four)
    hopper = capability == "9.0"
    source = Source("sparse.cu", {dtype.upper(): 1, "WGMMA": int(hopper)})
    name, columns = ("wgmma.sp", 256) if hopper else ("mma.sp", 64)
    return Variant(name, source, rows=128, columns=columns, problem=two_of_four)


def _doubled(summary: Summary) -> Summary:
    peak, per_mhz = summary.peak, summary.peak_per_mhz
    return replace(summary, peak=peak and 2 * peak, peak_per_mhz=per_mhz and 2 * per_mhz)


class SparseTensor(Tensor):
    def finish(self) -> Summary:
        return _doubled(super().finish())


class SparseGemm(Gemm):
    def finish(self) -> Summary:
        """Leave the checksum out: each GPU picks its own algorithm, so healthy ones may round differently."""
        return replace(_doubled(super().finish()), checksum=None)

    def _library(self, device: Device, size: int, depth: int) -> Multiplier:
        return device.sparse_matmul(self._dtype, size, depth)

    @staticmethod
    def _numbers(dtype: str) -> list[NDArray[Any]]:
        fours = operands(dtype, 4 * _FOURS).reshape(-1, 4)
        fours[np.random.default_rng(0).random(fours.shape).argsort(axis=1) < 2] = 0
        return [fours.ravel(), periods(dtype)[1]]
