"""Generalised least squares over all GPUs of a node, which share a drift and some parameters."""

import numpy as np
from scipy.linalg import lapack

from fleet.analysis.figures.thermal.noise import Noise
from fleet.records.series import Floats

# The parameters absorb much of the slowest terms' noise, and about 1% of that of any later ones.
ABSORBING_TERMS = 300


class Solver:
    """Takes the steps of one fit. It keeps its large arrays, since making them anew is slow.

    `slopes[gpu, column, term]` is the temperature's derivative by the parameter `positions[gpu, column]`.
    The first `shared` columns are the same parameters for all GPUs.
    """

    def __init__(self, slopes: Floats, shared: int, noise: Noise) -> None:
        gpus, columns, terms = slopes.shape
        self._slopes, self._shared, self._noise = slopes, shared, noise
        self.count = shared + gpus * (columns - shared)
        own = np.arange(shared, self.count).reshape(gpus, -1)
        self.positions = np.hstack([np.tile(np.arange(shared), (gpus, 1)), own])
        self._pairs = self.positions[:, :, None] * self.count + self.positions[:, None]
        self._weighted, self._summed = np.empty(slopes.shape), np.empty((self.count, terms))
        self._product = np.empty((gpus, columns, min(terms, ABSORBING_TERMS)))

    def step(self, residual_k: Floats, offset: Floats, spread: Floats) -> tuple[Floats, Floats]:
        """Return each parameter's change and their covariance.

        Each parameter has a normal prior, `offset` away from its present value and `spread` wide.
        """
        (w, g), weighted, summed, shared = self._noise.weights, self._weighted, self._summed, self._shared
        np.multiply(self._slopes, w[:, None], out=weighted)
        blocks = weighted @ self._slopes.transpose(0, 2, 1)
        gradient = weighted @ (residual_k - g * (w * residual_k).sum(axis=0))[:, :, None]

        # With the root of `g` in both factors, the product is symmetric and takes half of the work.
        root = np.sqrt(g)
        np.multiply(weighted[:, :shared].sum(axis=0), root, out=summed[:shared])
        np.multiply(weighted[:, shared:], root, out=self._own(summed))
        normal = np.bincount(self._pairs.ravel(), blocks.ravel()).reshape(self.count, -1) - summed @ summed.T
        normal.reshape(-1)[:: self.count + 1] += spread**-2
        covariance = _inverse(normal)
        pull = np.bincount(self.positions.ravel(), gradient.ravel()) + offset / spread**2
        return covariance @ pull, covariance

    def update_noise(self, residual_k: Floats, change: Floats, covariance: Floats) -> None:
        """Estimate the noise anew, from the residuals that are left after the last step."""
        slowest, shared = np.s_[..., :ABSORBING_TERMS], self._shared
        w, g = (one[slowest] for one in self._noise.weights)
        weighted, summed = self._weighted[slowest], self._summed[slowest]
        # The leverage of each GPU's term and of their common part, without forming the whole hat matrix.
        np.matmul(covariance.take(self._pairs), weighted, out=self._product)
        within = np.einsum("gct,gct->gt", weighted, self._product)
        spread = np.matmul(covariance, summed, out=self._product.reshape(-1, len(g))[: self.count])
        across = np.einsum("gct,ct->gt", weighted[:, :shared], spread[:shared])
        across += np.einsum("gct,gct->gt", weighted[:, shared:], self._own(spread))
        across /= np.sqrt(g)
        common, total, gw = across.sum(axis=0), w.sum(axis=0), g * w
        own_used, shared_used = np.zeros_like(residual_k), np.zeros(residual_k.shape[1])
        own_used[slowest] = (within - gw * (2 * across - gw * common)) / (w - gw * w)
        shared_used[slowest] = common * (1 - g * total) / total
        left_k = residual_k - (change[self.positions][:, None] @ self._slopes)[:, 0]
        self._noise.update(left_k, (1 - own_used).clip(0.01, 1), (1 - shared_used).clip(0.01, 1))

    def _own(self, by_parameter: Floats) -> Floats:
        """Return a view of the rows of the GPUs' own parameters, by GPU."""
        return by_parameter[self._shared :].reshape(len(self.positions), -1, by_parameter.shape[1])


def _inverse(normal: Floats) -> Floats:
    """Invert by Cholesky, which costs a third of a general inverse but can fail through rounding."""
    factor, failed = lapack.dpotrf(normal.T, lower=True)
    if failed:
        return np.asarray(np.linalg.pinv(normal, hermitian=True))
    half, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)  # the other half is zero
    whole: Floats = half + half.T
    whole.flat[:: len(whole) + 1] = half.diagonal()
    return whole
