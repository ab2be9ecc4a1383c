"""What the model leaves unexplained: the room's drift, which all GPUs share, and each GPU's own errors.

Both are correlated in time, which in the cosine transform means a variance that falls with frequency.
The spectra are estimated from the residuals, allowing for what the fit has absorbed (restricted likelihood).
"""

import numpy as np

from fleet.analysis.figures.thermal.signals import TYPICAL_LAG_S, PowerSignals
from fleet.records.series import Floats

# A spectrum is a sum of low-pass shelves with corners this far apart, so it can take any falling shape.
SHELF_RATIO = 2.5
SHELF_ORDER = 4
UPDATES = 4

ROUNDING_K2 = 1 / 12  # the variance of rounding to whole degrees


class Noise:
    """The variance of each cosine term, as one part for each GPU and one part that all GPUs share."""

    def __init__(self, signals: PowerSignals) -> None:
        hz, grid = signals.hz[1:], signals.grid
        corners = hz[0] * SHELF_RATIO ** np.arange(1, np.log(hz[-1] / hz[0]) / np.log(SHELF_RATIO) + 2)
        self._shelves = 1 / (1 + (hz / corners[:, None]) ** SHELF_ORDER)
        # The first guess: the room drifts by degrees in minutes, and the fit is good to tenths of a degree.
        self._shared = np.minimum((0.02 / corners) ** 3, 1e4) / grid.step_s
        self._own = np.minimum(0.01 / corners, 10.0) / grid.step_s
        self._scale = np.ones(len(grid.indices))
        # A constant reading leaves no residual, but may be half a degree off for as long as it lasts.
        memory_s = np.clip(grid.dwell_s[:, None] / 4, 0.01, TYPICAL_LAG_S)
        self._floor = ROUNDING_K2 * 2 * memory_s / grid.step_s / (1 + (2 * np.pi * hz * memory_s) ** 2)
        self._shape = self._own @ self._shelves
        self.weights = self._weights()

    def _weights(self) -> tuple[Floats, Floats]:
        """Return `w` and `g` such that each term's inverse covariance across GPUs is `diag(w) - g w w'`."""
        w = 1 / np.maximum(self._scale[:, None] * self._shape, self._floor)
        return w, 1 / (1 / (self._shared @ self._shelves) + w.sum(axis=0))

    def update(self, residual_k: Floats, own_left: Floats, shared_left: Floats) -> None:
        """Fit the spectra to the residuals. A `_left` is the share of a term's freedom that the fit left."""
        # The first axis tells the squares that were seen from those that were expected.
        squares, sums = np.empty((2, *residual_k.shape)), np.empty((2, 2, residual_k.shape[1]))
        for _ in range(UPDATES):
            w, g = self.weights
            total, gw, weighted = w.sum(axis=0), g * w, w * residual_k
            weighted -= gw * weighted.sum(axis=0)
            np.square(weighted, out=squares[0])
            np.multiply(w - gw * w, own_left, out=squares[1])
            sums[0, 0], sums[1, 0] = weighted.sum(axis=0) ** 2, (total - g * total**2) * shared_left
            sums[:, 1] = self._scale @ squares
            for_shared, for_own = _ratio(sums @ self._shelves.T)
            self._shared *= for_shared
            self._own *= for_own
            self._shape = self._own @ self._shelves
            scale = self._scale * np.sqrt(_ratio(squares @ self._shape))
            self._scale = scale / np.exp(np.log(scale).sum() / len(scale))
            self.weights = self._weights()


def _ratio(seen_and_expected: Floats) -> Floats:
    ratio = seen_and_expected[0] / np.maximum(seen_and_expected[1], 1e-30)
    return np.asarray(np.minimum(np.maximum(ratio, 0.5), 4.0))
