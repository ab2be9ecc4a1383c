"""Whole runs of a balance on the simulator, with every change of a limit recorded."""

import json
import signal

import pytest

import fleet
from fleet.cluster.options import ClusterOptions
from fleet.controller.running import resume_run
from fleet.controller.signals import Signals
from fleet.controller.step_runner import StepRunner
from fleet.report.json_report import to_json
from fleet.studies.energy.balance_section import balance_section
from fleet.workers.simulator.controls import SimulatedControls
from tests.analysis.made import flagged
from tests.studies.energy.runs import run

BALANCE = {"workload": "gemm", "dtype": "fp16", "power_limit_w": "balance", "budget_w": "85%"}
FOUR = {"simulate": "nvl72"}


@pytest.fixture
def changes(monkeypatch):
    """The node's limits after each change."""
    seen, apply = [], SimulatedControls.apply

    def recorded(self, uuid, setting):
        answer = apply(self, uuid, setting)
        seen.append(self._timeline.physics.power_limit_w.tolist())
        return answer

    monkeypatch.setattr(SimulatedControls, "apply", recorded)
    return seen


def keeps_to(budget_w, changes):
    """Whether the total falls to the budget, stays within it, and then rises."""
    totals = [sum(limits) for limits in changes]
    within = [at for at, total in enumerate(totals) if total <= budget_w]
    down, up = totals[: within[0]], totals[within[-1] :]
    return len(within) == within[-1] + 1 - within[0] and down == sorted(down)[::-1] and up == sorted(up)


def only_balance(done):
    report = fleet.analyse(done)
    (found,) = json.loads(to_json(report))["energy"]["balance"]
    return report, found


def test_the_plan_gains_within_its_budget_and_puts_all_back(tmp_path, changes):
    report, found = only_balance(run(tmp_path, "balance", "dgx-h100"))
    assert found["budget_w"] == sum(found["limits_w"].values()) == 0.85 * 8 * 700
    assert keeps_to(4760, changes) and max(map(max, changes)) == 700 and changes[-1] == [700] * 8
    rates = [gpu["before"] for gpu in found["gpus"]]
    assert found["before"] == min(rates) < 0.98 * found["after"]
    assert found["after"] == pytest.approx(sum(rates) / 8, rel=0.005)
    assert sorted(found["commands"]) == sorted(
        f"nvidia-smi -i {u} -pl {w}" for u, w in found["limits_w"].items()
    )
    assert (report.verdict, flagged(report), report.studies["energy"].curves) == ("pass", {}, ())
    lines = [
        block.text.strip() for block in balance_section(report.studies["energy"].balance, False).blocks[3:]
    ]
    assert lines == found["commands"]


def test_a_gpu_under_a_far_lower_limit_is_not_slow_and_holds_the_node_back(tmp_path, changes):
    report, found = only_balance(run(tmp_path, [BALANCE], **FOUR, faults=["0:2:power-cap=0.6"]))
    assert flagged(report) == {"sim-0:2": "warn power-limit"}
    assert len({limits[2] for limits in changes}) == 1
    assert "GPU 2, is at its highest limit" in found["reason"] and not found["commands"]


def test_the_lines_lower_before_they_raise(tmp_path, changes):
    phases = [BALANCE | {"budget_w": "100%", "max_power_limit_w": 400}]
    _, found = only_balance(run(tmp_path, phases, faults=["0:all:power-cap=0.8"]))
    assert max(map(sum, changes)) == 8 * 320 < 8 * max(map(max, changes)) and changes[-1] == [320] * 8
    watts = [int(line.split()[-1]) for line in found["commands"]]
    assert watts == sorted(watts) and watts[-1] > 320
    assert found["undo"][0].split()[2] == found["commands"][-1].split()[2]


@pytest.mark.parametrize("fault", ["lost", "crash"])
def test_the_others_finish_without_a_broken_gpu_but_get_no_lines(tmp_path, changes, fault):
    report, found = only_balance(run(tmp_path, [BALANCE], **FOUR, faults=[f"0:1:{fault}"]))
    assert keeps_to(found["budget_w"], changes) and len(set(changes[-1])) == 1
    assert list(flagged(report)) == ["sim-0:1"] and len(found["limits_w"]) == 3
    assert (found["reason"], found["commands"]) == ("GPU 1 did not finish the balance", [])


def test_a_light_load_makes_no_difference_and_the_next_phase_has_the_limits_back(tmp_path):
    report, found = only_balance(run(tmp_path, [BALANCE | {"workload": "fma", "dtype": "fp32"}, {}], **FOUR))
    assert "does not reach the power limits" in found["reason"] and found["settings"] == 1
    assert report.results[-1].power_limit_w == report.gpus[0].info.power_limit_w


def test_a_stop_between_two_steps_puts_all_back_and_a_resume_finishes(tmp_path, changes, monkeypatch):
    run_step = StepRunner.run_step

    def stopping(self, planned):
        outcome = run_step(self, planned)
        self._signals.received = signal.SIGINT if planned.step.id.endswith("-3") else None
        return outcome

    monkeypatch.setattr(StepRunner, "run_step", stopping)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, [BALANCE], **FOUR)
    report, found = only_balance(fleet.load_run(tmp_path / "run"))
    assert keeps_to(found["budget_w"], changes) and changes[-1] == [report.gpus[0].info.power_limit_w] * 4
    assert (found["reason"], found["after"]) == ("the balance was not finished", None)
    monkeypatch.setattr(StepRunner, "run_step", run_step)
    changes.clear()
    resume_run(
        fleet.load_run(tmp_path / "run"), ClusterOptions(ray=False, allow_clock_changes=True), None, Signals()
    )
    report, found = only_balance(fleet.load_run(tmp_path / "run"))
    assert keeps_to(found["budget_w"], changes) and found["gain"] > 0.005
    assert report.complete and flagged(report) == {}


def test_a_budget_that_is_too_small_is_refused_before_anything_is_written(tmp_path, changes):
    with pytest.raises(fleet.UsageError, match="too small"):
        run(tmp_path, [BALANCE | {"budget_w": 500}])
    assert not changes and not (tmp_path / "run").exists()
