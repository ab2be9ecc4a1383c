"""The thermal model of a node, fitted to all of its GPUs at once.

A GPU's temperature is the sum of
  - its own power: one part acts at once, one through the die's lag, and one through its heat sink's lag;
  - each other GPU's power, through two lags in a row and a delay. These are the same for the whole node,
    but each heated GPU may stretch them a little;
  - the heat that it held at the start, which dies away;
  - the room's drift, which all GPUs share, and the GPU's own errors (`noise.py`).
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fleet.analysis.figures.thermal.grid import Grid
from fleet.analysis.figures.thermal.noise import ROUNDING_K2, Noise
from fleet.analysis.figures.thermal.signals import LAG_RANGE_S, TYPICAL_LAG_S, Gains, PowerSignals
from fleet.analysis.figures.thermal.solver import Solver
from fleet.records.series import Floats

Number = TypeVar("Number", bound=np.generic)

# A GPU's parameters: those that it shares with its node, then its own, then its couplings.
# Its coupling to itself is the part of its own rise that acts at once.
NODE_SINK, DIE_LAG, LONG_LAG, SHORT_LAG, DELAY, SLOPE, BEND = range(SHARED := 7)
DIE, SINK, SINK_LAG, INITIAL, AIR_STRETCH, COUPLINGS = range(SHARED, 13)
LAGS = [SINK_LAG, NODE_SINK, DIE_LAG, LONG_LAG, SHORT_LAG]  # logarithms; a GPU's is relative to the node's

# Each parameter's prior mean and standard deviation. Most are far wider than any hardware needs. They only
# keep the fit stable where the data says nothing, such as on the air's lag when no GPU heats another.
PRIORS = {
    DIE: (0.0, 0.5),
    SINK: (0.0, 0.5),
    SINK_LAG: (0.0, 0.3),
    INITIAL: (0.0, 20.0),
    AIR_STRETCH: (0.0, 0.1),  # narrow on purpose: with free lags, the data cannot fix a steady rise
    NODE_SINK: (np.log(TYPICAL_LAG_S), 0.7),
    DIE_LAG: (np.log(2.0), 0.5),
    LONG_LAG: (np.log(TYPICAL_LAG_S), 0.7),
    SHORT_LAG: (np.log(TYPICAL_LAG_S / 4), 1.5),
    DELAY: (0.0, 2.0),
    SLOPE: (0.0, 20.0),
    BEND: (0.0, 20.0),
}
COUPLING_PRIOR, INSTANT_SPREAD = (0.0, 0.05), 0.5

MIN_ROUNDS, MAX_ROUNDS = 4, 12
MAX_LAG_CHANGE = 0.6  # in a round, as a logarithm
SETTLED_SIGMAS = 0.4

# A steady rise is extrapolated from short loads, with lags that differ a little from the hardware's.
# On simulated servers with other lags the error was about this share, and the residuals did not show it.
SHAPE_ERROR = 0.04


@dataclass(frozen=True, slots=True, kw_only=True)
class Fit:
    """The fitted model. Its rows and columns are in the order of the grid's GPUs."""

    k_per_w: Floats  # [target, source]; a GPU's own rise is on the diagonal
    sigma: Floats  # the standard error of each
    time_constant_s: Floats  # the time from a step in power to 63% of the GPU's own rise
    unpowered_c: Floats  # each GPU's temperature if no GPU drew power, at the room's mean temperature


