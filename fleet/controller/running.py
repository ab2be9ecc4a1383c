"""`fleet run` and `fleet watch`, from the options to a stored run."""

import errno
import hashlib
import math
import os
import socket
from collections import deque
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow.compute as pc

from fleet.cluster.options import ClusterOptions
from fleet.controller.options import RunOptions
from fleet.controller.permission import require_allowed_commands, require_few_copies
from fleet.controller.session import Inventory, Session
from fleet.controller.signals import Signals
from fleet.planning.allowed_settings import allowed_plan
from fleet.planning.balance import check_budgets
from fleet.planning.loading import load_plan
from fleet.planning.next_step import PlannedStep, Planner, stages_for
from fleet.planning.outcomes import Outcome, earlier_outcomes
from fleet.planning.plan import Plan
from fleet.planning.tasks import why_not_loadable
from fleet.records.criteria import Expect, Thresholds
from fleet.records.errors import UsageError
from fleet.records.header import Header, Source
from fleet.records.inventory import NodeInfo, all_gpus
from fleet.records.live import Observer
from fleet.records.steps import Step
from fleet.store.writer import check_unused

if TYPE_CHECKING:  # it needs pandas, which is imported later, while the nodes start
    from fleet.store.reader import Run

WATCH_HZ = 10.0

_RESERVED: deque[socket.socket] = deque(maxlen=64)


