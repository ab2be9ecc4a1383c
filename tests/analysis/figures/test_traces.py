import shutil

import numpy as np
import pytest

from fleet.analysis.figures.traces import DIGITS, node_trace
from fleet.analysis.judge import judge
from fleet.records.series import SENSOR_NAMES, Samples
from fleet.report.page.data import page_data
from fleet.report.page.timelines import phases
from tests.report.fleets import NOON, node_info, samples, store

A = node_info("a", 2)


def sensor(trace, name):
    packed = trace["sensors"][name]
    changes, value, shift = [], 0, 0
    for digit in map(DIGITS.index, packed["data"].encode()):
        value, shift = value + (digit % 32 << shift), shift + 5
        if digit < 32:
            changes.append(-(value // 2) if value % 2 else value // 2)
            value = shift = 0
    raw = np.cumsum(changes).reshape(len(trace["gpus"]), -1)
    return np.where(raw == 0, np.nan, (raw - 1) * packed["resolution"])


def test_thinning_keeps_mean_power_and_the_highest_temperature(tmp_path):
    run = store(tmp_path, [A])
    trace = node_trace(run, "a", 5)
    assert (trace["start"], trace["width"]) == pytest.approx((NOON, 19.9 / 5))
    assert sensor(trace, "power_w")[0] == pytest.approx([100, 100, 250, 400, 400])
    assert sensor(trace, "temp_c")[1] == pytest.approx([41, 41, 71, 71, 71])
    assert "sm_clock_mhz" not in trace["sensors"]
    assert phases(run) == [{"label": "fma fp32", "start": NOON + 10, "end": NOON + 19}]


def test_a_gpu_that_stopped_answering_has_no_points_rather_than_zeros(tmp_path):
    def half_lost(gpus, seconds, start):
        whole = samples(gpus, seconds, start)
        whole.values[(whole.gpu == 1) & (whole.time >= start + 10)] = np.nan
        return whole

    power = sensor(node_trace(store(tmp_path, [A], telemetry=half_lost), "a", 2), "power_w")
    np.testing.assert_allclose(power, [[100, 400], [100, np.nan]])


def test_a_log_without_times_or_instant_power_is_drawn_by_sample(tmp_path):
    def untimed(gpus, seconds, start):
        whole = samples(gpus, seconds, start)
        whole.values[:, SENSOR_NAMES.index("avg_power_w")] = whole["power_w"]
        whole.values[:, SENSOR_NAMES.index("power_w")] = np.nan
        return Samples(np.full(len(whole), np.nan), whole.gpu, whole.values)

    trace = node_trace(store(tmp_path, [A], telemetry=untimed), "a", 2)
    assert trace["start"] is None
    np.testing.assert_allclose(sensor(trace, "power_w"), [[100, 400], [100, 400]])


def test_no_telemetry_is_no_trace(tmp_path):
    assert node_trace(store(tmp_path, [A], telemetry=None), "a", 5) is None


def test_the_page_is_the_same_with_the_traces_of_the_analysis_and_reads_no_telemetry(tmp_path):
    run = store(tmp_path, [A])
    read_again, traced = page_data(judge([run], None, None, {}), [run]), judge([run], None, None, {}, True)
    shutil.rmtree(run.path / "telemetry")
    assert read_again["nodes"][0]["traces"]
    assert page_data(traced, [run]) == read_again
