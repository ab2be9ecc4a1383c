"""Block-scaled FP4 as cuBLASLt takes it (its manual, "16/32-Element 1D Block Scaling" and the layout there).

A row holds E2M1 numbers, two to a byte. Each 16 along K share one E4M3 scale.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleet.workers.workloads.operands import numpy_type

BLOCK = 16
TILE_ROWS, TILE_BLOCKS = 128, 4

_E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
_VALUES = np.concatenate([_E2M1, -_E2M1])


def random_pairs(count: int, seed: int) -> NDArray[np.uint8]:
    """Return bytes of two FP4 numbers each, of which none is zero."""
    codes = np.flatnonzero(_VALUES).astype(np.uint8)
    low, high = np.random.default_rng(seed).choice(codes, (2, count))
    return np.asarray(low | high << 4, np.uint8)


def random_scales(rows: int, depth: int, seed: int) -> NDArray[Any]:
    """Return a scale for each block. They differ so much that one in the wrong place spoils the product."""
    exponents = np.random.default_rng(seed).uniform(-2, 2, (rows, depth // BLOCK))
    return np.exp2(exponents).astype(numpy_type("fp8"))


def tiled(scales: NDArray[Any]) -> NDArray[Any]:
    """Return the scales in tiles of 128 rows by 4 blocks, in which rows that are 32 apart are neighbours."""
    rows, blocks = scales.shape
    split = scales.reshape(rows // TILE_ROWS, 4, 32, blocks // TILE_BLOCKS, TILE_BLOCKS)
    return split.transpose(0, 3, 2, 1, 4).ravel()


def values(pairs: NDArray[np.uint8], scales: NDArray[Any]) -> NDArray[np.float64]:
    """Return the numbers that rows of bytes and their scales stand for. A byte's low half comes first."""
    codes = np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(len(pairs), -1)
    return np.asarray(_VALUES[codes] * np.repeat(scales.astype(np.float64), BLOCK, axis=1))
