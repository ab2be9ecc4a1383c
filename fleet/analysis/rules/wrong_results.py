"""Wrong results: bits that changed under load, and GPUs that disagree with their peers."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from fleet.analysis.figures.trials import Trial
from fleet.analysis.findings import Action, Observation, Place, Rule, places_with
from fleet.analysis.fleet_figures import FleetFigures
from fleet.analysis.norms.peers import MIN_PEERS
from fleet.analysis.rules import actions
from fleet.analysis.rules.pairs import shared_members
from fleet.grouping import grouped
from fleet.records.inventory import NodeInfo
from fleet.records.results import first_difference
from fleet.text import counted, listed, ranges

WRONG_RESULTS = Rule(
    "wrong-results", "wrong-results", "fail", "gave wrong results in {load}: {reason}.", actions.REPLACE
)
WRONG_EVERYWHERE = Rule(
    "wrong-everywhere",
    "unknown",
    "warn",
    "failed the check of {loads} in the same way as every other GPU of its model: {reason}.",
    Action(
        "none",
        "This says nothing against the hardware. Report it to fleet's maintainers, with the run folder.",
    ),
)
CORRUPT_COPIES = Rule(
    "corrupt-copies",
    "wrong-results",
    "fail",
    "had data corrupted in copies with {partners}: {reason}.",
    actions.REPLACE,
)
CORRUPT_HOST_PATH = Rule(
    "corrupt-peer-path",
    "wrong-results",
    "fail",
    "corrupts the copies between {gpus} of its GPUs{iommu}: {reason}.",
    Action(
        "configure",
        "No GPU is to blame. Boot with iommu=pt or with the IOMMU off, and switch ACS off on the PCIe "
        "switches. Until then, set NCCL_P2P_DISABLE=1.",
    ),
)
EITHER_END = Action("retest", "Drain the node: either GPU or the link may be at fault.")
WRONG_SUMS = Rule(
    "wrong-sums",
    "wrong-results",
    "fail",
    "got wrong sums in {loads}: {reason}.",
    Action("retest", "Drain the node, and run `fleet run acceptance` to find the GPU."),
)
INCONCLUSIVE = Rule(
    "results-inconclusive",
    "unknown",
    "warn",
    "gave results in {loads} that do not agree, and a bug in the test would look the same: {reason}.",
    Action(
        "retest",
        "No GPU is blamed. Run `fleet run integrity` beside more GPUs of this model. "
        "If they all do this, report it to fleet's maintainers, with the run folder.",
    ),
    leaves_untested="results",
)
UNLIKE_PEERS = Action(
    "retest",
    "Its peers ran the same test cleanly. Keep jobs off it, run `fleet run integrity` on it again, and "
    "if it recurs, run NVIDIA's field diagnostic.",
)
ODD_CHECKSUM = Rule(
    "odd-checksum",
    "wrong-results",
    "fail",
    "disagrees with {most} peers on {load}: its checksum is {own}, theirs {usual}{first}.",
    actions.REPLACE,
)
NO_AGREEMENT = Rule(
    "checksums-differ",
    "wrong-results",
    "warn",
    "agrees with no peer on {load}, and nothing tells which of them is right.",
    Action("retest", "Run it again beside more GPUs of this model."),
)
OTHER_LIBRARY = Rule(
    "checksums-differ",
    "wrong-results",
    "warn",
    "and {more} more GPUs share a result in {load} (checksum {own}) "
    "that differs from that of {most} others ({usual}).",
    Action("configure", "Check that all nodes have the same CUDA libraries."),
)


def _wrong(trial: Trial) -> str | None:
    bad = (row for row in trial.attempts if row.trouble == "wrong-results" or row.mismatches)
    return next((row.reason or f"{row.mismatches or 'some'} wrong values" for row in bad), None)


def _alike(trials: Iterable[Trial]) -> list[list[Trial]]:
    """Group the trials that must give the same checksum."""
    own = (t for t in trials if t.gpu and t.row.primary and t.row.checksum and t.participants == "gpu")
    own = (trial for trial in own if not trial.workload.external)  # see commands.py
    return list(
        grouped(
            own, lambda t: (t.run, t.key, t.gpu and (t.gpu.model, t.gpu.memory_mib), t.row.kernel)
        ).values()
    )


def _is_inconclusive(trial: Trial) -> bool:
    return any(row.trouble == "inconclusive" for row in trial.attempts)


def _sound(alike: Iterable[Trial]) -> int:
    return sum(not (_wrong(trial) or _is_inconclusive(trial)) for trial in alike)


def wrong_alike(trials: Sequence[Trial]) -> set[Trial]:
    """Return the trials in which all peers are wrong in exactly the same way. Then our check is at fault."""
    # Another tool stores no checksum, and its counts of errors always differ.
    imported = grouped(
        (t for t in trials if t.gpu and not (t.live or t.row.ranks)), lambda t: (t.run, t.key)
    ).values()
    ours = {t for alike in imported if len(alike) >= MIN_PEERS and all(map(_wrong, alike)) for t in alike}
    return ours | {
        trial
        for alike in _alike(trials)
        if len(alike) >= MIN_PEERS
        and _wrong(alike[0])
        and len({(_wrong(t), t.row.checksum) for t in alike}) == 1
        for trial in alike
    }


def mostly_wrong(trials: Sequence[Trial]) -> Iterator[tuple[list[Trial], int]]:
    """Yield the wrong trials of each test that most peers failed, and the number of all who took it.

    GPUs do not break together, but a race in a kernel or a library strikes each in its own way.
    """
    for alike in _alike(trial for trial in trials if trial.workload.tests_results):
        wrong = [trial for trial in alike if _wrong(trial)]
        if len(wrong) > 1 and 2 * _sound(alike) < len(alike):
            yield wrong, len(alike)


def wrong_results(fleet: FleetFigures) -> Iterator[Observation]:
    """A GPU that gave a wrong result does so only at times, so no later run clears a failure."""
    latest = list(_of_trials(fleet.trials, fleet))
    yield from latest
    failed = places_with(latest, "wrong-results")
    if fleet.replaced:
        for one in _of_trials((*fleet.replaced, *fleet.trials), fleet):
            # A setting of the host is no GPU's fault, so a clean run does show that it was put right.
            if one.severity == "fail" and one.place not in failed and one.rule is not CORRUPT_HOST_PATH:
                details = [*one.details, "That was in an earlier run, and a clean run does not clear it."]
                yield replace(one, details=details)


def _of_trials(trials: Sequence[Trial], fleet: FleetFigures) -> Iterator[Observation]:
    ours = wrong_alike(trials)
    for node, own in grouped((t for t in trials if t in ours), lambda trial: trial.place[0]).items():
        yield WRONG_EVERYWHERE.at((node, None), loads=listed(t.label for t in own), reason=_wrong(own[0]))
    for doubted, count in list(mostly_wrong([trial for trial in trials if trial not in ours])):
        ours = ours.union(doubted)
        for node, own in grouped(doubted, lambda trial: trial.place[0]).items():
            gpus = ranges(trial.place[1] or 0 for trial in own)
            reason = (
                f"{len(doubted)} of {count} like GPUs gave wrong results, here GPU {gpus}: {_wrong(own[0])}"
            )
            yield INCONCLUSIVE.at((node, None), loads=own[0].label, reason=reason)
    wrong = grouped((t for t in trials if _wrong(t) and t not in ours), lambda trial: trial.participants)
    alone = grouped(wrong.get("gpu", []), lambda trial: trial.place)
    for place, (first, *others) in alone.items():
        details = [f"It did so in {counted(len(others), 'more load')} too."] if others else []
        found = WRONG_RESULTS.at(place, details=details, load=first.label, reason=_wrong(first))
        yield found.during(*first.span, *(others[-1].span if others else ()))
    by_node = grouped(wrong.get("pair", []), lambda trial: trial.place[0])
    nodes = {node.name: node for node in fleet.nodes}
    copies = [one for name, own in by_node.items() for one in _copies(own, nodes[name], fleet.places, alone)]
    yield from copies
    yield from _sums(
        wrong.get("group", []), fleet.places, {node for node, _ in (*alone, *(one.place for one in copies))}
    )
    for alike in _alike(trial for trial in trials if not (_wrong(trial) or _is_inconclusive(trial))):
        yield from (one for one in _checksums(alike) if one.place not in alone)
    for alike in _alike(trial for trial in trials if trial.workload.tests_results):
        yield from (one for one in _inconclusive(alike) if one.place not in alone)


def _inconclusive(alike: Sequence[Trial]) -> Iterator[Observation]:
    """Judge the GPUs that differed from themselves nearly always, or on many SMs, by what their peers did."""
    sound = _sound(alike)
    for trial in filter(_is_inconclusive, alike):
        reason = next(row.reason for row in trial.attempts if row.trouble == "inconclusive")
        if sound < 2 or 2 * sound <= len(alike):
            yield INCONCLUSIVE.at((trial.place[0], None), loads=trial.label, reason=reason)
        elif trial.workload.library_bound:  # the peers prove that this library repeats its bits
            yield WRONG_RESULTS.at(trial.place, load=trial.label, reason=reason).during(*trial.span)
        else:
            found = INCONCLUSIVE.at(trial.place, action=UNLIKE_PEERS, loads=trial.label, reason=reason)
            yield replace(found, checks=("results",))


def _copies(
    wrong: Sequence[Trial], node: NodeInfo, places: Mapping[str | None, Place], bad: Collection[Place]
) -> Iterator[Observation]:
    pairs = {trial: (trial.place, places.get(trial.row.peer, trial.place)) for trial in wrong}
    blamed, undecided = shared_members(pairs.values(), bad)
    chosen = [gpu for gpu in node.gpus if gpu.selected]
    linked = all(gpu.nvlinks_up for gpu in chosen) and node.family.form != "card"
    # GPUs do not break together. If no few of them explain the bad copies, the path between them does.
    if len(blamed | undecided) >= max(0.75 * len(chosen), MIN_PEERS if linked else 2):
        iommu = ", with the IOMMU translating addresses" if node.iommu_translates else ""
        evidence = {"gpus": len(blamed | undecided), "iommu": iommu, "reason": _wrong(wrong[0])}
        yield CORRUPT_HOST_PATH.at(
            (node.name, None), None, actions.NVSWITCH if linked else None, (), **evidence
        )
        return
    for place in sorted(blamed | undecided):
        own = [trial for trial, pair in pairs.items() if place in pair]
        partners = listed(f"GPU {other[1]}" for trial in own for other in pairs[trial] if other != place)
        action = None if place in blamed else EITHER_END
        yield CORRUPT_COPIES.at(
            place, action=action, partners=partners or "another GPU", reason=_wrong(own[0])
        )


def _sums(wrong: Sequence[Trial], places: Mapping[str | None, Place], bad: set[str]) -> Iterator[Observation]:
    """Every rank gets the same wrong sum, so blame the smallest collective that shows it."""
    within = (t for t in wrong if t.row.params.get("scope") == "node")
    nodes = {trial.place[0] for trial in within} - bad
    # The peer is a node's name or, on a rail, a GPU's UUID.
    ends = ((t.place[0], places.get(t.row.peer, (t.row.peer,))[0]) for t in wrong if t.row.peer)
    nodes = nodes.union(*shared_members(ends, bad | nodes))
    for node, own in grouped(wrong, lambda trial: trial.place[0]).items():
        if node in nodes or not (nodes or bad):
            yield WRONG_SUMS.at(
                (node, None), loads=listed(trial.label for trial in own), reason=_wrong(own[0])
            )


def _checksums(alike: Sequence[Trial]) -> Iterator[Observation]:
    counts = Counter(trial.row.checksum for trial in alike)
    (usual, most), *others = counts.most_common()
    # If half of the GPUs have a checksum of their own, the library varies from process to process.
    varies = 2 * list(counts.values()).count(1) >= len(alike)
    for trial in alike if others else ():
        own = trial.row.checksum
        if own != usual or most == 1:
            # Faulty chips do not make the same error, but different libraries do.
            rule = OTHER_LIBRARY if counts[own] > 1 else NO_AGREEMENT if varies else ODD_CHECKSUM
            part = first_difference(trial.row, next(t.row for t in alike if t.row.checksum == usual))
            first = f", and it differs first in {part}" if part else ""
            evidence = {"own": own, "usual": usual, "most": most, "more": counts[own] - 1, "first": first}
            yield rule.at(trial.place, None, None, (), load=trial.label, **evidence)
