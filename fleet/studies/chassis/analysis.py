"""The result of the chassis study."""

from dataclasses import dataclass

from fleet.analysis.figures.heat_loss import heat_losses
from fleet.analysis.fleet_figures import FleetFigures
from fleet.analysis.rules.catalogue import diagnose
from fleet.analysis.rules.recurrence import with_later_runs
from fleet.grouping import grouped
from fleet.studies.chassis.cost import NodeCost, costs
from fleet.studies.chassis.jobs import JobAdvice, job_advice
from fleet.studies.chassis.loads import node_loads


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelHeatLoss:
    model: str | None
    per_k: float
    margin: float


@dataclass(frozen=True, slots=True, kw_only=True)
class ChassisStudy:
    costs: tuple[NodeCost, ...] = ()
    jobs: tuple[JobAdvice, ...] = ()
    heat_loss: tuple[ModelHeatLoss, ...] = ()


def chassis_study(fleet: FleetFigures) -> ChassisStudy:
    if not (loads := list(node_loads(fleet))):
        return ChassisStudy()
    serious = (one for one in with_later_runs(diagnose(fleet), fleet) if one.severity != "info")
    findings, losses = grouped(serious, lambda one: one.place), heat_losses(fleet)
    return ChassisStudy(
        costs=tuple(costs(fleet, loads, losses, findings)),
        jobs=tuple(job_advice(fleet, loads, losses, findings)),
        heat_loss=tuple(
            ModelHeatLoss(model=m, per_k=one.per_k, margin=one.margin) for m, one in losses.items()
        ),
    )
