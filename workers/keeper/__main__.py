"""`python -m fleet.workers.keeper FD` carries out the monitor's requests on that socket.

It restores all settings on a signal, when the socket closes, or when the lease ends. Each GPU has its own
thread, so that a call that hangs for one GPU does not delay the others.
"""

import math
import os
import signal
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from fleet.workers.keeper.managed_gpu import ManagedGpu

_POLL_S = 0.1
# A GPU that hangs delays the others by this much at most: in a call under way, and in lowering its limit.
_LAST_CALLS_S, _LOWERING_S = 0.5, 5.0


class Keeper:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._sending = connection, threading.Lock()
        self._gpus: dict[str, tuple[ManagedGpu, ThreadPoolExecutor]] = {}
        self._lease_end, self._ended = math.inf, False

    def serve(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._end)
        try:
            with suppress(EOFError, OSError):
                while not self._ended:
                    if self._connection.poll(_POLL_S):
                        self._handle(*self._connection.recv())
                    elif time.monotonic() > self._lease_end:
                        self._release()
        finally:
            self._release()
            for _, thread in self._gpus.values():
                thread.shutdown()

    def _release(self) -> None:
        """Restore every GPU. Raised power limits go down first, so that the node's total has no peak."""
        self._lease_end = math.inf
        for gpu, _ in self._gpus.values():
            gpu.cancelled.set()
        wait([thread.submit(lambda: None) for _, thread in self._gpus.values()], _LAST_CALLS_S)
        wait([thread.submit(gpu.release) for gpu, thread in self._gpus.values() if gpu.raised], _LOWERING_S)
        for gpu, thread in self._gpus.values():
            thread.submit(gpu.release)

    def _end(self, *_: object) -> None:
        self._ended = True

    def _handle(self, lease_end: float, number: int, uuid: str | None, method: str, arguments: Any) -> None:
        self._lease_end = lease_end
        if uuid is None:
            return
        if uuid not in self._gpus:
            self._gpus[uuid] = ManagedGpu(uuid), ThreadPoolExecutor(1)
        gpu, thread = self._gpus[uuid]
        if method == "restore":
            gpu.cancelled.set()
        elif method == "apply":
            gpu.cancelled.clear()
        thread.submit(getattr(gpu, method), *arguments).add_done_callback(partial(self._answer, number))

    def _answer(self, number: int, done: Future[Any]) -> None:
        with self._sending, suppress(OSError):
            self._connection.send((number, done.exception() or done.result()))


if __name__ == "__main__" and os.fork() == 0:  # detach, since Ray kills its workers' children
    Keeper(Connection(int(sys.argv[1]))).serve()
