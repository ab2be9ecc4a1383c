"""Which loads are repeated, and the verdict that follows, with made-up rates and no simulator."""

import pytest

from fleet import analyse
from fleet.planning import next_step as planning
from fleet.planning.loading import load_plan
from fleet.planning.next_step import Planner, next_step
from fleet.planning.outcomes import Outcome
from fleet.records.results import Measurement
from tests.analysis.made import flagged, node, said, store

FMA = {"workload": "fma", "dtype": ["fp64", "fp32"], "duration": "4s"}
STREAM = {"workload": "stream", "op": ["copy", "triad"], "duration": "3s"}
BURN = {"workload": "burn", "duration": "3 min"}

USUAL = {"value": 100.0, "clock_mhz": 1800.0, "power_w": 690.0, "power_limit_w": 700.0, "temp_c": 65.0}
USUAL |= {"thermal_throttled_share": 0.0, "shared_share": 0.0, "metric": "rate", "unit": "TFLOP/s"}
SLOW = {"value": 80.0}
CAPPED = {"value": 80.0, "clock_mhz": 1440.0, "power_w": 490.0, "power_limit_w": 490.0}
HOT = {"value": 80.0, "clock_mhz": 1440.0, "power_w": 520.0, "temp_c": 87.0, "thermal_throttled_share": 1.0}


def nodes(count=1):
    facts = {"compute_capability": "9.0", "power_limit_w": 700.0, "default_power_limit_w": 700.0}
    return tuple(node(f"n{number}", each=facts) for number in range(count))


def follow(phases, figures, inventory=None):
    """Return the plan, its retests and its rows. `figures` gives what sets a task's row apart."""
    plan, retests, outcomes = load_plan({"phases": phases}), [], []
    planner, inventory = Planner(plan), inventory or nodes()
    while planned := planner.next_step(inventory):
        assert planned == next_step(plan, inventory, outcomes), "a new planner must decide the same"
        step = planned.step
        rows = tuple(Measurement.of(task, **USUAL | figures(task)) for task in step.tasks)
        outcomes.append(Outcome(step=step.id, attempt=step.attempt, results=rows, retest=planned.retest))
        planner.add(outcomes[-1])
        retests += [step] if planned.retest else []
    return plan, retests, [row for outcome in outcomes for row in outcome.results]


@pytest.fixture
def run(tmp_path):
    def retests_and_run(phases, figures, inventory=None, state="complete"):
        plan, retests, rows = follow(phases, figures, inventory)
        stored = store(tmp_path, inventory or nodes(), rows, workloads=plan.workloads, state=state)
        return [(step.id, [f"{t.node}:{t.index}" for t in step.tasks]) for step in retests], stored

    return retests_and_run


def at(index, figures):
    return lambda task: figures if task.index == index else {}


def test_one_retest_on_all_nodes_at_once_confirms_a_cause_for_all_loads(run):
    def figures(task):
        worse = {"value": 70.0} if task.workload == "burn" else SLOW
        return worse if (task.node, task.index) in (("n0", 2), ("n1", 5)) else {}

    retests, stored = run([FMA, BURN], figures, nodes(2))
    assert retests == [("01-fma-fp64", ["n0:2", "n1:5"])]
    report = analyse(stored)
    assert flagged(report) == {"n0:2": "fail silicon", "n1:5": "fail silicon"}
    assert "30% below its peers in burn" in said(report.gpus[2])
    assert "Measured again by itself in fma fp64, it is 20% down." in said(report.gpus[2])


def test_a_retest_that_keeps_up_spares_no_later_one(run):
    retests, stored = run([FMA], lambda task: SLOW if (task.index, task.attempt) == (2, 1) else {})
    assert [step for step, _ in retests] == ["01-fma-fp64", "02-fma-fp32"]
    assert flagged(analyse(stored)) == {"n0:2": "warn unknown"}


def test_a_confirmed_gpu_spares_no_other_its_retest(run):
    def figures(task):
        return (
            SLOW if task.index == 2 or (task.index, task.step, task.attempt) == (3, "02-fma-fp32", 1) else {}
        )

    retests, stored = run([FMA], figures)
    assert retests == [("01-fma-fp64", ["n0:2"]), ("02-fma-fp32", ["n0:3"])]
    assert flagged(analyse(stored)) == {"n0:2": "fail silicon", "n0:3": "warn unknown"}


