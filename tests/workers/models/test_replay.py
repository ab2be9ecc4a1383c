import random

import pytest

from fleet.records.results import first_difference
from tests.workers.models.fakes import TINY

pytestmark = pytest.mark.torch


@pytest.fixture
def replay(fake_gpu):
    from benchmarks.flipped_training import FlippedTraining
    from fleet.workers.models.replay_job import Replay

    return lambda: Replay(fake_gpu, TINY["gpt"], FlippedTraining)


def test_a_healthy_gpu_repeats_every_bit_and_agrees_with_another(replay, torch):
    job = replay()
    job.enqueue(2)
    one, other = job.finish(), replay().finish()
    assert (one.mismatches, one.doubt, one.mismatch_detail) == (0, None, None)
    assert (one.checksum, one.kernel) == (other.checksum, other.kernel)
    assert not torch.are_deterministic_algorithms_enabled()


def test_the_steps_really_train(replay, torch):
    training = replay().training
    assert all(weight.isfinite().all() for weight in training.model.parameters())
    assert not any(map(torch.equal, training.model.parameters(), training.first_weights))


def test_a_flipped_bit_in_any_weight_activation_or_gradient_changes_a_fingerprint(replay):
    job, rng = replay(), random.Random(1)
    training = job.training
    usual = training.repeat(job._stream.replay)
    for kind in ("head.weight", "the input of blocks.0.down", "the gradient of the output of blocks.1.qkv"):
        assert kind in training.names
    for place, name in enumerate(training.names):
        training.flip_once(name, rng)
        first = (training.repeat(job._stream.replay) != usual).nonzero()[0].item()
        # A sum passes one gradient on to both of its terms, so that tensor has two names.
        assert first == place or (first < place and "gradient of the" in training.names[first]), name


def test_one_wrong_repeat_is_a_fault_and_names_its_first_tensor(replay):
    job = replay()
    job.training.flip_once("the output of blocks.1.up", random.Random(0))
    summary = job.finish()
    assert (summary.mismatches, summary.doubt) == (2, None)
    assert summary.mismatch_detail.endswith("first tensor to differ was the output of blocks.1.up in step 1")


def test_a_weight_that_stays_wrong_is_a_fault(replay, torch):
    job = replay()
    job.training.first_weights[0].view(torch.int32)[0, 0] ^= 1
    summary = job.finish()
    assert (summary.mismatches, summary.doubt) == (1, None)
    assert summary.mismatch_detail.endswith("was positions in step 1")


def test_a_library_that_never_repeats_itself_blames_no_gpu(replay):
    job, rng = replay(), random.Random(0)
    for _ in range(6):
        job.training.flip_once("the gradient of head.weight", rng)
        job.enqueue(1)
    assert "6 of 6 repeats" in job.finish().doubt


def test_the_checksums_of_two_gpus_name_the_first_tensor_that_differs(replay, fake_gpu):
    from fleet.workers.models.replay import Training
    from fleet.workers.models.replay_job import Replay

    class AlwaysWrong(Training):
        def see(self, name, tensor):
            if name == "the output of blocks.0.out":
                tensor.data[0, 0, :1].neg_()
            super().see(name, tensor)

    good, bad = replay().finish(), Replay(fake_gpu, TINY["gpt"], AlwaysWrong).finish()
    assert bad.mismatches == 0 and bad.checksum != good.checksum
    assert first_difference(bad, good) == "the output of blocks.0.out in step 1"


@pytest.mark.parametrize("change", ["setting", "library", "SMs"])
def test_whatever_may_change_the_bits_makes_another_kernel(replay, fake_gpu, monkeypatch, change):
    job = replay()
    before = job.finish().kernel
    if change == "setting":
        monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    elif change == "library":
        monkeypatch.setattr("fleet.workers.models.stream.libraries", lambda: [("libcuda.so.570.1", 1)])
    else:
        fake_gpu.sm_count = 2
    assert job.finish().kernel != before
