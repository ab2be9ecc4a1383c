"""The power limits that a node keeps throughout a balance, and the order in which they change.

Limits go down before any goes up. So their total is never above the larger of the old and the new one.
"""

import math
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Future
from typing import Any

from fleet.records.settings import GpuSetting
from fleet.records.steps import NodeLimits
from fleet.workers.backend import Controls
from fleet.workers.monitor.settings_step import PendingCalls
from fleet.workers.refusals import OverBudget

Refusals = dict[str, Exception]  # by UUID
# A change yields None for as long as it waits for the driver, and then its refusals.
Change = Generator[Refusals | None, None, None]


class HeldLimits:
    def __init__(self, controls: Controls, found_w: Mapping[str, float]) -> None:
        self._controls, self._found_w = controls, found_w
        self._at_most_w: dict[str, float] = {}  # of each GPU that we touched; a silent call may yet act

    @property
    def held(self) -> bool:
        return bool(self._at_most_w)

    def move(self, wanted: NodeLimits, loaded: Iterable[str]) -> Change:
        """Set the limits. Unchanged ones are set too, since the keeper may have put them back by itself."""
        concerned = {*loaded, *self._at_most_w}
        limits_w = {u: w for u, w in wanted.limits_w.items() if u in concerned or w < self._most_w(u)}

        def apply(uuid: str) -> Future[None]:
            watts = limits_w[uuid]
            self._at_most_w[uuid] = max(self._most_w(uuid), watts)
            setting = GpuSetting(power_limit_w=watts, may_raise=watts <= wanted.allowed_w)
            return self._controls.apply(uuid, setting)

        rising = [uuid for uuid, watts in limits_w.items() if watts > self._most_w(uuid)]
        refusals: Refusals = {}
        for uuids in ([uuid for uuid in limits_w if uuid not in rising], rising):
            refusals |= yield from _calls(apply, uuids)
            self._at_most_w |= {uuid: limits_w[uuid] for uuid in uuids if uuid not in refusals}
            if any(self._most_w(uuid) > limits_w[uuid] for uuid in refusals):
                over = OverBudget("the node is over its budget, as another GPU's limit could not be lowered")
                refusals = dict.fromkeys(limits_w, over) | refusals
                break
        yield refusals

    def put_back(self) -> Change:
        """Restore the limits that were found. A GPU that refuses does not keep the others from that."""
        raised = [uuid for uuid, watts in self._at_most_w.items() if watts > self._found_w.get(uuid, 0)]
        refusals: Refusals = {}
        for uuids in (raised, [uuid for uuid in self._at_most_w if uuid not in raised]):
            refusals |= yield from _calls(self._controls.restore, uuids)
        self._at_most_w = {}
        yield refusals

    def _most_w(self, uuid: str) -> float:
        return self._at_most_w.get(uuid) or self._found_w.get(uuid, math.inf)


def _calls(call: Callable[[str], Future[Any]], uuids: Iterable[str]) -> Generator[None, None, Refusals]:
    pending = PendingCalls({uuid: call(uuid) for uuid in uuids})
    while (outcomes := pending.outcomes()) is None:
        yield None
    return {uuid: error for uuid, error in outcomes.items() if isinstance(error, Exception)}
