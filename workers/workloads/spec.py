"""The declaration of a workload. Importing a workload needs neither CuPy nor a GPU."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from fleet.records.steps import Params, Task
from fleet.records.workloads import WorkloadInfo
from fleet.workers.cuda.compiler import Source
from fleet.workers.cuda.job import Device, Job


@dataclass(frozen=True, slots=True)
class Choice:
    """A parameter that is one of several lower-case words. The first is the default."""

    name: str
    words: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Number:
    """A numeric parameter. It is left out of a task's params unless the plan sets it."""

    name: str
    least: float
    most: float
    whole: bool = True


@dataclass(frozen=True, slots=True)
class Parsed:
    """A parameter with its own syntax. `parse` raises a `ValueError` that says what to write.

    If its value is None, it is left out of a task's params.
    """

    name: str
    parse: Callable[[object], str | int | None]
    default: str | int | None = None


@dataclass(frozen=True, slots=True)
class Demand:
    """The hardware unit that a load uses, from which the simulator takes its rate and power."""

    unit: Literal["none", "fma", "tensor", "memory", "pcie", "nvlink", "network"]
    variant: str | None = None  # a data type, a STREAM operation or a direction
    scale: float | None = None  # where the rate has a unit of its own: how much of that one TFLOP gives


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    name: str
    summary: str
    info: WorkloadInfo  # stored with each run, for the analysis
    parameters: tuple[Choice | Number | Parsed, ...] = ()
    metric: str = "throughput"  # or "bandwidth"
    unit: Callable[[Params], str] = lambda params: "TOP/s" if params.get("dtype") == "int8" else "TFLOP/s"
    demand: Callable[[Params], Demand]
    # Returns why a GPU of this compute capability cannot run it, or None if it can.
    lacks: Callable[[str, Params], str | None] = lambda capability, params: None
    # Takes a phase's params and the keys that the plan gave. Returns the params with the defaults that depend
    # on others, or raises a ValueError for values that do not go together.
    complete: Callable[[Params, Collection[str]], Params] = lambda params, given: params
    # Returns whether this task's rate is judged, if `info.judged` is set. Its answer is always checked.
    judges: Callable[[Task], bool] = lambda task: True
    # True if it affects the GPU until its process ends. Other workloads then get a new process.
    needs_own_process: bool = False
    # Fills the caches from which `build` takes its expected answers. It runs under the step before.
    precompute: Callable[[Params], object] | None = None
    # Returns the kernels for a compute capability, so that they are compiled under earlier steps.
    sources: Callable[[str, Params], Iterable[Source]] | None = None
    # Compiles, allocates and checks the first answer on a real GPU. None means that there is nothing to run.
    build: Callable[[Device, Task], Job] | None

    @property
    def needs_worker(self) -> bool:
        return self.build is not None or self.info.external
