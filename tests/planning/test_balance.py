"""The limits that a balance asks for, with made-up measurements."""

from dataclasses import replace

import pytest

from fleet.planning.balance import check_budgets
from fleet.planning.next_step import next_step
from fleet.planning.outcomes import Outcome, earlier_outcomes
from fleet.records.errors import UsageError
from fleet.records.inventory import Choices
from fleet.records.results import Measurement
from tests.planning.nodes import node
from tests.planning.test_tuning import phase

NEEDS = (0.9, 1.0, 1.0, 1.1)
USUAL = {
    "choices": Choices(power_limits_w=(100, 400)),
    "power_limit_w": 400.0,
    "default_power_limit_w": 400.0,
}


def balance(budget="85%", **keys):
    return phase(power_limit_w="balance", budget_w=budget, **keys)


def machine(changed=None, **more):
    return (node(changed={n: USUAL | (changed or {}).get(n, {}) for n in range(4)}, **more),)


def measure(task):
    watts = task.params["power_limit_w"]
    readings = {"power_w": watts, "power_limit_w": watts, "power_capped_share": 1.0}
    return Measurement.of(
        task, metric="rate", better=None, value=(watts / NEEDS[task.index]) ** 0.4, **readings
    )


def follow(plan, inventory, measure=measure, outcomes=(), most=99):
    """Return each step's limits by index, and all rows."""
    outcomes, steps = list(outcomes), []
    while len(steps) < most and (planned := next_step(plan, inventory, outcomes)):
        step, rows = planned.step, (*planned.left_out, *map(measure, planned.step.tasks))
        outcomes.append(Outcome(step=step.id, attempt=step.attempt, results=rows, retest=planned.retest))
        limits_w = step.tasks[0].node_limits.limits_w if step.tasks else {}
        steps.append({gpu.index: limits_w[gpu.uuid] for gpu in inventory[0].gpus if gpu.uuid in limits_w})
        lost = {row.uuid for row in rows if row.trouble == "lost"}
        gpus = tuple(replace(gpu, lost="gone") if gpu.uuid in lost else gpu for gpu in inventory[0].gpus)
        inventory = (replace(inventory[0], gpus=gpus),)
    return steps, [row for outcome in outcomes for row in outcome.results]


def highest_total(steps):
    return max(sum(step.values()) for step in steps)


def test_eight_steps_end_with_equal_limits_and_then_the_balanced_ones():
    steps, _ = follow(balance(), machine())
    assert len(steps) == 8 and highest_total(steps) == 1360
    assert steps[0] == steps[6] == dict.fromkeys(range(4), 340)
    assert steps[7] == pytest.approx({n: 340 * need for n, need in enumerate(NEEDS)}, abs=1)


@pytest.mark.parametrize("budget", ["100%", "95%", 5000])
def test_no_gpu_goes_above_the_limit_that_it_was_found_at(budget):
    steps, _ = follow(balance(budget), machine({n: {"power_limit_w": 300.5} for n in range(4)}))
    assert max(watts for step in steps for watts in step.values()) == 300


def test_only_the_plans_own_number_lets_a_gpu_go_higher_and_never_above_its_default():
    capped = machine({n: {"power_limit_w": 300.0} for n in range(4)})
    steps, _ = follow(balance("100%", max_power_limit_w="320 W"), capped)
    assert steps[-1][3] == 320 and highest_total(steps) == 1200
    assert follow(balance(5000, max_power_limit_w=900), capped)[0][-1] == dict.fromkeys(range(4), 400)


def test_each_gpu_stays_in_its_own_range():
    odd = {0: {"choices": Choices(power_limits_w=(330, 400))}, 3: {"power_limit_w": 280.0}}
    steps, _ = follow(balance(1200), machine(odd))
    assert all(step[0] >= 330 and step[3] <= 280 for step in steps) and highest_total(steps) == 1200


def test_watts_are_for_the_whole_node_and_a_share_for_the_gpus_that_take_part():
    partial = machine({0: {"selected": False, "power_limit_w": 350.0}}, gpus_on_bus=6)
    steps, _ = follow(balance("2 kW"), partial)
    assert highest_total(steps) == 2000 - 350 - 2 * 400 and all(0 not in step for step in steps)
    assert highest_total(follow(balance("85%"), partial)[0]) == 0.85 * 1200


def test_a_gpu_that_is_in_use_or_has_no_choice_is_not_touched_and_keeps_its_watts():
    steps, rows = follow(balance(1400), machine({0: {"busy": "a job"}, 1: {"choices": Choices()}}))
    assert {*steps[-1]} == {2, 3} and highest_total(steps) == 600
    assert [(row.index, row.status) for row in rows if not row.value] == [
        (0, "skipped"),
        (1, "not-applicable"),
    ]


