"""The process between a worker and the site's program. It starts that, reads its output and ends it.

It prints an empty line once it is ready. It gets a `Launch` as a line of JSON, and then a byte now and then
as a sign of life. It answers with a line for each new rate, and last with an `Ending`. When its input closes
or falls silent, it ends the program.

It runs as two processes, and either one ends the program if the other is killed. Ray kills the direct
children of a worker that it shuts down.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
from bisect import bisect_right
from contextlib import suppress
from dataclasses import asdict, dataclass

from fleet.text import plain
from fleet.workers.command.output import ProgramOutput, SlowPattern, parse_rate
from fleet.workers.command.processes import adopt_orphans, end_descendants, reap, signal_descendants

_POLL_S = 0.05
_RATE_PERIOD_S = 0.25
_LAST_OUTPUT_S = 0.5  # for a child such as `tee`, which still passes output on after the program's end
_DRAIN_S = 3.0  # for what is left in the pipes, unless a process that is not ours keeps them open


@dataclass(frozen=True, slots=True, kw_only=True)
class Launch:
    words: list[str]
    directory: str
    environment: dict[str, str]
    value: str | None
    checksum: str | None
    turns: list[float]  # on the monotonic clock: its start, each pause and the end of that, and its deadline
    lease_s: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Ending:
    start: float  # on the monotonic clock
    end: float
    stopped: bool = False  # by the worker, before its end
    failure: str | None = None
    rate: float | None = None
    checksum: str | None = None
    output: str | None = None


class _Stopped(Exception):
    """The worker has asked for the end, or is gone."""


class _CommandFailed(Exception):
    """Its text is the result's `reason`."""


class _Supervisor:
    def __init__(self, launch: Launch, outer: int) -> None:
        self._launch, self._outer = launch, outer
        self._output = ProgramOutput(launch.value, launch.checksum)
        self._streams: list[int] = []
        self._heard = self._reported = time.monotonic()
        self._start: float | None = None
        self._slow_pattern: str | None = None
        self._signalled = False
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_signalled", True))

    def run(self) -> Ending:
        failure, stopped = None, False
        try:
            self._run_program()
        except _CommandFailed as error:
            failure = str(error)
        except _Stopped:
            stopped = True
        finally:
            end = time.monotonic()
            self._read_to_end(0.0 if failure or stopped else _LAST_OUTPUT_S)
            all_gone = end_descendants(self._read)
        self._read_to_end(_DRAIN_S)
        if not all_gone:
            failure, stopped = "the program could not be killed, and may still hold the GPU", False
        elif not stopped:
            failure = failure or self._lack()
        start, output = self._start or end, self._output
        if failure or stopped:
            return Ending(start=start, end=end, stopped=stopped, failure=failure, output=output.tail)
        return Ending(start=start, end=end, rate=output.rate, checksum=output.checksum, output=output.tail)

    def _run_program(self) -> None:
        turns = self._launch.turns
        while (left_s := turns[0] - time.monotonic()) > 0:
            self._wait(left_s)
        self._wait(0.0)
        program, turn, exit_codes = self._start_program(), 1, dict[int, int]()
        while reap(exit_codes) and program.pid not in exit_codes and not self._slow_pattern:
            exit_codes.clear()
            reached = bisect_right(turns, now := time.monotonic())
            if reached == len(turns):
                raise _CommandFailed(f"the program did not end within {turns[-1] - turns[0]:.4g} s")
            if reached % 2 != turn % 2:
                signal_descendants(signal.SIGCONT if reached % 2 else signal.SIGSTOP)
            turn = reached
            self._wait(turns[turn] - now)
        code = program.returncode = exit_codes.get(program.pid, 0)
        if code < 0:
            raise _CommandFailed(f"the program was ended by signal {-code} ({signal.strsignal(-code)})")
        if code:
            raise _CommandFailed(f"the program exited with status {code}")

    def _start_program(self) -> "subprocess.Popen[bytes]":
        launch, (out, err) = self._launch, (os.pipe(), os.pipe())
        self._streams, self._start = [out[0], err[0]], time.monotonic()
        try:
            return subprocess.Popen(
                launch.words,
                cwd=launch.directory,
                env=launch.environment,
                stdin=subprocess.DEVNULL,
                stdout=out[1],
                stderr=err[1],
                start_new_session=True,  # or a script's `kill 0` would reach us
            )
        except OSError as error:
            raise _CommandFailed(_why_not_started(launch, error)) from None
        finally:
            os.close(out[1])
            os.close(err[1])

    def _wait(self, most_s: float) -> None:
        """Read the program's output for a moment. Raise _Stopped if the worker no longer wants it."""
        if self._read(min(most_s, _POLL_S), 0):
            if not os.read(0, 4096):
                raise _Stopped
            self._heard = time.monotonic()
        now, output = time.monotonic(), self._output
        if self._signalled or os.getppid() != self._outer or now > self._heard + self._launch.lease_s:
            raise _Stopped
        if output.new_rate is not None and now > self._reported + _RATE_PERIOD_S:
            _send([now, output.new_rate])
            output.new_rate, self._reported = None, now

    def _read(self, most_s: float, *watched: int) -> bool:
        """Read what has arrived. Return whether one of the `watched` files is readable."""
        readable = select.select([*self._streams, *watched], [], [], most_s)[0]
        for stream in [stream for stream in self._streams if stream in readable]:
            if not (data := os.read(stream, 2**16)):
                self._streams.remove(stream)
            try:
                self._output.add(stream, data)
            except SlowPattern as error:
                self._slow_pattern = str(error)
        return any(file in readable for file in watched)

    def _read_to_end(self, most_s: float) -> None:
        end = time.monotonic() + most_s
        while self._streams and time.monotonic() < end:
            self._read(_POLL_S)

    def _lack(self) -> str | None:
        """Return what is missing from the output of a program that has ended well."""
        if key := self._slow_pattern:
            return f"the pattern of '{key}' took over a second on one line. Avoid repeats within repeats"
        found = self._output.last_match
        for key, pattern in (("value", self._launch.value), ("checksum", self._launch.checksum)):
            if pattern and key not in found:
                return f"the program printed no line that matches the pattern of '{key}'"
        if "value" in found and parse_rate(found["value"]) is None:
            return f"the program printed '{plain(found['value'][:40])}' as its last rate"
        return None


def _why_not_started(launch: Launch, error: OSError) -> str:
    if error.filename == launch.directory:
        return f"the directory {plain(launch.directory)} cannot be entered on this node: {error.strerror}"
    program, cause = launch.words[0], error.strerror
    if isinstance(error, FileNotFoundError):
        where = f"from {launch.directory}" if "/" in program else "on this node's PATH"
        cause = f"it, or the interpreter in its first line, was not found {where}"
    return plain(f"the program '{program}' could not be started: {cause}")


def _send(message: object) -> None:
    with suppress(OSError):  # the worker may be gone, and the program must still be ended
        line = json.dumps(message).encode() + b"\n"
        while line:
            line = line[os.write(1, line) :]


def main() -> None:
    with suppress(OSError):
        os.write(1, b"\n")
    if not (line := sys.stdin.buffer.readline()):
        return
    launch, outer = Launch(**json.loads(line)), os.getpid()
    adopt_orphans()
    if inner := os.fork():
        os.waitpid(inner, 0)
        end_descendants()
    else:
        os.setsid()
        adopt_orphans()
        _send(asdict(_Supervisor(launch, outer).run()))


if __name__ == "__main__":
    main()
