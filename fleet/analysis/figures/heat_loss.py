"""How much speed a GPU at its power limit loses for each kelvin. A warmer chip leaks more of its watts.

Chips differ far more than slots do, so GPUs are not compared. Each is compared with itself, as it warms and
cools within one load.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fleet.analysis.figures.trials import Trial
from fleet.analysis.fleet_figures import FleetFigures
from fleet.grouping import grouped
from fleet.records.series import Floats
from fleet.records.settings import is_changed
from fleet.records.throttle import HARDWARE, THERMAL, Throttle

COLUMNS = ("sm_clock_mhz", "temp_c", "throttle_reasons")

SWING_S = 8.0  # after a load starts, the clock swings for about this long
MEAN_S = 2.0  # within this time, the clock moves the temperature as much as the other way round
LEAST_MEANS = 4
MOST_NODES = 4  # the figure belongs to the model of GPU, so a few nodes give it
LONGEST_RUN_S = 4 * 3600.0  # a longer record is too large to read twice

# Readings are whole degrees, whose rounding would flatten the slope of a temperature that hardly moves.
LEAST_SPREAD_K = 0.6
MARGIN_SIGMAS = 3.0  # neighbouring means are not independent, so this is wider than for 95%
MOST_MARGIN = 0.5  # as a share of the figure


@dataclass(frozen=True, slots=True)
class HeatLoss:
    per_k: float  # the share of its clock that a GPU loses
    margin: float


def heat_losses(fleet: FleetFigures) -> dict[str | None, HeatLoss]:
    """Return the loss of each model of GPU for which the data gives one."""
    long = (trial for trial in fleet.trials if _is_long_at_limit(trial))
    losses = {}
    for model, alike in grouped(long, lambda trial: trial.gpu.model if trial.gpu else None).items():
        by_node = grouped(alike, lambda trial: (trial.run, trial.place[0]))
        chosen = sorted(by_node.values(), key=lambda own: (-len(own), own[0].gpu.uuid if own[0].gpu else ""))
        if loss := fitted_loss([pair for own in chosen[:MOST_NODES] for pair in _records(fleet, own)]):
            losses[model] = loss
    return losses


def fitted_loss(records: Sequence[tuple[Floats, Floats]]) -> HeatLoss | None:
    """Fit one slope to records of temperatures and clocks, each of which has a level of its own."""
    usable = [(temp_c, np.log(mhz)) for temp_c, mhz in records if len(temp_c) >= LEAST_MEANS]
    if not usable:
        return None
    warmer_k, faster = (
        np.concatenate([own - own.mean() for own in side]) for side in zip(*usable, strict=True)
    )
    if warmer_k.std() < LEAST_SPREAD_K:
        return None
    per_k = -float(warmer_k @ faster / (warmer_k @ warmer_k))
    variance = np.sum((faster + per_k * warmer_k) ** 2) / (len(faster) - len(usable) - 1)
    margin = MARGIN_SIGMAS * float(np.sqrt(variance / (warmer_k @ warmer_k)))
    return HeatLoss(per_k, margin) if margin < MOST_MARGIN * per_k else None


def means_at_limit(time_s: Floats, mhz: Floats, temp_c: Floats, reasons: Floats) -> tuple[Floats, Floats]:
    """Return one GPU's mean temperatures and clocks, of the times when only its power limit held it back."""
    bits = np.nan_to_num(reasons).astype(np.int64)
    capped = (bits & (Throttle.POWER_CAP | THERMAL | HARDWARE)) == Throttle.POWER_CAP
    since_s = time_s - np.maximum.accumulate(np.where(capped, time_s[:1], time_s))
    calm = (since_s >= SWING_S) & (mhz > 0) & np.isfinite(temp_c)
    _, span, counts = np.unique(time_s[calm] // MEAN_S, return_inverse=True, return_counts=True)
    whole = counts >= counts.max(initial=0) / 2
    temps, clocks = ((np.bincount(span, column[calm]) / counts)[whole] for column in (temp_c, mhz))
    return temps, clocks


def _is_long_at_limit(trial: Trial) -> bool:
    row = trial.row
    long = (row.end or 0) - (row.start or 0) >= SWING_S + LEAST_MEANS * MEAN_S
    steady = trial.workload.limit == "compute" and not (
        trial.workload.switches_clock or is_changed(row.params)
    )
    return (
        trial.live and row.primary and row.status == "ok" and long and steady and bool(row.power_capped_share)
    )


def _records(fleet: FleetFigures, trials: Sequence[Trial]) -> Iterator[tuple[Floats, Floats]]:
    """Yield a record for each of these trials, which are of one node in one run."""
    run = fleet.history[trials[0].run]
    ends = [time for row in run.measurements for time in (row.start, row.end) if time]
    if max(ends) - min(ends) > LONGEST_RUN_S:
        return
    # A GPU may have moved since, and its samples are under its place at the time.
    places = {gpu.uuid: gpu for node in run.header.inventory for gpu in node.gpus}
    known = [(places[trial.row.uuid], trial.row) for trial in trials if trial.row.uuid in places]
    for node, own in grouped(known, lambda pair: pair[0].node).items():
        samples: pd.DataFrame = run.telemetry(node, COLUMNS)
        time_s = samples["time"].dt.as_unit("us").astype("int64").to_numpy() / 1e6
        indices = samples["gpu"].to_numpy()
        columns = [samples[name].to_numpy(np.float64, na_value=np.nan) for name in COLUMNS]
        for gpu, row in own:
            during = (indices == gpu.index) & (time_s >= (row.start or 0)) & (time_s <= (row.end or 0))
            yield means_at_limit(time_s[during], *(column[during] for column in columns))
