"""A validated plan, with its lists expanded."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from fleet.planning.sweeps import Sweep
from fleet.records.cold import COLD
from fleet.records.criteria import Expect, Thresholds
from fleet.records.header import FORMAT, Header
from fleet.records.steps import Params
from fleet.records.workloads import WorkloadInfo
from fleet.workers.workloads.catalogue import info_of

MOST_STEPS = 10_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Phase:
    workload: str
    params: Params = field(default_factory=dict)
    schedule: str = "together"
    duration_s: float  # with `steady`, the longest that it may take
    steady: bool = False
    rest_s: float = 0.0
    period_s: float = 2.0  # of a pulse
    max_pairs: int | None = None  # of nodes or of ports, that may run at once
    rounds: int | None = None  # of copies between pairs of GPUs. None is as many as it takes to meet all.
    sweep: Sweep | None = None  # its clocks and power limits

    @property
    def info(self) -> WorkloadInfo:
        return info_of(self.workload)

    def as_cold(self) -> "Phase":
        return replace(self, params={**self.params, **COLD})


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str
    description: str = ""
    sample_hz: float = 10.0
    expect: Expect = field(default_factory=Expect)
    thresholds: Thresholds = field(default_factory=Thresholds)
    phases: tuple[Phase, ...]
    shuffled: bool = False
    written: Mapping[str, Any] | None = None  # the plan as a file would hold it, for run.json

    @cached_property
    def workloads(self) -> dict[str, WorkloadInfo]:
        return {phase.workload: phase.info for phase in self.phases}

    def described_in(self, header: Header) -> Header:
        """Return the header with all that the analysis needs to know of this plan."""
        return replace(
            header, format=FORMAT, expect=self.expect, thresholds=self.thresholds, workloads=self.workloads
        )

    @property
    def runs_commands(self) -> bool:
        return any(info.external for info in self.workloads.values())

    @property
    def changes_settings(self) -> bool:
        return any(phase.sweep and phase.sweep.changes for phase in self.phases)
