"""One GPU's case for a warranty claim: its identity, the evidence, how to reproduce it, and its history."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from fleet.analysis.figures.loads import loads_of
from fleet.analysis.figures.trials import trials_of
from fleet.analysis.findings import Place
from fleet.analysis.norms.scores import peer_rates, scores
from fleet.analysis.suspects import suspects
from fleet.analysis.verdicts import GpuVerdict, Report, Verdict
from fleet.records.errors import UsageError
from fleet.records.events import Event
from fleet.records.header import Header
from fleet.records.inventory import GpuInfo, NodeInfo, all_gpus
from fleet.records.results import Measurement
from fleet.report.drain import shell_word
from fleet.store.reader import Run
from fleet.text import listed, ranges

# These causes may show only when the GPU is compared with its peers.
_BY_COMPARISON = {"silicon", "memory", "cooling", "stuck-clock", "pcie", "wrong-results", "unknown"}

Fact = tuple[str, str]  # its name, and the load that it belongs to or ""


@dataclass(frozen=True, slots=True)
class CaseReading:
    load: str
    row: Measurement
    peers: float | None  # what is normal among the run's GPUs of this model

    @property
    def to_peers(self) -> float | None:
        return self.row.value / self.peers - 1 if self.peers and self.row.value is not None else None


@dataclass(frozen=True, slots=True)
class GpuInRun:
    """The GPU as one run found it."""

    run: Run
    node: NodeInfo
    gpu: GpuInfo
    readings: tuple[CaseReading, ...]
    events: tuple[Event, ...]
    changes: Mapping[Fact, str]  # the facts that changed since the runs before, each with its description


@dataclass(frozen=True, slots=True)
class GpuCase:
    report: Report  # of this GPU alone
    history: tuple[GpuInRun, ...]  # the oldest first
    command: str

    @property
    def gpu(self) -> GpuVerdict:
        return self.report.gpus[0]


def started_s(run: Run) -> float:
    return max((start.time.timestamp() for start in run.header.starts), default=0.0)


def find_gpu(report: Report, runs: Sequence[Run], typed: str) -> str | Place:
    """Return the UUID of the GPU that `--gpu` names, or its place if its source recorded no UUID.

    This accepts NODE:INDEX, a serial number, or any unambiguous start of a UUID with or without "GPU-".
    """
    stored = [gpu for run in runs for gpu in all_gpus(run.header.inventory)]
    node, _, index = typed.strip().rpartition(":")
    on_node = [gpu.info for gpu in report.gpus if gpu.info.node == node]
    if on_node and index.isdecimal() and len(index) < 10:
        if not (gpu := next((gpu for gpu in on_node if gpu.index == int(index)), None)):
            indices = ranges(gpu.index for gpu in on_node)
            raise UsageError(f"--gpu {typed!r}: {node} has no GPU {index}. Its GPUs are {indices}.")
        # A GPU that is lost gives no UUID, but an earlier run may have read it there.
        earlier = (one.uuid for one in reversed(stored) if gpu.lost and one.place == gpu.place and one.uuid)
        return gpu.uuid or next(earlier, None) or gpu.place
    wanted = _bare(typed)
    matches = (
        [gpu for gpu in stored if gpu.uuid and _bare(gpu.uuid) == wanted]
        or [gpu for gpu in stored if gpu.serial and _bare(gpu.serial) == wanted]
        or [gpu for gpu in stored if wanted and _bare(gpu.uuid or "").startswith(wanted)]
    )
    found = {gpu.uuid or gpu.place: gpu for gpu in matches}
    if len(found) == 1:
        return next(iter(found))
    if not found and node:
        nodes = listed(node.info.name for node in report.nodes if node.info.gpus)
        raise UsageError(f"--gpu {typed!r} is not the NODE:INDEX of a GPU. The nodes are {nodes}.")
    if not found:
        example = f", such as {report.gpus[0].info.node}:{report.gpus[0].info.index}" if report.gpus else ""
        raise UsageError(
            f"No GPU's UUID starts with {typed!r}, and no GPU has that serial number. "
            f"--gpu also takes NODE:INDEX{example}."
        )
    now = {gpu.info.uuid or gpu.info.place: gpu.info for gpu in report.gpus}
    choices = listed(shell_word("{}:{}".format(*now.get(key, gpu).place)) for key, gpu in found.items())
    if all(_bare(gpu.serial or "") == wanted for gpu in found.values()):  # the two GPUs of a GB200 board
        raise UsageError(
            f"{len(found)} GPUs share the serial number {typed!r}: {choices}. Give --gpu one of these."
        )
    raise UsageError(f"--gpu {typed!r} fits several GPUs: {choices}. Give one of these, or more of the UUID.")


def build_case(report: Report, runs: Sequence[Run], which: str | Place) -> GpuCase:
    """`which` is the GPU's UUID, or the place of one that has none."""
    history: list[GpuInRun] = []
    known: dict[Fact, object] = {}  # each fact's latest value, since a log or a watch records only a few
    for run in sorted(runs, key=started_s):
        for node in run.header.inventory:
            for gpu in (gpu for gpu in node.gpus if _key(gpu) == which):
                events = tuple(event for event in run.event_records if _key(event) == which)
                readings = tuple(_readings(run, gpu))
                facts = _facts(node, gpu, readings)
                history.append(GpuInRun(run, node, gpu, readings, events, _changes(known, facts)))
                known |= facts
    if not history:
        raise UsageError("--gpu: this GPU has no UUID to follow it by. Give only the run that holds it.")
    last = history[-1].gpu
    verdict = next((gpu for gpu in report.gpus if _key(gpu.info) == which), None)
    if verdict is None:  # a later run found it lost, and so could not read its UUID
        verdict = replace(next(gpu for gpu in report.gpus if gpu.info.name == last.name), info=last)
    alone = _alone(report, verdict)
    return GpuCase(alone, tuple(history), _command(history, alone))


