"""Several runs merged into one fleet as it is now. Each GPU counts once, with its latest results."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fleet.analysis.figures.clearing import EventHistory, event_history
from fleet.analysis.figures.collectives import with_excuses
from fleet.analysis.figures.latest import latest_trials
from fleet.analysis.figures.placement import Placement, Sighting, place_gpus
from fleet.analysis.figures.sharing import without_shared
from fleet.analysis.figures.trials import Trial, trials_of
from fleet.analysis.figures.unvalidated import (
    is_ignored,
    unvalidated_notes,
    with_proofs,
    without_kernel_faults,
)
from fleet.analysis.findings import Place
from fleet.grouping import grouped
from fleet.records.events import Event
from fleet.records.inventory import GpuInfo, NodeInfo

if TYPE_CHECKING:
    from fleet.store.reader import Run


@dataclass(frozen=True, slots=True, kw_only=True)
class TelemetrySource:
    """The run that holds a GPU's telemetry, and the GPU as that run knew it."""

    run: Run
    gpu: GpuInfo

    @property
    def logged(self) -> bool:
        """Whether the telemetry shows somebody's job rather than our loads."""
        return not self.run.header.controlled or self.run.header.source == "imported"


@dataclass(frozen=True, kw_only=True, eq=False)
class MergedRuns:
    """GPUs that were replaced appear only in `history` and in `placement`."""

    runs: tuple[Run, ...]  # those that still count for something, from the oldest
    history: tuple[Run, ...]  # all distinct runs, from the oldest
    placement: Placement
    nodes: tuple[NodeInfo, ...]
    node_runs: dict[str, Run]  # the latest that reached each node
    sources: dict[Place, TelemetrySource]  # the latest
    all_sources: tuple[tuple[Place, TelemetrySource], ...]  # of every run that counts, from the oldest
    trials: tuple[Trial, ...]  # those that may move a verdict
    all_trials: tuple[Trial, ...]  # with those of unvalidated kernels
    replaced: tuple[Trial, ...]  # those that a later run measured again
    events: dict[Place, list[Event]]  # those that no later run has cleared
    event_history: EventHistory
    notes: tuple[str, ...]

    def with_trials(self, changed: Mapping[Trial, Trial]) -> MergedRuns:
        trials, all_trials = (tuple(changed.get(t, t) for t in own) for own in (self.trials, self.all_trials))
        return replace(self, trials=trials, all_trials=all_trials)


def oldest_first(given: Iterable[Run]) -> list[Run]:
    """Return each run folder once, in the order of their latest starts."""
    distinct = {run.path.resolve(): run for run in given}.values()
    return sorted(distinct, key=lambda run: run.header.starts[-1].time)


def merge_runs(given: Sequence[Run]) -> MergedRuns:
    runs = oldest_first(given)
    placed = place_gpus(runs)
    by_run = [
        with_proofs(list(without_shared(trials_of(run.measurements, run.header, number))))
        for number, run in enumerate(runs)
    ]
    trials, replaced = latest_trials(by_run, placed)
    events = event_history(runs, by_run, placed)
    counting = sorted(_counting_sightings(runs, trials, placed), key=lambda pair: pair[1].run)
    sources = [(place, TelemetrySource(run=runs[seen.run], gpu=seen.gpu)) for place, seen in counting]
    used = {*(source.run for _, source in sources), *placed.node_runs.values(), runs[-1]}
    return MergedRuns(
        runs=tuple(run for run in runs if run in used),
        history=tuple(runs),
        placement=placed,
        nodes=placed.nodes,
        node_runs=placed.node_runs,
        sources=dict(sources),
        all_sources=tuple(sources),
        trials=with_excuses([without_kernel_faults(trial) for trial in trials if not is_ignored(trial)]),
        all_trials=tuple(trials),
        replaced=tuple(without_kernel_faults(trial) for trial in replaced if not is_ignored(trial)),
        events=events.counting,
        event_history=events,
        notes=tuple(unvalidated_notes(trials)),
    )


def _counting_sightings(
    runs: Sequence[Run], trials: Sequence[Trial], placed: Placement
) -> Iterator[tuple[Place, Sighting]]:
    """Yield for each GPU the runs whose results count, the logs since then, and its last run."""
    by_place = grouped(trials, lambda trial: trial.place)
    for place in (gpu.place for node in placed.nodes for gpu in node.gpus):
        life = placed.sightings[place]
        last = max(life, key=lambda seen: (seen.gpu.selected, seen.run)).run
        measured = {trial.run for trial in by_place.get(place, ())}
        since = max(measured, default=-1)
        for number, seen in {seen.run: seen for seen in life}.items():
            if (
                number == last
                or number in measured
                or (since < number < last and not runs[number].header.controlled)
            ):
                yield place, seen
