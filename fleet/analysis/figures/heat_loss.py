"""How much speed a GPU at its power limit loses for each kelvin. A warmer chip leaks more of its watts.

Chips differ far more than slots do, so GPUs are not compared. Each is compared with itself, as it warms and
cools within one load.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleet.analysis.figures.trials import Trial
from fleet.analysis.fleet_figures import FleetFigures
from fleet.grouping import grouped
from fleet.records.inventory import all_gpus
from fleet.records.results import Measurement
from fleet.records.schemas import THROUGHPUT
from fleet.records.series import Floats
from fleet.records.settings import is_changed
from fleet.records.throttle import HARDWARE, THERMAL, Throttle
from fleet.store.files import DamagedFile, joined
from fleet.store.reader import Run

COLUMNS = ("temp_c", "throttle_reasons")
_RATES = pa.schema(map(THROUGHPUT.field, ("time", "uuid", "value")))

SWING_S = 8.0  # after a load starts, the clock swings for about this long
MEAN_S = 2.0  # within this time, the clock moves the temperature as much as the other way round
LEAST_MEANS = 4
MOST_NODES = 4  # the figure belongs to the model of GPU, so a few nodes give it
LONGEST_S = 1200.0  # of a run, from its first long load

# Readings are whole degrees, whose rounding would flatten the slope of a temperature that hardly moves.
LEAST_SPREAD_K = 0.6
MARGIN_SIGMAS = 3.0  # neighbouring means are not independent, so this is wider than for 95%
MOST_MARGIN = 0.5  # as a share of the figure

# Whole degrees flatten the slope, and it differs between loads. On the simulator it is up to this much low.
METHOD_ERROR = 0.25


@dataclass(frozen=True, slots=True)
class HeatLoss:
    per_k: float  # the share of its rate that a GPU loses
    margin: float


def heat_losses(fleet: FleetFigures) -> dict[str | None, HeatLoss]:
    """Return the loss of each model of GPU for which the data gives one."""
    long = (trial for trial in fleet.trials if _is_long_at_limit(trial))
    losses = {}
    for model, alike in grouped(long, lambda trial: trial.gpu.model if trial.gpu else None).items():
        run = max(trial.run for trial in alike)
        by_node = grouped((trial.row for trial in alike if trial.run == run), lambda row: row.node).values()
        chosen = sorted(by_node, key=lambda own: (-len(own), own[0].uuid or ""))[:MOST_NODES]
        if loss := fitted_loss(list(_records(fleet.history[run], [row for own in chosen for row in own]))):
            losses[model] = loss
    return losses


def fitted_loss(records: Sequence[tuple[Floats, Floats]]) -> HeatLoss | None:
    """Fit one slope to records of temperatures and rates, each of which has a level of its own."""
    usable = [(temp_c, np.log(rate)) for temp_c, rate in records if len(temp_c) >= LEAST_MEANS]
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
    return (
        HeatLoss(per_k, float(np.hypot(margin, METHOD_ERROR * per_k)))
        if margin < MOST_MARGIN * per_k
        else None
    )


def means_at_limit(time_s: Floats, rate: Floats, temp_c: Floats, reasons: Floats) -> tuple[Floats, Floats]:
    """Return one GPU's mean temperatures and rates, of the times when only its power limit held it back."""
    bits = np.nan_to_num(reasons).astype(np.int64)
    capped = (bits & (Throttle.POWER_CAP | THERMAL | HARDWARE)) == Throttle.POWER_CAP
    since_s = time_s - np.maximum.accumulate(np.where(capped, time_s[:1], time_s))
    calm = (since_s >= SWING_S) & (rate > 0) & np.isfinite(temp_c)
    _, span, counts = np.unique(time_s[calm] // MEAN_S, return_inverse=True, return_counts=True)
    whole = counts >= counts.max(initial=0) / 2
    temps, rates = ((np.bincount(span, column[calm]) / counts)[whole] for column in (temp_c, rate))
    return temps, rates


def _is_long_at_limit(trial: Trial) -> bool:
    row = trial.row
    long = (row.end or 0) - (row.start or 0) >= SWING_S + LEAST_MEANS * MEAN_S
    steady = trial.workload.limit == "compute" and not (
        trial.workload.switches_clock or is_changed(row.params)
    )
    return (
        trial.live and row.primary and row.status == "ok" and long and steady and bool(row.power_capped_share)
    )


def _records(run: Run, rows: Sequence[Measurement]) -> Iterator[tuple[Floats, Floats]]:
    """Yield a record for each of these results. It takes the rates, since NVML's clock is too coarse."""
    until = min(row.start or 0 for row in rows) + LONGEST_S
    rates = _rates(run, {row.uuid for row in rows}, until)
    rate_s, values = _seconds(rates), rates["value"].to_numpy()
    # A GPU may have moved since, and its samples are under its place at the time.
    then = {gpu.uuid: gpu for gpu in all_gpus(run.header.inventory)}
    for node, own in grouped(
        (row for row in rows if row.uuid in then), lambda row: then[row.uuid].node
    ).items():
        samples = run.telemetry_table(node, COLUMNS)
        time_s, indices = _seconds(samples), samples["gpu"].to_numpy()
        for row in own:
            start, end = row.start or 0, min(row.end or 0, until)
            during = (indices == then[row.uuid].index) & (time_s >= start) & (time_s <= end)
            timed = pc.equal(rates["uuid"], row.uuid).to_numpy() & (rate_s >= start) & (rate_s <= end)
            if timed.any():
                temp_c, reasons = (samples[name].filter(during).to_numpy().astype(float) for name in COLUMNS)
                speed = np.interp(time_s[during], rate_s[timed], values[timed])
                yield means_at_limit(time_s[during], speed, temp_c, reasons)


def _rates(run: Run, uuids: Collection[str | None], until: float) -> pa.Table:
    """Return these GPUs' rates up to about that time. No verdict needs them, so damage only ends them."""
    pieces, wanted = [], pa.array(list(uuids), pa.string())
    with suppress(DamagedFile, OSError):
        for piece in run.table_reader("throughput", _RATES).read():
            if piece.num_rows and _seconds(piece).min() > until:
                break
            pieces.append(piece.filter(pc.is_in(piece["uuid"], wanted)))
    return joined(pieces, _RATES).sort_by("time")


def _seconds(table: pa.Table) -> Floats:
    return np.asarray(table["time"].to_numpy().astype("datetime64[us]").astype(np.int64) / 1e6)
