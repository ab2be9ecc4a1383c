"""The worker's side of a command: it starts the program's supervisor, and turns its answers into results."""

import json
import math
import os
import select
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from typing import IO, Any

import numpy as np

from fleet.records.exchange import LEASE_S
from fleet.records.results import Measurement
from fleet.records.series import Rates
from fleet.records.steps import StartSignal, Task
from fleet.workers.command import supervisor
from fleet.workers.command.supervisor import Ending, Launch
from fleet.workers.environment import users_environment
from fleet.workers.messages import Finished, Message, Ready
from fleet.workers.workloads.command import COMMAND

_SIGN_OF_LIFE_S = 0.5


class CommandLoad:
    """Takes the place of a `backend.Load`. It opens no CUDA context, so the program has the whole GPU."""

    rendezvous_id = None

    def __init__(self, task: Task, wait: Callable[[], None] = lambda: time.sleep(0.05)) -> None:
        self._task, self._wait, self._unit = task, wait, COMMAND.unit(task.params)
        self._supervisor = subprocess.Popen(
            [sys.executable, "-P", "-m", supervisor.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,  # Ray kills a worker's process group, and Ctrl-C is for the controller
        )
        assert self._supervisor.stdin and self._supervisor.stdout
        self._to, self._from = self._supervisor.stdin, self._supervisor.stdout

    def ready(self) -> bool:
        """Return whether the supervisor has started, so that this takes none of the program's time."""
        waiting = select.poll()  # `select.select` fails in a process with over 1,024 open files
        waiting.register(self._from, select.POLLIN)
        return bool(waiting.poll(0))

    def measure(self, signal: StartSignal, keep_running: Callable[[], bool]) -> Iterator[Message | None]:
        """Run the program. Yield its rates as they come, None while there are none, and last its result."""
        offset_s, ending = signal.origin - signal.at, None
        for answer in self._answers(self._launch(signal.at), keep_running):
            if isinstance(answer, list):
                at, rate = answer
                yield Rates(np.array([at + offset_s]), np.array([rate]), np.array([math.nan]), self._unit)
            elif isinstance(answer, dict):
                ending = Ending(**answer)
            else:
                yield answer
        if ending is None:
            failure = "the process that supervises the program has died"
            ending = Ending(start=signal.at, end=time.monotonic(), failure=failure)
        yield Finished((self._result(ending, offset_s),))

    def warning(self) -> None:
        return None

    def close(self) -> None:
        """End the program if it still runs, and wait until its supervisor is gone."""
        self._to.close()
        self._from.close()
        self._supervisor.wait()

    def _launch(self, at: float) -> Launch:
        task, params = self._task, self._task.params
        own = {
            "CUDA_VISIBLE_DEVICES": task.uuid,
            "FLEET_NODE": task.node,
            "FLEET_GPU_INDEX": str(task.index),
            "FLEET_GPU_UUID": task.uuid,
            "PWD": str(params["directory"]),
        }
        return Launch(
            words=shlex.split(str(params["run"])),
            directory=own["PWD"],
            # Python would otherwise lose its last lines when it is killed.
            environment={"PYTHONUNBUFFERED": "1"} | users_environment(os.environ) | own,
            value=str(params.get("value", "")) or None,
            checksum=str(params.get("checksum", "")) or None,
            turns=[at + turn_s for window in task.windows for turn_s in (window.start_s, window.end_s)],
            lease_s=LEASE_S,
        )

    def _answers(
        self, launch: Launch, keep_running: Callable[[], bool]
    ) -> Iterator[list[float] | dict[str, Any] | Ready | None]:
        """Yield the supervisor's messages until it has ended. `Ready` tells the monitor that we are alive."""
        try:
            os.set_blocking(self._from.fileno(), False)
            _write(self._to, json.dumps(asdict(launch)).encode() + b"\n")
            unfinished, next_sign = b"", 0.0
            while (data := self._from.read(2**16)) != b"":
                *lines, unfinished = (unfinished + (data or b"")).split(b"\n")
                yield from map(json.loads, filter(None, lines))
                if not keep_running():
                    self._to.close()
                if time.monotonic() > next_sign:
                    next_sign = time.monotonic() + _SIGN_OF_LIFE_S
                    _write(self._to, b".")
                    yield Ready()
                if not data:
                    self._wait()
                    yield None
        finally:
            self.close()

    def _result(self, ending: Ending, offset_s: float) -> Measurement:
        task = self._task
        row = Measurement.of(
            task,
            metric=COMMAND.metric,
            unit=self._unit,
            better="higher" if COMMAND.judges(task) else None,
            output=ending.output or None,
            start=ending.start + offset_s,
            end=ending.end + offset_s,
        )
        if ending.stopped:
            return replace(row, status="skipped", trouble="stopped", reason="stopped before its end")
        if ending.failure:
            return replace(row, status="error", trouble="command-failed", reason=ending.failure)
        value = ending.rate if "value" in task.params else ending.end - ending.start
        return replace(row, value=value, checksum=ending.checksum)


def _write(pipe: IO[bytes], data: bytes) -> None:
    with suppress(BrokenPipeError):  # the supervisor has ended, which its output shows
        while data and not pipe.closed:
            data = data[pipe.write(data) :]
