"""`fleet.run`."""

import os
import signal
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from fleet.cluster.options import ClusterOptions
from fleet.controller.child_process import run_in_child
from fleet.controller.options import RunOptions, simulation_seed
from fleet.controller.permission import require_allowed_commands
from fleet.controller.running import new_run_folder, run_plan
from fleet.controller.signals import Signals
from fleet.planning.loading import load_plan
from fleet.store.reader import Run, load_run


def run(
    plan: str | os.PathLike[str] | Mapping[str, Any],
    *,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    nodes: str | Sequence[str] | None = None,
    gpus: str | Sequence[int | str] | None = None,
    chassis: str | os.PathLike[str] | None = None,
    allow_clock_changes: bool = False,
    skip_clock_changes: bool = False,
    allow_commands: bool = False,
    simulate: str | None = None,
    seed: int | None = None,
    speed: float | None = None,
    faults: Sequence[str] = (),
    ray: bool = True,
) -> Run:
    """Run a plan, and return the stored run. The arguments are those of `fleet run`; nothing is printed.

    `plan` is a built-in name, a path, or a mapping shaped like a plan file. Bad input raises `UsageError`
    before any load. SIGINT and SIGTERM stop the loads and store the run, and then have their usual effect.
    """
    plan = plan if isinstance(plan, Mapping) else _at_home(plan)
    chassis = None if chassis is None else _at_home(chassis)
    loaded = load_plan(plan, seed)
    loaded = replace(loaded, written=to_jsonable_python(loaded.written))  # the child lacks the caller's types
    cluster = ClusterOptions(address=address, speed=speed, ray=ray, allow_clock_changes=allow_clock_changes)
    cluster = replace(cluster, allow_commands=allow_commands)
    seed, faults = simulation_seed(loaded, simulate, seed), [faults] if isinstance(faults, str) else faults
    options = RunOptions(cluster, _listed(nodes), _listed(gpus), chassis, simulate, seed, faults)
    options.skip_clock_changes = skip_clock_changes
    require_allowed_commands(loaded, allow_commands)
    folder = (new_run_folder(loaded.name) if out is None else Path(_at_home(out))).absolute()
    work = partial(run_plan, loaded, None if isinstance(plan, Mapping) else str(plan), options, folder, None)
    with Signals() as signals:
        if ray:
            run_in_child(work, signals)
        else:
            work(signals)
    if signals.received:
        signal.raise_signal(signals.received)
    return load_run(folder)


def _at_home(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """Read a leading `~` as a shell would. Any other path keeps its type: only text names a built-in plan."""
    return os.path.expanduser(path) if os.fspath(path).startswith("~") else path  # noqa: PTH111


def _listed(items: str | Sequence[int | str] | None) -> str | None:
    return items if items is None or isinstance(items, str) else ",".join(map(str, items))
