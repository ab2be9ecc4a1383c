"""Work on the telemetry of many nodes on several cores.

Only the command line allows this. The helpers are forked, so that they need no imports and no copy of the
run, and a program that uses fleet as a library may hold things that do not survive a fork.
"""

from __future__ import annotations

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import get_context
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

    from fleet.store.reader import Run

Result = TypeVar("Result")

# Starting a helper costs as much as one node. Each holds a node's samples, so many would need much memory.
LEAST_NODES_EACH, MOST_HELPERS = 8, 8

_cores = 1


def use_all_cores() -> None:
    global _cores
    _cores = len(os.sched_getaffinity(0))


@contextmanager
def for_each_node(
    work: Callable[[Run, str], Result], nodes: Sequence[tuple[Run, str]]
) -> Iterator[Callable[[Run, str], Result]]:
    """Start the work on these nodes, and give a function that returns the result for any node.

    What a helper does not deliver is done in this process. So an error is raised here, a damaged file gets
    its note here, and a helper that was killed costs only time.
    """
    count = min(_cores, MOST_HELPERS, len(nodes) // LEAST_NODES_EACH)
    alone = threading.active_count() == 1 and "ray" not in sys.modules  # a fork copies other threads' locks
    pipes: list[Connection] = []
    delivered: dict[tuple[Run, str], Result] = {}

    def help_with(share: int, pipe: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        logging.disable()
        for other in pipes:  # or a helper would wait for ever to send to a parent that is gone
            other.close()
        with suppress(Exception):
            done = {at: work(*nodes[at]) for at in range(share, len(nodes), count)}
            damaged = {(run, node) for run in {run for run, _ in nodes} for node, _ in run.damaged_telemetry}
            pipe.send({at: result for at, result in done.items() if nodes[at] not in damaged})

    def result_of(run: Run, node: str) -> Result:
        while pipes:
            with suppress(EOFError, OSError):
                delivered.update((nodes[at], result) for at, result in pipes.pop().recv().items())
        return delivered.pop((run, node)) if (run, node) in delivered else work(run, node)

    with ExitStack() as stack:
        with suppress(OSError):  # there is no room for another process
            for share in range(count if count > 1 and alone else 0):
                ours, theirs = get_context("fork").Pipe(duplex=False)
                pipes.append(stack.enter_context(ours))
                with theirs:
                    helper = get_context("fork").Process(target=help_with, args=(share, theirs))
                    helper.start()
                stack.callback(helper.join)
                stack.callback(helper.kill)
        yield result_of
