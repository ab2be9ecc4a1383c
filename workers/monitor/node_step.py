"""One step on one node, from preparing its tasks to their last result."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from fleet.records.events import Event, EventKind
from fleet.records.inventory import GpuInfo
from fleet.records.series import IMPOSSIBLE_C, Rates, Samples
from fleet.records.steps import StartSignal, Step, Task
from fleet.text import listed
from fleet.workers.backend import Readout, Sensors
from fleet.workers.load_worker import cut_short
from fleet.workers.messages import Message, Ready
from fleet.workers.monitor.conditions import Conditions
from fleet.workers.monitor.outbox import Outbox
from fleet.workers.monitor.settling import Settling
from fleet.workers.monitor.task_state import Deadlines, TaskState, WorkerPort
from fleet.workers.workloads.catalogue import WORKLOADS

_FLUSH_ROWS = 5_000  # samples are added to the tasks' conditions in batches, which is far cheaper
_LONGEST_UNLOADED_S = 30.0  # if every load has failed, a step with more than this time left ends at once


@dataclass
class NodeStep:
    step: Step
    _workers: Mapping[str, WorkerPort]
    _gpus: Mapping[int, GpuInfo]
    _sensors: Sensors
    _outbox: Outbox
    _until: float  # the time of the latest data

    def __post_init__(self) -> None:
        tasks, workers = self.step.tasks, self._workers
        self.states = {
            t.uuid: TaskState(t, workers[t.uuid] if WORKLOADS[t.workload].needs_worker else None)
            for t in tasks
        }
        self._runs_commands = any(WORKLOADS[task.workload].info.external for task in tasks)
        self.broken: set[str] = set()
        self._stalled: set[str] = set()  # the groups whose stall was reported
        self._connecting = self._cut_short = False
        self._signal: StartSignal | None = None
        self._end = math.inf  # on the clock that stamps the data
        self._settling: Settling | None = None
        self._pending: list[Samples] = []
        self._pending_rows = 0
        slowdown = (self._gpus[task.index].slowdown_temp_c for task in tasks)
        self._lowest_slowdown_c = min(filter(None, slowdown), default=math.inf)
        for state in self.states.values():
            state.ready = state.worker is None
            if state.worker:
                state.worker.prepare(state.task)

    @property
    def stage(self) -> Literal["preparing", "ready", "running", "done"]:
        if self._until >= self._end and all(state.closed for state in self.states.values()):
            return "done"
        if self._end < math.inf or self._signal:
            return "running"
        return "ready" if all(state.ready for state in self._open()) else "preparing"

    def connect(self, rendezvous_ids: Mapping[str, bytes]) -> None:
        if self._connecting:
            return
        self._connecting = True
        for state in self._open():
            state.ready = False
            if state.worker and state.task.group and state.task.group.name in rendezvous_ids:
                state.worker.connect(rendezvous_ids[state.task.group.name])
            else:
                self._end_load(state, status="skipped", trouble="peer", reason="another rank was not ready")

    def start(self, signal: StartSignal) -> None:
        if self._signal or self._cut_short:
            return
        self._signal, self._end = signal, signal.origin + self.step.duration_s
        running = [state for state in self._open() if state.ended == math.inf]
        self._sensors.begin(replace(self.step, tasks=tuple(state.task for state in running)), signal)
        if self.step.steady:
            self._settling = Settling((state.task.index for state in running), signal.origin)
        for state in running:
            state.conditions = Conditions(state.task, signal.origin)
            if state.worker:
                state.worker.start(signal)

    def stop(self) -> None:
        """Stop the step early. The loads that are still running do not count."""
        if not self._cut_short and self.stage != "done":
            self._cut_short = True
            self._end_step()

    def receive(self, task: Task, message: Message) -> None:
        state = self.states.get(task.uuid)
        if not state or not state.open or (task.step, task.attempt) != (self.step.id, self.step.attempt):
            return  # from a worker that has already been given up
        state.silent_s = 0.0
        if isinstance(message, Ready):
            state.ready, state.rendezvous_id = True, message.rendezvous_id or state.rendezvous_id
        elif isinstance(message, Rates):
            self._outbox.rates.append((state.task, message))
        elif message.results[0].trouble == "crash":
            self._give_up(state, "crash", message.results[0].reason or "", bool(message.results[0].waited))
        else:
            primary, *further = message.results
            state.results = (cut_short(primary) if self._cut_short else primary, *further)
            if self._runs_commands and primary.end is not None:  # it may have ended before its time
                state.ended = min(state.ended, primary.end)
                if self._until < self._end:
                    self._sensors.halt(task.uuid)

    def add_readout(self, readout: Readout) -> None:
        self._until = readout.until
        if self._signal and (samples := readout.samples):
            self._pending.append(samples)
            self._pending_rows += len(samples)
            if self._pending_rows > _FLUSH_ROWS:
                self._flush_samples()
            if (samples["temp_c"] >= self._lowest_slowdown_c).any():
                self._end_overheated(samples, self._signal)
        for event in readout.events:
            if event.kind == "lost" and (state := self.states.get(event.uuid or "")) and not state.closed:
                state.ended = min(state.ended, event.time or self._until)
                self._give_up(state, "lost", event.message)
        if self._settling and self._until < self._end:
            self._settling.add(readout.samples, readout.until)
            if all(state.task.index in self._settling.settled for state in self._open()):
                self._end_step()

    def check(self, passed_s: float, deadlines: Deadlines) -> None:
        """Check the workers' deadlines, and send the results that are complete."""
        for state in self._open():
            if state.worker:
                due, limit_s, symptom = self._deadline(state, deadlines)
                if not (state.ready or state.worker.started()):
                    state.unstarted_s += passed_s
                elif due:
                    state.silent_s += passed_s
                if death := state.worker.death():
                    self._give_up(state, "crash", death)
                elif state.unstarted_s > deadlines.start_s:
                    reason = f"the worker's process did not start in {deadlines.start_s:g} s"
                    self._give_up(state, "crash", reason)
                elif state.silent_s > limit_s:
                    self._give_up_on_hang(state, state.worker, f"{symptom} for {limit_s:.0f} s")
        dead = self.states and not self._open() and all(state.outcome for state in self.states.values())
        if self._signal and dead and (self._end - self._until) / self._signal.speed > _LONGEST_UNLOADED_S:
            self._end_step()
        if self._signal and self._runs_commands and not self._open():
            rest_s = self.step.duration_s - max(task.windows[-1].end_s for task in self.step.tasks)
            ends = [state.ended for state in self.states.values() if state.ended < math.inf]
            if self._until >= max(ends, default=-math.inf) + rest_s:
                self._end_step()
        for state in self.states.values():
            if not state.closed:
                self._close(state)

    def _deadline(self, state: TaskState, deadlines: Deadlines) -> tuple[bool, float, str]:
        """Return whether the worker should be reporting, how long it may be silent, and what that means."""
        group = state.task.group
        network_s = group.give_up_s if group else 0.0  # only after that time does NCCL say what is wrong
        if signal := self._signal:
            due = self._until >= self._end or state.should_report(self._until - signal.origin)
            return due, deadlines.work_s / min(signal.speed, 1.0) + network_s, "did no work"
        if self._connecting:
            start_s = deadlines.connect_s + deadlines.connect_per_rank_s * (group.size if group else 0)
            return not state.ready, start_s + network_s, "did not join its collective"
        return not state.ready or self._cut_short, deadlines.prepare_s, "did not get ready"

    def _open(self) -> list[TaskState]:
        return [state for state in self.states.values() if state.open]

    def _event(self, state: TaskState, kind: EventKind, message: str) -> None:
        task = state.task
        event = Event.about(task, self._until, kind, message, step=task.step, attempt=task.attempt)
        self._outbox.events.append(event)

    def _end_load(self, state: TaskState, **outcome: str | None) -> None:
        state.ended, state.outcome = min(state.ended, self._until), outcome or state.outcome
        if outcome and self._signal and self._until < self._end:
            self._sensors.halt(state.task.uuid)
        if state.worker:
            state.worker.stop()

    def _end_step(self) -> None:
        if self._signal and self._until < self._end:
            self._sensors.halt(None)
        self._end = min(self._end, self._until)
        for state in self._open():
            self._end_load(state)

    def _give_up_on_hang(self, state: TaskState, worker: WorkerPort, symptom: str) -> None:
        """All ranks of a collective hang together. The one whose process is frozen holds up the others."""
        if worker.frozen():
            self._give_up(state, "hang", f"the GPU {symptom}, and its worker's process does not answer")
        else:
            warning = f"; NCCL warned: {worker.warning()}" if worker.warning() else ""
            self._give_up(state, "hang", f"the GPU {symptom}{warning}", waited=self._connecting)

    def _give_up(
        self, state: TaskState, trouble: Literal["crash", "hang", "lost"], reason: str, waited: bool = False
    ) -> None:
        state.outcome = {"status": "error", "trouble": trouble, "reason": reason}
        state.outcome |= {"waited": waited} if state.task.group else {}
        state.ended, state.results = min(state.ended, self._until), state.results or ()
        if state.worker:
            state.worker.stop()
            self.broken.add(state.task.uuid)
        if waited and (group := state.task.group):  # all of its ranks say the same
            if group.name not in self._stalled:
                self._stalled.add(group.name)
                self._event(state, "note", f"its collective on {listed(group.nodes)} stalled: {reason}")
        elif trouble != "lost":  # the sensors have already reported a lost GPU
            self._event(state, trouble, reason)

    def _end_overheated(self, samples: Samples, signal: StartSignal) -> None:
        for state in self._open():
            limit_c = self._gpus[state.task.index].slowdown_temp_c
            if not limit_c or not state.worker or state.ended < math.inf:
                continue
            start = signal.origin + state.task.windows[0].start_s
            temps = samples["temp_c"][(samples.gpu == state.task.index) & (samples.time >= start)]
            if len(hot := temps[(temps >= limit_c) & (temps < IMPOSSIBLE_C)]):
                reason = f"reached {hot.max():.0f} °C, where it slows itself down at {limit_c:.0f} °C"
                self._end_load(state, status="error", trouble="overheat", reason=reason)
                self._event(state, "overheat", f"{reason}; its load was ended")

    def _flush_samples(self) -> None:
        if self._pending:
            samples, self._pending, self._pending_rows = Samples.join(self._pending), [], 0
            for state in self.states.values():
                if state.conditions and not state.closed:
                    state.conditions.add(samples, state.ended)

    def _close(self, state: TaskState) -> None:
        origin = self._signal.origin if self._signal else self._until
        end = min(state.ended, origin + state.task.windows[-1].end_s if self._signal else math.inf)
        if state.open and (state.worker or self._until < end):
            return
        if state.results and (state.results[0].end or 0) > self._until and self._until < self._end:
            return  # its last samples are still to come
        self._flush_samples()
        self._outbox.results += state.close(origin, min(end, self._until), cut=self._cut_short)
