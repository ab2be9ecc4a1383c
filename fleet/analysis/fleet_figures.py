"""Everything that rules and studies know about a fleet."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from fleet.analysis.figures.runs import MergedRuns
from fleet.analysis.figures.trials import Trial
from fleet.analysis.findings import Observation, Place, Rule
from fleet.analysis.norms.clocks import ClockScore
from fleet.analysis.norms.scores import Score
from fleet.hardware.chassis import Chassis
from fleet.records.criteria import Expect, Thresholds
from fleet.records.inventory import GpuInfo, NodeInfo, all_gpus
from fleet.records.results import Measurement

if TYPE_CHECKING:  # `fleet doctor` uses the rules too, and must not wait for pandas
    from fleet.analysis.figures.telemetry import SensorFigures

NO_REASON = "no reason was given"

# NVLinks train, and GPUs register with the fabric, for some minutes after a boot.
STARTING_S = 300.0

Detector = Callable[["FleetFigures"], Iterable[Observation]]


@dataclass(frozen=True, kw_only=True, eq=False)
class FleetFigures(MergedRuns):
    thresholds: Thresholds
    sensors: "SensorFigures"
    scores: list[Score]  # of every rate that can be judged
    clocks: list[ClockScore]  # of the GPUs that ran somebody's job
    _found: dict[Detector, list[Observation]] = field(default_factory=dict)

    @cached_property
    def gpus(self) -> dict[Place, GpuInfo]:
        return {gpu.place: gpu for gpu in all_gpus(self.nodes)}

    @cached_property
    def places(self) -> dict[str | None, Place]:
        """The GPUs' places by UUID."""
        return {gpu.uuid: place for place, gpu in self.gpus.items() if gpu.uuid}

    @cached_property
    def afterwards(self) -> dict[str, NodeInfo]:
        """The nodes as they were read at the end of their latest runs."""
        ends = {
            run: {n.name: n for n in run.header.starts[-1].afterwards} for run in set(self.node_runs.values())
        }
        return {name: ends[run][name] for name, run in self.node_runs.items() if name in ends[run]}

    def is_inherited(self, trial: Trial) -> bool:
        """Whether it is a slot's rate between nodes, measured with a GPU that has since left that slot."""
        uuid = trial.gpu.uuid if trial.gpu else None
        return uuid is not None and self.places.get(uuid) != trial.place

    @cached_property
    def _troubles(self) -> list[tuple[Place, Measurement]]:
        return [(trial.place, row) for trial in self.trials for row in trial.attempts if row.trouble]

    def reasons_for(self, trouble: str) -> dict[Place, str]:
        """Return the places that had this trouble in an event or a result, with the first reason given."""
        found = [
            (at, event.message) for at, own in self.events.items() for event in own if event.kind == trouble
        ]
        found += [(place, row.reason or "") for place, row in self._troubles if row.trouble == trouble]
        return {place: reason.rstrip(".") or NO_REASON for place, reason in reversed(found)}

    def troubled(self, rule: Rule, trouble: str) -> Iterator[Observation]:
        """Apply a rule to each place that had this trouble, with the reason and the time."""
        for place, reason in self.reasons_for(trouble).items():
            times = (event.time for event in self.events.get(place, ()) if event.kind == trouble)
            yield rule.at(place, reason=reason).during(*times)

    def found(self, *detectors: Detector) -> list[Observation]:
        """Return what these detectors find. Each runs once, so one may ask for another's result."""
        for detect in detectors:
            if detect not in self._found:
                self._found[detect] = list(detect(self))
        return [one for detect in detectors for one in self._found[detect]]


@dataclass(frozen=True, slots=True)
class NodeState:
    """What is known about a node without any load."""

    node: NodeInfo
    chassis: Chassis | None
    expect: Expect
    run_began: float | None = None  # if the node was read after a run, the time at which it was read before

    @property
    def answering_gpus(self) -> list[GpuInfo]:
        return [gpu for gpu in self.node.gpus if not gpu.lost]

    @property
    def loadable_gpus(self) -> list[GpuInfo]:
        """The GPUs that answer and are not in MIG mode."""
        return [gpu for gpu in self.answering_gpus if not gpu.mig]

    @property
    def wanted_gpus(self) -> int | None:
        return self.expect.gpus or (self.chassis.gpus if self.chassis else None)

    @property
    def just_booted(self) -> bool:
        return self.node.uptime_s is not None and self.node.uptime_s < STARTING_S

    @property
    def readable(self) -> bool:
        return not (self.node.absent or self.node.driver_error)
