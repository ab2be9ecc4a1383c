"""Each GPU's energy per unit of work against its setting, under each load."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from fleet.analysis.figures.trials import Trial, clock_of
from fleet.grouping import grouped
from fleet.records.inventory import GpuInfo
from fleet.records.results import Measurement
from fleet.records.settings import (
    BUDGET,
    MAX_SLOWDOWN,
    MEMORY_CLOCK,
    POWER_LIMIT,
    SM_CLOCK,
    GpuSetting,
    is_changed,
    is_switched,
    load_params,
    total_power_w,
)
from fleet.records.steps import Params, describe

# Energies that are this close differ only by noise, and then the faster setting wins.
TIE = 0.002


@dataclass(frozen=True, slots=True, kw_only=True)
class EnergyPoint:
    setting: GpuSetting
    not_held: str | None = None  # why the setting did not hold
    rate: float
    power_w: float  # for a copy, the sum of both GPUs
    clock_mhz: float | None = None
    saved: float = 0.0  # share of the baseline's energy per unit of work
    time_added: float = 0.0

    @property
    def held(self) -> bool:
        return not self.not_held

    @property
    def per_watt(self) -> float:
        return self.rate / self.power_w

    def against(self, baseline: "EnergyPoint") -> "EnergyPoint":
        saved, time_added = 1 - baseline.per_watt / self.per_watt, baseline.rate / self.rate - 1
        return replace(self, saved=saved, time_added=time_added)


@dataclass(frozen=True, slots=True, kw_only=True)
class EnergyCurve:
    gpu: GpuInfo
    workload: str
    params: Params
    label: str
    unit: str
    knobs: tuple[str, ...]
    max_slowdown: float | None
    baseline: EnergyPoint  # the default or, if the plan left that out, the highest setting that held
    points: tuple[EnergyPoint, ...]  # the changed settings, from the lowest
    best: EnergyPoint

    @property
    def compared(self) -> bool:
        """Whether there is more than one setting, so that a saving can be worked out."""
        return self.points != (self.baseline,)

    def level(self, point: EnergyPoint, knob: str) -> float:
        """Return the point's setting or, for the default, the clock or power that the GPU reached."""
        memory_mhz = self.gpu.max_memory_clock_mhz
        reached = {SM_CLOCK: point.clock_mhz, MEMORY_CLOCK: memory_mhz, POWER_LIMIT: point.power_w}
        return point.setting.knobs.get(knob) or reached[knob] or 0.0


def best_point(
    baseline: EnergyPoint, points: Sequence[EnergyPoint], max_slowdown: float | None
) -> EnergyPoint:
    """Return the most efficient point that is fast enough. A setting that did not hold never counts."""
    least_rate = 0.0 if max_slowdown is None else baseline.rate / (1 + max_slowdown)
    allowed = [p for p in (baseline, *points) if p.held and p.rate >= least_rate] or [baseline]
    most = max(point.per_watt for point in allowed)
    return max((p for p in allowed if p.per_watt >= most * (1 - TIE)), key=lambda point: point.rate)


def curves(trials: Sequence[Trial]) -> Iterator[EnergyCurve]:
    usable = (trial for trial in trials if trial.gpu and trial.live and _usable(trial))
    for own in grouped(sorted(usable, key=lambda trial: trial.place), _load).values():
        changed = (trial for trial in own if is_changed(trial.row.params))
        for (knobs, bound), sweep in grouped(changed, _sweep).items():
            run = max(trial.run for trial in sweep)
            rows = grouped((t.row for t in sweep if t.run == run), lambda row: GpuSetting.of(row.params))
            points = sorted(map(_point, rows.values()), key=lambda point: [*point.setting.knobs.values()])
            baseline = _default(own, run) or ([point for point in points if point.held] or points)[-1]
            points = [point.against(baseline) for point in points]
            gpu, row, params = sweep[0].gpu, sweep[0].row, load_params(sweep[0].row.params)
            schedule = "" if row.schedule in (None, "together") else f" {row.schedule}"
            assert gpu
            yield EnergyCurve(
                gpu=gpu,
                workload=row.workload,
                params=params,
                label=describe(row.workload, params) + schedule,
                unit=row.unit or "",
                knobs=knobs,
                max_slowdown=bound,
                baseline=baseline,
                points=tuple(points),
                best=best_point(baseline, points, bound),
            )


def _usable(trial: Trial) -> bool:
    row = trial.row
    measured = row.primary and row.status == "ok" and (row.value or 0) > 0 and (row.power_w or 0) > 0
    swept = BUDGET not in row.params and not is_switched(trial.workload, row.params)
    # The power of the site's own program includes its start, and its rate does not.
    return measured and swept and trial.workload.limit != "none" and not trial.workload.external


def _load(trial: Trial) -> Hashable:
    return trial.place, trial.row.workload, trial.row.schedule, *sorted(load_params(trial.row.params).items())


def _sweep(trial: Trial) -> tuple[tuple[str, ...], float | None]:
    bound = trial.row.params.get(MAX_SLOWDOWN)
    return tuple(GpuSetting.of(trial.row.params).knobs), None if bound is None else float(bound)


def _default(trials: Sequence[Trial], run: int) -> EnergyPoint | None:
    """Return the default's point. The sweep's own is best, since it was measured like the other settings."""
    defaults = grouped(
        (t for t in trials if not is_changed(t.row.params) and (t.row.setting_held or not t.row.peer)),
        lambda trial: (trial.run == run, bool(trial.row.setting_held)),
    )
    return _point([trial.row for trial in defaults[max(defaults)]]) if defaults else None


def _point(rows: Sequence[Measurement]) -> EnergyPoint:
    clocks_mhz = [mhz for row in rows if (mhz := clock_of(row))]
    return EnergyPoint(
        setting=GpuSetting.of(rows[0].params),
        not_held=next((row.reason for row in rows if row.setting_held is False), None),
        rate=fmean(row.value or 0 for row in rows),
        power_w=fmean(total_power_w(row) or 0 for row in rows),
        clock_mhz=fmean(clocks_mhz) if clocks_mhz else None,
    )
