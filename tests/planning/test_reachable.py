from fleet.planning.loading import load_plan
from fleet.planning.reachable import reachable
from fleet.planning.stages import stages


def test_of_the_clocks_above_the_highest_only_the_first_is_kept():
    phase = {
        "workload": "fma",
        "duration": "1s",
        "sm_clock_mhz": "1600-1300 step 100",
        "power_limit_w": [300, 400],
    }
    every = stages(load_plan({"phases": [phase]}), gpus=8, nodes=1)
    kept = reachable(every, 1410)
    assert [stage.label.partition(" at ")[2] for stage in kept] == [
        f"{mhz} MHz, {watts} W" for mhz in (1410, 1400, 1300) for watts in (300, 400)
    ]
    assert [stage.id for stage in kept] == [every[n].id for n in (0, 1, 4, 5, 6, 7)]
    assert reachable(every, 0) == every


def test_copies_can_be_kept_to_the_first_rounds():
    plan = load_plan({"phases": [{"workload": "p2p", "duration": "1s", "rounds": [2, 99]}]})
    assert [stage.part for stage in stages(plan, gpus=4, nodes=1)] == [0, 1, *range(6)]
