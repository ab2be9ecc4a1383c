"""`fleet run`, `demo` and `plans` as a script sees them."""

import json
import subprocess
import sys

import pytest

import fleet
from fleet.planning.loading import load_plan

SIMULATED = ("--simulate", "dgx-a100", "--no-ray", "--json", "--out", "run")

KEYS = {
    "nodes": "node verdict findings",
    "gpus": "node index uuid model slot verdict samples mean_power_w max_temp_c thermal_group findings",
    "results": "node index workload params metric primary peer x status reason value unit share_of_peak "
    "clock_mhz power_w energy_j",
    "coupling": "node source target k_per_w low high",
}


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "plan.yaml").write_text("phases:\n  - {workload: fma, duration: 4s}\n")
    return "plan.yaml"


@pytest.mark.parametrize(
    ("more", "code", "verdict"),
    [
        ((), 0, "pass"),
        (("--fault", "sim-0:1:slow=0.075"), 0, "warn"),
        (("--fault", "sim-0:1:slow=0.075", "--strict"), 1, "warn"),
        (("--fault", "sim-0:1:busy"), 3, "incomplete"),
        (("--fault", "sim-0:1:busy", "--fault", "sim-0:2:wrong-results"), 1, "fail"),
    ],
)
def test_exit_codes(cli, plan, more, code, verdict):
    done = cli("run", plan, *SIMULATED, *more)
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (code, verdict)


def test_the_demo_names_its_planted_faults_over_real_ray(cli):
    done = cli("demo", "--json", "--out", "run")
    report = json.loads(done.stdout)
    assert (done.returncode, report["format"], report["source"], report["complete"]) == (
        0,
        1,
        "simulated",
        True,
    )
    assert all(set(keys.split()) <= set(report[part][0]) for part, keys in KEYS.items())
    named = {
        (gpu["node"], gpu["index"]): gpu["findings"][0]["cause"]
        for gpu in report["gpus"]
        if gpu["verdict"] != "pass"
    }
    assert named == {("sim-0", 2): "silicon", ("sim-1", 1): "power-limit", ("sim-1", 6): "cooling"}
    assert "SIMULATED" in done.stderr


def test_a_bad_plan_exits_2_with_one_line_and_no_folder(cli, tmp_path):
    (tmp_path / "plan.yaml").write_text("phases:\n  - {workload: '[red]fma', duration: 4s}\n")
    done = cli("run", "plan.yaml", *SIMULATED)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("fleet: plan.yaml, line 2 (phase 1, workload): unknown workload '[red]fma'")
    assert len(done.stderr.splitlines()) == 1
    assert not (tmp_path / "run").exists()


def test_no_driver_exits_2_with_the_remedy(cli, machine):
    machine.change(error="LIBRARY_NOT_FOUND")
    done = cli("run", "quick", env=machine.environment)
    assert done.returncode == 2
    assert "No NVIDIA driver" in done.stderr


def test_no_cupy_exits_2_with_the_remedy(cli, machine, tmp_path):
    done = cli("run", "quick", env=machine.environment)
    assert done.returncode == 2
    assert "gpu-fleet[cuda13]" in done.stderr
    assert not (tmp_path / "runs").exists()


def test_a_dry_run_gives_the_steps_and_their_time(cli):
    course = json.loads(cli("run", "stagger", "--dry-run", "--gpus", "0-2", "--json").stdout)
    idle, turn, last = load_plan("stagger").phases
    assert [step["workload"] for step in course["steps"]] == [idle.workload, turn.workload, last.workload]
    assert course["most_s"] == idle.duration_s + 3 * (turn.duration_s + turn.rest_s) + last.duration_s


def test_a_printed_plan_is_a_plan(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text(cli("plans", "Quick").stdout)
    assert load_plan(tmp_path / "mine.yaml").phases == load_plan("quick").phases
    assert "acceptance" in cli("plans").stdout


@pytest.mark.parametrize("arguments", [["--help"], ["run", "quick", "--dry-run"]])
def test_help_and_a_plan_check_load_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "fleet", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in loaded
    assert not loaded & {"ray", "pynvml", "cupy", "pandas"}


def test_the_python_interface_is_what_it_lists():
    assert all(getattr(fleet, name).__name__ == name for name in fleet.__all__)
    assert not hasattr(fleet, "next_step")
