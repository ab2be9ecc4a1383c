"""How the GPUs of one model differ under one load."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean, median

from fleet.analysis.figures.trials import Trial, clock_of
from fleet.grouping import grouped
from fleet.records.results import Measurement
from fleet.records.settings import is_changed
from fleet.records.steps import Params


@dataclass(frozen=True, slots=True, kw_only=True)
class Spread:
    least: float
    median: float
    most: float

    @property
    def share(self) -> float | None:
        """How far the highest lies above the lowest."""
        return self.most / self.least - 1 if self.least > 0 else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Variation:
    """How the GPUs of one model differ under one load."""

    model: str | None
    workload: str
    params: Params
    schedule: str | None = None
    metric: str | None = None
    gpus: int
    unit: str | None
    rate: Spread | None
    power_w: Spread | None
    node_power_w: Spread | None = None  # within the node where it spreads most
    clock_mhz: Spread | None
    temp_c: Spread | None
    throttled: dict[str, float]  # share of the loaded time, by reason


def variation(trials: Sequence[Trial]) -> tuple[Variation, ...]:
    """Use the first attempts, which all GPUs ran under the same conditions."""
    timed = (t for t in trials if t.gpu and t.timed and t.timed[0].primary and not is_changed(t.row.params))
    timed = (t for t in timed if t.row.better or not t.workload.study)  # a study shows its unjudged rates
    load = cache(lambda key: key._replace(repeat=0))
    groups = grouped(timed, lambda trial: (trial.gpu.model if trial.gpu else None, load(trial.key)))
    return tuple(_of(model, [trial.timed[0] for trial in alike]) for (model, _), alike in groups.items())


def _of(model: str | None, rows: Sequence[Measurement]) -> Variation:
    shares = {
        "power-cap": [row.power_capped_share for row in rows],
        "thermal": [row.thermal_throttled_share for row in rows],
        "hardware-slowdown": [row.hardware_slowdown_share for row in rows],
    }
    known = {reason: [share for share in own if share is not None] for reason, own in shares.items()}
    nodes = (_spread(row.power_w for row in own) for own in grouped(rows, lambda row: row.node).values())
    return Variation(
        model=model,
        workload=rows[0].workload,
        params=rows[0].params,
        schedule=rows[0].schedule,
        metric=rows[0].metric,
        gpus=len({(row.node, row.index) for row in rows}),
        unit=rows[0].unit,
        rate=_spread(row.value for row in rows if row.better),
        power_w=_spread(row.power_w for row in rows),
        node_power_w=max(filter(None, nodes), key=lambda spread: spread.share or 0, default=None),
        clock_mhz=_spread(map(clock_of, rows)),
        temp_c=_spread(row.temp_c for row in rows),
        throttled={reason: fmean(own) for reason, own in known.items() if own},
    )


def _spread(values: Iterable[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    return Spread(least=min(known), median=median(known), most=max(known)) if known else None
