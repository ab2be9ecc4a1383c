"""A command on a simulated GPU. The program really runs, and a planted fault changes what it reports."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from fleet.records.results import Measurement
from fleet.records.series import Rates
from fleet.records.steps import StartSignal, Task
from fleet.workers.command.load import CommandLoad
from fleet.workers.messages import Finished, Message
from fleet.workers.simulator.machine import digest

_FAILURES = {
    "crash": "the program exited with status 1 (simulated)",
    "hang": "the program did not end in time (simulated)",
}


class SimulatedCommand(CommandLoad):
    def __init__(self, task: Task, wait: Callable[[], None], faults: Mapping[str, float]) -> None:
        super().__init__(task, wait)
        self._faults, self._speed = faults, 1 - faults.get("slow", 0.0)

    def measure(self, signal: StartSignal, keep_running: Callable[[], bool]) -> Iterator[Message | None]:
        for message in super().measure(signal, keep_running):
            if isinstance(message, Rates):
                yield replace(message, value=message.value * self._speed)
            elif isinstance(message, Finished):
                yield Finished(tuple(map(self._with_faults, message.results)))
            else:
                yield message

    def _with_faults(self, row: Measurement) -> Measurement:
        if row.status != "ok" or row.value is None:
            return row
        if reason := next((why for fault, why in _FAILURES.items() if fault in self._faults), None):
            return replace(
                row, status="error", trouble="command-failed", reason=reason, value=None, checksum=None
            )
        if "value" in row.params:
            row = replace(row, value=row.value * self._speed)
        if row.checksum and "wrong-results" in self._faults:
            row = replace(row, checksum=digest(row.uuid, row.step, row.attempt)[:16])
        return row
