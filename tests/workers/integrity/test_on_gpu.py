"""`instructions` on a real GPU. benchmarks/integrity.py plants faults in it."""

import numpy as np
import pytest

from fleet.workers.integrity import layout
from fleet.workers.integrity.job import Instructions
from tests.workers.workloads.test_on_gpu import executor, gpu  # noqa: F401

pytestmark = pytest.mark.gpu


@pytest.fixture
def device(executor):  # noqa: F811
    yield executor.device
    executor.device.release()


def operands_of(device, job, seed):
    job._run([seed])
    return device.download(job.operands.part(0, layout.OPERAND_BYTES), np.uint8)


def test_all_sms_are_reached_and_agree(device):
    job = Instructions(device, None, None)
    job.enqueue(50)
    assert job.finish().mismatches == 0 and job.tally.rounds == 54
    assert len(job.tally.reached) == device.sm_count


def test_operands_follow_from_the_seed_and_span_each_types_range(device):
    job = Instructions(device, None, None)
    first, other, again = (operands_of(device, job, seed) for seed in (7, 8, 7))
    assert (first == again).all() and (first != other).mean() > 0.8
    words = 4 * layout.OPERANDS_OF_A_TYPE
    for start, end, kind in ((1, 2, np.float32), (2, 3, np.float16), (5, 7, np.float64)):
        values, limits = first[start * words : end * words].view(kind), np.finfo(kind)
        sizes = np.abs(values[~np.isnan(values)])
        assert len(sizes) < len(values)
        assert all((sizes == edge).any() for edge in (0, limits.smallest_subnormal, 1, limits.max, np.inf))
        exponents = np.frexp(sizes[(sizes >= limits.tiny) & (sizes < np.inf)])[1]
        assert len(np.unique(exponents)) == limits.maxexp - limits.minexp
        like_a_model = values.reshape(layout.PASSES, -1)[2].astype(np.float64)
        assert abs(like_a_model.mean()) < 0.1 * like_a_model.std() < 1
