"""Does the host's work for later steps while the GPU works: compiling, and computing expected answers."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from fleet.records.steps import Params, Task
from fleet.workers.cuda import compiler
from fleet.workers.threads import in_thread
from fleet.workers.workloads.catalogue import WORKLOADS

# A kernel takes about as long to build as a short step to run, so a few threads stay well ahead.
THREADS = 4

# A thread of low priority makes little progress on a busy host. After this time a step compiles for itself.
_PATIENCE_S = 10.0


class Ahead:
    """Errors are ignored here. The step that needs the result reports them."""

    def __init__(self) -> None:
        # On Linux, `nice` affects only the calling thread, so the threads that feed a GPU keep priority.
        self._pool = ThreadPoolExecutor(THREADS, "compile", initializer=os.nice, initargs=(19,))
        self._builds: dict[str, Future[compiler.Binary]] = {}
        self._answers: tuple[tuple[str, Params], Future[object]] | None = None

    def before(self, task: Task, device: Callable[[], tuple[str, str]]) -> None:
        """Start compiling for later steps, and wait for what was begun for this one.

        `device` returns the compute capability and the target. Its first call opens the CUDA context.
        """
        self._precompute(task.workload, task.params)
        capability, target = device()
        for name, params in task.ahead:
            self.build(_sources(name, capability, params), target)
        begun = (self._builds.get(repr(one)) for one in _sources(task.workload, capability, task.params))
        running: list[Future[Any]] = [build for build in begun if build and not build.cancel()]
        wait([*running, *([self._answers[1]] if self._answers else [])], _PATIENCE_S)

    def after(self, task: Task) -> None:
        """Start on the expected answers of the next step, now that this one is prepared."""
        if task.ahead:
            self._precompute(*task.ahead[0])

    def build(self, sources: Iterable[compiler.Source], target: str) -> None:
        """Start compiling in the background, and return at once."""
        for source in sources:
            if repr(source) not in self._builds:
                self._builds[repr(source)] = self._pool.submit(compiler.build, source, target)

    def _precompute(self, name: str, params: Params) -> None:
        # This thread keeps its priority, since it holds Python's lock while the launch loop may want it.
        if (precompute := WORKLOADS[name].precompute) and not (
            self._answers and self._answers[0] == (name, params)
        ):
            self._answers = (name, params), in_thread(precompute, params)


def _sources(name: str, capability: str, params: Params) -> Iterable[compiler.Source]:
    workload = WORKLOADS[name]
    return (
        workload.sources(capability, params)
        if workload.sources and not workload.lacks(capability, params)
        else ()
    )
