"""Leaves out the steps of a clock staircase that lie above the GPUs' highest clock."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from fleet.planning.stages import Stage
from fleet.records.inventory import NodeInfo
from fleet.records.settings import SM_CLOCK


def highest_clock_mhz(inventory: Iterable[NodeInfo]) -> int:
    """Return the highest SM clock that any GPU can be locked to, or 0 if none was asked."""
    choices = (gpu.choices for node in inventory for gpu in node.gpus if gpu.choices)
    return max((mhz for own in choices for mhz in own.sm_clocks_mhz[-1:]), default=0)


def reachable(stages: Iterable[Stage], top_mhz: int) -> list[Stage]:
    """Keep the first of the settings that all mean `top_mhz`, and label it so. With 0, keep every stage.

    No GPU would run the others. Without them, the count of the steps and the time that is left are right.
    """

    def at_top(requested: Iterable[tuple[str, float]]) -> Hashable:
        return frozenset(
            (knob, min(value, top_mhz) if knob == SM_CLOCK else value) for knob, value in requested
        )

    kept = []
    firsts: dict[Hashable, int] = {}  # by phase and setting, the number of the first point that means it
    for stage in stages:
        point = stage.sweep_point
        if not point or not 0 < top_mhz <= point.requested.get(SM_CLOCK, 0):
            kept.append(stage)
            continue
        number = len(point.requested_before)
        if firsts.setdefault((stage.id.partition("-")[0], at_top(point.requested.items())), number) == number:
            asked = f" at {int(point.requested[SM_CLOCK])} MHz"
            kept.append(replace(stage, label=stage.label.replace(asked, f" at {top_mhz} MHz")))
    return kept
