"""Steps and tasks: which GPU runs what, and when."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from fleet.text import plain

Params = Mapping[str, str | int | float | bool]

SCOPES = ("node", "pairs", "all", "rail", "domain")  # of a collective

# Planning adds these to a collective's params: the round of a search by halving, and the trays of a pair.
HALVING, TRAYS = "halving", "trays"

Link = Literal["nvlink", "network"]


@dataclass(frozen=True, slots=True)
class Window:
    """A span of load, in seconds from the step's start."""

    start_s: float
    end_s: float


@dataclass(frozen=True, slots=True, kw_only=True)
class NcclRoute:
    """The way that NCCL must take. It reads that once, so another route needs another process."""

    port: str | None = None  # this port alone, even to a GPU of the same node
    domain_nvlink: bool = True  # False: no NVLink between the trays of a domain


@dataclass(frozen=True, slots=True, kw_only=True)
class Group:
    """The ranks of one collective."""

    name: str
    rank: int
    size: int
    nodes: tuple[str, ...]
    route: NcclRoute = NcclRoute()
    link: Link | None = None  # what joins its nodes, or the ports of a rail
    peer: str | None = None  # on a rail, the UUID of the other GPU
    alone: bool = False  # so few pairs run beside it that they cannot slow it
    give_up_s: float = 0.0  # how long its network goes on trying a dead link


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeLimits:
    """The power limits of one node in one step of a balance. Together they keep to its budget."""

    limits_w: Mapping[str, int]  # by UUID, also of the GPUs that have dropped out
    allowed_w: float = 0.0  # up to this, the plan lets a GPU go above the limit that it was found at


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    """What one GPU does in a step."""

    step: str
    attempt: int  # from 1
    node: str
    index: int
    uuid: str
    workload: str
    params: Params
    schedule: str
    windows: tuple[Window, ...]
    peer: str | None = None  # the UUID of the other GPU of a pair
    group: Group | None = None
    swept: bool = False  # its phase sets clocks or power limits; this task's are in `params`
    node_limits: NodeLimits | None = None  # in a balance
    ahead: tuple[tuple[str, Params], ...] = ()  # later workloads, whose kernels are compiled meanwhile

    @property
    def partner(self) -> str | None:
        """The other GPU of a pair or a rail, or the other node of two."""
        if self.group and not self.group.peer and len(self.group.nodes) == 2:
            return next(node for node in self.group.nodes if node != self.node)
        return self.group.peer if self.group else self.peer


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """Tasks that are prepared together and start at one instant. A step without tasks only samples."""

    id: str  # the same for the same plan and inventory, whatever the outcomes
    attempt: int = 1
    label: str
    duration_s: float  # an upper bound where `steady` is set
    tasks: tuple[Task, ...] = ()
    steady: bool = False  # each node ends the step once its loaded GPUs' temperatures have settled
    balance: str | None = None  # the same for all steps of a balance, between which the power limits stay


@dataclass(frozen=True, slots=True, kw_only=True)
class StartSignal:
    """The starting instant of a step, for one node."""

    at: float  # on the node's monotonic clock
    origin: float  # the same instant on the clock that stamps the data: `at`, unless simulated
    speed: float = 1.0  # seconds of data per real second; infinite where nothing paces a simulation
    simulated: bool = False
    late_s: float = 0.0  # how much later this node starts than the others

    def delayed(self, seconds: float) -> "StartSignal":
        """Return the signal for a node that received it late. A simulated clock has not moved meanwhile."""
        origin = self.origin + (0 if self.simulated else seconds)
        late_s = seconds if self.speed < math.inf else 0.0
        return replace(self, at=self.at + seconds, origin=origin, late_s=late_s)


def describe(workload: str, params: Params) -> str:
    """Return a label such as "fma fp64" or "gemm bf16 size=4096". Only numbers get their name."""
    if isinstance(line := params.get("run"), str):  # a command goes by its name, or else by its first words
        short = line if len(line) <= 48 else f"{line[:40]}...{zlib.crc32(line.encode()):08x}"
        others = {name: value for name, value in params.items() if not isinstance(value, str)}
        params = {"name": params.get("name") or plain(short), **others}
    words = (value if isinstance(value, str) else f"{name}={value:g}" for name, value in params.items())
    return " ".join((workload, *words))
