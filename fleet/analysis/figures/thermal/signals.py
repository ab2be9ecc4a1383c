"""First-order lags, and the cosine transform, which turns drift and correlated errors into separate terms."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from fleet.analysis.figures.thermal.grid import Grid
from fleet.records.series import Floats

Gains = NDArray[np.complex128]

# The heat sinks of air-cooled H100 and H200 servers settle with about this time constant.
TYPICAL_LAG_S = 20.0
LAG_RANGE_S = (0.2, 150.0)


class PowerSignals:
    """Each GPU's power on a grid, kept as a spectrum so that any lag is cheap to apply."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.start_w = grid.power_w[:, :1]
        self._steps = len(grid.valid)
        self.time_s = np.arange(self._steps) * grid.step_s
        # The padding lets the slowest lag die away before the transform wraps it round to the start.
        self._size = fft.next_fast_len(self._steps + int(6 * LAG_RANGE_S[1] / grid.step_s), real=True)
        self._spectrum = fft.rfft(grid.power_w - self.start_w, self._size)
        self.omega = 2j * np.pi * fft.rfftfreq(self._size, grid.step_s)
        count = int(grid.valid.sum())
        self._valid = None if count == self._steps else np.flatnonzero(grid.valid)
        hz = np.arange(count) / (2 * count * grid.step_s)
        self.hz: Floats = hz[hz <= grid.top_hz]

    def lag(self, time_constant_s: float | Floats) -> Gains:
        """Return a first-order lag's gain at each frequency. An array gives a row for each time constant."""
        phase = np.multiply.outer(time_constant_s, self.omega.imag)
        gains = np.empty(phase.shape, np.complex128)  # 1 / (1 + i phase), without the slow complex division
        gains.real = real = 1 / (1 + phase**2)
        gains.imag = -phase * real
        return gains

    def filtered(self, gains: Gains | float) -> Floats:
        """Return each GPU's change of power since the start, filtered with these gains."""
        return np.asarray(fft.irfft(self._spectrum * gains, self._size)[..., : self._steps])

    def cosines(self, series: Floats) -> Floats:
        """Return a cosine term for each of `hz`. The transform is orthonormal, so it keeps least squares."""
        valid = series if self._valid is None else series.take(self._valid, axis=-1)
        return np.asarray(fft.dct(valid, norm="ortho")[..., : len(self.hz)])