def _key(one: GpuInfo | Event | Measurement) -> object:
    return one.uuid or (one.node, one.index)


def _bare(uuid: str) -> str:
    return uuid.strip().lower().removeprefix("gpu-")


def _alone(report: Report, gpu: GpuVerdict) -> Report:
    results = tuple(row for row in report.results if (row.node, row.index) == (gpu.info.node, gpu.info.index))
    complete = gpu.verdict != "untested" and all(row.status != "skipped" for row in results)
    verdict: Verdict = "incomplete" if gpu.verdict == "untested" else gpu.verdict
    return replace(
        report,
        verdict=verdict if complete or verdict == "fail" else "incomplete",
        complete=complete,
        nodes=tuple(node for node in report.nodes if node.info.name == gpu.info.node),
        gpus=(gpu,),
        removed=frozenset(),
        results=results,
        variation=(),
        peer_rates=tuple(rate for rate in report.peer_rates if rate.place == gpu.info.place),
        stragglers=tuple(one for one in report.stragglers if one.info.place == gpu.info.place),
    )


def _readings(run: Run, gpu: GpuInfo) -> Iterator[CaseReading]:
    trials = trials_of(run.measurements, run.header)
    rates = peer_rates(scores(trials, run.header.thresholds))
    models = {other.place: other.model for other in all_gpus(run.header.inventory)}
    # A load in which this GPU gave no rate still has the normal rate of its peers.
    normal = {rate.load: rate.normal for rate in rates if models.get(rate.place) == gpu.model}
    normal |= {rate.load: rate.normal for rate in rates if rate.place == gpu.place}
    for load in loads_of((trial.row for trial in trials), all_gpus(run.header.inventory)):
        yield from (
            CaseReading(load.label, row, normal.get(load.label))
            for row in load.rows
            if _key(row) == _key(gpu)
        )


def _facts(node: NodeInfo, gpu: GpuInfo, readings: Sequence[CaseReading]) -> dict[Fact, object]:
    own: dict[str, object] = {"node": node.name, "slot": gpu.slot, "driver": node.driver, "VBIOS": gpu.vbios}
    own["power limit"] = gpu.power_limit_w and f"{gpu.power_limit_w:.0f} W"
    facts = {(name, ""): value for name, value in own.items()}
    facts |= {("kernel", reading.load): reading.row.kernel for reading in readings}
    return {fact: value for fact, value in facts.items() if value is not None}


def _changes(old: Mapping[Fact, object], new: Mapping[Fact, object]) -> dict[Fact, str]:
    changed = (fact for fact in new if fact in old and old[fact] != new[fact])
    return {fact: f"{' of '.join(filter(None, fact))}: {old[fact]} -> {new[fact]}" for fact in changed}


def _shows_trouble(seen: GpuInRun, report: Report) -> bool:
    """Whether a result of this run that still counts is wrong or low."""
    counting = {(row.step, row.start) for row in report.results}
    return any(
        one.row.status != "ok" or (one.to_peers or 0) <= -seen.run.header.thresholds.warn
        for one in seen.readings
        if (one.row.step, one.row.start) in counting
    )


def _command(history: Sequence[GpuInRun], report: Report) -> str:
    """Return a command for the plan that showed the trouble, or for `quick` if the GPU was only watched."""
    gpu, loaded = report.gpus[0], [seen for seen in reversed(history) if seen.run.header.controlled]
    header = max(loaded, key=lambda seen: _shows_trouble(seen, report)).run.header if loaded else None
    words = ["fleet", "run", _plan(header), "--nodes", history[-1].node.name]
    if not _needs_peers(report, header):
        words += ["--gpus", gpu.info.uuid or str(gpu.info.index)]
    if header and any(workload.external for workload in header.workloads.values()):
        words.append("--allow-commands")
    options = (header or history[-1].run.header).options
    if options.get("simulate"):
        words += ["--simulate", options["simulate"], "--seed", str(options.get("seed") or 0)]
        words += [word for fault in options.get("faults") or () for word in ("--fault", fault)]
    return " ".join(shell_word(str(word)) for word in words)


def _needs_peers(report: Report, header: Header | None) -> bool:
    """Whether the command must load other GPUs too: the other end of a link, or the peers to compare with."""
    causes = {finding.cause for finding in report.gpus[0].findings if finding.severity != "info"}
    if causes & {"nvlink", "network"}:
        return True
    if header is None or header.source == "imported" or not causes & _BY_COMPARISON:
        return False
    failed = any(row.status == "error" for row in report.results)
    return not failed and not suspects(report.results, header)


def _plan(header: Header | None) -> str:
    if header is None or header.source == "imported":
        return "quick"
    typed = header.options.get("plan")
    return typed if isinstance(typed, str) else header.name
