"""The fit against the simulator's true figures in the plan `thermal`, and against a recorded H100."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fleet
from fleet.analysis.figures import thermal
from fleet.records.simulation import Simulation
from fleet.workers.simulator.truth import truth
from tests.analysis.figures.thermal.servers import SERVERS, coded, heat_of, jobs, matrices, record


def simulate(folder, chassis, **options):
    run = fleet.run("thermal", out=folder / "run", simulate=chassis, seed=5, ray=False, **options)
    return run, fleet.analyse(run).nodes[0].heat, truth(Simulation(chassis=chassis, seed=5), "sim-0")


@pytest.mark.parametrize(("chassis", "minutes"), [("dgx-a100", 5), ("dgx-2", 9), ("dgx-h100", 5)])
def test_the_plan_measures_the_chassis_within_its_time(tmp_path, chassis, minutes):
    run, heat, true = simulate(tmp_path, chassis)
    assert run.results["end"].max() - run.results["start"].min() <= pd.Timedelta(
        minutes=minutes, seconds=-4
    )  # the start
    assert fleet.analyse(run).verdict == "pass"
    found, coupled = np.nan_to_num(matrices(heat)[0]), true.coupling_k_per_w > 0
    assert sum(pair.k_per_w is not None for pair in heat.coupling) == len(coupled) * (len(coupled) - 1)
    assert found[coupled] == pytest.approx(true.coupling_k_per_w[coupled], rel=0.2)
    assert found[~coupled] == pytest.approx(0, abs=0.003)
    assert [gpu.group for gpu in heat.gpus] == list(true.hot)
    assert [gpu.k_per_w for gpu in heat.gpus] == pytest.approx(true.own_k_per_w, rel=0.05)


@pytest.mark.parametrize("fault", ["busy", "lost", "hang", "crash"])
def test_a_gpu_that_runs_no_load_spoils_no_other_pair(tmp_path, fault):
    _, heat, _ = simulate(tmp_path, "dgx-a100", faults=[f"0:1:{fault}"])
    assert [heat.gpus[index].behind for index in (0, 2, 3, 4, 6, 7)] == [(), (), (), (0,), (2,), (3,)]


@pytest.mark.parametrize("name", ["three lags of its own", "fast, as with water"])
@pytest.mark.parametrize("windows", [jobs(8, 4000)[0], coded(8)[0]], ids=["jobs", "five busy minutes"])
def test_a_log_of_over_an_hour_loses_no_accuracy_to_its_longer_steps(name, windows):
    samples, true = record(SERVERS[name], (windows, 4000))
    heat = heat_of(samples[samples.groupby("gpu").cumcount() % 10 == 0])
    pairs = ~np.eye(8, dtype=bool)
    assert matrices(heat)[0][pairs] == pytest.approx(true[pairs], rel=0.2, abs=0.003)
    assert [gpu.k_per_w for gpu in heat.gpus] == pytest.approx(true.diagonal(), rel=0.05)


def test_a_program_that_calls_the_analysis_keeps_its_threads_but_the_fit_uses_one(tmp_path, monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen, node_heat = [], thermal.node_heat
    monkeypatch.setattr(thermal, "node_heat", lambda *given: seen.append(threads()) or node_heat(*given))
    run = fleet.run("check", out=tmp_path / "run", simulate="dgx-h100", ray=False)
    with threadpool_limits(2, "blas"):
        fleet.analyse(run)
        assert (seen[-1], threads()) == ({1}, {2})


def test_a_recorded_h100_agrees_with_its_plain_step():
    recorded = pd.read_parquet(Path(__file__).parents[3] / "data" / "h100-load-step.parquet")
    before, loaded, after = (
        recorded[recorded["t_s"].between(until - 6, until - 1)][["temp_c", "power_w"]].mean()
        for until in (10, 70, 130)
    )
    rise_k, rise_w = loaded - (before + after) / 2
    samples = recorded.assign(
        gpu=0,
        time=pd.to_datetime(recorded["t_s"], unit="s", utc=True),
        power_w=recorded["power_instant_w"],
        avg_power_w=recorded["power_w"],
    )
    (gpu,) = heat_of(samples, gpus=1).gpus
    assert gpu.k_per_w == pytest.approx(rise_k / rise_w, rel=0.15)
    assert gpu.time_constant_s < 2
