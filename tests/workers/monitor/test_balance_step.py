"""A monitor that keeps the limits of a balance between its steps."""

import pytest

from fleet.records.steps import NodeLimits, Step, Task, Window
from fleet.workers.monitor.task_state import Deadlines
from tests.workers.monitor.rig import NODE, Rig


def limits_w(rig):
    return rig.monitor._sensors._physics.power_limit_w[:2].tolist()


@pytest.fixture
def running(monkeypatch):
    rig = Rig(monkeypatch)
    shared = NodeLimits(limits_w={rig.gpus[0].uuid: 320, rig.gpus[1].uuid: 360})
    alike = {"step": "s", "attempt": 1, "node": NODE, "schedule": "together", "windows": (Window(0, 30),)}
    alike |= {"workload": "fma", "swept": True, "node_limits": shared}
    tasks = tuple(
        Task(
            **alike,
            index=g.index,
            uuid=g.uuid,
            params={"dtype": "fp16", "power_limit_w": shared.limits_w[g.uuid]},
        )
        for g in rig.gpus
    )
    rig.command(step=Step(id="s", label="s", duration_s=30, tasks=tasks, balance="b"))
    rig.wait(0.5)
    rig.start_signal()
    return rig


def test_the_limits_outlast_their_step_and_one_without_tasks_until_the_stop(running):
    running.wait(31)
    assert running.exchange().stage == "done" and limits_w(running) == [320, 360]
    running.command(step=Step(id="t", label="t", duration_s=1, balance="b"), start_signal=None)
    running.wait(0.5)
    assert running.exchange().stage == "ready" and limits_w(running) == [320, 360]
    running.command(stop=True)
    running.wait(0.5)
    assert running.exchange().stage == "done" and limits_w(running) == [400, 400]


def test_a_controller_that_falls_silent_between_two_steps_loses_the_limits(running):
    running.wait(31)
    running.wait(19, renewing=False)
    assert limits_w(running) == [320, 360]
    running.wait(2, renewing=False)
    assert limits_w(running) == [400, 400]


def test_after_a_stop_the_limits_wait_for_the_loads_but_not_for_ever(running):
    running.wait(2)
    running.monitor._deadlines = Deadlines()  # so the loads do not yet count as hung
    running.monitor._current.stop()
    running.wait(2.5, workers=[])
    assert limits_w(running) == [320, 360]
    running.wait(1, workers=[])
    assert limits_w(running) == [400, 400]
