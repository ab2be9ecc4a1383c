"""A step of a balance. Its power limits stay for the next step, until the node is told to stop."""

from typing import Literal

from fleet.workers.keeper.held_limits import Change, HeldLimits, Refusals
from fleet.workers.monitor.node_step import NodeStep
from fleet.workers.monitor.settings_step import NodeStepWithSettings
from fleet.workers.monitor.task_state import Deadlines

# After a stop, the limits wait this long for the loads to end, which would otherwise go over the budget.
LOADS_END_S = 3.0


class BalanceStep(NodeStepWithSettings):
    def __post_init__(self) -> None:
        super().__post_init__()
        found_w = {
            gpu.uuid: gpu.power_limit_w for gpu in self._gpus.values() if gpu.uuid and gpu.power_limit_w
        }
        self.limits = HeldLimits(self._controls, found_w)  # the monitor hands on those of the last step
        self._change: Change | None = None
        self._stopped_s: float | None = None  # the time since the stop

    @property
    def stage(self) -> Literal["preparing", "ready", "running", "done"]:
        if self._stopped_s is None and not self._change and self._load_stage == "done":
            return "done"
        return super().stage

    def stop(self) -> None:
        super().stop()
        self._stopped_s = self._stopped_s or 0.0

    def check(self, passed_s: float, deadlines: Deadlines) -> None:
        NodeStep.check(self, passed_s, deadlines)
        self._renew_lease()
        if self._stopped_s is not None:
            self._stopped_s += passed_s
            loads_ended = self._load_stage == "done" or self._stopped_s > LOADS_END_S
            if loads_ended and self._progress not in ("restoring", "restored"):
                self._change, self._progress = self.limits.put_back(), "restoring"
        elif self._progress == "as found" and self._load_stage == "ready":
            wanted = next((task.node_limits for task in self.step.tasks), None)
            self._change = self.limits.move(wanted, self.states) if wanted else None
            self._progress = "setting" if wanted else "set"
        if self._change and (refusals := next(self._change)) is not None:
            self._change = None
            self._finish_change(refusals)

    def _finish_change(self, refusals: Refusals) -> None:
        if self._progress == "restoring":
            self._report_unrestored(refusals, "a power limit of a balance")
            self._progress = "restored"
            return
        self._end_refused(refusals)
        self._progress = "set"
