"""Turn a fit into steady temperature rises per watt, and leave out those that the data does not support."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fleet.analysis.figures.heat import Coupling, GpuHeat
from fleet.analysis.figures.thermal.fit import Fit

# Student's t at 95%, for the ten or so slow terms from which a five-minute run estimates the room's drift.
INTERVAL_SIGMAS = 2.2

# The smallest coupling that matters: 2 K from a neighbour at 400 W.
MATTERS_K_PER_W = 0.005

# A resistance with a larger margin than this could not show a bad heat sink. On an H100, a series of
# short, different loads gave half the true figure, with a margin as large as the figure.
MAX_OWN_MARGIN = 1 / 3

# A GPU is behind another if that one warms it at least this share as much as its strongest source does,
# and is warmed in return by less than this share.
BEHIND_SHARE = 0.5


@dataclass(frozen=True, slots=True)
class Rise:
    k_per_w: float
    margin: float  # half the width of the 95% interval

    @property
    def low(self) -> float:
        return self.k_per_w - self.margin

    @property
    def high(self) -> float:
        return self.k_per_w + self.margin

    @property
    def inconclusive(self) -> bool:
        """Whether the interval neither shows nor rules out a coupling that matters."""
        return self.low < MATTERS_K_PER_W < self.margin


@dataclass(frozen=True, slots=True)
class NodeRises:
    """A node's rises, by GPU index. Each usable source has one for every GPU that has usable samples."""

    node: str
    bad_samples: Mapping[int, str]  # why a GPU's samples cannot be used
    bad_sources: Mapping[int, str] = field(default_factory=dict)  # why its heat is not told from others'
    fitted: Mapping[tuple[int, int], Rise] = field(default_factory=dict)  # by source and target
    time_constant_s: Mapping[int, float] = field(default_factory=dict)
    means: Mapping[int, tuple[float, float]] = field(default_factory=dict)  # power and temperature

    def coupling(self, source: int, target: int) -> Coupling:
        rise = self.fitted.get((source, target))
        if rise is None:
            gpu = target if target in self.bad_samples and source not in self.bad_samples else source
            return Coupling(self.node, source, target, problem=self._problem(gpu), problem_gpu=gpu)
        if rise.inconclusive:
            problem = "the load changed too little or too slowly to be told from the room's drift"
            return Coupling(self.node, source, target, problem=problem)
        return Coupling(self.node, source, target, rise.k_per_w, rise.low, rise.high)

    def own(self, index: int) -> GpuHeat:
        rise, behind = self.fitted.get((index, index)), self._behind(index)
        if rise is None or rise.margin >= MAX_OWN_MARGIN * rise.k_per_w:
            reason = self._problem(index) or "its own rise is lost in the noise"
            return GpuHeat(index, behind=behind, reason=reason)
        mean_w, mean_c = self.means.get(index, (None, None))
        figures = rise.k_per_w, rise.low, rise.high, self.time_constant_s[index]
        return GpuHeat(index, *figures, behind=behind, mean_w=mean_w, mean_c=mean_c)

    def _problem(self, index: int) -> str | None:
        return self.bad_samples.get(index) or self.bad_sources.get(index)

    def _behind(self, target: int) -> tuple[int, ...]:
        heating = {source: rise for (source, to), rise in self.fitted.items() if to == target != source}
        strongest = max((rise.k_per_w for rise in heating.values()), default=0.0)
        return tuple(
            source
            for source, rise in heating.items()
            if rise.low > 0
            and not rise.inconclusive
            and rise.k_per_w >= max(MATTERS_K_PER_W, BEHIND_SHARE * strongest)
            and self.fitted.get((target, source), Rise(0, 0)).k_per_w < BEHIND_SHARE * rise.k_per_w
        )


def fitted_rises(indices: Sequence[int], fit: Fit, skip: Mapping[int, str]) -> dict[tuple[int, int], Rise]:
    """Return the fit's rises by source and target, without those from the sources in `skip`."""
    margin = INTERVAL_SIGMAS * fit.sigma
    return {
        (source, target): Rise(float(fit.k_per_w[row, column]), float(margin[row, column]))
        for (row, target), (column, source) in itertools.product(enumerate(indices), repeat=2)
        if source not in skip
    }
