"""Opens the cluster that the options ask for, with this process as Ray's driver."""

import os
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, chdir, contextmanager

from fleet.cluster.addresses import reach_head
from fleet.cluster.allocation import start_on_slurm
from fleet.cluster.head import Head, import_ray
from fleet.cluster.interface import Cluster, InterruptCheck
from fleet.cluster.options import ClusterOptions
from fleet.cluster.private_node import private_node
from fleet.cluster.ray_internals import init_driver
from fleet.cluster.ray_node import START_S, UNBOUND, RayNode
from fleet.cluster.tokens import users_token
from fleet.cluster.warning import warn_of_open_ports
from fleet.records.errors import UsageError
from fleet.records.simulation import Simulation
from fleet.workers.sysfs import node_name
from fleet.workers.threads import in_thread

_SHUTDOWN_S = 3.0


@contextmanager
def open_cluster(
    options: ClusterOptions, simulation: Simulation | None, check: InterruptCheck
) -> Iterator[Cluster]:
    """All actors, and every node that was started for this run, end with the `with` block."""
    if simulation and not options.ray:
        from fleet.cluster.local import LocalCluster

        yield LocalCluster(simulation)
        return
    with ExitStack() as stack:
        if options.slurm:
            head, folder, absent, grants = start_on_slurm(options.slurm, stack, check)
            warn_of_open_ports(sorted(n.name for n in head.nodes() if UNBOUND in n.labels), has_token=True)
        elif options.address is not None:
            head, folder = _join(options.address, stack, check)
            absent = head.rejections()
        else:
            node = options.node or stack.enter_context(private_node())
            stack.callback(node.end)
            import_ray(node.token)  # while the node starts
            head, folder, absent = Head(node.wait_until_up(check), check), str(node.folder), {}
        import ray

        from fleet.cluster.ray_cluster import RayCluster
        from fleet.cluster.slurm_cluster import SlurmCluster

        # In a thread, Ray leaves the signal handlers alone, and a cluster that hangs cannot hang us.
        stack.callback(lambda: wait([in_thread(ray.shutdown)], _SHUTDOWN_S))
        with chdir("/"):  # Ray sends our directory to its workers' sys.path, and fails if that is not UTF-8
            head.call(lambda: init_driver(head.address, folder), START_S)
        cluster = (
            SlurmCluster(head, simulation, absent, grants)
            if options.slurm
            else RayCluster(head, simulation, absent, under_slurm=False)
        )
        stack.callback(cluster.closed.set)
        yield cluster


def _join(typed_address: str, stack: ExitStack, check: InterruptCheck) -> tuple[Head, str]:
    """Return the head, and the folder of a node on this machine. A driver needs one, so it may start one."""
    address, ip = reach_head(typed_address, check)
    import_ray(token := users_token())
    head = Head(address, check)
    if mismatch := head.version_mismatch():
        raise UsageError(f"This machine, {node_name()}, {mismatch}. Install the same on both.")
    if local := [node for node in head.nodes() if os.access(node.raylet_socket, os.W_OK)]:
        return head, local[0].folder
    node = stack.enter_context(RayNode(token, ip=ip, join=address, controller_only=True))
    node.wait_until_up(check)
    warn_of_open_ports([node_name()] if node.unbound else [], has_token=bool(token))
    return head, str(node.folder)
