"""The order in which a node's limits change, with a driver that acts late and in the worst order."""

from concurrent.futures import Future

import pytest

from fleet.records.steps import NodeLimits
from fleet.workers.keeper.held_limits import HeldLimits
from fleet.workers.refusals import OverBudget, Skipped

FOUND_W = {"a": 300, "b": 300, "c": 300}


class Driver:
    def __init__(self):
        self.limits_w, self.totals_w, self.waiting, self.refusing = dict(FOUND_W), [], [], set()

    def apply(self, uuid, setting):
        assert setting.may_raise or setting.power_limit_w <= FOUND_W[uuid]
        self.waiting.append((uuid, setting.power_limit_w, answer := Future()))
        return answer

    def restore(self, uuid):
        self.waiting.append((uuid, FOUND_W[uuid], answer := Future()))
        return answer

    def finish(self, change):
        while (refusals := next(change)) is None:
            self.waiting.sort(key=lambda call: call[1] - self.limits_w[call[0]])
            uuid, watts, answer = self.waiting.pop()  # the largest rise first
            if uuid in self.refusing:
                answer.set_exception(Skipped("refused"))
            else:
                self.limits_w[uuid] = watts
                self.totals_w.append(sum(self.limits_w.values()))
                answer.set_result(None)
        return {uuid: type(error) for uuid, error in refusals.items()}


@pytest.fixture
def driver():
    return Driver()


@pytest.fixture
def held(driver):
    return HeldLimits(driver, FOUND_W)


@pytest.fixture
def move(driver, held):
    def moved(*watts, loaded="abc"):
        wanted = NodeLimits(limits_w=dict(zip("abc", watts, strict=True)), allowed_w=400)
        return driver.finish(held.move(wanted, loaded))

    return moved


def test_the_total_has_no_peak_on_the_way_in_between_or_out(driver, held, move):
    for watts in (380, 260, 260), (240, 390, 270), (350, 200, 350):
        assert move(*watts) == {} and tuple(driver.limits_w.values()) == watts
    assert held.held and driver.finish(held.put_back()) == {}
    assert max(driver.totals_w) == 900 and driver.limits_w == FOUND_W and not held.held


def test_nothing_rises_and_no_load_runs_if_a_limit_does_not_go_down(driver, move):
    move(250, 250, 250)
    driver.refusing = {"a"}
    assert move(200, 280, 270) == {"a": Skipped, "b": OverBudget, "c": OverBudget}
    assert driver.limits_w == dict.fromkeys("abc", 250)


def test_a_lost_gpu_whose_watts_are_kept_for_it_stops_no_other(driver, held, move):
    move(250, 250, 250)
    driver.refusing = {"a"}
    assert move(250, 230, 270, loaded="bc") == {"a": Skipped}
    assert driver.limits_w == {"a": 250, "b": 230, "c": 270}
    assert driver.finish(held.put_back()) == {"a": Skipped}
    assert driver.limits_w == {"a": 250, "b": 300, "c": 300}


def test_a_call_that_got_no_answer_counts_as_if_it_had_raised_the_limit(driver, held, move, monkeypatch):
    move(250, 250, 250)
    change = held.move(NodeLimits(limits_w={"a": 290, "b": 230, "c": 230}), "abc")
    next(change)
    while driver.waiting:
        driver.waiting.pop()[2].set_result(None)
    monkeypatch.setattr("fleet.workers.monitor.settings_step.ANSWER_S", 0)
    assert list(next(change)) == ["a"]
    monkeypatch.undo()
    driver.waiting, driver.refusing = [], {"a"}
    assert move(260, 245, 245)["b"] is OverBudget


def test_limits_that_the_keeper_put_back_by_itself_are_set_again(driver, move):
    move(250, 250, 250)
    driver.limits_w = dict(FOUND_W)
    move(250, 240, 260, loaded="bc")
    assert driver.limits_w == {"a": 250, "b": 240, "c": 260}
