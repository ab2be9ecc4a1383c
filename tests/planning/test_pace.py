"""The division of a budget, on made-up GPUs whose best limits follow from algebra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.planning.pace import Pace, equal_limits, paced_limits

NEEDS = {"a": 0.92, "b": 1.0, "c": 1.03, "d": 1.05}  # the watts for the same rate, against the mean
RANGES = dict.fromkeys(NEEDS, (100, 400))


def sixth_try(measure, ranges=RANGES, budget_w=1200):
    steps = []
    for _ in range(6):
        steps.append({uuid: measure(uuid, w) for uuid, w in paced_limits(ranges, budget_w, steps).items()})
    return paced_limits(ranges, budget_w, steps)


def test_equal_limits_are_as_equal_as_the_ranges_allow():
    ranges = {"capped": (100, 250), "large": (380, 700), "a": (100, 400), "b": (100, 400)}
    assert equal_limits(ranges, 1271) == {"capped": 250, "large": 380, "a": 320, "b": 320}
    assert equal_limits(ranges, 9000) == {"capped": 250, "large": 700, "a": 400, "b": 400}


@pytest.mark.parametrize("exponent", [0.25, 0.5, 1.0, 2.5])
def test_the_limits_follow_each_gpus_need_whatever_the_curve(exponent):
    noise = np.random.default_rng(0)

    def measure(uuid, watts):
        return Pace((watts / NEEDS[uuid]) ** exponent * noise.normal(1, 0.001), watts, True)

    assert sixth_try(measure) == pytest.approx({uuid: 300 * need for uuid, need in NEEDS.items()}, abs=2)


def test_a_gpu_that_cannot_use_more_watts_gets_none():
    def measure(uuid, watts):
        most_w = 270 if uuid == "a" else 1000  # at its highest clock, and still the slowest
        return Pace(
            min(watts, most_w) ** 0.5 * (0.8 if uuid == "a" else 1), min(watts, most_w), watts <= most_w
        )

    assert 270 <= sixth_try(measure)["a"] <= 275


def test_a_light_load_leaves_the_limits_equal():
    assert set(sixth_try(lambda uuid, _: Pace(100.0, 200 * NEEDS[uuid], False)).values()) == {300}


@settings(max_examples=60, deadline=None)
@given(st.data(), st.lists(st.tuples(st.integers(30, 300), st.integers(0, 700)), min_size=1, max_size=5))
def test_no_measurement_leads_out_of_a_range_or_over_the_budget(data, spans):
    ranges = {str(n): (least, least + more) for n, (least, more) in enumerate(spans)}
    budget_w = sum(least for least, _ in spans) + data.draw(st.integers(0, 3000))
    paces = st.builds(Pace, st.floats(1e-3, 1e6), st.floats(1, 2000), st.booleans())
    steps = data.draw(st.lists(st.dictionaries(st.sampled_from(list(ranges)), paces), max_size=3))
    limits = paced_limits(ranges, budget_w, steps)
    assert sum(limits.values()) <= budget_w
    assert all(least <= limits[uuid] <= most for uuid, (least, most) in ranges.items())
