"""The chassis study in the JSON."""

from fleet.analysis.findings import Cause
from fleet.documents import Document, read_from
from fleet.studies.chassis.cost import Basis


class HeatLossDocument(Document):
    model: str | None
    per_k: float
    margin: float


class CostDocument(Document):
    node: str = read_from("gpu", "node")
    load: str
    gpus: int
    slowest_gpu: int = read_from("gpu", "index")
    uuid: str | None = read_from("gpu", "uuid")
    rate: float | None
    unit: str | None
    hotter_k: float | None
    """How much the slowest GPU is above the node's mean, at equal power."""
    cost: float
    """The share of the GPUs' work that is lost if all wait for the slowest. Its four parts add up to it."""
    slot: float | None
    """It includes the neighbours' heat where `neighbours` is null."""
    neighbours: float | None
    chip: float | None
    fault: float | None
    cause: Cause | None
    basis: Basis | None
    reason: str | None
    """Why the cost is not divided."""


class GpuSetDocument(Document):
    gpus: list[int] = read_from("indices")
    line: str
    """CUDA_VISIBLE_DEVICES with their UUIDs."""
    temp_c: float
    """The steady temperature of the hottest of them, while the node's other GPUs idle."""
    rate: float
    """The rate of the slowest of them."""
    cooler_k: float
    """This and `speed_gain` are against the mean of all choices."""
    speed_gain: float
    crosses_sockets: bool


class JobDocument(Document):
    node: str
    size: int
    load: str
    unit: str | None
    matters: bool
    """False if no choice gains 1 K or 1% over the mean of all choices."""
    coolest: GpuSetDocument
    """The GPUs that are advised."""
    fastest: GpuSetDocument
    hottest: GpuSetDocument
    avoided: list[int]
    """The GPUs that were left out for a finding."""


class ChassisDocument(Document):
    costs: list[CostDocument]
    jobs: list[JobDocument]
    heat_loss: list[HeatLossDocument]
    """The share of its speed that a GPU at its power limit loses for each kelvin."""
