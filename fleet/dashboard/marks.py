"""The marks that the live view puts on GPUs and nodes. A mark is an observation, not a verdict."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, partial

from fleet.hardware.xids import xid
from fleet.records.events import Event
from fleet.records.inventory import GpuInfo, NodeInfo
from fleet.records.results import Measurement
from fleet.records.schemas import RESET_REQUIRED
from fleet.records.throttle import HARDWARE, THERMAL, Throttle


class MarkLevel(IntEnum):
    """A higher level is worse."""

    NONE = 0
    NOTICE = 1
    SLOW = 2
    THROTTLED = 3
    ERROR = 4
    LOST = 5


@dataclass(frozen=True, slots=True, order=True)
class StatusMark:
    level: MarkLevel
    symbol: str  # tells the levels apart without colour
    text: str

    def __str__(self) -> str:
        return f"{self.symbol} {self.text}"


_error = partial(StatusMark, MarkLevel.ERROR, "!")
_notice = partial(StatusMark, MarkLevel.NOTICE, "*")
_lost = partial(StatusMark, MarkLevel.LOST, "✕")
_throttled = partial(StatusMark, MarkLevel.THROTTLED, "▲")

LOST = _lost("lost")
NODE_LOST = _lost("node lost")
SILENT = StatusMark(MarkLevel.ERROR, "?", "no data")
NEEDS_RESET, UNREADABLE = _error("needs a reset"), _error("driver error")
BUSY = StatusMark(MarkLevel.NOTICE, "◆", "busy")
MIG = StatusMark(MarkLevel.NOTICE, "◫", "MIG")
UNSELECTED = StatusMark(MarkLevel.NONE, "○", "not selected")

# The keys are an event's `kind` or a result's `trouble`, which use the same words.
_TROUBLES = {
    "lost": LOST,
    "node-lost": NODE_LOST,
    "hang": StatusMark(MarkLevel.ERROR, "‖", "hung"),
    "crash": _error("crashed"),
    "command-failed": _error("command failed"),
    "overheat": _error("overheated"),
    "wrong-results": _error("wrong results"),
    "inconclusive": _error("results disagree"),
    "no-memory": _error("out of memory"),
    "driver": UNREADABLE,
    "ecc-uncorrected": _error("ECC uncorrected"),
    "remap-failed": _error("remap failed"),
    "remap-pending": _error("remap pending"),
    "nvlink-down": _error("NVLink down"),
    "nvlink-errors": _error("NVLink errors"),
    "pcie-link": _error("PCIe link"),
    "infiniband-errors": _error("InfiniBand errors"),
    "port-flap": _error("port went down"),
    # The hardware corrected these by itself.
    "ecc-corrected": _notice("ECC corrected"),
    "row-remap": _notice("row remapped"),
    "pcie-replay": _notice("PCIe replays"),
    "busy": BUSY,
}

# Normal reasons for a lower clock. The first that applies is shown.
_ORDINARY_REASONS = {
    Throttle.POWER_CAP: "power cap",
    Throttle.CLOCK_SETTING: "clock set",
    Throttle.SYNC_BOOST: "sync boost",
    Throttle.DISPLAY_CLOCK: "display clock",
    Throttle.IDLE: "idle",
}


def of_event(event: Event) -> StatusMark | None:
    if event.kind == "xid":
        if event.value is None:
            return _error("XID")
        return (_notice if xid(int(event.value)).group == "harmless" else _error)(f"XID {event.value:.0f}")
    return _TROUBLES.get(event.kind)


def of_result(result: Measurement) -> StatusMark | None:
    return _TROUBLES.get(result.trouble or "")


def of_gpu(gpu: GpuInfo) -> Iterator[StatusMark]:
    states = (
        (gpu.lost, LOST),
        (gpu.recovery_action not in (None, "none"), NEEDS_RESET),
        (gpu.remap_failed, _TROUBLES["remap-failed"]),
        (gpu.remap_pending, _TROUBLES["remap-pending"]),
        (gpu.selected and gpu.busy, BUSY),
        (gpu.mig, MIG),
        (not gpu.selected, UNSELECTED),
    )
    return (mark for holds, mark in states if holds)


def of_node(node: NodeInfo, expected_gpus: int | None) -> Iterator[StatusMark]:
    if node.absent:
        yield _lost(f"absent: {node.absent}")
    elif node.driver_error:
        yield _lost(f"driver: {node.driver_error}")
    elif expected_gpus and len(node.gpus) < expected_gpus:
        # If all of them are on the PCI bus, the job was only given a part of the node.
        mark = _notice if (node.gpus_on_bus or 0) >= expected_gpus else _error
        yield mark(f"{len(node.gpus)} of {expected_gpus} GPUs")


@cache
def of_throttling(reasons: int) -> StatusMark | None:
    if reasons & THERMAL.value:
        return _throttled("thermal limit")
    if reasons & HARDWARE.value:
        return _throttled("power brake" if reasons & Throttle.POWER_BRAKE else "hw slowdown")
    return None


def of_nvml_error(error: float) -> StatusMark:
    return NEEDS_RESET if error == RESET_REQUIRED else UNREADABLE


def of_shortfall(share: float) -> StatusMark:
    return StatusMark(MarkLevel.SLOW, "▼", f"{share:.0%} slower")


def ordinary_reason(reasons: int) -> str:
    return next((name for bit, name in _ORDINARY_REASONS.items() if reasons & bit.value), "")
