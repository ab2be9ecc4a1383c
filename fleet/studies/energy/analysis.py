"""The result of the energy study."""

from collections.abc import Mapping
from dataclasses import dataclass

from fleet.analysis.fleet_figures import FleetFigures
from fleet.grouping import grouped
from fleet.records.inventory import GpuInfo
from fleet.records.settings import GpuSetting, is_changed
from fleet.studies.energy.advice import Recommendation, recommend
from fleet.studies.energy.balance import NodeBalance, balances
from fleet.studies.energy.curves import EnergyCurve, curves


@dataclass(frozen=True, slots=True, kw_only=True)
class ClockChanges:
    """What the workload `clock` saw on one GPU."""

    gpu: GpuInfo
    setting: GpuSetting  # if it has an SM clock, fleet switched to and from it; if not, the GPU did
    power_capped_share: float | None
    figures: Mapping[str, float]  # by metric, in the units of their rows in the results


@dataclass(frozen=True, slots=True, kw_only=True)
class Energy:
    curves: tuple[EnergyCurve, ...] = ()
    recommendations: tuple[Recommendation, ...] = ()
    clock_changes: tuple[ClockChanges, ...] = ()
    balance: tuple[NodeBalance, ...] = ()


def energy(fleet: FleetFigures) -> Energy:
    trials = fleet.all_trials
    found = tuple(curves(trials)) if any(is_changed(trial.row.params) for trial in trials) else ()
    on_node = grouped(found, lambda curve: curve.gpu.node)
    advice = (recommend(node, on_node.get(node.name, [])) for node in fleet.nodes)
    watched = (t for t in trials if t.workload.switches_clock and t.row.status == "ok")
    steps = grouped(watched, lambda trial: (trial.place, trial.run, trial.row.step)).values()
    changes = (
        ClockChanges(
            gpu=first.gpu,
            setting=GpuSetting.of(first.row.params),
            power_capped_share=first.row.power_capped_share,
            figures={trial.row.metric: trial.row.value or 0.0 for trial in further},
        )
        for first, *further in steps
        if first.gpu and first.row.primary and further
    )
    return Energy(
        curves=found,
        recommendations=tuple(filter(None, advice)),
        clock_changes=tuple(changes),
        balance=tuple(balances(fleet)),
    )
