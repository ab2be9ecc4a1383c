"""A node's telemetry, thinned to what a screen can show and packed for the page."""

import string
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fleet.records.series import Floats
from fleet.store.reader import Run

# With three sensors, this adds about 2 MB to the page for any fleet and length of run.
POINTS_PER_PAGE = 400_000
MOST_POINTS_PER_GPU = 1_500  # about the pixels across a plot
LEAST_POINTS_PER_GPU = 60

# Readings are stored as whole multiples of these. Zero steps are stored as 1, and no sample as 0.
RESOLUTION = {"temp_c": 0.1, "power_w": 0.1, "sm_clock_mhz": 1.0}
MOST_STEPS = 0xFFFF
DIGITS = (string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/").encode()

COLUMNS = (*RESOLUTION, "avg_power_w")

Trace = dict[str, Any]  # as the page's script reads it


def points_per_gpu(runs: Sequence[Run]) -> int:
    gpus = sum(len(node.gpus) for run in runs for node in run.header.inventory)
    return max(min(POINTS_PER_PAGE // max(gpus, 1), MOST_POINTS_PER_GPU), LEAST_POINTS_PER_GPU)


def node_trace(run: Run, node: str, points: int) -> Trace | None:
    return trace_of(run.telemetry_table(node, COLUMNS), points)


def trace_of(samples: pa.Table, points: int) -> Trace | None:
    """Return the highest temperature and the mean power and clock in each of `points` equal intervals."""
    timed = samples["time"].null_count < samples.num_rows
    if timed and samples["time"].null_count:
        samples = samples.filter(samples["time"].is_valid())
    if not samples.num_rows:
        return None
    in_order = samples["gpu"].to_numpy()
    firsts = np.append(0, np.flatnonzero(in_order[1:] != in_order[:-1]) + 1)
    indices, gpu = in_order[firsts], np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(in_order)))
    at = samples["time"].cast(pa.int64()).to_numpy() / 1e6 if timed else np.arange(len(gpu)) - firsts[gpu]
    start = float(at.min())
    width = float(at.max() - start) / points or 1.0
    cell = gpu * points + np.minimum(((at - start) / width).astype(np.int64), points - 1)
    columns = {name: samples[name] for name in RESOLUTION}
    if samples["power_w"].null_count:
        columns["power_w"] = pc.coalesce(samples["power_w"], samples["avg_power_w"])
    sensors = {}
    for name, column in columns.items():
        thinned = _thin(column.to_numpy(), cell, len(indices) * points, highest=name == "temp_c")
        if not np.isnan(thinned).all():
            sensors[name] = {"resolution": RESOLUTION[name], "data": _pack(thinned / RESOLUTION[name])}
    times = {"start": start if timed else None, "width": width, "points": points}
    return {**times, "gpus": indices.tolist(), "sensors": sensors} if sensors else None


def _thin(values: Floats, cell: NDArray[np.int64], cells: int, highest: bool) -> Floats:
    """`cell` is in order."""
    if not (known := np.isfinite(values)).all():
        values, cell = values[known], cell[known]
    thinned = np.full(cells, np.nan)
    if len(cell):
        firsts = np.append(0, np.flatnonzero(cell[1:] != cell[:-1]) + 1)
        thinned[cell[firsts]] = (
            np.maximum.reduceat(values, firsts)
            if highest
            else np.add.reduceat(values, firsts, dtype=np.float64) / np.diff(firsts, append=len(cell))
        )
    return thinned


def _pack(steps: Floats) -> str:
    """Write each point's change from the last as a source map does (Base64 VLQ). Most take one character."""
    whole = np.where(np.isnan(steps), 0, 1 + np.clip(np.rint(steps), 0, MOST_STEPS)).astype(np.int32)
    change = np.diff(whole, prepend=np.int32(0))
    rest = (np.abs(change) << 1 | (change < 0)) >> np.arange(0, 25, 5, dtype=np.int32)[:, None]
    digits = rest[:-1] & 31 | (rest[1:] > 0) * np.int32(32)
    written = rest[:-1] > 0
    written[0] = True
    return str(np.frombuffer(DIGITS, np.uint8)[digits.T[written.T]].tobytes(), "ascii")
