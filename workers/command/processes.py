"""Finds, pauses and ends every process that descends from this one, daemons included."""

import ctypes
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

TERMINATE_S = 2.0
KILL_S = 10.0  # a killed process needs time to free its GPU memory

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Make this process the parent of each descendant whose own parent ends, so that none can get away."""
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "the kernel cannot keep track of a program's children")


def signal_descendants(number: int) -> None:
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.send_signal(number)


def reap(exit_codes: dict[int, int]) -> bool:
    """Note the exit code of each child that has ended, by its id. Return whether any child is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            exit_codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def end_descendants(wait: Callable[[float], object] = time.sleep) -> bool:
    """Ask all descendants to end, and kill those that do not. Return whether all of them are gone."""
    if not reap({}):
        return True
    signal_descendants(signal.SIGTERM)
    signal_descendants(signal.SIGCONT)
    began = time.monotonic()
    while reap({}):
        if (waited_s := time.monotonic() - began) > TERMINATE_S + KILL_S:
            return False
        if waited_s > TERMINATE_S:
            signal_descendants(signal.SIGKILL)  # each time, since they may have started others meanwhile
        wait(0.02)
    return True
