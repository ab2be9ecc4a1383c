"""Which events of several runs still count. One clears once its remedy was applied and its check passed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from fleet.analysis.figures.latest import between_nodes, is_wrong
from fleet.analysis.figures.placement import Placement
from fleet.analysis.figures.trials import Trial
from fleet.analysis.findings import Place
from fleet.grouping import grouped
from fleet.hardware.xids import xid
from fleet.records.cold import is_cold_run
from fleet.records.events import Event
from fleet.records.inventory import GpuInfo, NodeInfo
from fleet.text import is_date

if TYPE_CHECKING:
    from fleet.store.reader import Run

# The check that exercises the part in which an event arises. Any other kind needs its own loads again.
_CHECK_OF = {
    **dict.fromkeys(["ecc-corrected", "ecc-uncorrected", "row-remap", "remap-pending"], "memory"),
    **dict.fromkeys(["pcie-replay", "pcie-link"], "pcie"),
    **dict.fromkeys(["nvlink-errors", "nvlink-down"], "nvlink"),
    **dict.fromkeys(["infiniband-errors", "port-flap"], "network"),
}

# Two readings of a node's boot time differ by no more than its clock was corrected in between.
SAME_BOOT_S = 60.0

Events = dict[Place, list[Event]]


@dataclass(frozen=True, slots=True)
class AsFound:
    """A GPU, or a node, as one run found it, with that run's trials on it."""

    run: int
    node: NodeInfo
    gpu: GpuInfo | None
    trials: Sequence[Trial]
    start: object  # its run's time and options, since two simulated runs may start at the same whole second


@dataclass(frozen=True, slots=True)
class EventHistory:
    counting: Events = field(default_factory=dict)
    # Those of the counting events that a later run did not clear, by what it lacked.
    waiting: dict[Literal["remedy", "check"], Events] = field(default_factory=dict)
    remedied: Events = field(default_factory=dict)  # the same event came back after these
    returned: Events = field(default_factory=dict)  # these are the ones that came back
    runs: dict[Place, set[int]] = field(default_factory=dict)  # those that hold the counting events


def event_history(runs: Sequence[Run], by_run: Sequence[Sequence[Trial]], placed: Placement) -> EventHistory:
    found, starts = EventHistory(), [(run.header.starts[-1].time, run.header.options) for run in runs]
    on_gpu = [grouped(trials, lambda trial: trial.place) for trials in by_run]
    on_node = [grouped(trials, lambda trial: trial.place[0]) for trials in by_run]
    for place, own in grouped(_placed_events(runs, placed), lambda one: one[0]).items():
        if place[1] is None:
            nodes = ((n, node) for n, run in enumerate(runs) for node in run.header.inventory)
            there = ((n, node) for n, node in nodes if node.name == place[0] and not node.absent)
            readings = [AsFound(n, node, None, on_node[n].get(node.name, ()), starts[n]) for n, node in there]
        else:
            life = placed.sightings[place]
            readings = [AsFound(*s, on_gpu[s.run].get(s.gpu.place, ()), starts[s.run]) for s in life]
        for alike in grouped(own, lambda one: (one[2].kind, one[2].kind == "xid" and one[2].value)).values():
            in_run = {n: [one[2] for one in same] for n, same in grouped(alike, lambda one: one[1]).items()}
            _follow(place, in_run, readings, found)
    return found


def _placed_events(runs: Sequence[Run], placed: Placement) -> Iterator[tuple[Place, int, Event]]:
    """Yield each event with its GPU's present place and its run. Logs that overlap give an event once."""
    seen: dict[object, int] = {}
    for number, run in enumerate(runs):
        listed = {gpu.place for node in run.header.inventory for gpu in node.gpus}
        for event in run.event_records:
            then = event.node or "", event.index
            if gpu := placed.now[number].get(then):
                place = gpu.place
            elif then in listed or then[0] not in placed.node_runs:
                continue
            elif event.kind in _CHECK_OF or placed.node_runs[then[0]] is run:
                place = then[0], None
            else:
                continue
            first = seen.setdefault((place, event.kind, event.value, event.time), number)
            if first == number or run.header.controlled or not is_date(event.time):
                yield place, number, event


