"""Which trials of several runs still count. Only the same measurement replaces an earlier one."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from fleet.analysis.figures.placement import Placement, bus_address
from fleet.analysis.figures.trials import Trial, speed_of
from fleet.analysis.findings import Place
from fleet.analysis.norms.scores import scores
from fleet.grouping import grouped
from fleet.records.inventory import GpuInfo


def between_nodes(trial: Trial) -> bool:
    return trial.workload.limit == "link" and trial.row.params.get("scope", "node") != "node"


def is_wrong(trial: Trial) -> bool:
    return any(row.trouble == "wrong-results" or row.mismatches for row in trial.attempts)


def latest_trials(by_run: Sequence[Sequence[Trial]], placed: Placement) -> tuple[list[Trial], list[Trial]]:
    """Return the trials that count and those that were measured again, under their GPUs' present names."""
    now = dict(_at_present_places(by_run, placed))
    repeats = grouped(now.values(), lambda trial: (trial.place, trial.key, trial.row.peer)).values()
    counting = {_counting(own): own for own in repeats}
    if len(by_run) == 1:
        return list(counting), []
    homes = {gpu.uuid: gpu.place for node in placed.nodes for gpu in node.gpus if gpu.uuid}
    for trial in set(_with_other_partners([t for t in counting if t.participants != "gpu"], homes)):
        del counting[trial]
    removed = {one.removed.uuid for one in placed.replacements}
    void: set[Trial | None] = set()
    for trials, departed in zip(by_run, placed.departed, strict=True):
        void.update(now.get(t) for t in trials if t.participants == "pair" and t.row.peer in removed)
        void.update(map(now.get, _explained(trials, departed, lambda t: now.get(t) in counting)))
    return (
        [
            _with_earlier_speed(_with_floors(trial, own), own)
            for trial, own in counting.items()
            if trial not in void
        ],
        [trial for trial in now.values() if trial not in counting and trial not in void],
    )


def _at_present_places(by_run: Sequence[Sequence[Trial]], placed: Placement) -> Iterator[tuple[Trial, Trial]]:
    """A trial goes where its GPU went. But a rate between nodes is the slot's, since the cable stays."""
    slots = {(g.node, bus_address(g)): g for node in placed.nodes for g in node.gpus if g.pci_address}
    for trials, gpus, departed in zip(by_run, placed.now, placed.departed, strict=True):
        for trial in trials:
            gpu = gpus.get(trial.place)
            if trial.gpu and trial.place in departed and trial.participants == "group":
                stays = between_nodes(trial) and trial.timed and not is_wrong(trial)
                gpu = slots.get((trial.gpu.node, bus_address(trial.gpu))) if stays else None
            if gpu or not trial.gpu:
                yield trial, _moved(trial, gpu) if gpu else trial


def _moved(trial: Trial, now: GpuInfo) -> Trial:
    """Return the trial under the GPU's latest name, but with the settings that it had at the time."""
    if trial.gpu is None or trial.place == (now.node, now.index):
        return trial
    return replace(
        trial,
        gpu=replace(trial.gpu, node=now.node, index=now.index),
        attempts=tuple(replace(row, node=now.node, index=now.index) for row in trial.attempts),
    )


def _when(trial: Trial) -> tuple[datetime, int]:
    return trial.measured_in, trial.run


def _ran(trial: Trial) -> bool:
    return trial.row.status in ("ok", "error")


def _lacked_partners(trial: Trial) -> bool:
    return trial.row.status == "not-applicable" and between_nodes(trial)


def _counting(repeats: Sequence[Trial]) -> Trial:
    """Return the latest of a measurement's trials. A GPU that was busy or alone later keeps its result."""
    if len(repeats) == 1:
        return repeats[0]
    if ran := [trial for trial in repeats if _ran(trial)]:
        return max(ran, key=_when)
    first = repeats[0]
    settled = (t for t in repeats if t.row.status != "skipped" and _settles(t, first))
    return max(settled, key=_when, default=first)


def _settles(later: Trial, skipped: Trial) -> bool:
    """A node that is tested alone cannot make up for a load between nodes that it has missed."""
    return not _lacked_partners(later) or len(skipped.header.inventory) == 1


