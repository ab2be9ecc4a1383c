"""The Ray of a run on this machine alone. It takes a second or two to start, so a command starts it first."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from fleet.cluster.options import ClusterOptions
from fleet.cluster.ray_node import RayNode
from fleet.cluster.tokens import new_token
from fleet.planning.selection import parse_gpus
from fleet.workers import sysfs


def private_node(workers: int | None = None) -> RayNode:
    """Start a head on loopback with a token of its own. No other node has to be told when it ends."""
    return RayNode(new_token(), workers=workers, at_once=True)


@contextmanager
def started_early(options: ClusterOptions, *, simulated: bool, gpus: str | None) -> Iterator[ClusterOptions]:
    """Yield the options with a private Ray that is already starting, if the run will need one.

    The block's end waits for the node's processes, so the verdict can be worked out while they exit.
    """
    present = sysfs.gpu_files()
    if not options.ray or options.address is not None or options.slurm or not (simulated or present):
        yield options
        return
    with private_node(None if simulated else _likely_gpus(present, gpus)) as node:
        yield replace(options, node=node)


def _likely_gpus(present: int, gpus: str | None) -> int:
    """A wrong guess costs only time: Ray starts further processes when they are needed."""
    choice, visible = parse_gpus(gpus), os.environ.get("CUDA_VISIBLE_DEVICES")
    chosen = len(choice.indices) + len(choice.uuids) if choice else present
    return min(present, chosen, len(visible.split(",")) if visible else present)
