import numpy as np
import pytest

from fleet.workers.backend import Skipped, Summary
from fleet.workers.cuda.job import Job
from fleet.workers.integrity import job as module
from fleet.workers.integrity import layout
from fleet.workers.integrity.job import Instructions
from tests.workers.cuda.fakes import FakeDevice, view
from tests.workers.tasks import figures, task_of

ROUND_S = 0.003


class Gpu(FakeDevice):
    """Its votes follow from the seed. `wrong` gives the blocks that err for a seed."""

    sm_count, capability = 12, "8.0"

    def __init__(self, wrong=lambda seed: (), usable=12, offset=0):
        super().__init__()
        self.wrong, self._usable, self._offset, self.seeds = wrong, usable, offset, []

    def _instructions_operands_draw(self, blocks, threads, operands, seed):
        self._drawn = int(seed)

    def _instructions_exercise(self, blocks, threads, operands, seed, buffer, row_map):
        self.seeds.append(self._drawn)
        votes = view(buffer, layout.VOTE).reshape(blocks, -1)
        assert not votes["sm"].any(), "an old vote would stand in for one that was never cast"
        votes["sm"], votes["folded"] = 1 + np.arange(blocks)[:, None] % self._usable, self._drawn
        votes["folded"][:, 7] += self._offset
        votes["parity"][list(self.wrong(self._drawn)), 2] = 1 << 9
        self.occupy(ROUND_S)


class Heater(Job):
    work = 1.0

    def __init__(self, gpu, mismatches=0):
        self._gpu, self._mismatches, self.busy_s = gpu, mismatches, 0.0

    def enqueue(self, repeats):
        self._gpu.occupy(1e-4 * repeats)
        self.busy_s += 1e-4 * repeats

    def finish(self):
        return Summary(mismatches=self._mismatches, mismatch_detail="first on SM 2")


def row_of(gpu, seed=100, heater=None, seconds=0.5):
    task = task_of("instructions", {"heat": "none"}, seconds=seconds)
    return figures(task, gpu.load(Instructions(gpu, seed, heater)), gpu.now)[0]


def test_every_round_has_new_operands_and_its_rate_is_not_judged():
    gpu = Gpu()
    row = row_of(gpu, seconds=2)
    assert (row.status, row.mismatches, row.better) == ("ok", 0, None)
    assert row.value == pytest.approx(1 / ROUND_S, rel=0.01)
    assert gpu.seeds[4:] == list(range(100, 96 + len(gpu.seeds))) and len(gpu.seeds) > 600


def test_runs_try_different_operands_and_yet_have_one_checksum():
    one, other = Gpu(), Gpu()
    assert row_of(one, None).checksum == row_of(other, None, seconds=0.1).checksum
    assert one.seeds[4] != other.seeds[4]


def test_a_fault_of_all_sms_alike_shows_in_the_checksum_with_its_class():
    from fleet.records.results import first_difference

    good, bad = row_of(Gpu()), row_of(Gpu(offset=1))
    assert bad.mismatches == 0 and first_difference(bad, good) == "special functions"


def test_the_seed_of_a_finding_repeats_it():
    row = row_of(Gpu(lambda seed: [5] * (seed == 190)))
    assert (row.status, row.trouble, row.mismatches) == ("error", "wrong-results", 1)
    assert row.reason == (
        "1 wrong value: SM 5 was outvoted in FP16 arithmetic (bit 9), first with `seed: 190`, "
        "which gave a wrong result again in 8 of 8 repeats"
    )
    assert row_of(Gpu(lambda seed: [5] * (seed == 190)), seed=190, seconds=0.01).mismatches == 1


def test_no_round_goes_uncounted_when_more_are_queued_than_there_is_room_for(monkeypatch):
    monkeypatch.setattr(module, "_ROUNDS_KEPT", 8)
    job = Instructions(Gpu(lambda seed: [1] * (seed >= 100)), 100, None)
    job.enqueue(30)
    assert job.finish().mismatches == 30


def test_mismatches_on_many_sms_are_an_error_that_blames_no_gpu():
    row = row_of(Gpu(lambda seed: [seed % 12] * (seed > 100)))
    assert (row.status, row.trouble, row.mismatches) == ("error", "inconclusive", None)


def test_an_sm_that_was_not_reached_is_no_pass():
    with pytest.raises(Skipped, match="4 of its 12 SMs were not reached"):
        row_of(Gpu(usable=8))


def test_a_faulty_sm_fails_although_others_were_not_reached():
    assert row_of(Gpu(lambda seed: [5], usable=8)).trouble == "wrong-results"


def test_the_heater_takes_two_thirds_of_the_time_and_is_checked_too():
    gpu = Gpu()
    assert row_of(gpu, heater=Heater(gpu), seconds=2).value == pytest.approx(1 / 3 / ROUND_S, rel=0.05)
    assert "in the burn between the rounds, first on SM 2" in row_of(gpu, heater=Heater(gpu, 3)).reason
