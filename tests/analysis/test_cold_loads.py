"""The plan `check`: what its cold loads are compared with, what they clear, and what they say they cannot."""

import time
from dataclasses import replace

import pytest

import fleet
from fleet.analysis.figures.cohorts import cohorts_of
from fleet.analysis.figures.history import gpu_records
from fleet.analysis.figures.shared_nodes import is_shared
from fleet.analysis.figures.trials import trials_of
from fleet.analysis.norms.references import fixed_references
from fleet.hardware.references import reference
from fleet.planning.loading import load_plan
from fleet.records.inventory import GpuInfo, NodeInfo
from fleet.studies.compare.runs import COLD_AND_WARM, compare

TENSOR = {"workload": "tensor", "dtype": "bf16"}
COLD = {"name": "cold", "cold": True, "phases": [TENSOR | {"duration": "0.5s"}]}
WARM = {"name": "warm", "phases": [{"workload": "idle", "duration": "2s"}, TENSOR | {"duration": "20s"}]}
LINKS = COLD | {
    "phases": [
        p for p in load_plan("check").written["phases"] if p["workload"] in ("pcie", "p2p", "allreduce")
    ]
}


def simulated(out, plan, *faults, **options):
    return fleet.run(plan, out=out, simulate="dgx-h100", faults=faults, ray=False, **options)


def with_rates(run, slower):
    """Lower the rates of these workloads on GPU 1 by half, with no other sign of a fault."""
    rows = [
        replace(row, value=row.value / 2, best=row.value / 2)
        if row.value and row.workload in slower and (row.index == 1 or row.group)
        else row
        for row in run.measurements
    ]
    vars(run)["measurements"] = rows
    return fleet.analyse(run)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cold")
    warm = simulated(folder / "warm", WARM, "0:3:cooling=0.9")
    return warm, simulated(folder / "cold", COLD)


def test_check_passes_a_healthy_node_and_says_what_it_cannot_judge(tmp_path):
    report = fleet.analyse(simulated(tmp_path, "check"))
    checks = report.gpus[0].checks
    assert (report.verdict, report.complete) == ("pass", True)
    assert {name for name in checks if checks[name].status != "pass"} == {"memory", "cooling", "network"}
    assert all("too short" in checks[name].evidence for name in ("compute", "results", "cooling", "power"))
    assert "The memory test was not run. It kept up" in checks["memory"].evidence


def test_cold_loads_clear_no_fault_that_a_warm_one_showed(runs):
    warm, cold = runs
    assert fleet.analyse(cold).gpus[3].verdict == "pass"
    alone, both = (fleet.analyse(given).gpus for given in (warm, [warm, cold]))
    assert [finding.cause for finding in alone[3].findings] == ["cooling"]
    assert [finding.message for finding in both[3].findings] == [alone[3].findings[0].message]
    assert both[0].checks["cooling"].status == "pass"


def test_cold_loads_clear_no_event_of_a_warm_run_but_do_clear_their_own(tmp_path):
    long_and_cold = COLD | {"phases": [TENSOR | {"duration": "20s"}]}
    firsts = [simulated(tmp_path / p["name"], p, "0:3:xid=62", gpus=[3]) for p in (WARM, long_and_cold)]
    time.sleep(1 - time.time() % 1)  # a run with the same start would count as a copy
    again = simulated(tmp_path / "again", COLD, gpus=[3])
    assert [fleet.analyse(first).gpus[3].verdict for first in firsts] == ["fail", "fail"]
    assert [fleet.analyse([first, again]).gpus[3].verdict for first in firsts] == ["fail", "pass"]


def test_neither_is_a_baseline_for_the_other_nor_compared_with_it(runs):
    for run, other in (runs, runs[::-1]):
        assert any(
            "baseline" in note and "not used" in note for note in fleet.analyse(run, baseline=other).notes
        )
    comparison = compare(*runs)
    assert COLD_AND_WARM in comparison.notes
    outcomes = {load.label: load.rate.outcome for load in comparison.matches[0].loads}
    assert outcomes["tensor bf16"] == outcomes["tensor bf16 cold"] == "cannot tell"


