import numpy as np
import pytest

from fleet.workers.integrity.layout import CLASSES, MOVED, VOTE
from fleet.workers.integrity.votes import Tally, describe

COLUMN = {name: column for column, name in enumerate(CLASSES)}


def round_of(*wrong, sms=132):
    """`wrong` holds (block, class, bits). The blocks run on the SMs in reverse order."""
    votes = np.zeros((sms, len(CLASSES)), VOTE)
    votes["sm"] = np.arange(sms, 0, -1)[:, None]
    votes["folded"], votes["parity"] = 1000 + np.arange(len(CLASSES)), 0xABCD
    for block, kind, bits in wrong:
        votes["folded"][block, COLUMN[kind]] += 1 + block
        votes["parity"][block, COLUMN[kind]] ^= bits
    return votes


def tally_of(*rounds):
    tally = Tally()
    for seed, votes in enumerate(rounds, start=70):
        tally.count(votes, seed)
    return tally


def test_sms_that_agree_are_all_reached_and_none_is_outvoted():
    tally = tally_of(round_of(), round_of())
    assert (tally.outvoted, tally.doubt, tally.reached) == ([], None, set(range(132)))


@pytest.mark.parametrize(("block", "sm"), [(0, 131), (114, 17)])
def test_one_wrong_result_names_the_sm_the_class_the_bit_and_the_seed(block, sm):
    tally = tally_of(round_of(), round_of((block, "FP64", 1 << 52)), round_of())
    assert tally.doubt is None
    assert (
        describe(tally.outvoted) == f"SM {sm} was outvoted in FP64 arithmetic (bit 52), first with `seed: 71`"
    )


def test_an_error_that_cancels_in_the_parity_is_caught_without_its_bit():
    assert describe(tally_of(round_of((3, "LOGIC", 0))).outvoted).startswith(
        "SM 128 was outvoted in logic and shifts,"
    )


def test_a_flip_that_once_made_a_nan_still_names_its_bit():
    rounds = [round_of((3, "FP32", bits)) for bits in (1 << 30, 0x407FFFFF, 1 << 30, 0)]
    assert tally_of(*rounds).outvoted[0].bits == [30]


def test_a_fault_in_a_unit_that_all_classes_use_is_one_fault():
    tally = tally_of(round_of(*((5, kind, 4) for kind in CLASSES)), round_of((5, "INTEGER", 4)))
    assert "in 22 classes, which share a unit; most often in integer arithmetic (bit 2)" in describe(
        tally.outvoted
    )


def test_the_sm_that_received_a_faulty_sms_data_is_not_named():
    tally = tally_of(round_of((4, "GLOBAL", 1), (4, "CLUSTERS", 1), (5, "CLUSTERS", 1)))
    assert {one.sm for one in tally.outvoted} == {127}


def test_errors_scattered_over_many_sms_blame_none():
    few = [round_of((block, "ATOMICS", 1)) for block in range(4)]
    assert tally_of(*few).doubt is None
    assert "5 SMs were outvoted in atomics" in tally_of(*few, round_of((9, "ATOMICS", 1))).doubt


@pytest.mark.parametrize(("sms", "wrong"), [(132, 66), (132, 132), (2, 1)])
def test_without_a_majority_no_sm_is_blamed(sms, wrong):
    tally = tally_of(round_of(*((block, "SHARED", 1) for block in range(wrong)), sms=sms))
    assert not tally.outvoted and "disagreed in shared memory with `seed: 70`" in tally.doubt


def test_a_block_that_moved_to_another_sm_is_no_fault_and_cannot_blame_one():
    right, wrong = round_of(), round_of((8, "FP32", 1))
    right["sm"][8] = wrong["sm"][8] = MOVED
    tally = tally_of(right)
    assert (tally.outvoted, tally.doubt, len(tally.reached)) == ([], None, 131)
    tally.count(wrong, 0)
    assert not tally.outvoted and tally.doubt