def _with_floors(trial: Trial, repeats: Sequence[Trial]) -> Trial:
    """A retest by a plan without floors must not clear a GPU that was below one."""
    if len(repeats) == 1 or trial.header.expect.floors:
        return trial
    floors = next((t.header.expect.floors for t in reversed(repeats) if t.header.expect.floors), None)
    if not floors:
        return trial
    return replace(trial, header=replace(trial.header, expect=replace(trial.header.expect, floors=floors)))


def _with_earlier_speed(trial: Trial, repeats: Sequence[Trial]) -> Trial:
    earlier = (
        [one for one in repeats if one.run < trial.run and _ran(one)] if trial.participants == "group" else []
    )
    return replace(trial, earlier_speed=speed_of(max(earlier, key=_when).row)) if earlier else trial


def _load(trial: Trial) -> Hashable:
    return trial.key._replace(repeat=0)


def _with_other_partners(links: Sequence[Trial], homes: dict[str, Place]) -> Iterator[Trial]:
    """Yield the trials of pairs and groups that a later run has replaced, though with other partners.

    A GPU is judged by its best partner, so an old rate that stayed would hide a new fault.
    """
    by_load = grouped(links, lambda trial: (trial.place, _load(trial)))
    for (place, _), own in by_load.items():
        tried = [trial for trial in own if trial.row.status != "skipped"]
        last = max(tried, key=lambda trial: (_ran(trial), _when(trial)), default=None)
        if last is None:
            continue
        for trial in (trial for trial in own if trial.run != last.run):
            if not _ran(trial):
                skipped_before = trial.run < last.run and _settles(last, trial)
                outdated = skipped_before or (_ran(last) and (trial.row.peer is None or not trial.missed))
            elif trial.participants == "pair":
                outdated = homes.get(trial.row.peer or "", place)[0] != place[0]
            else:
                outdated = False  # `by_member` weighs it against later groups, and needs all ranks
            if outdated:
                yield trial
    # The copies that a moved GPU received in its old node go once it was measured in its new one.
    for trial in links:
        home = homes.get(trial.row.peer or "") if trial.participants == "pair" else None
        if home and home[0] != trial.place[0]:
            at_new_place = by_load.get((home, _load(trial)), ())
            if any(other.run > trial.run and _ran(other) for other in at_new_place):
                yield trial


def _explained(
    trials: Sequence[Trial], departed: Collection[Place], counts: Callable[[Trial], bool]
) -> Iterator[Trial]:
    """Yield a run's collectives that were spoilt by a GPU or link which has since been replaced or retested.

    Without that cause beside them, they would blame the network or the other ranks.
    """
    groups = [trial for trial in trials if trial.participants == "group"]
    if not groups:
        return
    changed = {node for node, _ in departed}
    within = [trial for trial in groups if not between_nodes(trial)]
    gone = [t for t in trials if not between_nodes(t) and (t.place in departed or not counts(t))]
    # Every rank gets a wrong sum, so a GPU that left takes it along only if it was wrong by itself.
    culprits = {t.place[0] for t in gone if t.place in departed and t.participants != "group" and is_wrong(t)}
    wrong = culprits | {t.place[0] for t in gone if is_wrong(t) and t.place not in departed}
    broken = {trial.place[0] for trial in gone if trial.row.status == "error"}
    remeasured = changed | {trial.place[0] for trial in within if not counts(trial)}
    slow = _slow_nodes(within, remeasured)
    # A node that was slow with its partners has slowed the collective over all nodes too.
    pairs = [trial for trial in groups if between_nodes(trial) and trial.row.peer]
    again = {trial.place[0] for trial in groups if between_nodes(trial) and not counts(trial)}
    slowed_all = slow | _slow_nodes(pairs, again)
    for trial in groups:
        if not between_nodes(trial):
            if trial.place[0] in (culprits if is_wrong(trial) else changed):
                yield trial
        elif trial.row.status in ("ok", "error"):
            slowing = slow if trial.row.peer else slowed_all
            causes = wrong if is_wrong(trial) else broken if trial.missed else slowing
            if causes and (trial.row.peer is None or causes & {trial.place[0], trial.row.peer}):
                yield trial


def _slow_nodes(trials: Sequence[Trial], among: set[str]) -> set[str]:
    scored = scores(trials, trials[0].header.thresholds) if trials and among else ()
    return among & {score.trial.place[0] for score in scored if score.first and score.first.severity}
