"""The comparison of run B with run A, as the JSON holds it. These field names are keys: never rename one."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from fleet.analysis.findings import Cause
from fleet.analysis.verdicts import Verdict
from fleet.documents import Document
from fleet.records.header import Source
from fleet.records.steps import Params
from fleet.studies.gemm.document import Convergence

Outcome = Literal["better", "worse", "no difference shown", "cannot tell"]

# What is compared: the same GPUs in both runs, other GPUs of the same model, or GPUs of another model.
Basis = Literal["uuid", "model", "generation"]

SwapOutcome = Literal[
    "moved with the GPU", "stayed with the slot", "gone", "new", "no trouble", "cannot tell"
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Ratio:
    """B over A, with its 95% interval."""

    outcome: Outcome
    a: float | None = None
    b: float | None = None
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None

    @property
    def differs(self) -> bool:
        return self.outcome in ("better", "worse")


@dataclass(frozen=True, slots=True, kw_only=True)
class GpuPosition:
    node: str
    index: int
    slot: int


@dataclass(frozen=True, slots=True, kw_only=True)
class GpuRatio:
    uuid: str | None
    seat: GpuPosition  # in B
    rate: Ratio


@dataclass(frozen=True, slots=True, kw_only=True)
class LoadRatio:
    label: str
    workload: str
    params: Params
    metric: str
    x: float | None
    unit: str | None
    rate: Ratio
    per_watt: Ratio | None = None  # None where the runs have no such figure
    gpus: tuple[GpuRatio, ...] = ()  # only if both runs have the same GPUs


@dataclass(frozen=True, slots=True, kw_only=True)
class SetupChange:
    what: str  # "driver", "VBIOS", "power limit", "kernel of fma fp64", "verdict"
    a: str
    b: str
    seats: tuple[GpuPosition, ...]  # in B


@dataclass(frozen=True, slots=True, kw_only=True)
class StudyFigure:
    """A figure of the DGX study in both runs. It has no interval."""

    quantity: str  # "server total", "best clock", "energy saved"
    load: str
    unit: str
    a: float | None
    b: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Match:
    """The comparison of one model's GPUs in A with one model's GPUs in B."""

    basis: Basis
    model_a: str | None
    model_b: str | None
    gpus_a: int
    gpus_b: int
    loads: tuple[LoadRatio, ...]
    changes: tuple[SetupChange, ...]
    dgx_study: tuple[StudyFigure, ...] = ()  # only if both runs are of that study


@dataclass(frozen=True, slots=True, kw_only=True)
class Move:
    uuid: str | None
    a: GpuPosition
    b: GpuPosition
    causes: tuple[Cause, ...]  # of its trouble in A
    trouble: SwapOutcome
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ComparedRun:
    path: str
    plan: str
    source: Source
    time: datetime | None
    verdict: Verdict


class ComparisonDocument(Document):
    """The output of `fleet compare --json`."""

    format: Literal[1] = 1
    source: Source  # the less direct of the two runs' sources
    summary: str = ""
    a: ComparedRun
    b: ComparedRun
    matches: tuple[Match, ...]
    moves: tuple[Move, ...]
    gemm: tuple[Convergence, ...]
    notes: tuple[str, ...]