def new_run_folder(name: str) -> Path:
    """Return an unused name such as `runs/quick-20260131-120000`."""
    safe = "".join(letter if letter.isalnum() else "-" for letter in name)[:40].strip("-") or "run"
    stem = f"runs/{safe}-{datetime.now():%Y%m%d-%H%M%S}"
    paths = (Path(stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(path for path in paths if _reserve(path) and not path.exists())


def _reserve(path: Path) -> bool:
    """Hold the name until this process ends, since runs that start together make their folders only later.

    A socket's name in Linux's abstract namespace is a lock that leaves no file behind.
    """
    digest = hashlib.sha256(os.fsencode(path.absolute())).hexdigest()
    try:
        _RESERVED.append(holder := socket.socket(socket.AF_UNIX))
        holder.bind(f"\0fleet-{digest}")
    except OSError as error:
        return error.errno != errno.EADDRINUSE
    return True


def run_plan(
    plan: Plan, typed: str | None, options: RunOptions, out: Path, observer: Observer | None, signals: Signals
) -> None:
    """Run the plan into `out`. `typed` is the plan's name or path as the user gave it."""
    check_unused(out)
    stored = options.stored() | ({"plan": typed} if typed else {})
    header = replace(_header(plan.name, options, plan.sample_hz), plan=plan.written, options=stored)
    _run_steps(plan, header, Session(options, out, observer, signals), [])


def resume_run(run: "Run", cluster: ClusterOptions, observer: Observer | None, signals: Signals) -> None:
    """Measure what the run is missing, into the same folder."""
    header = run.header
    if header.plan is None:
        raise UsageError(f"{run.path} was not made by a plan, so there is nothing to resume.")
    options = RunOptions(cluster, **{name: value for name, value in header.options.items() if name != "plan"})
    sampled = pc.max(run.telemetry_table(header.inventory[0].name, ["time"])["time"]).as_py()
    times = [sampled.timestamp() if sampled else 0, *(event.time or 0 for event in run.event_records)]
    session = Session(options, run.path, observer, signals, not_before=max(times))
    _run_steps(load_plan(header.plan), header, session, earlier_outcomes(run.measurements))


def watch(
    options: RunOptions,
    criteria: tuple[Expect, Thresholds],
    duration_s: float | None,
    out: Path | None,
    observer: Observer | None,
    signals: Signals,
) -> None:
    """Record telemetry only. No worker is started, so no CUDA context is opened."""
    if out:
        check_unused(out)
    expect, thresholds = criteria
    header = replace(
        _header("watch", options, WATCH_HZ), controlled=False, expect=expect, thresholds=thresholds
    )
    step = Step(id="watch", label="watch", duration_s=duration_s or math.inf)
    with Session(options, out, observer, signals).open(header) as runner:
        runner.begin(WATCH_HZ, (), with_peers=False)
        runner.run_step(PlannedStep(step=step, number=1, count=1, before_s=0, after_s=0))


def _header(name: str, options: RunOptions, sample_hz: float) -> Header:
    source: Source = "simulated" if options.simulation else "measured"
    return Header(source=source, name=name, sample_hz=sample_hz, options=options.stored(), starts=())


def _run_steps(plan: Plan, header: Header, session: Session, outcomes: list[Outcome]) -> None:
    require_allowed_commands(plan, session.options.cluster.allow_commands)
    allow, skip = session.options.cluster.allow_clock_changes, session.options.skip_clock_changes
    plan = allowed_plan(plan, allow, skip, resumed=bool(header.starts))
    workloads = [info for info in plan.workloads.values() if info.limit != "none"]

    def accept(found: Inventory) -> Inventory:
        needs_cupy = any(not info.external for info in workloads)
        inventory = found if needs_cupy else tuple(replace(node, cannot_load=None) for node in found)
        if header.starts:
            inventory = _resumed_inventory(header, inventory)
        stages_for(plan, inventory)  # raises if there are too many steps
        if session.options.simulation:
            require_few_copies(plan, inventory)
        lacks = [node.cannot_load for node in inventory if node.gpus and not node.absent]
        if lacks and all(lacks):
            raise UsageError(str(lacks[0]))
        return inventory

    check_settings = partial(check_budgets, plan) if plan.changes_settings else None
    with session.open(plan.described_in(header), accept, check_settings) as runner:
        gpus = (g for n in runner.inventory for g in n.gpus if g.selected and not why_not_loadable(n, g))
        with_peers = any(info.participants != "gpu" for info in workloads)
        runner.begin(plan.sample_hz, gpus if workloads else (), with_peers=with_peers)
        planner = Planner(plan, outcomes)
        while not runner.stopping() and (planned := planner.next_step(runner.inventory)):
            planner.add(runner.run_step(planned))
        runner.end_balance()


def _resumed_inventory(header: Header, found: Inventory) -> Inventory:
    """Select the same GPUs as the first start did. Refuse a swapped one: a folder must not mix two GPUs."""
    before = {node.name: node for node in header.inventory}
    now = {(gpu.node, gpu.index): gpu for gpu in all_gpus(found)}
    present = {node.name for node in found if not node.absent}
    for gpu in (gpu for gpu in all_gpus(header.inventory) if gpu.node in present and gpu.uuid):
        other = now.get((gpu.node, gpu.index))
        if other is None or other.uuid not in (gpu.uuid, None):
            raise UsageError(
                f"{gpu.name} was {gpu.uuid} and is now {other.uuid if other else 'gone'}, so this run "
                "cannot go on. Start a new one; `fleet report` takes several runs as one fleet."
            )
        # Another job may hold other GPUs of the node, and those of the first are then somebody else's.
        if gpu.selected and not other.selected and any(n.name == gpu.node and n.gpus_granted for n in found):
            raise UsageError(
                f"This job does not hold {gpu.name}, so this run cannot go on in it. Ask for whole nodes, "
                "or start a new run; `fleet report` takes several runs as one fleet."
            )

    def reconciled(node: NodeInfo) -> NodeInfo:
        earlier = before[node.name]
        if node.absent:
            return replace(earlier, absent=node.absent)
        known = {gpu.index: gpu for gpu in earlier.gpus}
        gpus = (
            replace(known[gpu.index], lost=gpu.lost)
            if gpu.lost and gpu.index in known
            else replace(gpu, selected=known.get(gpu.index, gpu).selected)
            for gpu in node.gpus
        )
        return replace(node, gpus=tuple(gpus), chassis=earlier.chassis or node.chassis)

    return tuple(map(reconciled, found))
