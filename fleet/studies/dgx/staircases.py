"""The median GPU's rate and power at each clock of a staircase. `energy` has the curve of each GPU."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from fleet.analysis.figures.loads import is_mutual
from fleet.analysis.figures.trials import Trial, clock_of
from fleet.grouping import grouped, median_of
from fleet.records.results import Measurement
from fleet.records.settings import SEARCH_MARK, SM_CLOCK, GpuSetting, load_params, total_power_w
from fleet.records.steps import Params, describe
from fleet.studies.energy.curves import EnergyPoint, best_point

Side = Literal["sender", "receiver"]

_POWER_OF: dict[Side | None, Callable[[Measurement], float | None]] = {
    None: total_power_w,
    "sender": lambda row: row.power_w,
    "receiver": lambda row: row.peer_power_w,
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Staircase:
    model: str | None
    workload: str
    params: Params
    side: Side | None  # whose power counts in a copy. None is that of both.
    limit: str
    unit: str
    baseline: EnergyPoint  # the default or, if the plan left that out, the highest clock that held
    points: tuple[EnergyPoint, ...]  # from the lowest clock
    best: EnergyPoint

    @property
    def label(self) -> str:
        return describe(self.workload, self.params) + (f", {self.side}" if self.side else "")


def mhz_of(point: EnergyPoint) -> float | None:
    """Return the clock that was set or, for the default, the one that was reached."""
    return point.setting.sm_clock_mhz or point.clock_mhz


def staircases(trials: Sequence[Trial]) -> Iterator[Staircase]:
    """A search is left out, since each GPU tries other clocks there."""
    alike = grouped(
        filter(_is_step, trials),
        lambda t: (t.gpu and t.gpu.model, t.row.workload, *load_params(t.row.params).items()),
    )
    for own in sorted(alike.values(), key=lambda own: max(map(_phase, own))):
        locked = [trial for trial in own if SM_CLOCK in trial.row.params]
        if len({trial.row.params[SM_CLOCK] for trial in locked}) < 2:
            continue
        # The default of another phase was measured on other GPUs, or at another temperature.
        phases = set(map(_phase, locked))
        rows = [trial.row for trial in own if _phase(trial) in phases]
        one_way = all(row.peer_power_w and not is_mutual(row) for row in rows)
        yield from (_staircase(locked[0], rows, side) for side in _POWER_OF if one_way or not side)


def _phase(trial: Trial) -> tuple[int, int]:
    return trial.run, int(trial.row.step.partition("-")[0])


def _is_step(trial: Trial) -> bool:
    row, workload = trial.row, trial.workload
    swept = trial.live and row.setting_held is not None
    if not (swept and row.primary and row.status == "ok" and row.value and row.power_w):
        return False
    by_clock = GpuSetting.of(row.params).knobs.keys() <= {SM_CLOCK} and SEARCH_MARK not in row.step
    return by_clock and row.schedule == "together" and not workload.study and workload.limit != "none"


def _staircase(first: Trial, rows: Sequence[Measurement], side: Side | None) -> Staircase:
    by_setting = grouped(rows, lambda row: GpuSetting.of(row.params))
    found = {setting.sm_clock_mhz or 0: _point(setting, own, side) for setting, own in by_setting.items()}
    locked = [found[mhz] for mhz in sorted(found) if mhz]
    baseline = found.get(0) or ([point for point in locked if point.held] or locked)[-1]
    points = tuple(point.against(baseline) for point in locked)
    return Staircase(
        model=first.gpu.model if first.gpu else None,
        workload=first.row.workload,
        params=load_params(first.row.params),
        side=side,
        limit=first.workload.limit,
        unit=first.row.unit or "",
        baseline=baseline,
        points=points,
        best=best_point(baseline, points, None),
    )


def _point(setting: GpuSetting, rows: Sequence[Measurement], side: Side | None) -> EnergyPoint:
    loose = [row.reason or "it did not hold" for row in rows if not row.setting_held]
    return EnergyPoint(
        setting=setting,
        not_held=loose[0] if 2 * len(loose) >= len(rows) else None,
        rate=median(row.value or 0 for row in rows),
        power_w=median(_POWER_OF[side](row) or 0 for row in rows),
        clock_mhz=median_of(map(clock_of, rows)),
    )