def _follow(
    place: Place, in_run: dict[int, list[Event]], readings: Sequence[AsFound], found: EventHistory
) -> None:
    """Follow one kind of event on one GPU or node through the runs, and add it to `found`."""
    remedied: list[tuple[int, list[Event]]] = []  # with the run by which that was known
    for number, events in in_run.items():
        before = [event for by, earlier in remedied if by <= number for event in earlier]
        then = next((one for one in readings if one.run == number), None)
        # A copy of the run's folder has the same start, and shows nothing new.
        later = [one for one in readings if one.run > number and not (then and one.start == then.start)]
        applied = {one.run: _remedy_applied(events[0], then, one) for one in later}
        since = [one for one in later if applied[one.run] is not False]
        cleared_by = next(_passing_runs(events, then, since), None)
        known = [run for run, shown in applied.items() if shown]
        if known := known + ([] if cleared_by is None else [cleared_by + 1]):
            remedied.append((min(known), events))
        # After a second uncorrected error, the only remedy left is another GPU.
        final = before and events[0].kind == "ecc-uncorrected"
        if cleared_by is not None and not final:
            continue
        found.counting.setdefault(place, []).extend(events)
        found.runs.setdefault(place, set()).add(number)
        if before:
            found.remedied.setdefault(place, []).extend(before)
            found.returned.setdefault(place, []).extend(events)
        if later and number == max(in_run) and not final:
            lacks = found.waiting.setdefault("check" if since else "remedy", {})
            lacks.setdefault(place, []).extend(events)


def _remedy_applied(event: Event, then: AsFound | None, later: AsFound) -> bool | None:
    """Return whether a later reading shows the remedy, or None if it cannot: a reset leaves few marks."""
    gpu = later.gpu
    if gpu and (gpu.lost or gpu.recovery_action not in (None, "none")):
        return False
    if event.kind == "remap-failed":
        return bool(gpu and gpu.remap_failed is False)
    if gpu and gpu.remap_pending and _CHECK_OF.get(event.kind) == "memory":
        return False
    rebooted = _rebooted(then.node, later.node) if then else None
    if event.kind == "ecc-uncorrected" and gpu and gpu.ecc_uncorrected is not None:
        return gpu.ecc_uncorrected == 0 or bool(rebooted)  # a reset sets that count to zero
    needs_reboot = _CHECK_OF.get(event.kind) == "pcie" or (
        event.kind == "xid" and xid(int(event.value or 0)).remedy == "reboot"
    )
    return rebooted if needs_reboot else rebooted or None


def _rebooted(then: NodeInfo, later: NodeInfo) -> bool | None:
    if then.read_at is None or then.uptime_s is None or later.read_at is None or later.uptime_s is None:
        return None
    passed_s = later.read_at - then.read_at
    return passed_s - (later.uptime_s - then.uptime_s) > min(SAME_BOOT_S, passed_s / 2)


def _passing_runs(events: Sequence[Event], then: AsFound | None, later: Sequence[AsFound]) -> Iterator[int]:
    """Yield the runs by which the GPU has passed the event's check, or every load under which it arose."""
    check, steps = _CHECK_OF.get(events[0].kind), {event.step for event in events}
    struck = {
        trial.row.workload
        for trial in (then.trials if then and check != "network" else ())
        if trial.row.step in steps and trial.workload.limit != "none" and not between_nodes(trial)
    }
    passed: list[Trial] = []
    arose_cold = bool(then and is_cold_run(trial.row for trial in then.trials))
    for reading in (one for one in later if arose_cold or not is_cold_run(trial.row for trial in one.trials)):
        for own in grouped(reading.trials, lambda t: (t.row.workload, between_nodes(t))).values():
            if not any(trial.missed or is_wrong(trial) for trial in own):
                passed += [trial for trial in own if trial.timed and trial.workload.limit != "none"][:1]
        if struck:
            again = struck <= {trial.row.workload for trial in passed}
        else:  # it arose under somebody's job, or at rest
            again = check in (None, "memory") and any(
                t.workload.limit in ("compute", "memory") for t in passed
            )
        if again or any(_check_of(trial) == check for trial in passed if check):
            yield reading.run


def _check_of(trial: Trial) -> str | None:
    if trial.workload.limit == "link":
        return "network" if between_nodes(trial) else "nvlink"
    return "memory" if trial.workload.tests_memory else "pcie" if trial.workload.limit == "pcie" else None
