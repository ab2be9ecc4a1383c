"""What a workload says about itself. Each run stores these descriptions in `run.json`.

Planning, the analysis, the dashboard and the report act on the description and never on a workload's name.
"""

from dataclasses import dataclass, field
from typing import Literal

from fleet.records.steps import Params

NEVER_RUN = "compiled, never run"


@dataclass(frozen=True, slots=True, kw_only=True)
class Unvalidated:
    """Cases in which a workload uses a kernel that has never run on such a GPU. Empty means all."""

    dtypes: tuple[str, ...] = ()
    capabilities: tuple[str, ...] = ()
    except_capabilities: tuple[str, ...] = ()

    def covers(self, params: Params, capability: str | None) -> bool:
        return (
            (not self.dtypes or params.get("dtype") in self.dtypes)
            and (not self.capabilities or capability in self.capabilities)
            and capability not in self.except_capabilities
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkloadInfo:
    # The method of measurement. References, simulator profiles and studies list their figures under it.
    kind: str
    # What limits the rate. "link" is NVLink, PCIe between two GPUs, or the network.
    limit: Literal["none", "compute", "memory", "pcie", "link"] = "compute"
    participants: Literal["gpu", "pair", "group"] = "gpu"
    judged: bool = True  # False: the rate is shown, and no verdict depends on it
    study: str | None = None
    listed: bool = True  # False: unless its rate is judged, only its study shows it
    full_clock: bool = False  # a healthy GPU runs it at its highest clock or at its power limit
    tests_memory: bool = False  # it writes and reads back nearly all of the GPU's memory
    tests_results: bool = False  # it is there to find wrong results, so right ones make a GPU tested
    library_bound: bool = False  # the rate depends on a library's version, which the column `kernel` names
    external: bool = False  # it runs the site's own program, whose failures and rates have rules of their own
    switches_clock: bool = False  # it switches to and from `sm_clock_mhz` instead of holding that clock
    reference_params: Params = field(default_factory=dict)  # the numbers that the reference was measured with
    unvalidated: tuple[Unvalidated, ...] = ()

    def never_run(self, params: Params, capability: str | None) -> bool:
        """Return whether the kernel has never run on such a GPU. A fault is then more likely our bug."""
        return any(case.covers(params, capability) for case in self.unvalidated)


def bus_factor(kind: str, ranks: int) -> float:
    """Return how often each rank sends a collective's size. As in nccl-tests, it makes groups comparable."""
    return (2 if kind == "allreduce" else 1) * (ranks - 1) / ranks
