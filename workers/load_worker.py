"""The load worker of one GPU. It prepares a task, waits for the start signal, runs it and reports."""

import queue
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from fleet.records.exchange import LEASE_S
from fleet.records.results import Measurement
from fleet.records.steps import StartSignal, Task
from fleet.workers.backend import CollectiveBroken, Executor, Load, NoMemory, NotApplicable, Skipped
from fleet.workers.command.load import CommandLoad
from fleet.workers.harness import measure
from fleet.workers.messages import Finished, Message, Ready
from fleet.workers.workloads.catalogue import WORKLOADS


@dataclass
class _Assignment:
    task: Task
    rendezvous_id: bytes | None = None
    start_signal: StartSignal | None = None
    stopped: bool = False
    load: Load | CommandLoad | None = None
    changed: threading.Event = field(default_factory=threading.Event)


class LoadWorker:
    """Its methods return at once. The work is done by `serve` in a thread, or else by calls to `advance`.

    The executor is created in the thread that uses it. It opens no CUDA context before the first task.
    """

    def __init__(self, executor: Callable[[], Executor], send: Callable[[Task, Message], None]) -> None:
        self._make_executor, self._send = executor, send
        self._executor: Executor | None = None
        self._assignment: _Assignment | None = None
        self._queue: queue.SimpleQueue[_Assignment] = queue.SimpleQueue()
        self._current: Iterator[bool] = iter(())
        self._lease_end = time.monotonic() + LEASE_S

    def prepare(self, task: Task) -> None:
        self.stop()
        self._assignment = _Assignment(task)
        self._queue.put(self._assignment)

    def connect(self, rendezvous_id: bytes) -> None:
        self._change(rendezvous_id=rendezvous_id)

    def start(self, signal: StartSignal) -> None:
        self._change(start_signal=signal)

    def stop(self) -> None:
        self._change(stopped=True)

    def renew(self, lease_end: float) -> str | None:
        """Extend the lease, and return the load's warning, which a load that hangs cannot send.

        The worker watches the lease too, so that it stops even if its monitor has died.
        """
        self._lease_end = max(self._lease_end, lease_end)  # a renewal may be stale after a slow start
        load = self._assignment.load if self._assignment else None
        return load.warning() if load else None

    def serve(self) -> None:
        with suppress(Exception):  # the first task tries again, and reports the error
            self._executor = self._make_executor()
        while True:
            assignment = self._queue.get()
            for busy in self._work(assignment):
                if not busy and not assignment.start_signal and assignment.changed.wait(0.2):
                    assignment.changed.clear()

    def advance(self) -> None:
        """Do all that can be done without waiting."""
        while True:
            if not all(self._current) or self._queue.empty():
                return
            self._current = self._work(self._queue.get())

    def _change(self, **changes: Any) -> None:
        if self._assignment:
            vars(self._assignment).update(changes)
            self._assignment.changed.set()

    def _work(self, assignment: _Assignment) -> Iterator[bool]:
        """Carry out one task. Yield True after progress, and False while there is nothing to do."""
        task = assignment.task
        try:
            self._executor = self._executor or self._make_executor()
            assignment.load = self._executor.prepare(task)
            results = yield from self._run(assignment, assignment.load)
        except NotApplicable as error:
            results = [without_figure(task, status="not-applicable", reason=str(error))]
        except Skipped as error:
            results = [without_figure(task, status="skipped", reason=str(error))]
        except NoMemory as error:
            results = [without_figure(task, status="error", trouble="no-memory", reason=str(error))]
        except CollectiveBroken as error:
            results = [without_figure(task, status="error", trouble="crash", reason=str(error), waited=True)]
        except Exception as error:
            reason = traceback.format_exception_only(error)[0].strip()
            results = [without_figure(task, status="error", trouble="crash", reason=reason)]
        assignment.load = None
        self._send(task, Finished(tuple(results)))

    def _run(
        self, assignment: _Assignment, load: Load | CommandLoad
    ) -> Generator[bool, None, list[Measurement]]:
        task = assignment.task

        def keep_running() -> bool:
            assignment.stopped = assignment.stopped or time.monotonic() > self._lease_end
            return not assignment.stopped

        while isinstance(load, CommandLoad) and not load.ready() and keep_running():
            yield False
        self._send(task, Ready(load.rendezvous_id))
        while task.group and assignment.rendezvous_id is None and keep_running():
            yield False
        if assignment.rendezvous_id is not None and not isinstance(load, CommandLoad):
            load.connect(assignment.rendezvous_id)
            self._send(task, Ready())
        while assignment.start_signal is None and keep_running():
            yield False
        if (signal := assignment.start_signal) is None:
            load.close()
            return [
                without_figure(task, status="skipped", trouble="stopped", reason="stopped before it began")
            ]

        time.sleep(max(0.0, signal.at - time.monotonic()))
        delay_s = time.monotonic() - signal.at + signal.late_s
        for message in (
            load.measure(signal, keep_running)
            if isinstance(load, CommandLoad)
            else measure(WORKLOADS[task.workload], task, load, signal.origin, keep_running)
        ):
            if isinstance(message, Finished):
                primary, *further = message.results
                break
            if message is not None:
                self._send(task, message)
            yield message is not None
        load.close()  # after a crash the process is replaced instead
        primary = replace(primary, start_delay_s=delay_s)
        return [cut_short(primary) if time.monotonic() > self._lease_end else primary, *further]


def without_figure(task: Task, **why: Any) -> Measurement:
    workload = WORKLOADS[task.workload]
    return Measurement.of(task, metric=workload.metric, unit=workload.unit(task.params), **why)


def cut_short(result: Measurement) -> Measurement:
    """Mark a result as stopped early. It then proves nothing, unless it had already failed."""
    if result.status != "ok":
        return result
    return replace(result, status="skipped", trouble="stopped", reason="stopped before its end")
