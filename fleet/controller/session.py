"""One start of a run: opens the cluster and the run folder, and closes both whatever happens in between."""

import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib import import_module, metadata
from pathlib import Path

import fleet
from fleet.analysis.checkup import checkup
from fleet.cluster.connection import open_cluster
from fleet.cluster.grants import shortfalls
from fleet.controller.clocks import RunClock
from fleet.controller.inventory import inventory_afterwards, require_driver, take_inventory
from fleet.controller.options import RunOptions
from fleet.controller.permission import require_privilege
from fleet.controller.recorder import Recorder
from fleet.controller.signals import Signals
from fleet.controller.step_runner import StepRunner
from fleet.hardware.chassis import known_chassis
from fleet.records.errors import FleetError
from fleet.records.header import Header, Start, State
from fleet.records.inventory import NodeInfo
from fleet.records.live import Observer
from fleet.store.writer import RunWriter

Inventory = tuple[NodeInfo, ...]

# The analysis takes over a second to import. These divide that into short pieces.
_ANALYSIS = ("scipy.fft", "fleet.analysis.judge", "fleet.studies.energy.sections", "fleet.studies.catalogue")


@dataclass(frozen=True, slots=True)
class Session:
    options: RunOptions
    out: Path | None  # with None, nothing is stored
    observer: Observer | None
    signals: Signals
    not_before: float = 0.0  # on a resume, the time of the last data

    @contextmanager
    def open(
        self,
        header: Header,
        accept: Callable[[Inventory], Inventory] = tuple,
        check_settings: Callable[[Inventory], None] | None = None,
    ) -> Iterator[StepRunner]:
        """`accept` may change the inventory, or raise UsageError before anything is written or loaded.

        So may `check_settings`, which a plan gives if it changes any. It sees what the GPUs support.
        """
        options, signals = self.options, self.signals
        require_driver(options)
        with open_cluster(options.cluster, options.simulation, signals.check) as cluster:
            names = [node.name for node in header.inventory] if header.starts else None
            inventory = accept(take_inventory(cluster, options, self._while_surveying, names))
            clock = RunClock(bool(options.simulation), self.not_before)
            runner = StepRunner(cluster, inventory, clock, options.cluster.pace, signals)
            if self.observer:  # a command gives its verdict in this process
                runner.idle_imports += _ANALYSIS
            if check_settings:
                require_privilege(runner)
                check_settings(runner.inventory)
            start = Start(
                time=datetime.fromtimestamp(clock.now(), UTC),
                inventory=runner.inventory,
                versions=_versions(options.cluster.ray),
                clock_offsets_s={node.name: clock.utc_offset_s(node.clock) for node in runner.monitors},
            )
            header = _with_start(header, start, options)
            writer = RunWriter(self.out, header, resume=len(header.starts) > 1) if self.out else None
            runner.recorder = recorder = Recorder(writer, self.observer)
            state: State = "failed"
            try:
                if self.observer:
                    self.observer.begin(header)
                # What the inventory alone shows is said at once, and not only in the report.
                for finding in checkup(runner.inventory, options.layout, header.expect).findings:
                    if finding.severity == "fail":
                        runner.note("note", finding.message)
                for warning in shortfalls(runner.inventory, chosen=options.gpu_choice is not None):
                    runner.note("note", warning)
                yield runner
                if stopped := "stopped by a signal" if signals.received else cluster.failure:
                    runner.note("stopped", stopped)
                state = "failed" if recorder.failure else "stopped" if stopped else "complete"
                if writer:  # it stores its header when it is closed
                    afterwards = inventory_afterwards(cluster, runner.inventory, runner.stopping)
                    starts = (*header.starts[:-1], replace(start, afterwards=afterwards))
                    writer.header = replace(writer.header, starts=starts)
            finally:
                try:
                    if writer:
                        writer.close(state)
                except OSError as error:
                    recorder.failure = error
            if failure := recorder.failure:
                cause = os.strerror(failure.errno) if failure.errno else failure  # Arrow's message is long
                go_on = "; make room, then go on with `fleet run --resume`" if header.plan else ""
                raise FleetError(
                    f"Cannot write to {self.out}: {cause}. The loads were stopped. What was written "
                    f"opens with `fleet report`{go_on}."
                )

    def _while_surveying(self) -> None:
        self.signals.check()
        import_module("pandas")  # Arrow would import it with the first data


def _with_start(header: Header, start: Start, options: RunOptions) -> Header:
    """Add the start to the header, with the layout of every chassis that its nodes name."""
    known = known_chassis() | {own.name: own for own in (*header.chassis, options.layout) if own}
    named = {node.chassis for earlier in (*header.starts, start) for node in earlier.inventory}
    chassis = tuple(layout for name, layout in known.items() if name in named)
    return replace(header, state="running", chassis=chassis, starts=(*header.starts, start))


def _versions(ray: bool) -> dict[str, str]:
    versions = {"fleet": fleet.__version__, "python": platform.python_version()}
    for package in ("ray", "cupy-cuda12x", "cupy-cuda13x") if ray else ():
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
