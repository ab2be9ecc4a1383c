"""The monitor of a node. The controller talks to nothing else there."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace

from fleet.records.events import Event
from fleet.records.exchange import LEASE_S, Order, Reply, Status
from fleet.records.inventory import NodeInfo
from fleet.records.series import Samples
from fleet.records.steps import Task
from fleet.workers.backend import Sensors
from fleet.workers.messages import Message
from fleet.workers.monitor.balance_step import BalanceStep
from fleet.workers.monitor.conditions import believable
from fleet.workers.monitor.node_step import NodeStep
from fleet.workers.monitor.outbox import Outbox
from fleet.workers.monitor.settings_step import ChoicesInquiry, NodeStepWithSettings
from fleet.workers.monitor.task_state import Deadlines, WorkerPort

TICK_S = 0.05
_RENEW_S = 1.0
# Reading pauses once this many samples wait. A simulation then waits, and NVML's queue drops its oldest.
_MOST_WAITING_ROWS = 50_000


class Monitor:
    def __init__(self, sensors: Sensors, deadlines: Deadlines) -> None:
        self._sensors, self._deadlines = sensors, deadlines
        self.lock = threading.RLock()  # anything else that calls the sensors must hold this
        self.info: NodeInfo = sensors.inventory()
        self._gpus = {gpu.index: gpu for gpu in self.info.gpus}
        self._outbox = Outbox({gpu.index: gpu.uuid for gpu in self.info.gpus})
        self._workers: dict[str, WorkerPort] = {}
        self._order = Order()
        self._current: NodeStep | None = None
        self._inquiry: ChoicesInquiry | None = None
        self._latest: deque[Samples] = deque(maxlen=64)  # over a second's worth, so that every GPU is in it
        self._until = self._renewed = 0.0
        self._lease_end = math.inf
        self._ticked = time.monotonic()

    def attach(self, workers: Mapping[str, WorkerPort]) -> None:
        """Add the workers of these GPUs, or replace broken ones."""
        with self.lock:
            self._workers |= workers

    def exchange(
        self, acknowledged: int, order: Order | None, meanwhile: Callable[[], None] | None = None
    ) -> Reply:
        """Take an order, and return the status and new data. `meanwhile` runs workers without a thread."""
        called = time.monotonic()
        with self.lock:
            self._lease_end = called + LEASE_S
            if order and order.number > self._order.number:
                self._follow(order)
            self.tick()
            if meanwhile:
                meanwhile()
                self.tick()
            batches = self._outbox.collect(acknowledged)
            return Reply(status=self._status(), batches=batches, called=called, answered=time.monotonic())

    def info_again(self, limit_s: float) -> NodeInfo:
        """Read the node's state again. This blocks for up to `limit_s`, so it is for the end of a run."""
        with self.lock:
            return self._sensors.inventory_again(limit_s)

    def receive(self, task: Task, message: Message) -> None:
        with self.lock:
            if self._current:
                self._current.receive(task, message)

    def power_w(self, index: int) -> float | None:
        """Return the GPU's latest power, for a load that regulates it."""
        for samples in reversed([*self._latest]):
            if len(own := believable(samples, index)["power_w"]):
                return None if math.isnan(own[-1]) else float(own[-1])
        return None

    def serve(self) -> None:
        while True:
            time.sleep(TICK_S)
            self.tick()

    def tick(self) -> None:
        with self.lock:
            now = time.monotonic()
            # If the monitor itself was stalled, that time does not count against a worker's deadline.
            passed_s, self._ticked = min(now - self._ticked, self._deadlines.work_s / 4), now
            self._keep_lease(now)
            self._read()
            if self._current:
                self._current.check(passed_s, self._deadlines)

    def close(self) -> None:
        with self.lock:
            if self._current:
                self._current.stop()
            self._sensors.close()

    def _follow(self, order: Order) -> None:
        before, self._order = self._order, order
        if order.sample_hz and not before.sample_hz:
            self._sensors.start(order.sample_hz)
        if order.inquiry and not self._inquiry:
            self._inquiry = ChoicesInquiry(self._sensors.controls, order.inquiry)
        if not (step := order.step):
            return
        current = self._current
        if not current or (current.step.id, current.step.attempt) != (step.id, step.attempt):
            self._renew()
            kind = NodeStepWithSettings if any(task.swept for task in step.tasks) else NodeStep
            kind = BalanceStep if step.balance else kind
            last = current
            current = kind(step, self._workers, self._gpus, self._sensors, self._outbox, self._until)
            if isinstance(last, BalanceStep) and isinstance(current, BalanceStep):
                current.limits = last.limits
            self._current = current
        if order.stop:
            current.stop()
        elif order.start_signal:
            late_s = time.monotonic() - order.start_signal.at
            current.start(order.start_signal.delayed(late_s) if late_s > 0 else order.start_signal)
        elif order.rendezvous_ids is not None:
            current.connect(order.rendezvous_ids)

    def _renew(self) -> None:
        self._renewed = time.monotonic()
        for worker in self._workers.values():
            worker.renew(self._lease_end + _RENEW_S)

    def _keep_lease(self, now: float) -> None:
        holds_limits = isinstance(self._current, BalanceStep) and self._current.limits.held
        if not self._current or (self._current.stage == "done" and not holds_limits):
            return
        if now > self._lease_end:
            self._lease_end = math.inf
            self._current.stop()
            message = f"nothing heard from the controller for {LEASE_S:g} s; the loads were stopped"
            self._outbox.events.append(
                Event(time=self._until, kind="stopped", message=message, node=self.info.name)
            )
        elif now > self._renewed + _RENEW_S and self._lease_end < math.inf:
            self._renew()

    def _read(self) -> None:
        while self._order.sample_hz and self._outbox.rows < _MOST_WAITING_ROWS:
            if (readout := self._sensors.read()) is None:
                return
            self._until = readout.until
            if readout.samples:
                self._latest.append(readout.samples)
                self._outbox.add_samples(readout.samples)
            step = self._current.step if self._current else None
            self._outbox.events.extend(
                replace(event, step=step.id, attempt=step.attempt) if step else event
                for event in readout.events
            )
            if self._current:
                self._current.add_readout(readout)

    def _status(self) -> Status:
        if not (current := self._current):
            choices = self._inquiry.choices() if self._inquiry else None
            return Status(order=self._order.number, until=self._until, choices=choices)
        ready = [state for state in current.states.values() if state.open and state.ready]
        return Status(
            order=self._order.number,
            stage=current.stage,
            ready=frozenset(state.task.uuid for state in ready),
            rendezvous_ids={
                s.task.group.name: s.rendezvous_id for s in ready if s.task.group and s.rendezvous_id
            },
            broken=frozenset(current.broken),
            until=self._until,
        )
