from functools import partial

import ml_dtypes
import numpy as np
import pytest

from fleet.workers.workloads import block_scales, gemm
from tests.workers.architecture.fakes import SigningGpu
from tests.workers.cuda.fakes import view


class MultiplyingGpu(SigningGpu):
    def __init__(self, error=0.0):
        super().__init__()
        self.products, self._error = 0, error

    def matmul(self, dtype, a_extent, b_extent, c_extent, across):
        assert (a_extent, b_extent, c_extent) == ((64, 128, 64), (64, 128, 64), (128, 128, 128))
        multiply = partial(self._multiply)
        multiply.name = "fake"
        return multiply

    def _multiply(self, c, a, b):
        left, right = (view(operand, np.float32).reshape(128, 64) for operand in (a, b))
        view(c, np.float32)[:] = np.einsum("ik,jk->ij", left, right).ravel() + self._error
        self.products += 1


def test_small_products_run_in_batches_that_count_as_work_and_are_checked(monkeypatch):
    monkeypatch.setattr(gemm, "SIZE", 512)
    gpu = MultiplyingGpu()
    job = gemm.Gemm(gpu, "fp32", 128, 64)
    job.enqueue(3)
    assert (gpu.products, job.work) == (1 + 3 * 8, pytest.approx(8 * 2 * 128 * 128 * 64 / 1e12))
    assert job.finish().mismatches == 0
    view(job.inputs, np.uint8)[3] ^= 4
    job.enqueue(1)
    assert job.finish().mismatches == 1


def test_a_product_that_is_always_wrong_is_caught_by_the_host():
    summary = gemm.Gemm(MultiplyingGpu(error=1.0), "fp32", 128, 64).finish()
    assert summary.mismatches == 4 and "the host's reference" in summary.mismatch_detail


def scale_offset(row, block, blocks_in_a_row):
    """As the manual of cuBLAS gives it, for one scale at a time."""
    tile = 128 * (block // 4 * 4 + row // 128 * blocks_in_a_row)
    return tile + row % 32 * 16 + row % 128 // 32 * 4 + block % 4


class BlockScalingGpu(SigningGpu):
    """Reads FP4 and its scales as the manual says, with the decoder of ml_dtypes and none of our code."""

    def __init__(self, offset=scale_offset, order=(0, 1)):
        super().__init__()
        self._offset, self._order = offset, order

    def matmul(self, dtype, a_extent, b_extent, c_extent, across):
        assert (dtype, a_extent, b_extent, across) == ("fp4", (384, 256, 384), a_extent, (False, False))
        multiply = partial(self._multiply)
        self._scales = [self.allocate(256 * 384 // 16) for _ in "ab"]
        multiply.name, multiply.scales = "fake", self._scales
        return multiply

    def _multiply(self, c, *operands):
        row, k = np.indices((256, 384))
        decoded = []
        for operand, n in zip(operands, self._order, strict=True):
            codes = view(operand, np.uint8)[(384 * row + k) // 2] >> k % 2 * 4 & 15
            numbers = codes.astype(np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float32)
            scales = view(self._scales[n], ml_dtypes.float8_e4m3fn).astype(np.float32)
            decoded.append(numbers * scales[self._offset(row, k // 16, 384 // 16)])
        view(c, ml_dtypes.bfloat16)[:] = np.einsum("ik,jk->ij", *decoded).ravel()


def test_fp4_agrees_with_the_manual_and_catches_one_flipped_bit():
    job = gemm.BlockScaledGemm(BlockScalingGpu(), "fp4", 256, 384)
    job.enqueue(1)
    summary = job.finish()
    assert summary.mismatches == 0 and "never run" in summary.kernel
    view(job.inputs, np.uint8)[7] ^= 4
    job.enqueue(1)
    assert job.finish().mismatches > 0


@pytest.mark.parametrize(
    "misreading", [{"offset": lambda row, block, blocks: row * blocks + block}, {"order": (1, 0)}]
)
def test_the_fp4_reference_catches_scales_in_the_wrong_place(misreading):
    assert gemm.BlockScaledGemm(BlockScalingGpu(**misreading), "fp4", 256, 384).finish().mismatches >= 12


def test_fp4_numbers_are_decoded_low_half_first():
    pairs, scales = np.array([[0xF1] * 8 + [0x2A] * 8], np.uint8), np.array([[2.0, 0.25]])
    assert block_scales.values(pairs, scales).tolist() == [[1, -12] * 8 + [-0.25, 0.25] * 8]


def test_fp4_needs_blackwell_and_counts_as_never_run():
    lacking = [c for c in ("8.9", "9.0", "10.0", "12.1") if gemm.GEMM.lacks(c, {"dtype": "fp4"})]
    assert lacking == ["8.9", "9.0"]
    assert [gemm.GEMM.info.never_run({"dtype": dtype}, "10.0") for dtype in ("fp4", "fp8")] == [True, False]
