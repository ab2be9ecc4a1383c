"""Each GPU's traits, such as a cache's size, and their medians for each model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import median

from fleet.analysis.figures.trials import Trial
from fleet.analysis.fleet_figures import FleetFigures
from fleet.grouping import grouped
from fleet.records import architecture as names
from fleet.records.results import Measurement
from fleet.records.settings import is_changed
from fleet.studies.architecture.levels import levels, sm_groups

STATED_SIZE = "L2, as the device states it"

_DENSE = {names.SPARSE: "tensor", names.SPARSE_GEMM: "gemm"}
DENSE_KINDS = tuple(_DENSE.values())


@dataclass(frozen=True, slots=True)
class Trait:
    workload: str
    subject: str  # "L2", "fp16 mma.sync m16n8k16"
    quantity: str  # "latency", "size"
    value: float
    unit: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelSummary:
    model: str | None
    gpus: int
    traits: tuple[Trait, ...]
    never_run: tuple[str, ...]  # the workloads whose kernels had never run on this model before


def traits(trials: Iterable[Trial]) -> list[Trait]:
    """Return one GPU's traits from its correct steps at default settings. Of repeats, the last counts."""
    rows = _correct_rows(trials)
    by_kind = grouped(rows, lambda row: row.workload)
    return [
        *_hierarchy(by_kind.get(names.LATENCY, [])),
        *_bandwidths(by_kind.get(names.CACHE, [])),
        *_memory_bandwidth(by_kind.get("stream", []) if names.CACHE in by_kind else []),
        *_pipelines(by_kind.get(names.PIPELINE, [])),
        *_sparse_gains([row for row in rows if row.primary]),
    ]


def _correct_rows(trials: Iterable[Trial]) -> list[Measurement]:
    latest = {trial.key._replace(repeat=0): trial for trial in trials if trial.live}.values()
    correct = {(t.row.step, t.row.attempt) for t in latest if t.row.primary and t.row.status == "ok"}
    return [
        replace(t.row, workload=t.workload.kind)
        for t in latest
        if (t.row.step, t.row.attempt) in correct and t.row.value and not is_changed(t.row.params)
    ]


def summaries(fleet: FleetFigures) -> tuple[ModelSummary, ...]:
    studied = {trial.place for trial in fleet.all_trials if trial.is_of_study("architecture")}
    found = []
    own = (trial for trial in fleet.all_trials if trial.place in studied)
    for model, alike in grouped(own, lambda trial: trial.gpu.model if trial.gpu else None).items():
        gpus = grouped(alike, lambda trial: trial.place).values()
        every = (trait for gpu in gpus for trait in (*traits(gpu), *_precisions(_correct_rows(gpu))))
        by_name = grouped(every, lambda trait: (trait.workload, trait.subject, trait.quantity))
        medians = tuple(replace(same[0], value=median(t.value for t in same)) for same in by_name.values())
        never_run = dict.fromkeys(
            trial.workload.kind for trial in alike if trial.never_run and trial.row.status in ("ok", "error")
        )
        found.append(ModelSummary(model=model, gpus=len(gpus), traits=medians, never_run=tuple(never_run)))
    return tuple(found)


def _hierarchy(rows: Sequence[Measurement]) -> Iterator[Trait]:
    by_metric = grouped(rows, lambda row: row.metric)

    def points(metric: str) -> dict[float, float]:
        return {row.x or 0: row.value or 0 for row in by_metric.get(metric, ())}

    def latency(subject: str, cycles: float) -> Trait:
        return Trait(names.LATENCY, subject, "latency", cycles, names.CYCLES)

    yield from (latency("shared memory", cycles) for cycles in points(names.SHARED_LATENCY).values())
    for stated in points(names.STATED_L2).values():
        for level in levels(points(names.BY_SIZE), stated):
            yield latency(level.name, level.cycles)
            if level.size_bytes:
                yield Trait(names.LATENCY, level.name, "size", level.size_bytes / 2**20, "MiB")
        yield Trait(names.LATENCY, STATED_SIZE, "size", stated / 2**20, "MiB")
    if loads := points(names.L2_BY_SM).values():
        yield latency("L2 from the nearest SM", min(loads))
        yield latency("L2 from the farthest SM", max(loads))
    atomics = {int(sm): cycles for sm, cycles in points(names.ATOMIC_BY_SM).items()}
    for number, group in enumerate(sm_groups(atomics), 1):
        subject = f"one L2 partition from SM group {number}"
        yield latency(subject, median(atomics[sm] for sm in group))
        yield Trait(names.LATENCY, subject, "SMs", len(group), "SMs")


def _bandwidths(rows: Sequence[Measurement]) -> Iterator[Trait]:
    subjects = {"shared": "shared memory", "l1": "L1", "l2": "L2", "tmem": "tensor memory"}
    for row in rows:
        quantity = "bandwidth" if row.primary else "latency"
        yield Trait(names.CACHE, subjects[str(row.params["level"])], quantity, row.value or 0, row.unit or "")


def _memory_bandwidth(rows: Sequence[Measurement]) -> Iterator[Trait]:
    for row in [row for row in rows if row.primary and row.params["op"] == "copy"][-1:]:
        yield Trait(row.workload, "memory", "bandwidth", row.value or 0, row.unit or "")


def instruction_of(row: Measurement) -> str:
    """Return "fp16 mma.sync m16n8k16" for a row of `pipeline`."""
    return f"{row.params['dtype']} {row.metric.partition(names.AFTER_INSTRUCTION)[0]}"


def _pipelines(rows: Sequence[Measurement]) -> Iterator[Trait]:
    for subject, own in grouped((row for row in rows if not row.primary), instruction_of).items():
        for unit, alike in grouped(own, lambda row: row.unit or "").items():
            quantity = "latency" if unit == names.CYCLES else "peak"
            yield Trait(names.PIPELINE, subject, quantity, max(row.value or 0 for row in alike), unit)


def _precisions(rows: Sequence[Measurement]) -> Iterator[Trait]:
    """Yield the dense rate in FP16 and in each narrower type, and what that type gains over FP16."""
    plain = (row for row in rows if row.primary and row.params.keys() == {"dtype"})
    loads = {(row.workload, row.params["dtype"]): row for row in plain if row.schedule == "together"}
    for kind, dtype in product(DENSE_KINDS, ("fp16", "fp8", *names.NARROW)):
        if not (row := loads.get((kind, dtype))):
            continue
        subject, rate = f"{kind} {dtype}", row.value or 0
        yield Trait(kind, subject, "rate", rate, row.unit or "")
        if (base := loads.get((kind, "fp16"))) and base.value:
            yield Trait(kind, subject, "over FP16", rate / base.value, "times")
        if row.per_watt:
            yield Trait(kind, subject, "efficiency", row.per_watt, f"{row.unit} per W")


def _sparse_gains(rows: Sequence[Measurement]) -> Iterator[Trait]:
    """Yield sparse over dense rates, also per clock, since the power limit gives the two different clocks."""
    loads = {(row.workload, row.schedule, *row.params.items()): row for row in rows}
    for row in (row for row in rows if row.workload in _DENSE):
        if dense := loads.get((_DENSE[row.workload], row.schedule, *row.params.items())):
            subject, gain = f"{row.workload} {row.params['dtype']}", (row.value or 0) / (dense.value or 1)
            yield Trait(row.workload, subject, "over dense", gain, "times")
            if row.clock_mhz and dense.clock_mhz:
                per_clock = gain * dense.clock_mhz / row.clock_mhz
                yield Trait(row.workload, subject, "over dense, per clock", per_clock, "times")
