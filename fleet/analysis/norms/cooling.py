"""How much a GPU should warm for each watt, given its slot and its node. Only heavy load counts."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import median

from fleet.analysis.figures.temperatures import Temperature
from fleet.analysis.norms.peers import MIN_NODES_FOR_SLOTS, MIN_PEERS
from fleet.analysis.norms.slot_effects import Effects, separate
from fleet.grouping import grouped, median_of
from fleet.hardware.families import family_of

# The factors by which the rise per watt may exceed the norm. On public H100 and H200 servers, healthy chips
# in like slots differ by up to 8%, and healthy hot slots have 20 to 33% more than cool ones. The rear row
# of a DGX-2 has 60% more. So the margin depends on how well the slot is known.
SAME_SLOT = 1.22
FEW_IN_SLOT = 1.28
HOT_SLOTS = 1.18
OTHER_CARDS = 1.3  # a server of cards has no hot half, and its slots differ more
ANY_SLOT = 1.7
SPREAD_SIGMAS = 3.5

# Where most GPUs of a slot or a row are hot, only the coolest tell what is normal. One of those may be
# unusually cool, so the hot ones must stand out from the rest of their node as well.
COOLEST_ALIKE = 1.3
FRONT_OVER_REAR, REAR_OVER_FRONT = 0.9, 1.75
OVER_SOUND_SLOTS = 1.08

# A chassis may have fewer hot slots than half, and then the last of the hotter half is a cool one.
HOT_OVER_COOL = 1.36

# Half of a chassis is hot, so with this many GPUs loaded the hottest two others sit in hot slots.
MIN_FOR_HOT_SLOTS = 7
LARGEST_CHASSIS = 16

# Where other GPUs fill the hot half already, and stand this far above the rest, one that is hotter
# still sits in a cool slot.
HALVES_APART = 1.1
BEYOND_HOT_HALF = 1.1

# Sensors give whole degrees, and an idle GPU drifts by 4 K in minutes.
LEAST_EXCESS_K = 6.0

# The nominal inlet temperature may be off by this much.
INLET_DOUBT_K = 15.0

# A heat sink takes minutes to warm up, so GPUs are compared only after loads of similar length.
LOAD_LENGTH_FACTOR = 2.0


@dataclass(frozen=True, slots=True)
class CoolingNorm:
    k_per_w: float
    margin: float
    name: str
    least_k_per_w: float = 0.0  # a second condition, which does not rest on the same GPUs


def fleet_effects(alike: Sequence[Temperature]) -> tuple[list[Temperature], Effects | None]:
    """Return the GPUs that were loaded for the usual time, and what their slots and nodes add."""
    samples = median_of(one.samples for one in alike) or 0
    usual = [one for one in alike if _like_length(one.samples, samples)]
    return usual, separate({(one.gpu.node, one.gpu.slot): math.log(one.k_per_w) for one in usual})


def too_hot(alike: Sequence[Temperature]) -> Iterator[tuple[Temperature, CoolingNorm]]:
    """Yield each GPU that exceeds a norm, with that norm. All are of one model, in one make of machine."""
    usual, effects = fleet_effects(alike)
    placed = {one for one in usual if one.placed}
    in_slot = Counter(one.gpu.slot for one in placed)
    levels = _SlotLevels([one for one in usual if one in placed])
    on_node = grouped(sorted(alike, key=lambda one: -one.k_per_w), lambda one: one.gpu.node)
    for one in alike:
        gpu, norms = one.gpu, list(levels.norms(one)) if one in placed else []
        slot_known = effects and one in placed and in_slot[gpu.slot] >= MIN_NODES_FOR_SLOTS
        if effects and slot_known:
            margin = max(SAME_SLOT, math.exp(SPREAD_SIGMAS * effects.chip_sigma))
            expected = math.exp(effects.expected(gpu.node, gpu.slot))
            norms.append(CoolingNorm(expected, margin, "the same slot elsewhere"))
        # Unless the layout says otherwise, a slot that is hot on every node was built that way.
        if not slot_known or one.row is not None:
            norms += _neighbours(one, on_node[gpu.node])
        if exceeded := [norm for norm in norms if _exceeds(one, norm, on_node[gpu.node])]:
            yield one, min(exceeded, key=lambda norm: norm.margin)  # the one that knows the slot best


def _like_length(samples: float, other: float) -> bool:
    return other / LOAD_LENGTH_FACTOR <= samples <= other * LOAD_LENGTH_FACTOR


class _SlotLevels:
    """Faults only add heat. So the coolest quarter of a slot or a node is normal, even if half are bad."""

    def __init__(self, placed: Sequence[Temperature]) -> None:
        slots = {slot: own for slot, own in grouped(placed, lambda one: one.gpu.slot).items() if len(own) > 1}
        coolest = {slot: _lower_quartile([one.k_per_w for one in own]) for slot, own in slots.items()}
        nodes = grouped((one for one in placed if one.gpu.slot in slots), lambda one: one.gpu.node)
        self._slots, self._coolest = slots, coolest
        self._factors = {
            node: _lower_quartile([one.k_per_w / coolest[one.gpu.slot] for one in own])
            for node, own in nodes.items()
            if len(own) >= MIN_PEERS
        }
        self._hot_and_sound: dict[str, float] = {}
        for node in self._factors:
            sound = sorted(w.k_per_w for w in nodes[node] if w.k_per_w < COOLEST_ALIKE * self._normal(w))
            self._hot_and_sound[node] = sound[-2:][0]

    def norms(self, one: Temperature) -> Iterator[CoolingNorm]:
        node, in_slot = one.gpu.node, self._slots.get(one.gpu.slot, ())
        if node not in self._factors or not in_slot:
            return
        if len(in_slot) < MIN_NODES_FOR_SLOTS:  # take the hottest of the others, as if it sat in this node
            others = [w for w in in_slot if w is not one and w.gpu.node in self._factors]
            if level := max((w.k_per_w / self._factors[w.gpu.node] for w in others), default=None):
                yield CoolingNorm(level * self._factors[node], FEW_IN_SLOT, "the same slot elsewhere")
        least = OVER_SOUND_SLOTS * self._hot_and_sound[node]
        yield CoolingNorm(self._normal(one), COOLEST_ALIKE, "the coolest in the same slot", least)

    def _normal(self, one: Temperature) -> float:
        return self._coolest[one.gpu.slot] * max(self._factors[one.gpu.node], 1.0)


def _lower_quartile(values: Sequence[float]) -> float:
    return sorted(values)[(len(values) - 1) // 4]


def _neighbours(one: Temperature, hottest_first: Sequence[Temperature]) -> Iterator[CoolingNorm]:
    alike = (w for w in hottest_first if w is not one and _like_length(w.samples, one.samples))
    others = list(islice(alike, LARGEST_CHASSIS))
    in_row = [other for other in others if other.row is not None and other.row == one.row]
    if len(in_row) >= MIN_PEERS:
        yield from _by_other_rows(one, in_row, [w for w in others if w.row not in (None, one.row)])
        others, margin, name = in_row, SAME_SLOT, "the others in its row"
    elif family_of(one.gpu.model).form == "card" and len(others) >= MIN_PEERS:
        margin, name = OTHER_CARDS, "the warmest cards of its node"
        yield CoolingNorm(others[len(others) // 2].k_per_w, ANY_SLOT, "its neighbours")
    elif len(others) + 1 >= MIN_FOR_HOT_SLOTS:
        margin, name = HOT_SLOTS, "the hot slots of its node"
        hot, cool = others[: (len(others) + 1) // 2], others[(len(others) + 1) // 2 :]
        if len(hot) > len(cool) and hot[-1].k_per_w >= HALVES_APART * cool[0].k_per_w:
            # The cooler ones of the hot half, since the others may have faults too.
            hot_k, cool_k = (median(other.k_per_w for other in half) for half in (hot[-3:], cool))
            yield CoolingNorm(
                cool_k, BEYOND_HOT_HALF * hot_k / cool_k, "a cool slot (others fill the hot ones)"
            )
        yield CoolingNorm(others[(len(others) - 2) // 2].k_per_w, HOT_OVER_COOL, name)
        yield CoolingNorm(others[len(others) // 2].k_per_w, ANY_SLOT, "its neighbours")
    else:
        margin, name = ANY_SLOT, "its neighbours"
    if others:  # the second hottest, so that one bad GPU does not hide another
        yield CoolingNorm(others[:2][-1].k_per_w, margin, name)


def _by_other_rows(
    one: Temperature, in_row: Sequence[Temperature], elsewhere: Sequence[Temperature]
) -> Iterator[CoolingNorm]:
    """Find GPUs that are most of their row. Both lists have the hottest first."""
    if not elsewhere:
        return
    if one.row:
        least = REAR_OVER_FRONT * elsewhere[-1].k_per_w
    else:
        least = FRONT_OVER_REAR * elsewhere[-1].k_per_w
        yield CoolingNorm(median(w.k_per_w for w in elsewhere), HOT_SLOTS, "the GPUs behind it")
    # A GPU that rested while the one in front of it worked began warm, and so seems to rise less.
    coolest = min(replace(other, rest_c=min(other.rest_c, one.rest_c)).k_per_w for other in in_row)
    yield CoolingNorm(coolest, COOLEST_ALIKE, "the coolest in its row", least)


def _exceeds(one: Temperature, norm: CoolingNorm, on_node: Sequence[Temperature]) -> bool:
    if one.k_per_w < max(norm.k_per_w * norm.margin, norm.least_k_per_w):
        return False
    # An error in the nominal inlet cancels between GPUs at equal power, and only there.
    unequal = 0.0 if one.rest_w else abs(1 - one.power_w / median(other.power_w for other in on_node))
    temp_c = one.temp_c - INLET_DOUBT_K * unequal
    # A GPU that began cooler than the others, still warm from a job, rises further and ends no hotter.
    head_start_k = max(0.0, median(other.rest_c for other in on_node) - one.rest_c)
    least_c = one.temp_at(norm.k_per_w) + head_start_k + LEAST_EXCESS_K
    return temp_c >= max(least_c, one.temp_at(norm.k_per_w * norm.margin))
