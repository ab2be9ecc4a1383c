"""Copies between pinned host memory and the GPU."""

from fleet.records.steps import Task
from fleet.records.workloads import WorkloadInfo
from fleet.workers.backend import NotApplicable
from fleet.workers.cuda.job import Device, Job
from fleet.workers.cuda.memory import MIB
from fleet.workers.workloads.copies import ROUTE_BYTES, Copies, Route
from fleet.workers.workloads.patterns import source
from fleet.workers.workloads.spec import Choice, Demand, Workload

_PIECE_BYTES = 64 * MIB  # 1.2 ms on PCIe 5, and still only 0.3 s on a link that has fallen to one slow lane


def _build(device: Device, task: Task) -> Job:
    if device.shares_host_memory:
        raise NotApplicable("this GPU shares the host's memory, with no PCIe link between them")
    direction, routes = task.params["direction"], []
    if direction != "d2h":
        host = device.pin_kept(ROUTE_BYTES, 0)
        routes.append(Route(host, device.allocate(ROUTE_BYTES), "the copy to the GPU"))
    if direction != "h2d":
        host = device.pin_kept(ROUTE_BYTES, len(routes))
        routes.append(Route(device.allocate(ROUTE_BYTES), host, "the copy to the host"))
    return Copies(device, routes, _PIECE_BYTES)


PCIE = Workload(
    name="pcie",
    summary="copies from and to pinned memory on the GPU's own NUMA node",
    parameters=(Choice("direction", ("h2d", "d2h", "both")),),
    info=WorkloadInfo(kind="pcie", limit="pcie"),
    metric="bandwidth",
    unit=lambda params: "GB/s",
    demand=lambda params: Demand("pcie", str(params["direction"])),
    sources=lambda capability, params: [source("random")],
    build=_build,
)
