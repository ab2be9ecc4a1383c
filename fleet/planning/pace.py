"""Divides a node's watts among its GPUs, so that the slowest is as fast as it can be.

At its power limit, a GPU's rate grows about as a power of that limit. The exponent is fitted to the steps
so far. Each step then suggests the limits that would have made the rates equal, and their mean is tried next.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fleet.records.series import Floats

# Where the voltage falls with the clock the exponent is about 0.4, and at the lowest voltage it is over 1.
FIRST_EXPONENT = 0.5
EXPONENT_RANGE = (0.15, 4.0)
FIRST_EXPONENT_WEIGHT = 0.005**2  # it counts as much as one measured change of 0.5% in a limit

# The error of the limits that a step suggests: the noise of its rates, and a share of the way to them.
NOISE = 0.002
EXTRAPOLATION_ERROR = 0.5

# A GPU that does not reach its limit gains nothing from more than it draws, and this much on top.
HEADROOM = 1.01

Ranges = Mapping[str, tuple[int, int]]  # by UUID: the lowest and the highest limit that a GPU may get


class Pace(NamedTuple):
    """What one GPU did in one step."""

    rate: float
    power_w: float  # its limit, or what it drew if it stayed below that
    at_limit: bool


def equal_limits(ranges: Ranges, budget_w: int) -> dict[str, int]:
    """Return the same limit for every GPU, as far as its range allows."""
    least, most = np.array(list(ranges.values()), dtype=np.float64).T
    limits = np.floor(_scaled(np.ones(len(least)), least, most, budget_w) + 1e-6)
    return dict(zip(ranges, map(int, limits), strict=True))


def paced_limits(ranges: Ranges, budget_w: int, steps: Sequence[Mapping[str, Pace]]) -> dict[str, int]:
    """Return the limits to try next. A GPU that has given no rate keeps its equal share."""
    equal = equal_limits(ranges, budget_w)
    uuids = [uuid for uuid in ranges if any(uuid in step for step in steps)]
    whole = [[step[uuid] for uuid in uuids] for step in steps if all(uuid in step for uuid in uuids)]
    if len(uuids) < 2 or not whole:
        return equal
    budget_w -= sum(watts for uuid, watts in equal.items() if uuid not in uuids)
    least, most = np.array([ranges[uuid] for uuid in uuids], dtype=np.float64).T
    rate, power_w, at_limit = np.array(whole, dtype=np.float64).transpose(2, 0, 1)
    wanted_w = power_w * (rate.mean(axis=1, keepdims=True) / rate) ** (1 / _exponent(rate, power_w))
    useful_w = np.where(at_limit, most, np.clip(HEADROOM * power_w, least, most))
    # What no GPU can use is spread evenly, since another job may.
    suggested = np.array(
        [
            _scaled(np.ones(len(uuids)), _scaled(wanted, least, useful, budget_w), most, budget_w)
            for wanted, useful in zip(wanted_w, useful_w, strict=True)
        ]
    )
    way = np.log(np.minimum(suggested, useful_w) / power_w).std(axis=1)
    limits = np.average(suggested, axis=0, weights=1 / (NOISE**2 + (EXTRAPOLATION_ERROR * way) ** 2))
    return equal | dict(zip(uuids, _whole_watts(limits, most, budget_w), strict=True))


def _exponent(rate: Floats, power_w: Floats) -> float:
    """Fit the changes from step to step, less what all GPUs did together as the node or the room warmed."""
    faster, more = (np.diff(np.log(figure), axis=0) for figure in (rate, power_w))
    more -= more.mean(axis=1, keepdims=True)
    prior = FIRST_EXPONENT_WEIGHT
    fitted = ((faster * more).sum() + prior * FIRST_EXPONENT) / ((more**2).sum() + prior)
    return float(np.clip(fitted, *EXPONENT_RANGE))


def _scaled(shares: Floats, least: Floats, most: Floats, budget_w: float) -> Floats:
    """Return limits in proportion to the shares, but within their ranges, that use as much as they may."""
    factors = np.sort(np.concatenate([least / shares, most / shares]))  # the total is straight between these
    totals = np.clip(factors[:, None] * shares, least, most).sum(axis=1)
    return np.asarray(np.clip(np.interp(budget_w, totals, factors) * shares, least, most))


def _whole_watts(limits: Floats, most: Floats, budget_w: int) -> list[int]:
    """Round down, and give each watt that this frees to one of the GPUs that lost most."""
    whole = np.floor(limits + 1e-6)
    by_loss = (n for n in np.argsort(whole - limits, kind="stable") if whole[n] < most[n])
    whole[list(by_loss)[: budget_w - int(whole.sum())]] += 1
    return list(map(int, whole))