def fit(signals: PowerSignals) -> Fit:
    """Fit the model by Gauss-Newton iteration. Each round also updates the estimate of the noise."""
    gpus = len(signals.grid.indices)
    model = _ThermalModel(signals)
    solver = Solver(model.slopes, SHARED, Noise(signals))
    positions, (centre, spread) = solver.positions, np.zeros((2, solver.count))
    priors = (PRIORS.get(column, COUPLING_PRIOR) for column in range(COUPLINGS + gpus))
    centre[positions], spread[positions] = np.transpose(list(priors))
    spread[positions[:, COUPLINGS:].diagonal()] = INSTANT_SPREAD
    values, lags = centre.copy(), np.unique(positions[:, LAGS])
    measured = signals.cosines(signals.grid.temp_c)[:, 1:]
    for rounds in range(1, MAX_ROUNDS + 1):
        residual_k = measured - model.move_to(values[positions])
        change, covariance = solver.step(residual_k, centre - values, spread)
        values += change / max(1.0, np.abs(change[lags]).max() / MAX_LAG_CHANGE)
        k_per_w = _matrix(values[positions])
        sigma = np.sqrt(_variances(covariance, positions) + (SHAPE_ERROR * k_per_w) ** 2)
        # Only the steady rises must settle. The lags may keep changing for much longer.
        if rounds >= MIN_ROUNDS and np.all(np.abs(_matrix(change[positions])) <= SETTLED_SIGMAS * sigma):
            break
        solver.update_noise(residual_k, change, covariance)

    found = values[positions]
    at_start_c = (signals.grid.temp_c - model.rise_k(found))[:, signals.grid.valid].mean(axis=1)
    return Fit(
        k_per_w=k_per_w,
        sigma=np.hypot(sigma, _rounding(signals.grid)),
        time_constant_s=_time_constants(found),
        unpowered_c=at_start_c - k_per_w @ signals.start_w[:, 0],
    )


def _rounding(grid: Grid) -> Floats:
    """Return the error of each rise that comes from reading whole degrees.

    A reading can step by a degree when the temperature hardly moves, and more samples do not help. This
    error of two roundings shrinks only with the number of degrees that the reading covers.
    """
    degrees, swing_w = (
        np.ptp(rows.compress(grid.valid, axis=1), axis=1).clip(1) for rows in (grid.temp_c, grid.power_w)
    )
    return np.asarray(np.sqrt(2 * ROUNDING_K2) / np.outer(degrees, swing_w))


def _rises(by_gpu: NDArray[Number]) -> NDArray[Number]:
    """Return the columns of the three parts of each GPU's own rise."""
    return np.array([by_gpu[:, COUPLINGS:].diagonal(), by_gpu[:, DIE], by_gpu[:, SINK]]).T


def _matrix(values: Floats) -> Floats:
    k_per_w = values[:, COUPLINGS:].copy()
    np.fill_diagonal(k_per_w, _rises(values).sum(axis=1))
    return k_per_w


def _variances(covariance: Floats, positions: NDArray[np.intp]) -> Floats:
    variances, rises = covariance.diagonal()[positions[:, COUPLINGS:]], _rises(positions)
    np.fill_diagonal(variances, covariance[rises[:, :, None], rises[:, None]].sum(axis=(1, 2)))
    return variances.clip(0)


