"""A figure of every GPU in a fleet, split into what its slot, its node and the chip itself add."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fleet.analysis.norms.peers import MAD_TO_SIGMA, MIN_PEERS
from fleet.records.series import Floats

NodeSlot = tuple[str, int]  # a node's name and `GpuInfo.slot`
Labels = NDArray[np.intp]

# Tukey's median polish finds the odd GPUs. Means of the others then halve the variance of the parts.
POLISH_ROUNDS = 4
ODD_SIGMAS = 3.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Effects:
    """`figure = overall + slot + node + chip`, in the figure's unit. Split its logarithm to get ratios.

    A slot that is seen in fewer than three nodes has no entry, nor has a node with fewer than three
    GPUs: their part cannot be told apart from the chip's, and stays in `chip`.
    """

    overall: float
    slot: Mapping[int, float]
    node: Mapping[str, float]
    chip: Mapping[NodeSlot, float]
    chip_sigma: float  # of the ordinary chips' parts

    def expected(self, node: str, slot: int) -> float:
        """Return what an ordinary chip would show in this place."""
        return self.overall + self.slot.get(slot, 0.0) + self.node.get(node, 0.0)


def separate(figures: Mapping[NodeSlot, float | None]) -> Effects | None:
    """Split a figure of GPUs of one model and chassis. None where no GPU has one."""
    known = {place: value for place, value in figures.items() if value is not None and np.isfinite(value)}
    if not known:
        return None
    values = np.array(list(known.values()), dtype=np.float64)
    nodes, node_of = np.unique(np.array([node for node, _ in known], dtype=object), return_inverse=True)
    slots, slot_of = np.unique([slot for _, slot in known], return_inverse=True)
    overall = float(np.median(values))
    chip = values - overall
    parts = [np.zeros(len(slots)), np.zeros(len(nodes))]
    identifiable = [np.bincount(labels) >= MIN_PEERS for labels in (slot_of, node_of)]

    def sweep(centres: Callable[[Floats, Labels, Labels], Floats], counted: np.ndarray) -> None:
        for part, labels, enough in zip(parts, (slot_of, node_of), identifiable, strict=True):
            counts = np.bincount(labels[counted], minlength=len(part))
            step = np.where(enough & (counts > 0), centres(chip[counted], labels[counted], counts), 0.0)
            part += step
            chip[:] -= step[labels]

    for _ in range(POLISH_ROUNDS):
        sweep(_medians, np.ones(len(chip), dtype=bool))
    freedom = max(len(chip) - sum(max(int(enough.sum()) - 1, 0) for enough in identifiable) - 1, 1)
    # The polish leaves a residual near zero for each part that it fits, which says nothing of the spread.
    ordinary = np.abs(chip) <= ODD_SIGMAS * MAD_TO_SIGMA * np.median(np.sort(np.abs(chip))[-freedom:])
    for _ in range(POLISH_ROUNDS):
        sweep(_means, ordinary)
    for part, enough in zip(parts, identifiable, strict=True):
        if enough.all():
            overall += (offset := float(np.median(part)))
            part -= offset
    return Effects(
        overall=overall,
        slot={
            int(s): float(part) for s, part, ok in zip(slots, parts[0], identifiable[0], strict=True) if ok
        },
        node={
            str(n): float(part) for n, part, ok in zip(nodes, parts[1], identifiable[1], strict=True) if ok
        },
        chip=dict(zip(known, chip.tolist(), strict=True)),
        chip_sigma=float(np.sqrt(np.sum(chip[ordinary] ** 2) / max(freedom - np.sum(~ordinary), 1))),
    )


def _medians(values: Floats, labels: Labels, counts: Labels) -> Floats:
    """Return the median for each label, of which each must have a value."""
    ordered, firsts = values[np.lexsort((values, labels))], counts.cumsum() - counts
    return np.asarray((ordered[firsts + (counts - 1) // 2] + ordered[firsts + counts // 2]) / 2)


def _means(values: Floats, labels: Labels, counts: Labels) -> Floats:
    return np.asarray(np.bincount(labels, values, len(counts)) / counts.clip(1))
