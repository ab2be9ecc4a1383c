"""Runs a command so that everything it starts ends with `fleet`, even after `kill -9`.

A small supervisor process sits between the two, and watches a pipe from `fleet`. The pipe closes however
`fleet` ends. The supervisor then ends all of the command's processes and removes its folder.
"""

import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

PYTHON = (sys.executable, "-P", "-m")

_LONGEST_TMPDIR = 24  # Ray's socket paths are 80 characters longer, and Linux allows 107
_LOG_BYTES = 2**20
_TERMINATE_S = 1.0
_KILL_S = 10.0  # a killed process needs time to free its GPU memory
_POLL_S = 0.01


def private_folder() -> Path:
    short = len(tempfile.gettempdir()) <= _LONGEST_TMPDIR
    return Path(tempfile.mkdtemp(prefix="fleet-", dir=None if short else "/tmp"))


class SupervisedProcess:
    """A command that runs in `folder`. When the `with` block ends, it has `grace_s` to exit by itself.

    With `at_once`, only a process in a session of its own, such as a site's program, gets SIGTERM first.
    """

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        folder: Path,
        grace_s: float = 0.0,
        at_once: bool = False,
    ) -> None:
        self.folder = folder
        paths = (Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(":") if entry)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._supervisor = subprocess.Popen(
            [*PYTHON, __name__, str(folder), str(grace_s), str(at_once), *command],
            env={**environment, "PYTHONPATH": ":".join(map(str, paths))},
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # only the controller gets Ctrl-C, and stops the loads in order
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.end()
        self._supervisor.wait()
        self._log.close()

    def end(self) -> None:
        """Tell the supervisor to end the command, without waiting."""
        if self._supervisor.stdin:
            self._supervisor.stdin.close()

    @property
    def running(self) -> bool:
        return self._supervisor.poll() is None

    def output(self) -> str:
        return os.pread(self._log.fileno(), _LOG_BYTES, 0).decode(errors="replace")

    def last_lines(self) -> str:
        return "\n".join(self.output().strip().splitlines()[-6:])


def _supervise(folder: str, grace_s: str, at_once: str, *command: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    started: set[psutil.Process] = set()
    try:
        # A process is no longer our descendant once its parent has died, so each is noted while it is one.
        while child.poll() is None and not select.select([sys.stdin], [], [], 2.0)[0]:
            started = _with_descendants(started)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        started = _with_descendants(started)
        with suppress(subprocess.TimeoutExpired):
            child.wait(float(grace_s))
        started = _with_descendants(started)
        for number, timeout_s in ((signal.SIGTERM, _TERMINATE_S), (signal.SIGKILL, _KILL_S)):
            for process in started:
                with suppress(psutil.Error, ProcessLookupError):
                    own = at_once == "True" and os.getsid(process.pid) == os.getsid(0)
                    process.send_signal(signal.SIGKILL if own else number)
            deadline = time.monotonic() + timeout_s
            while started and time.monotonic() < deadline:
                started = set(filter(_alive, psutil.wait_procs(started, _POLL_S)[1]))
        shutil.rmtree(folder, ignore_errors=True)


def _with_descendants(known: set[psutil.Process]) -> set[psutil.Process]:
    return {*filter(psutil.Process.is_running, known), *psutil.Process().children(recursive=True)}


def _alive(process: psutil.Process) -> bool:
    """A zombie counts as dead, because in a container nothing may ever reap it."""
    with suppress(psutil.Error):
        # Its other threads may still be closing its files, and with them its memory on a GPU.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    return False


if __name__ == "__main__":
    _supervise(*sys.argv[1:])