class _ThermalModel:
    """`slopes` holds the temperatures' derivatives by each parameter, as cosine terms.

    The first term is the mean. It is left out, since each GPU's inlet temperature is unknown.
    """

    def __init__(self, signals: PowerSignals) -> None:
        self._signals = signals
        gpus = len(signals.grid.indices)
        self._others = 1 - np.eye(gpus)
        self.slopes = np.zeros((gpus, COUPLINGS + gpus, len(signals.hz) - 1))
        self._instant = self._terms(1.0)
        # A drift that still moves at either end would leak into every cosine. SLOPE and BEND absorb it.
        line = np.linspace(-1, 1, len(signals.time_s))
        self._drifts = np.array([line, line**2])
        self.slopes[:, [SLOPE, BEND]] = signals.cosines(self._drifts)[:, 1:]

    def move_to(self, values: Floats) -> Floats:
        """Set `slopes` for these values, and return the predicted temperatures as cosine terms."""
        signals, slopes = self._signals, self.slopes
        (sink, die, long, short, air), (age, decay) = self._lags(values), self._decay(values)
        slopes[:, DIE], slopes[:, SINK], heat = map(self._terms, (die, sink, air))
        slopes[:, INITIAL] = signals.cosines(decay)[:, 1:]
        if values[:, SHARED:].any():
            # A lag's derivative by the logarithm of its time constant is `lag * (lag - 1)`.
            by_die, by_sink = self._terms(die * (die - 1)), self._terms(sink * (sink - 1))
            by_air = [self._terms(air * factor) for factor in (long - 1, short - 1, -signals.omega)]
            by_age = signals.cosines(decay * age)[:, 1:]
        else:  # the fit starts with no heat at all, and then no lag has any effect
            by_die = by_sink = by_age = np.zeros_like(heat)
            by_air = [by_die] * 3
        couplings = values[:, COUPLINGS:] * self._others
        slopes[:, DIE_LAG] = values[:, DIE, None] * by_die
        slopes[:, SINK_LAG] = values[:, SINK, None] * by_sink + values[:, INITIAL, None] * by_age
        slopes[:, NODE_SINK] = slopes[:, SINK_LAG]
        slopes[:, LONG_LAG], slopes[:, SHORT_LAG], slopes[:, DELAY] = (couplings @ one for one in by_air)
        # A stretch is small, so its first-order effect is enough. That saves a transform for each GPU.
        slopes[:, AIR_STRETCH] = slopes[:, LONG_LAG] + slopes[:, SHORT_LAG]
        by_stretch = by_air[0] + by_air[1]
        for gpu, stretched in enumerate(slopes[:, COUPLINGS:]):
            np.multiply(by_stretch, values[gpu, AIR_STRETCH], out=stretched)
            stretched += heat
            stretched[gpu] = self._instant[gpu]
        linear = values.copy()
        linear[:, [*LAGS, DELAY, AIR_STRETCH]] = 0
        return np.asarray((linear[:, None] @ slopes)[:, 0])

    def rise_k(self, values: Floats) -> Floats:
        """Return each GPU's predicted rise in each step, without the temperature that it began with."""
        filtered, (sink, die, long, short, air) = self._signals.filtered, self._lags(values)
        at_once, of_die, of_sink = _rises(values).T[:, :, None]
        own = filtered(at_once + of_die * die + of_sink * sink)
        couplings = values[:, COUPLINGS:] * self._others
        heat, by_stretch = (couplings @ filtered(gains) for gains in (air, air * (long + short - 2)))
        held = values[:, INITIAL, None] * self._decay(values)[1]
        drift = values[:, [SLOPE, BEND]] @ self._drifts
        return np.asarray(own + heat + values[:, AIR_STRETCH, None] * by_stretch + held + drift)

    def _lags(self, values: Floats) -> tuple[Gains, Gains, Gains, Gains, Gains]:
        """Return the gains of the heat sinks, of the die, of the air's two lags, and of its whole way."""
        signals = self._signals
        die, long, short = signals.lag(np.exp(values[0, [DIE_LAG, LONG_LAG, SHORT_LAG]]).clip(*LAG_RANGE_S))
        air = long * short * np.exp(-signals.omega * values[0, DELAY])
        return signals.lag(_sink_lags_s(values)), die, long, short, air

    def _decay(self, values: Floats) -> tuple[Floats, Floats]:
        """Return each step's age in time constants of the heat sink, and the share of its first heat left."""
        age = self._signals.time_s / _sink_lags_s(values)[:, None]
        return age, np.exp(-age, out=np.zeros_like(age), where=age < 50)

    def _terms(self, gains: Gains | float) -> Floats:
        return self._signals.cosines(self._signals.filtered(gains))[:, 1:]


def _sink_lags_s(values: Floats) -> Floats:
    return np.asarray(np.exp(values[:, NODE_SINK] + values[:, SINK_LAG]).clip(*LAG_RANGE_S))


def _time_constants(values: Floats) -> Floats:
    after_s = np.geomspace(0.1, 2 * LAG_RANGE_S[1], 400)
    remaining = values[:, [DIE]] * np.exp(-after_s / np.exp(values[0, DIE_LAG]))
    remaining += values[:, [SINK]] * np.exp(-after_s / _sink_lags_s(values)[:, None])
    reached = remaining <= _rises(values).sum(axis=1, keepdims=True) / np.e
    return np.asarray(after_s[reached.argmax(axis=1)])