@pytest.mark.parametrize("step", ["start", "2", "equal"])
@pytest.mark.parametrize("loaded", [True, False])
def test_the_watts_of_a_lost_gpu_go_to_no_other(step, loaded):
    limits_w = [400]

    def losing(task):
        row = measure(task)
        if task.index == 0 and task.step.endswith(step):
            limits_w.append(row.power_limit_w if loaded else max(limits_w[-1], row.power_limit_w))
            return replace(
                row,
                status="error",
                trouble="lost",
                value=None,
                power_limit_w=limits_w[-1] if loaded else None,
            )
        limits_w.extend([row.power_limit_w] * (task.index == 0))
        return row

    steps, _ = follow(balance(), machine(), losing)
    assert steps[-1][0] == limits_w[-1] and highest_total(steps) == 1360


def test_a_gpu_that_refuses_its_limit_counts_at_the_one_that_it_was_found_at():
    def refusing(task):
        refused = Measurement.of(task, metric="rate", status="skipped", reason="the driver refused")
        return measure(task) if task.index else refused

    steps, rows = follow(balance(), machine(), refusing)
    assert steps[-1][0] == 400 and highest_total(steps) == 1360
    assert sum(row.index == 0 for row in rows) == 1


def test_after_a_crash_the_whole_node_repeats_the_step_within_the_budget():
    def crashing(task):
        crashed = task.index == 1 and task.step.endswith("-2") and task.attempt == 1
        return (
            replace(measure(task), status="error", trouble="crash", value=None) if crashed else measure(task)
        )

    steps, rows = follow(balance(), machine(), crashing)
    assert [row.index for row in rows if row.attempt == 2] == [0, 1, 2, 3] and highest_total(steps) == 1360
    assert steps[3] == steps[2]


def test_a_resume_starts_again_under_the_limits_that_it_finds_and_a_finished_one_is_left_alone():
    _, rows = follow(balance(), machine(), most=5)
    lowered = machine({n: {"power_limit_w": 300.0} for n in range(4)})
    steps, rows = follow(balance(), lowered, outcomes=earlier_outcomes(tuple(rows)))
    assert len(steps) == 8 and highest_total(steps) == 1020 and max(steps[-1].values()) <= 300
    assert follow(balance(), lowered, outcomes=earlier_outcomes(tuple(rows)))[0] == []


def test_a_budget_that_cannot_be_kept_changes_nothing():
    partial = machine({0: {"selected": False}})
    with pytest.raises(UsageError, match=r"699 W is too small.* add up to 300 W.* keep limits of 400 W"):
        check_budgets(balance(699), partial)
    check_budgets(balance(700), partial)
    steps, rows = follow(balance(699), partial)
    assert steps == [{}] and {row.status for row in rows} == {"skipped"}


def test_one_gpu_has_nothing_to_balance():
    _, (row,) = follow(balance(), machine({n: {"selected": False} for n in (1, 2, 3)}))
    assert (row.status, row.reason) == ("not-applicable", "a balance needs two or more GPUs in a node")


def test_a_search_stays_under_a_sites_cap_though_the_gpu_draws_a_little_more():
    def overshooting(task):
        watts = task.params.get("power_limit_w", 312)
        return Measurement.of(task, metric="rate", value=watts**2.0, power_w=watts, setting_held=True)

    plan, outcomes = phase(power_limit_w="search"), []
    inventory = machine({n: {"power_limit_w": 300.0} for n in range(4)})
    while planned := next_step(plan, inventory, outcomes):
        rows = tuple(map(overshooting, planned.step.tasks))
        outcomes.append(Outcome(step=planned.step.id, attempt=1, results=rows))
    assert 200 < max(row.params.get("power_limit_w", 0) for one in outcomes for row in one.results) < 300


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"budget_w": None}, "a value is missing"),
        ({"budget_w": 0.85}, "too little for a node.*85%"),
        ({"budget_w": "120%"}, "not between 0% and 100%"),
        ({"budget_w": "2,700"}, "not a budget"),
        ({"budget_w": -5}, "not a budget"),
        ({"max_power_limit_w": "search"}, "not a power limit"),
        ({"power_limit_w": 300}, "budget_w only goes with"),
        ({"power_limit_w": ["balance", 300]}, "stands alone"),
        ({"power_limit_w": "balanced"}, "Did you mean 'balance'"),
        ({"sm_clock_mhz": 1000}, "changes only power limits"),
        ({"sm_clock_mhz": "balance"}, "unknown setting"),
        ({"workload": "allreduce"}, "own rate of work"),
        ({"workload": "idle"}, "own rate of work"),
        ({"schedule": "staggered"}, "runs 'together'"),
        ({"duration": "steady"}, "set duration"),
        ({"duration": "1s"}, "4 s or more"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(UsageError, match=message):
        phase(**{"power_limit_w": "balance", "budget_w": "85%"} | keys)


def test_a_balance_needs_its_budget():
    with pytest.raises(UsageError, match="needs budget_w"):
        phase(power_limit_w="balance")


def test_a_highest_limit_below_the_gpus_lowest_is_refused():
    with pytest.raises(UsageError, match=r"max_power_limit_w is 99, .* lowest limit is 100 W"):
        check_budgets(balance(max_power_limit_w=99), machine())
    check_budgets(balance(max_power_limit_w=100), machine())
