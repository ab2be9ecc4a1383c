"""A step with clocks or power limits. They are set once the loads are ready, and restored at its end."""

import time
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, Literal

from fleet.records.events import Event
from fleet.records.inventory import Choices
from fleet.records.settings import SEARCH_MARK, GpuSetting, is_changed, switch_times_s
from fleet.records.steps import StartSignal, Task
from fleet.workers.backend import Controls, NotApplicable
from fleet.workers.keeper.journal import InUse
from fleet.workers.messages import Finished, Message
from fleet.workers.monitor.metering import SettingConditions
from fleet.workers.monitor.node_step import NodeStep
from fleet.workers.monitor.task_state import Deadlines, TaskState
from fleet.workers.refusals import OverBudget
from fleet.workers.workloads.catalogue import info_of

ANSWER_S = 15.0  # for the keeper to start and the driver to act
_RENEW_S = 1.0


class PendingCalls:
    """Calls to the controls, by UUID, which share one deadline."""

    def __init__(self, answers: Mapping[str, Future[Any]]) -> None:
        self._answers, self._give_up = answers, time.monotonic() + ANSWER_S

    def outcomes(self) -> dict[str, Any] | None:
        """Return each call's result or exception, or None while a call is still pending."""
        if time.monotonic() < self._give_up and not all(answer.done() for answer in self._answers.values()):
            return None
        silent = TimeoutError(f"the driver did not act on a setting within {ANSWER_S:g} s")
        return {
            uuid: (answer.exception() or answer.result()) if answer.done() else silent
            for uuid, answer in self._answers.items()
        }


class ChoicesInquiry(PendingCalls):
    def __init__(self, controls: Controls, uuids: tuple[str, ...]) -> None:
        super().__init__({uuid: controls.inquire(uuid) for uuid in uuids})

    def choices(self) -> dict[str, Choices | str] | None:
        if (outcomes := self.outcomes()) is None:
            return None
        return {uuid: found if isinstance(found, Choices) else str(found) for uuid, found in outcomes.items()}


class NodeStepWithSettings(NodeStep):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._controls = self._sensors.controls
        self._by_uuid = {gpu.uuid: gpu for gpu in self._gpus.values()}
        self._progress: Literal["as found", "setting", "set", "restoring", "restored"] = "as found"
        self._calls = PendingCalls({})
        self._changed: dict[str, GpuSetting] = {}
        self._renewed = 0.0

    @property
    def stage(self) -> Literal["preparing", "ready", "running", "done"]:
        stage = super().stage
        if stage == "ready" and self._progress != "set":
            return "preparing"
        return "running" if stage == "done" and self._progress != "restored" else stage

    @property
    def _load_stage(self) -> Literal["preparing", "ready", "running", "done"]:
        """The stage of the loads alone, whatever the settings do."""
        return super().stage

    def start(self, signal: StartSignal) -> None:
        if self._signal:
            return
        super().start(signal)
        for state in (state for state in self.states.values() if state.conditions):
            task, gpu = state.task, self._gpus[state.task.index]
            peer_index = self._by_uuid[task.peer].index if task.peer else None
            state.conditions = SettingConditions(task, signal.origin, peer_index)
            if times_s := switch_times_s(info_of(task.workload), task):
                clocks = gpu.max_sm_clock_mhz or 0, self._changed[task.uuid].sm_clock_mhz or 0
                switches = [(signal.at + at, clocks[n % 2]) for n, at in enumerate(times_s)]
                self._controls.switch(task.uuid, switches)

    def receive(self, task: Task, message: Message) -> None:
        """Mark rates at a changed setting as not judged, since nothing says what they should be.

        So are those of a search over links: with one partner only, it cannot tell which end is slow.
        """
        one_partner = SEARCH_MARK in task.step and (task.peer or task.group)
        if isinstance(message, Finished) and (is_changed(task.params) or one_partner):
            message = Finished(tuple(replace(row, better=None) for row in message.results))
        super().receive(task, message)

    def check(self, passed_s: float, deadlines: Deadlines) -> None:
        super().check(passed_s, deadlines)
        self._renew_lease()
        if (self._cut_short or super().stage == "done") and self._progress not in ("restoring", "restored"):
            self._calls = PendingCalls({uuid: self._controls.restore(uuid) for uuid in self._changed})
            self._progress = "restoring"
        elif self._progress == "as found" and super().stage == "ready":
            self._set()
        if self._progress in ("setting", "restoring") and (outcomes := self._calls.outcomes()) is not None:
            failures = {uuid: error for uuid, error in outcomes.items() if isinstance(error, Exception)}
            if self._progress == "setting":
                self._end_refused(failures)
            else:
                self._report_unrestored(failures)
            self._progress = "set" if self._progress == "setting" else "restored"

    def _renew_lease(self) -> None:
        if time.monotonic() > self._renewed + _RENEW_S and self._progress != "restored":
            self._renewed = time.monotonic()
            self._controls.renew()

    def _set(self) -> None:
        loaded = (state for state in self._open() if is_changed(state.task.params))
        self._changed = {uuid: GpuSetting.of(state.task.params) for state in loaded for uuid in _ends(state)}
        self._calls = PendingCalls(
            {uuid: self._controls.apply(uuid, own) for uuid, own in self._changed.items()}
        )
        self._progress = "setting"

    def _end_refused(self, refusals: Mapping[str, Exception]) -> None:
        """End the loads whose setting was refused. Their figures would be labelled with a false setting."""
        for state in self._open():
            if refusal := next((refusals[uuid] for uuid in _ends(state) if uuid in refusals), None):
                status = "not-applicable" if isinstance(refusal, NotApplicable) else "skipped"
                trouble = "peer" if isinstance(refusal, OverBudget) else None
                self._end_load(state, status=status, trouble=trouble, reason=str(refusal))
                state.ready = False

    def _report_unrestored(self, failures: Mapping[str, Exception], what: str = "") -> None:
        for uuid, error in failures.items():
            if not isinstance(error, InUse):  # InUse: another run has changed it, and we have not
                gpu, message = self._by_uuid[uuid], f"{what or self._changed[uuid]} was not put back: {error}"
                self._outbox.events.append(Event.about(gpu, self._until, "unrestored", message))


def _ends(state: TaskState) -> list[str]:
    """Return the task's GPU and its peer, since both ends of a copy get the setting."""
    return [uuid for uuid in (state.task.uuid, state.task.peer) if uuid]
