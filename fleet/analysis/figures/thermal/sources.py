"""Decide from power alone which GPUs can be told apart as sources of heat.

If loads move together, a fit gives narrow intervals that are wrong: it explains what the model lacks (fans,
leakage) by the small differences between the GPUs. So the fit itself cannot be trusted to decide this.
"""

from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from fleet.analysis.figures.series import COOL_DOWN_S
from fleet.analysis.figures.thermal.grid import MIN_STEPS, Grid
from fleet.analysis.figures.thermal.signals import TYPICAL_LAG_S, PowerSignals
from fleet.records.series import Floats

# The variance inflation factor. Real jobs on all GPUs give 300 or more, and a GPU that ran alone gives 4.
MAX_INFLATION = 15.0

# The part of a GPU's lagged power that neither the other GPUs nor a drift explain must be as large as a
# swing of 30 W for 120 s. Less would not move a whole-degree sensor, even with a strong coupling of 0.02 K/W.
# A small GPU has a small heat sink and many more K/W, so for it a share of its power is enough.
MIN_SWING_W, MIN_SWING_S = 30.0, 120.0
MIN_SWING_SHARE = 0.1

# Any slower change may be the room's drift.
DRIFT_HZ = 1 / 1200

MIN_LENGTH_S = 60.0
MAX_STEP_S = 10.0  # half a heat sink's time constant

# A GPU counts as loaded above this share of the node's range of power. An open CUDA context adds less.
LOADED_SHARE = 0.25
JOINING_S = 10.0  # the ranks of a job come up one by one

TOGETHER = "its load moved together with other GPUs'"


def usable_part(signals: PowerSignals) -> tuple[PowerSignals, dict[int, str]]:
    """Return the part of a record to fit, and the reason for each GPU that is no usable source in that part.

    A load on all GPUs at once says nothing about any pair. It also speeds up the fans, and the fit would
    blame that on a GPU that ran alone. So such a load is left out, unless its GPUs can be told apart anyway.
    """
    grid = signals.grid
    if reason := _sampling_problem(signals):
        return signals, dict.fromkeys(grid.indices, reason)
    followers = dict.fromkeys(_followers(grid), TOGETHER)
    reasons = followers | _bad_sources(signals)
    apart = grid.valid & ~_joint_load(grid, [reasons.get(index) == TOGETHER for index in grid.indices])
    if apart.sum() == grid.valid.sum():
        return signals, reasons
    part = PowerSignals(replace(grid, valid=apart)) if apart.sum() >= MIN_STEPS else None
    still_bad = followers | _bad_sources(part) if part and not _sampling_problem(part) else grid.indices
    return part or signals, {index: reasons.get(index, TOGETHER) for index in still_bad}


def _joint_load(grid: Grid, among: list[bool]) -> NDArray[np.bool_]:
    """Mark the steps in which all working GPUs among these were loaded at once, or still warm from that."""
    rise_w = grid.power_w - grid.power_w.min(axis=1, keepdims=True)
    loaded = rise_w[among] > LOADED_SHARE * rise_w.max()
    loaded = loaded[loaded.any(axis=1)]
    joint = loaded.all(axis=0) & (len(loaded) > 0)
    before, after = int(JOINING_S / grid.step_s), int(COOL_DOWN_S / grid.step_s)
    return np.asarray(np.convolve(joint, np.ones(before + 1 + after))[before:][: len(joint)] > 0)


def _bad_sources(signals: PowerSignals) -> dict[int, str]:
    grid = signals.grid
    lagged = signals.cosines(signals.filtered(signals.lag(TYPICAL_LAG_S)))
    moving = lagged[:, max(2, int(np.searchsorted(signals.hz, DRIFT_HZ))) :]
    whole, whole_own = _sums_of_squares(lagged[:, 1:] * np.sqrt(grid.step_s))
    fast, fast_own = _sums_of_squares(moving * np.sqrt(grid.step_s))
    least = min(MIN_SWING_W, MIN_SWING_SHARE * grid.power_w.max()) ** 2 * MIN_SWING_S
    reasons = {}
    for row, index in enumerate(grid.indices):
        if fast[row] < least:
            reasons[index] = "its power hardly changed"
        elif fast_own[row] < least or whole[row] > MAX_INFLATION * whole_own[row]:
            reasons[index] = TOGETHER
    return reasons


def _followers(grid: Grid) -> list[int]:
    """Return the GPUs whose load only ever started and stopped with that of all other working GPUs.

    If another GPU also ran alone, the fit could separate the two. But it would then blame this GPU for the
    effect of the whole job, including the fans and the GPUs that are not in the log.
    """
    steps = max(1, int(JOINING_S / grid.step_s))
    mean_w = ndimage.uniform_filter1d(grid.power_w, steps, mode="nearest")
    change_w = (mean_w[:, steps:] - mean_w[:, :-steps]) * grid.valid[steps:]
    least_w = LOADED_SHARE * np.ptp(grid.power_w, axis=1).max()
    either_way_w = np.array([change_w, -change_w])
    changes = either_way_w > least_w
    joins = ndimage.maximum_filter1d(either_way_w, 2 * steps + 1) > least_w / 2
    worked = changes.any(axis=(0, 2))
    alone = changes & ~joins[:, worked].all(axis=1, keepdims=True)
    return list(compress(grid.indices, worked & ~alone.any(axis=(0, 2)) & (worked.sum() > 1)))


def _sampling_problem(signals: PowerSignals) -> str | None:
    grid = signals.grid
    if not grid.timed:
        return "its samples have no times"
    if grid.step_s > MAX_STEP_S:
        return f"its samples are more than {MAX_STEP_S:.0f} s apart"
    if grid.valid.sum() * grid.step_s < MIN_LENGTH_S or len(signals.hz) < len(grid.indices) + 12:
        return "it was sampled for too short a time"
    return None


def _sums_of_squares(rows: Floats) -> tuple[Floats, Floats]:
    """Return each row's sum of squares, and the part of it that the other rows cannot explain."""
    products = rows @ rows.T
    ridge = 1e-9 * (1 + products.trace()) * np.eye(len(rows))
    return products.diagonal(), 1 / np.linalg.inv(products + ridge).diagonal()
