"""A node's cost and its parts, in runs made by hand."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fleet import analyse, load_run
from fleet.records.schemas import THROUGHPUT
from tests.analysis.made import judge, node, row, rows, store
from tests.importers.conftest import load as load
from tests.importers.conftest import public as public

CAPPED = {"power_w": 400.0, "power_limit_w": 400.0, "power_capped_share": 1.0, "thermal_throttled_share": 0.0}


def costs(folder, *arguments, **more):
    return judge(folder, *arguments, **more).studies["chassis"].costs


def test_the_cost_is_the_slowest_against_the_mean_under_the_worst_load(tmp_path):
    one = node(gpus=4)
    results = rows(one.gpus, [100] * 4, params={"dtype": "fp16"}) + rows(
        one.gpus, [101, 97, 101, 101], **CAPPED
    )
    (cost,) = costs(tmp_path, [one], results)
    assert (cost.gpu.index, cost.load, cost.cost) == (1, "gemm bf16", pytest.approx(0.03))
    assert (cost.slot, cost.chip, cost.reason) == (None, None, "the data cannot tell slot from chip")


def test_gpus_that_keep_pace_cost_nothing_and_one_gpu_has_no_cost(tmp_path):
    even, lone = node("even", gpus=2), node("lone", gpus=1)
    (cost,) = costs(tmp_path, [even, lone], rows([*even.gpus, *lone.gpus], [100, 100.2, 100]))
    assert (cost.gpu.node, cost.reason) == ("even", "the GPUs keep pace")


@pytest.mark.parametrize(
    ("slowest", "parts"),
    [
        ({"power_capped_share": 0.0, "temp_c": 80.0}, (0, 0.03, None, None)),  # hot, but at its full clock
        ({"thermal_throttled_share": 0.9}, (0.03, 0, None, None)),
        ({"power_limit_w": 360.0}, (None, None, 0.03, "power-limit")),
        ({"hardware_slowdown_share": 0.9}, (None, None, 0.03, "unknown")),
    ],
)
def test_the_chip_is_blamed_only_if_nothing_else_held_it_back(tmp_path, slowest, parts):
    one = node(gpus=4)
    results = [row(one.gpus[0], 97.0, **CAPPED | slowest), *rows(one.gpus[1:], [101] * 3, **CAPPED)]
    (cost,) = costs(tmp_path, [one], results)
    assert (cost.slot, cost.chip, cost.fault, cost.cause) == pytest.approx(parts)


def test_the_loss_for_each_kelvin_is_fitted_as_the_gpus_warm_and_divides_the_cost(tmp_path):
    """GPU 3 is 12 K hotter than the others, which costs it 1.2%, and its chip is 2% slower."""
    one, seconds = node(gpus=4), np.arange(120.0)
    temps_c = [55 + seconds / 12 + 12 * (gpu.index == 3) for gpu in one.gpus]
    rates = [(100 - (temp_c - 60) / 10) * chip for temp_c, chip in zip(temps_c, (1, 1, 1, 0.98), strict=True)]
    results = [
        row(gpu, rate.mean(), temp_c=temp_c.mean(), start=1e9, end=1e9 + 120, **CAPPED)
        for gpu, rate, temp_c in zip(one.gpus, rates, temps_c, strict=True)
    ]
    sensors = {
        g.place: {"temp_c": t.round(), "throttle_reasons": 4} for g, t in zip(one.gpus, temps_c, strict=True)
    }
    run = store(tmp_path, [one], results, telemetry=sensors)
    times = np.tile((1e6 * (1e9 + seconds)).astype("datetime64[us]"), 4)
    uuids = np.repeat([gpu.uuid for gpu in one.gpus], 120)
    columns = {"time": times, "uuid": uuids, "value": np.concatenate(rates)}
    table = pa.table(dict.fromkeys(THROUGHPUT.names, [None] * len(times)) | columns, THROUGHPUT)
    pq.write_table(table, run.path / "throughput.parquet")
    study = analyse(load_run(run.path)).studies["chassis"]
    ((loss,), (cost,)) = study.heat_loss, study.costs
    assert loss.per_k == pytest.approx(0.001, rel=0.1)
    assert (cost.gpu.index, cost.hotter_k, cost.neighbours) == (3, pytest.approx(9), None)
    assert (cost.slot, cost.chip) == pytest.approx((0.009, 0.015), abs=0.001)


@pytest.mark.parametrize(("nodes", "slot"), [(2, None), (12, pytest.approx(0.03, abs=0.005))])
def test_a_slot_that_is_slow_in_many_nodes_is_told_from_the_chip(tmp_path, nodes, slot):
    fleet, chips = [node(f"n{n}", gpus=4) for n in range(nodes)], np.random.default_rng(0)
    results = [r for one in fleet for r in rows(one.gpus, chips.normal([101, 101, 97, 101], 0.4))]
    assert [cost.slot for cost in costs(tmp_path, fleet, results)] == [slot] * nodes


@pytest.mark.real_data
def test_in_a_real_fleet_no_slot_costs_much_and_no_chip_is_blamed_for_a_fault(load, public):
    report = analyse(load((public / "superbench-77-nodes.jsonl").read_text()))
    found, failed = (
        report.studies["chassis"].costs,
        {g.info.place for g in report.gpus if g.verdict == "fail"},
    )
    assert len(found) == 77 and all(abs(cost.slot or 0) < 0.005 for cost in found)
    assert [cost.chip for cost in found if cost.gpu.place in failed] == [None] * 9
