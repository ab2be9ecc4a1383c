"""Keeps track of which GPUs have a load worker."""

from collections.abc import Collection, Iterable
from concurrent.futures import Future

from fleet.cluster.interface import Cluster
from fleet.records.inventory import NodeInfo
from fleet.records.steps import NcclRoute, Task
from fleet.workers.workloads.catalogue import WORKLOADS


class WorkerPool:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.with_peers = False  # whether a worker sees its node's other GPUs too
        self._nodes: dict[str, str] = {}  # by UUID
        self._starting: dict[str, Future[None]] = {}
        self._changed: set[str] = set()  # the GPUs whose last load left a lasting change in its process
        self._with_context: set[str] = set()  # the GPUs whose workers have run one of our loads
        self._routes: dict[str, NcclRoute] = {}  # by UUID, the route with which NCCL started in its process

    def start(self, uuids: Collection[str | None], nodes: Iterable[NodeInfo]) -> None:
        """Start a worker for each of these GPUs that has none."""
        for node in nodes:
            chosen = {gpu.uuid: gpu for gpu in node.gpus if gpu.selected and gpu.uuid}
            peers = [u for u, g in chosen.items() if self.with_peers and not (g.lost or g.busy or g.mig)]
            if wanted := [uuid for uuid in chosen if uuid in uuids and uuid not in self._nodes]:
                gpus = {chosen[uuid]: [peer for peer in peers if peer != uuid] for uuid in wanted}
                self._starting[node.name] = self._cluster.start_workers(node.name, gpus)
                self._nodes |= dict.fromkeys(wanted, node.name)

    def start_for(self, tasks: Collection[Task], nodes: Iterable[NodeInfo]) -> None:
        """Give each load a worker. A worker is replaced where an earlier load has changed its process."""
        lasting = {task.uuid for task in tasks if WORKLOADS[task.workload].needs_own_process}
        self.kill(self._changed - lasting)
        self._changed = lasting
        routes = {task.uuid: task.group.route for task in tasks if task.group}
        self.kill(uuid for uuid, route in routes.items() if self._routes.get(uuid, route) != route)
        self._routes |= routes
        # The site's program gets the whole GPU. A worker may hold a CUDA context on its peers' GPUs too.
        if any(WORKLOADS[task.workload].info.external for task in tasks):
            self.kill(self._with_context)
            self._with_context.clear()
        self._with_context |= {task.uuid for task in tasks if WORKLOADS[task.workload].build}
        self.start({task.uuid for task in tasks if WORKLOADS[task.workload].needs_worker}, nodes)

    def started_on(self, nodes: Collection[str]) -> bool:
        """Return whether these nodes' monitors know of all their workers."""
        return all(call.done() for node, call in self._starting.items() if node in nodes)

    def kill(self, uuids: Iterable[str]) -> None:
        for uuid in uuids:
            self._routes.pop(uuid, None)
            if node := self._nodes.pop(uuid, None):
                self._cluster.kill_worker(node, uuid)
