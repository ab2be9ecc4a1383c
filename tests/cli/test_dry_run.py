import json

from fleet.planning.loading import load_plan


def test_a_dry_run_gives_the_steps_and_their_time(cli):
    printed = json.loads(cli("run", "stagger", "--dry-run", "--gpus", "0-2", "--json").stdout)
    idle, turn, last = load_plan("stagger").phases
    assert [step["workload"] for step in printed["steps"]] == [idle.workload, turn.workload, last.workload]
    assert printed["most_s"] == idle.duration_s + 3 * (turn.duration_s + turn.rest_s) + last.duration_s


def test_a_staircase_is_as_long_as_the_gpu_has_clocks_and_types(cli):
    printed = json.loads(cli("run", "dgx-study", "--dry-run", "--simulate", "dgx-2", "--json").stdout)
    locked = [step["params"] for step in printed["steps"] if "sm_clock_mhz" in step["params"]]
    assert len(locked) == 9 * len([1597, *range(1575, 674, -30)])
    assert not any(params.get("dtype") == "bf16" for params in locked)