def test_history_follows_them_apart(runs):
    followed = [[load.label for load in cohort.loads] for cohort in cohorts_of(gpu_records(runs))]
    assert followed == [["tensor bf16"], ["tensor bf16 cold"]]


def test_a_cold_load_has_its_own_reference_or_else_a_wider_margin_under_the_sustained_one(runs, tmp_path):
    product = simulated(tmp_path, COLD | {"phases": [COLD["phases"][0] | {"workload": "gemm"}]})
    trial, gemm = (trials_of(run.measurements, run.header)[0] for run in (runs[1], product))
    for model, ran, load, more in (
        ("NVIDIA H100 80GB HBM3", trial, "tensor bf16 cold", 0),
        ("NVIDIA H200", trial, "tensor bf16 cold", 0),
        ("NVIDIA H200", gemm, "gemm bf16", 0.05),
    ):
        own = replace(ran, gpu=replace(trial.gpu, model=model))
        (found,) = (one for one in fixed_references(own) if one.kind == "reference")
        listed = reference(model).loads[load]
        assert (found.level, found.margin) == (listed.rate, listed.room + more)


def test_slow_host_copies_and_collectives_count_only_on_a_node_that_is_wholly_ours(tmp_path):
    whole = with_rates(simulated(tmp_path / "whole", LINKS), ("pcie", "allreduce"))
    assert whole.gpus[1].checks["pcie"].status in ("warn", "fail")
    assert [finding.cause for finding in whole.nodes[0].findings] == ["nvlink"]
    part = with_rates(simulated(tmp_path / "part", LINKS, gpus="0-3"), ("pcie", "allreduce"))
    assert (part.verdict, part.complete, part.nodes[0].findings) == ("pass", True, ())
    assert part.gpus[1].checks["pcie"].status == "untested"
    assert "other jobs" in part.gpus[1].checks["pcie"].evidence
    assert "p2p" in part.gpus[1].checks["nvlink"].evidence
    assert "allreduce" not in part.gpus[1].checks["nvlink"].evidence


def test_a_node_is_shared_if_any_gpu_is_left_out_hidden_or_in_use():
    def node(on_bus=2, **second):
        return NodeInfo(
            name="a",
            gpus_on_bus=on_bus,
            gpus=(GpuInfo(node="a", index=0), GpuInfo(node="a", index=1, **second)),
        )

    nodes = [node(), node(None), node(8), node(selected=False), node(busy="process 7")]
    assert list(map(is_shared, nodes)) == [False, False, True, True, True]


def test_a_neighbour_whose_bursts_outlast_the_loads_condemns_no_gpu(tmp_path):
    plan = COLD | {"phases": [{"workload": ["fma", "stream"], "duration": "0.3s"}]}
    report = fleet.analyse(simulated(tmp_path / "run", plan, "0:2:neighbour", gpus="0-3"))
    assert (report.verdict, report.gpus[2].verdict) == ("incomplete", "untested")


@pytest.mark.parametrize("fault", ["power-cap=0.5", "stuck-clock"])
@pytest.mark.parametrize("gpus", [[0], [0, 1]])
def test_a_setting_that_all_gpus_of_a_job_share_warns_unless_it_breaks_a_floor(tmp_path, gpus, fault):
    """A scheduler can set a job's GPUs lower than the rest of the node, and reset them after the epilog."""
    faults = [f"0:{index}:{fault}" for index in gpus]
    (finding,) = fleet.analyse(simulated(tmp_path / "job", COLD, *faults, gpus=gpus)).gpus[0].findings
    assert finding.severity == "warn"
    assert "No tested GPU of its node is set higher" in finding.message
    assert "could not be measured again" not in finding.message
    with_floor = COLD | {"expect": {"floors": {"tensor bf16": 750}}}
    assert fleet.analyse(simulated(tmp_path / "floor", with_floor, *faults, gpus=gpus)).verdict == "fail"
    assert fleet.analyse(simulated(tmp_path / "beside", COLD, *faults, gpus="0-3")).verdict == "fail"
