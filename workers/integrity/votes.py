"""Counts the SMs' votes. The host does so, since a GPU under suspicion should not judge itself."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fleet.grouping import grouped
from fleet.text import listed
from fleet.workers.integrity.layout import CLASS_NAMES, CLASSES, MOVED

# A defect sits in one SM, or in the two of a TPC. Errors on more SMs than two such defects explain look just
# like a race in our kernel.
MOST_FAULTY_SMS = 4

# All classes load their operands and fold their results with the same few units.
_MOST_CLASSES_NAMED = 4


@dataclass(slots=True, kw_only=True)
class Outvoted:
    """The rounds in which one SM differed from the majority in one class."""

    sm: int
    kind: str
    seed: int  # of the first such round
    rounds: int = 0
    # By bit: the rounds in which it was wrong an odd number of times.
    flips: Counter[int] = field(default_factory=Counter)

    @property
    def bits(self) -> list[int]:
        """The bits that were wrong most often. A flip that makes a NaN changes many others by the way."""
        most = max(self.flips.values(), default=0)
        return sorted(bit for bit, rounds in self.flips.items() if 2 * rounds > most)

    def __str__(self) -> str:
        which = f"{sum(1 << bit for bit in self.bits):#x}" if len(self.bits) > 4 else listed(self.bits)
        return f"{self.kind} ({'bits' if self.bits[1:] else 'bit'} {which})" if self.bits else self.kind


class Tally:
    def __init__(self) -> None:
        self.rounds = 0
        self.reached: set[int] = set()  # the SMs that have voted
        self._outvoted: dict[tuple[int, str], Outvoted] = {}
        self._undecided: dict[str, int] = {}  # by class: the first seed with a difference that no SM owns

    def count(self, votes: NDArray[np.void], seed: int) -> None:
        """Count one round's votes, which are indexed by block and class."""
        self.rounds += 1
        self.reached.update(sm - 1 for sm in votes["sm"][:, 0].tolist() if 0 < sm < MOVED)
        differs = (votes["folded"] != votes["folded"][0]) | (votes["parity"] != votes["parity"][0])
        for column in np.flatnonzero(differs.any(axis=0)):
            self._decide(votes[:, column].tolist(), CLASS_NAMES[column], seed)

    def _decide(self, votes: list[tuple[int, int, int]], kind: str, seed: int) -> None:
        ((usual, backers),) = Counter(vote[1:] for vote in votes).most_common(1)
        for sm, folded, parity in votes:
            if (folded, parity) == usual:
                continue
            if 2 * backers <= len(votes) or sm in (0, MOVED):
                self._undecided.setdefault(kind, seed)
                continue
            own = self._outvoted.setdefault((sm, kind), Outvoted(sm=sm - 1, kind=kind, seed=seed))
            own.rounds += 1
            own.flips.update(bit for bit in range(64) if (parity ^ usual[1]) >> bit & 1)

    @property
    def outvoted(self) -> list[Outvoted]:
        """The most frequent come first. An SM that only received a faulty SM's data is left out."""
        found = sorted(self._outvoted.values(), key=lambda one: -one.rounds)
        by_itself = {one.sm for one in found if one.kind != CLASSES["CLUSTERS"]}
        return [one for one in found if one.sm in by_itself or not by_itself]

    @property
    def doubt(self) -> str | None:
        """Why the SMs' disagreement cannot be blamed on some of them, or None if it can or there is none."""
        sms = {one.sm for one in self.outvoted}
        if len(sms) > MOST_FAULTY_SMS:
            kinds, seed = listed(one.kind for one in self.outvoted), self.outvoted[0].seed
            return f"{len(sms)} SMs were outvoted in {kinds}, as with `seed: {seed}`"
        if self._undecided and not sms:
            seed = next(iter(self._undecided.values()))
            return f"the SMs disagreed in {listed(self._undecided)} with `seed: {seed}`, and none stood out"
        return None


def describe(outvoted: list[Outvoted]) -> str:
    def of_sm(sm: int, own: list[Outvoted]) -> str:
        if len(own) > _MOST_CLASSES_NAMED:
            return f"SM {sm} was outvoted in {len(own)} classes, which share a unit; most often in {own[0]}"
        return f"SM {sm} was outvoted in {listed(own, _MOST_CLASSES_NAMED)}"

    by_sm = grouped(outvoted, lambda one: one.sm)
    return f"{', and '.join(map(of_sm, by_sm, by_sm.values()))}, first with `seed: {outvoted[0].seed}`"
