"""The result of a node's thermal fit. None always means "cannot tell", and comes with a reason."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Coupling:
    """The target's steady rise per watt in the source, with its 95% interval."""

    node: str
    source: int
    target: int
    k_per_w: float | None = None
    low: float | None = None
    high: float | None = None
    problem: str | None = None  # why there is no figure
    problem_gpu: int | None = None  # the GPU that has the problem, if it is only one of the two

    @property
    def reason(self) -> str | None:
        return self.problem if self.problem_gpu is None else f"GPU {self.problem_gpu}: {self.problem}"


@dataclass(frozen=True, slots=True)
class GpuHeat:
    index: int
    k_per_w: float | None = None  # its own steady rise per watt
    low: float | None = None
    high: float | None = None
    time_constant_s: float | None = None
    group: int | None = None  # 0 is the coolest group at equal power
    behind: tuple[int, ...] = ()  # the GPUs whose exhaust air reaches it
    reason: str | None = None
    # Its mean power in the fitted record, and its steady temperature with every GPU at that mean.
    mean_w: float | None = None
    mean_c: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeHeat:
    node: str
    gpus: tuple[GpuHeat, ...] = ()
    coupling: tuple[Coupling, ...] = ()
