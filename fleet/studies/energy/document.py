"""The energy study in the JSON."""

from typing import Any

from pydantic import Field, model_serializer

from fleet.documents import Document, document_of, read_from
from fleet.records.settings import GpuSetting
from fleet.records.steps import Params
from fleet.studies.energy.advice import LoadEffect, Recommendation

SETTING = document_of("Setting", GpuSetting, "sm_clock_mhz memory_clock_mhz power_limit_w")
EFFECT = document_of("Effect", LoadEffect, "load saved time_added")
RECOMMENDATION = document_of(
    "Recommendation",
    Recommendation,
    "node saved time_added command undo",
    setting=SETTING,
    effects=list[EFFECT],
)


class _OfGpu(Document):
    node: str = read_from("gpu", "node")
    index: int = read_from("gpu", "index")
    uuid: str | None = read_from("gpu", "uuid")


class PointDocument(Document):
    sm_clock_mhz: int | None = read_from("setting", "sm_clock_mhz")
    memory_clock_mhz: int | None = read_from("setting", "memory_clock_mhz")
    power_limit_w: int | None = read_from("setting", "power_limit_w")
    held: bool
    value: float = read_from("rate")
    power_w: float
    per_watt: float
    clock_mhz: float | None
    saved: float
    time_added: float


class CurveDocument(_OfGpu):
    workload: str
    params: Params
    unit: str
    knobs: list[str]
    max_slowdown: float | None
    best: PointDocument
    baseline: PointDocument
    points: list[PointDocument]


class ClockChangesDocument(_OfGpu):
    """Each metric of the workload `clock` is a further key."""

    setting: SETTING
    power_capped_share: float | None
    figures: dict[str, float] = Field(exclude=True)

    @model_serializer(mode="wrap")
    def _with_figures(self, keys: Any):  # type: ignore[no-untyped-def]  # a return type would replace the schema
        return keys(self) | self.figures


class BalancedGpuDocument(_OfGpu):
    found_w: float | None = read_from("gpu", "power_limit_w")
    equal_w: int
    limit_w: int
    before: float | None
    after: float | None


class BalanceDocument(Document):
    node: str
    budget_w: int
    limits_w: dict[str, int]
    """The balanced limits, by UUID."""
    before: float | None
    """The slowest GPU's rate under equal limits."""
    after: float | None
    """The slowest GPU's rate under the balanced limits."""
    gain: float | None
    workload: str
    params: Params
    unit: str
    settings: int
    """How many different sets of limits were tried."""
    gpus: list[BalancedGpuDocument]
    commands: list[str]
    """The lines that set the balanced limits, in the order to run them. Empty if there is a `reason`."""
    undo: list[str]
    reason: str | None
    """Why the balanced limits are not recommended."""


class EnergyDocument(Document):
    recommendations: list[RECOMMENDATION]
    curves: list[CurveDocument]
    clock_changes: list[ClockChangesDocument]
    balance: list[BalanceDocument]