def test_each_cause_gets_a_retest_of_its_own(run):
    retests, _ = run([STREAM, FMA], at(2, SLOW))
    assert [step for step, _ in retests] == ["01-stream-copy", "03-fma-fp64"]


def test_a_chip_that_is_slow_only_in_the_burn_repeats_all_of_it():
    _, (retest,), _ = follow(
        [FMA, BURN], lambda task: SLOW if (task.index, task.workload) == (2, "burn") else {}
    )
    assert [window.end_s - window.start_s for window in retest.tasks[0].windows] == [180]


@pytest.mark.parametrize("state", ["complete", "stopped"])
@pytest.mark.parametrize(("figures", "cause"), [(CAPPED, "power-limit"), (HOT, "cooling")])
def test_a_cause_that_the_sensors_show_needs_no_retest(run, figures, cause, state):
    retests, stored = run([BURN], at(2, figures), state=state)
    assert (retests, flagged(analyse(stored))) == ([], {"n0:2": f"fail {cause}"})


def test_a_low_limit_spares_no_retest_where_the_chip_would_be_blamed_too(run):
    figures = CAPPED | {"value": 68.0}
    retests, stored = run([FMA], at(2, figures))
    assert retests == [("01-fma-fp64", ["n0:2"])]
    assert flagged(analyse(stored)) == {"n0:2": "fail power-limit, fail silicon"}
    _, stored = run([FMA], lambda task: at(2, figures if task.attempt == 1 else CAPPED)(task))
    assert flagged(analyse(stored)) == {"n0:2": "fail power-limit"}


def test_a_rear_row_that_throttles_only_behind_a_loaded_front_row_does_not_fail(run):
    retests, stored = run([BURN], lambda task: HOT if task.index > 3 and task.attempt == 1 else {})
    assert retests == [("01-burn", ["n0:4", "n0:5", "n0:6", "n0:7"])]
    assert set(flagged(analyse(stored)).values()) == {"warn cooling"}


def test_passing_the_retested_load_later_clears_no_other_load(run):
    _, first = run([FMA], at(2, SLOW))
    _, later = run([FMA | {"dtype": "fp64"}], lambda task: {})
    assert flagged(analyse([first, later])) == {"n0:2": "fail silicon"}


def test_a_slow_node_repeats_only_its_first_collective(run):
    def figures(task):
        return {"value": {"allreduce": 80.0, "allgather": 70.0}[task.workload]} if task.node == "n1" else {}

    phase = {"workload": ["allreduce", "allgather"], "scope": "node", "duration": "2s"}
    retests, stored = run([phase], figures, nodes(4))
    assert [(step, len(gpus)) for step, gpus in retests] == [("01-allreduce-node", 8)]
    report = analyse(stored)
    assert flagged(report) == {"n1": "fail nvlink"}
    assert "Measured again, it is 20% down." in said(report.nodes[1])


@pytest.mark.parametrize(("schedule", "starts_s"), [("staggered", [2, 7, 2, 7]), ("together", [2, 2, 2, 2])])
def test_suspects_that_took_turns_take_turns_again_within_each_node(schedule, starts_s):
    phase = FMA | {"dtype": "fp64", "schedule": schedule, "rest": "1s"}
    _, (retest,), _ = follow([phase], lambda task: SLOW if task.index in (2, 6) else {}, nodes(2))
    assert [task.windows[0].start_s for task in retest.tasks] == starts_s


def test_a_planner_divides_its_plan_into_stages_only_once(monkeypatch):
    calls, stages = [], planning.stages
    monkeypatch.setattr(planning, "stages", lambda *given: calls.append(given) or stages(*given))
    planner, numbers = Planner(load_plan({"phases": [FMA, STREAM]})), []
    while planned := planner.next_step(nodes()):
        planner.add(Outcome(step=planned.step.id, attempt=1, results=()))
        numbers.append((planned.number, planned.count, planned.before_s, planned.after_s))
    assert (numbers, len(calls)) == ([(1, 4, 0, 10), (2, 4, 4, 6), (3, 4, 8, 3), (4, 4, 11, 0)], 1)
