"""Runs workloads on a real GPU."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from fleet.records.inventory import GpuInfo
from fleet.records.steps import Task
from fleet.workers.backend import NotApplicable
from fleet.workers.command.load import CommandLoad
from fleet.workers.cuda.ahead import Ahead
from fleet.workers.cuda.load import CudaLoad
from fleet.workers.workloads.catalogue import WORKLOADS

if TYPE_CHECKING:
    from fleet.workers.cuda.device import Device


class CudaExecutor:
    """Implements `backend.Executor`, for one thread and one load at a time. `gpu` is CUDA's device 0."""

    def __init__(self, gpu: GpuInfo, power_w: Callable[[], float | None]) -> None:
        self._gpu, self._power_w = gpu, power_w
        self._ahead = Ahead()
        self._last_built: str | None = None
        # This takes seconds, so it is done ahead. A command needs no CuPy; any other load reports the error.
        with suppress(Exception):
            import_module("fleet.workers.cuda.device")

    @cached_property
    def device(self) -> "Device":
        """The device is opened only for the first load, since a CUDA context raises the idle power."""
        from fleet.workers.cuda.device import Device

        return Device(self._gpu, self._power_w)

    def prepare(self, task: Task) -> CudaLoad | CommandLoad:
        workload = WORKLOADS[task.workload]
        # A repeated step gets new pages, in case the old ones lay badly.
        if self._last_built and (self._last_built != task.workload or task.attempt > 1):
            self.device.unpin_kept()
        if workload.info.external:
            return CommandLoad(task)
        if workload.build is None:
            raise ValueError(f"{workload.name} puts no load on a GPU")
        self._ahead.before(task, lambda: (self.device.capability, self.device.target))
        if reason := workload.lacks(self.device.capability, task.params):
            raise NotApplicable(reason)
        self.device.release()  # an earlier load may have ended in an error
        self._last_built = task.workload
        try:
            load = CudaLoad(self.device, workload.build(self.device, task))
        except BaseException:
            self.device.release()
            raise
        self._ahead.after(task)
        return load
