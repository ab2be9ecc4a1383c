"""Runs workloads on a simulated GPU. The node's physics does the work, which is fetched here as laps."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fleet.records.inventory import GpuInfo
from fleet.records.series import Floats
from fleet.records.simulation import Simulation
from fleet.records.steps import Task
from fleet.workers.backend import CollectiveBroken, Laps, Sharing, Summary
from fleet.workers.simulator.clock_changes import clock_changes
from fleet.workers.simulator.command import SimulatedCommand
from fleet.workers.simulator.loads import activity_of
from fleet.workers.simulator.machine import Machine, build
from fleet.workers.simulator.network import STALLED, network_share, over_network
from fleet.workers.simulator.summary import summarise
from fleet.workers.simulator.timeline import INSTANT_S
from fleet.workers.simulator.work_log import LostQuery, WorkDone, WorkQuery
from fleet.workers.workloads.catalogue import info_of

LAP_S = 0.25

NO_LAPS = Laps(*np.empty((6, 0)))

NEIGHBOUR, NEIGHBOUR_PERIOD_S = "4242 python (simulated)", 1.5

OFF_THE_BUS = "cudaErrorUnknown: the GPU has fallen off the bus (simulated)"
LAUNCH_FAILURE = "cudaErrorLaunchFailure: unspecified launch failure (simulated)"


class SimulatedExecutor:
    """Implements `backend.Executor`. `ask` calls the node's `answer`, and `wait` sleeps for a moment."""

    def __init__(
        self, simulation: Simulation, gpu: GpuInfo, ask: Callable[[object], object], wait: Callable[[], None]
    ) -> None:
        self._machine, self._ask, self._wait = build(simulation, gpu.node), ask, wait

    def prepare(self, task: Task) -> "SimulatedLoad | SimulatedCommand":
        if self._ask(LostQuery(task.uuid)):
            raise RuntimeError(OFF_THE_BUS)
        if info_of(task.workload).external:
            faults = self._machine.faults[self._machine.uuids.index(task.uuid)]
            return SimulatedCommand(task, self._wait, faults)
        return SimulatedLoad(self._machine, task, self._ask, self._wait)


class SimulatedLoad:
    def __init__(
        self, machine: Machine, task: Task, ask: Callable[[object], object], wait: Callable[[], None]
    ) -> None:
        self._machine, self._task, self._ask, self._wait = machine, task, ask, wait
        activity_of(machine.profile, task)  # raises if this GPU cannot run the task
        self._faults = machine.faults[machine.uuids.index(task.uuid)]
        self._work = self._busy_s = self._megacycles = 0.0
        self.rendezvous_id = task.group.name.encode() if task.group and task.group.rank == 0 else None

    def connect(self, rendezvous_id: bytes) -> None:
        if not self._task.group or rendezvous_id != self._task.group.name.encode():
            raise RuntimeError(f"ncclInvalidUsage: {rendezvous_id!r} is another collective's id (simulated)")
        if over_network(self._task.group) and not network_share(self._machine, self._task):
            raise CollectiveBroken(STALLED)

    def run(self, start: float, end: float, keep_running: Callable[[], bool]) -> Iterator[Laps]:
        if "crash" in self._faults:
            raise RuntimeError(LAUNCH_FAILURE)
        while "hang" in self._faults:
            self._wait()
            yield NO_LAPS
        if not self._busy_s:  # nothing is done yet, and a query would delay the other workers' start
            self._wait()
        # Equal laps that fill the window, so that they do not depend on when the worker asks.
        count = max(1.0, np.floor((end - start + INSTANT_S) / LAP_S))
        lap_s = (end - start) / count if math.isfinite(count) else LAP_S
        task, done = self._task, 0
        while done < count:
            stopping = not keep_running()  # the work up to a halt is still fetched
            work = self._ask(WorkQuery(task.step, task.attempt, task.uuid, start + done * lap_s, end))
            assert isinstance(work, WorkDone)
            reached = int(min(count, (work.until - start + INSTANT_S) // lap_s))
            if reached > done:
                yield self._laps(work, start + np.arange(done, reached + 1) * lap_s, lap_s)
                done = reached
            elif not (work.ended or stopping):
                self._wait()
                yield NO_LAPS
            if work.lost and done < count:
                raise RuntimeError(OFF_THE_BUS)
            if work.ended or stopping:
                return

    def sharing(self, uneven: bool) -> Sharing:
        shared = "neighbour" in self._faults
        return Sharing(seen=shared, processes=(NEIGHBOUR,) if shared else ())

    def warning(self) -> str | None:
        return None

    def finish(self) -> Summary:
        summary = summarise(self._machine, self._task, self._work / self._busy_s if self._busy_s else None)
        if not info_of(self._task.workload).switches_clock or not self._busy_s:
            return summary
        readings = clock_changes(self._machine, self._task, self._megacycles / self._busy_s)
        return replace(summary, readings=readings)

    def close(self) -> None:
        """A simulated GPU's memory is freed with the step's end."""

    def _laps(self, work: WorkDone, edges: Floats, lap_s: float) -> Laps:
        done, megacycles = (np.interp(edges, work.times, total) for total in work.totals.T)
        count = len(edges) - 1
        taken_s = np.diff(_taken_s(edges, self._faults.get("neighbour", 0.0)))
        self._work += done[-1] - done[0]
        self._megacycles += megacycles[-1] - megacycles[0]
        self._busy_s += count * lap_s
        return Laps(
            end=edges[1:],
            busy_s=np.full(count, lap_s),
            gap_s=np.zeros(count),
            work=np.diff(done) * (1 - taken_s / lap_s),
            clock_mhz=np.diff(megacycles) / lap_s,
            late_s=np.zeros(count),
        )


def _taken_s(times: Floats, share: float) -> Floats:
    """Return the time that a neighbour has taken up to these instants. In a burst it takes half or more."""
    periods, into_s = np.divmod(times, NEIGHBOUR_PERIOD_S)
    return periods * share * NEIGHBOUR_PERIOD_S + np.minimum(
        into_s * (1 + share) / 2, share * NEIGHBOUR_PERIOD_S
    )
