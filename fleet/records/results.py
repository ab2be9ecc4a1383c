"""One row of `results.parquet`."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from fleet.records.steps import Link, Params, Task

Status = Literal["ok", "not-applicable", "skipped", "error"]

Trouble = Literal[
    "wrong-results",  # the rate is kept, but the computed answer was wrong
    "inconclusive",  # its results disagree in a way that a bug in the kernel or the library would explain too
    "hang",
    "crash",  # a CUDA error, an exception or the worker's death
    "lost",  # the GPU stopped answering
    "overheat",  # the monitor ended the load at the slowdown temperature
    "no-memory",  # an allocation failed
    "busy",
    "node-lost",
    "stopped",  # a signal or the end of the lease
    "peer",  # another rank of the collective failed
    "command-failed",  # the site's own program did not start, exited with an error or ran out of time
]

IN_USE = "somebody else is using the GPU"
STARVED = "the host was too busy to keep the GPU at work"

# A measurement that lost more than this share of its time to other processes or to the host does not count.
DISTURBED_SHARE = 0.02


@dataclass(frozen=True, slots=True, kw_only=True)
class Measurement:
    """A figure, or the reason why there is none. Each GPU has one `primary` row per step and attempt."""

    step: str
    attempt: int = 1
    node: str
    index: int | None  # None only for an imported figure of a whole node
    uuid: str | None = None
    workload: str
    params: Params = field(default_factory=dict)
    schedule: str | None = None
    metric: str
    primary: bool = True
    peer: str | None = None  # the other GPU's UUID, or the other node's name
    x: float | None = None
    x_unit: str | None = None
    status: Status = "ok"
    trouble: Trouble | None = None
    reason: str | None = None
    value: float | None = None  # a rate is the sustained one, after the warm-up
    unit: str | None = None
    better: Literal["higher", "lower"] | None = "higher"  # None: shown, never judged
    best: float | None = None
    share_of_peak: float | None = None  # of the limit at the GPU's highest clock, or of the pin rate
    share_per_clock: float | None = None  # of the limit at `clock_mhz`
    clock_mhz: float | None = None  # cycles over time, counted on the device
    longest_gap_s: float | None = None  # between two launches of one window
    # The shares of the time that went to other processes, and in which the GPU waited for the host.
    shared_share: float | None = None  # None: it was not watched, as in format 1
    starved_share: float | None = None
    hidden_sharing: str | None = None  # "MPS" or "a vGPU", under which others may use the GPU unseen
    mismatches: int | None = None  # None: nothing was compared
    checksum: str | None = None  # of the first answer; equal on all healthy GPUs of one model
    checksum_parts: str | None = None  # JSON: the checksum of each tensor or class of instruction, in order
    kernel: str | None = None  # what ran: "wgmma sm_90a 3fa9c1d2"
    output: str | None = None  # the last lines that the site's own program printed
    gpu_used: bool | None = None  # whether the sensors showed that program on the GPU; None: no readings
    # Only for a collective. Format 1 has none of these.
    group: str | None = None  # the same for all of its ranks
    ranks: int | None = None
    link: Link | None = None  # what joins its nodes, or the ports of a rail
    port: str | None = None  # of a rail
    alone: bool | None = None  # so few pairs ran beside it that they could not slow it
    gpu_direct: bool | None = None  # whether the adapter reached the GPU's memory directly
    waited: bool | None = None  # of a rank that failed: it was sound itself, and waited for the others
    # Only for `tiled-gemm`.
    share_of_cublas: float | None = None
    warp_tile: str | None = None  # "64x256"; this and `stages` are also set where the plan said auto
    stages: int | None = None
    shared_memory_bytes: int | None = None  # of a block
    registers: int | None = None  # of a thread, at the launch
    spill_bytes: int | None = None  # a thread's local memory
    occupancy: float | None = None  # the share of the GPU's thread slots that the kernel can fill
    # The monitor's readings while the load was on. All but the energy leave the warm-up out.
    nvml_clock_mhz: float | None = None
    power_w: float | None = None
    max_power_w: float | None = None
    power_limit_w: float | None = None
    energy_j: float | None = None
    per_watt: float | None = None
    temp_c: float | None = None
    max_temp_c: float | None = None
    power_capped_share: float | None = None  # of the samples, 0 to 1
    thermal_throttled_share: float | None = None
    hardware_slowdown_share: float | None = None
    pcie_gen: int | None = None
    pcie_width: int | None = None
    # Only in a phase that sets clocks or power limits. If a setting did not hold, `reason` says why.
    setting_held: bool | None = None
    peer_power_w: float | None = None
    start: float | None = None  # seconds on the node's own clock, which the controller converts to Unix time
    end: float | None = None
    start_delay_s: float | None = None  # how long after the start signal the worker woke, in real time

    @property
    def starved(self) -> bool:
        """Whether it lost more time to the host than to other processes."""
        return (self.starved_share or 0) > (self.shared_share or 0)

    @classmethod
    def of(cls, task: Task, **figures: Any) -> "Measurement":
        figures.setdefault("peer", task.partner)
        if group := task.group:
            figures |= {"group": group.name, "ranks": group.size, "link": group.link}
            figures |= {"port": group.route.port, "alone": group.alone}
        return cls(
            step=task.step,
            attempt=task.attempt,
            node=task.node,
            index=task.index,
            uuid=task.uuid,
            workload=task.workload,
            params=task.params,
            schedule=task.schedule,
            **figures,
        )


def join_checksums(parts: Mapping[str, str]) -> tuple[str, str]:
    """Return the columns `checksum` and `checksum_parts`."""
    text = json.dumps(parts, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16], text


def first_difference(one: Measurement, other: Measurement) -> str | None:
    """Return the name of the first part in which the two checksums differ, if they have parts."""
    own, theirs = (json.loads(row.checksum_parts or "{}") for row in (one, other))
    return next((name for name, checksum in own.items() if theirs.get(name, checksum) != checksum), None)
