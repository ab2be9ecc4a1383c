import json
import shutil

import pytest

import fleet
from tests.analysis.logs import log, series


def having(checks, status):
    return {name for name, one in checks.items() if one.status == status}


def simulated(tmp_path, plan, chassis="dgx-h100", *faults):
    plan = plan if isinstance(plan, str) else {"phases": [{"duration": "1s"} | phase for phase in plan]}
    return fleet.run(plan, out=tmp_path / "run", simulate=chassis, faults=faults, ray=False)


def test_quick_says_that_links_and_the_memory_test_were_not_tried(cli, tmp_path):
    done = cli("run", "quick", "--simulate", "dgx-h100", "--no-ray", "--out", "run", "--full")
    assert "No GPU was tested for memory, pcie, nvlink and network." in " ".join(done.stdout.split())
    document = json.loads(cli("report", "run", "--json", "--html", "page.html").stdout)
    checks = document["gpus"][0]["checks"]
    assert [name for name, one in checks.items() if one["status"] == "pass"] == [
        *("state", "compute", "results", "cooling", "power")
    ]
    assert "memory test was not run" in checks["memory"]["evidence"]
    assert list(document["nodes"][0]["checks"]) == ["gpus", "kernel-log", "network"]
    assert "memory test was not run" in (tmp_path / "page.html").read_text()


LINKS = [
    {"workload": "memtest"},
    {"workload": "pcie"},
    {"workload": "p2p", "direction": "both"},
    {"workload": "allreduce", "scope": "pairs"},
]


def test_loads_earn_their_checks_and_a_fault_takes_only_its_own(tmp_path):
    report = fleet.analyse(simulated(tmp_path, LINKS, "dgx-a100:4", "0:1:pcie", "1:1:memory"))
    assert having(report.gpus[-1].checks, "pass") >= {"memory", "results", "pcie", "nvlink", "network"}
    assert report.gpus[-1].checks["compute"].status == "untested"
    assert having(report.gpus[1].checks, "fail") - {"state"} == {"pcie"}
    assert having(report.gpus[9].checks, "fail") == {"memory"}
    assert report.nodes[-1].checks["network"].status == "pass"


def test_a_gpu_that_heat_slows_does_not_pass_compute(tmp_path):
    report = fleet.analyse(simulated(tmp_path, "quick", "dgx-h100", "0:2:cooling=1.5"))
    assert having(report.gpus[2].checks, "fail") == {"cooling", "compute"}


def test_a_nodes_slow_network_passes_on_none_of_its_gpus(tmp_path):
    report = fleet.analyse(simulated(tmp_path, LINKS[3:], "dgx-h100:4", "2:0:network"))
    assert (report.nodes[2].checks["network"].status, report.gpus[16].checks["network"].status) == (
        "fail",
        "untested",
    )


def test_what_a_gpu_lacks_is_not_applicable(tmp_path):
    (gpu,) = fleet.analyse(simulated(tmp_path, "quick", "dgx-spark")).gpus
    assert having(gpu.checks, "not-applicable") == {"pcie", "nvlink"}


def test_deleted_telemetry_leaves_cooling_and_power_untested_with_a_note(tmp_path):
    run = simulated(tmp_path, "quick")
    shutil.rmtree(run.path / "telemetry")
    report = fleet.analyse(fleet.load_run(run.path))
    assert all({"cooling", "power"} <= having(gpu.checks, "untested") for gpu in report.gpus) and report.gpus
    assert any("no telemetry of sim-0 GPU 0-7" in note for note in report.notes)


def test_a_log_checks_no_rate_and_no_result(tmp_path):
    report = log(tmp_path, series(4), source="imported")
    assert having(report.gpus[0].checks, "pass") == {"cooling", "power"}


@pytest.mark.parametrize(
    ("phases", "verdict"),
    [
        ([{"workload": "p2p"}], "incomplete"),
        ([{"workload": "idle"}, {"workload": "p2p"}], "incomplete"),
        ([{"workload": "tensor", "dtype": "fp4"}], "incomplete"),  # it had never run, and has no peer
        ([{"workload": "idle"}], "pass"),
        ([{"workload": "latency"}], "pass"),
        ([{"workload": "fma"}, {"workload": "p2p"}], "pass"),
    ],
)
def test_a_run_that_judged_nothing_is_incomplete_unless_it_is_a_study(tmp_path, phases, verdict):
    assert fleet.analyse(simulated(tmp_path, phases, "dgx-spark")).verdict == verdict


def test_damaged_telemetry_is_untested_and_loses_no_gpu(tmp_path):
    log(tmp_path, series(10))
    (folder,) = tmp_path.iterdir()
    (part,) = folder.glob("telemetry/*/gpu=5/*.parquet")
    part.with_name("000001.parquet").write_bytes(b"no Parquet")
    gpus = fleet.analyse(fleet.load_run(folder)).gpus
    assert [gpu.checks["power"].status for gpu in gpus[4:6]] == ["pass", "untested"]
    assert gpus[5].findings == ()
