"""Runs one step after another: prepares it on every node, starts it at one instant and waits for its end."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from fleet.cluster.interface import Cluster
from fleet.controller.clocks import RunClock
from fleet.controller.monitor_clients import MonitorClient, MonitorClients
from fleet.controller.progress import progress_of
from fleet.controller.recorder import Recorder, merge_batches
from fleet.controller.signals import Signals
from fleet.controller.worker_pool import WorkerPool
from fleet.grouping import grouped
from fleet.planning.next_step import PlannedStep
from fleet.planning.outcomes import Outcome
from fleet.records.events import Event, EventKind
from fleet.records.inventory import GpuInfo, NodeInfo
from fleet.records.live import Update
from fleet.records.results import Measurement
from fleet.records.steps import StartSignal, Step, Task
from fleet.workers.load_worker import without_figure
from fleet.workers.workloads.catalogue import info_of

STOP_S = 6.0  # how long the loads may take to stop and report before their workers are killed
PUT_BACK_S = 40.0  # longer than a node waits for its driver to lower some limits and raise the others
SIMULATED_GAP_S = 0.5  # between two steps, on the virtual clock
_SYNC_ROUNDS = 8
_IMPORT_S = 0.5  # the longest that one of the idle imports takes


def poll_period_s(nodes: int) -> float:
    """Poll a large fleet less often, as each call costs over 1 ms. `kill -9` may lose at most 2 s of data."""
    return min(max(0.25, nodes / 128), 1.25)


def _runs_commands(step: Step) -> bool:
    return bool(step.tasks) and info_of(step.tasks[0].workload).external


class StepRunner:
    def __init__(
        self,
        cluster: Cluster,
        inventory: tuple[NodeInfo, ...],
        clock: RunClock,
        pace: float,
        signals: Signals,
    ) -> None:
        self._cluster, self._clock, self._pace, self._signals = cluster, clock, pace, signals
        self._asked_pace = pace
        self.inventory = inventory  # updated when a GPU or node is lost
        self.monitors = MonitorClients(cluster, (node.name for node in inventory if not node.absent), clock)
        self.recorder = Recorder(None, None)
        self._pool = WorkerPool(cluster)
        self._planned: PlannedStep | None = None
        self._started: float | None = None
        self._results: list[Measurement] = []
        self._period_s = poll_period_s(len(inventory))
        self._shortest_period_s = min(0.002 + 0.002 * len(inventory), self._period_s / 5)
        self.idle_imports: list[str] = []  # modules to import while there is nothing else to do
        for _ in range(_SYNC_ROUNDS):  # measure the offsets of the nodes' clocks before any data arrives
            self.monitors.poll(1.0)

    def stopping(self) -> bool:
        return bool(self._signals.received or self._cluster.failure or self.recorder.failure)

    def begin(self, sample_hz: float, workers_for: Iterable[GpuInfo], *, with_peers: bool) -> None:
        """Start sampling on every node, and start the workers of these GPUs."""
        self._pool.with_peers = with_peers
        for node in self.monitors:
            node.send(sample_hz=sample_hz)
        self._pool.start({gpu.uuid for gpu in workers_for}, self._present())

    def note(self, kind: EventKind, message: str, **fields: Any) -> None:
        """Record an event. Unless `fields` says otherwise, it happens now and in the current step."""
        step = {"step": self._planned.step.id, "attempt": self._planned.step.attempt} if self._planned else {}
        fields = {"time": self._clock.now(), **step, **fields}
        self.recorder.record(Update(events=(Event(kind=kind, message=message, **fields),)))

    def run_step(self, planned: PlannedStep) -> Outcome:
        step = planned.step
        if self._planned and self._planned.step.balance != step.balance:
            self.end_balance()
        self._planned, self._started, self._results = planned, None, []
        # The site's program really runs in a simulation too, so the virtual clock must keep to real time.
        self._pace = 1.0 if _runs_commands(step) else self._asked_pace
        self._add_results(planned.left_out)
        if planned.runs:
            self._prepare(step)
            if not self.stopping() and (not step.tasks or any(node.status.ready for node in self.monitors)):
                self._start_and_wait(step)
            self._stop()
            reported = {result.uuid for result in self._results}
            silent = [task for task in step.tasks if task.uuid not in reported]
            self._add_results([self._unreported(task) for task in silent])
            self._pool.kill(task.uuid for task in silent)
            self._pool.kill(uuid for node in self.monitors for uuid in node.status.broken)
        return Outcome(
            step=step.id, attempt=step.attempt, results=tuple(self._results), retest=planned.retest
        )

    def end_balance(self) -> None:
        """Have the nodes put back the power limits that they keep from one step of a balance to the next."""
        holding = [node for node in self.monitors if node.order.step and node.order.step.balance]
        self._stop_nodes(holding, STOP_S if self.stopping() else PUT_BACK_S)

    def _prepare(self, step: Step) -> None:
        self._pool.start_for(step.tasks, self._present())
        self._poll_until(lambda: self._pool.started_on(self.monitors.alive))
        if self.stopping():
            return
        tasks = grouped(step.tasks, lambda task: task.node)
        for node in self.monitors:
            own = replace(step, tasks=tuple(tasks.get(node.name, ())))
            node.send(step=own, rendezvous_ids=None, start_signal=None, stop=False)
        self._poll_until(self._prepared, idle=True)
        if self.stopping() or not any(task.group for task in step.tasks):
            return
        # Pass rank 0's id to the other ranks of its collective, unless one is missing: the rest would hang.
        ready = {uuid for node in self.monitors for uuid in node.status.ready}
        incomplete = {task.group.name for task in step.tasks if task.group and task.uuid not in ready}
        offered = {name: text for node in self.monitors for name, text in node.status.rendezvous_ids.items()}
        for node in self.monitors:
            groups = {task.group.name for task in tasks.get(node.name, ()) if task.group} - incomplete
            node.send(rendezvous_ids={name: offered[name] for name in groups})
        self._poll_until(self._prepared)

    def _prepared(self) -> bool:
        return all(node.reached("ready", "done") for node in self.monitors)

    def _start_and_wait(self, step: Step) -> None:
        simulated = self._clock.simulated
        lead_s = self._lead_s(step) if self._pace < math.inf else 0.0
        at, virtual_s = time.monotonic() + lead_s, self._clock.virtual_s + SIMULATED_GAP_S
        for node in self.monitors:
            own = at - node.clock.offset_s if lead_s else 0.0
            origin = virtual_s if simulated else own
            node.send(start_signal=StartSignal(at=own, origin=origin, speed=self._pace, simulated=simulated))
        self._started = self._clock.now() + (SIMULATED_GAP_S if simulated else lead_s)
        length_s = step.duration_s if step.duration_s < math.inf else None
        self.note("step", step.label, time=self._started, value=length_s)
        due = at + step.duration_s / self._pace
        # A command's step is over when its programs are, which a node without any cannot know.
        idle = set(self.monitors.alive) - {task.node for task in step.tasks} if _runs_commands(step) else ()
        self._poll_until(lambda: all(n.name in idle or n.reached("done") for n in self.monitors), due)

    def _lead_s(self, step: Step) -> float:
        """Return the time that a start signal needs to reach every worker. A late one reports its delay."""
        slowest_s = max((node.order_trip_s for node in self.monitors), default=0.0)
        return min(0.015 * len(self.inventory) + 0.006 * len(step.tasks), 1.0) + min(4 * slowest_s, 2.0)

    def _stop(self) -> None:
        self._stop_nodes([n for n in self.monitors if n.order.step and not n.reached("done")], STOP_S)
        if self._started is not None and self._planned:
            self.note("step-end", self._planned.step.label)

    def _stop_nodes(self, nodes: Sequence[MonitorClient], within_s: float) -> None:
        for node in nodes:
            node.send(stop=True)
        deadline = time.monotonic() + within_s
        while time.monotonic() < deadline and any(
            not node.reached("done") for node in nodes if node.name in self.monitors.alive
        ):
            self._poll(0.05)

    def _poll_until(self, reached: Callable[[], bool], due: float = 0.0, *, idle: bool = False) -> None:
        """Poll slowly before `due`, quickly around it, and slowly again if the wait goes on.

        With `idle`, no load runs yet, so it does no harm to notice the end of the wait late.
        """
        due = max(due, time.monotonic())
        while not reached() and not self.stopping():
            left_s = due - time.monotonic() if self._pace < math.inf else 0.0
            self._poll(min(max(left_s, -left_s / 50, self._shortest_period_s), self._period_s), reached)
            if self.idle_imports and (idle or left_s > self._period_s + _IMPORT_S) and not reached():
                import_module(self.idle_imports.pop(0))

    def _poll(self, period_s: float, reached: Callable[[], bool] = lambda: False) -> None:
        next_poll = time.monotonic() + period_s
        batches, lost = self.monitors.poll(period_s)
        elapsed_s = None if self._started is None else self._clock.now() - self._started
        progress = progress_of(self._planned, elapsed_s, self._pace) if self._planned else None
        self.recorder.record(update := merge_batches(batches, progress))
        self._track(update)
        # A scheduler that cancels a job also signals our nodes, so their loss is then no fault.
        for name, reason in () if self.stopping() else lost.items():
            self.note("node-lost", reason, node=name)
            self.inventory = tuple(replace(n, absent=reason) if n.name == name else n for n in self.inventory)
        if not reached() and (self._pace < math.inf or not any(batches.values())):
            time.sleep(max(0.0, next_poll - time.monotonic()) if self._pace < math.inf else 0.002)

    def _add_results(self, results: Sequence[Measurement]) -> None:
        now = self._clock.now()
        if stamped := tuple(replace(result, start=now, end=now) for result in results):
            self.recorder.record(Update(results=stamped))
            self._results += stamped

    def _track(self, update: Update) -> None:
        """Keep the step's results, and mark the GPUs that are now lost or unrestored."""
        self._results += (result for result in update.results if result.primary)
        changes: dict[str | None, dict[str, Any]] = {
            event.uuid: {event.kind: event.message}
            for event in update.events
            if event.kind in ("lost", "unrestored")
        }
        if changes:
            self.inventory = tuple(
                replace(node, gpus=tuple(replace(gpu, **changes.get(gpu.uuid, {})) for gpu in node.gpus))
                for node in self.inventory
            )

    def _present(self) -> list[NodeInfo]:
        return [node for node in self.inventory if node.name in self.monitors.alive]

    def _unreported(self, task: Task) -> Measurement:
        if absent := next(node.absent for node in self.inventory if node.name == task.node):
            return without_figure(task, status="skipped", trouble="node-lost", reason=absent)
        return without_figure(task, status="skipped", trouble="stopped", reason="stopped before its end")
