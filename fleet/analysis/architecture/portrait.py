"""One GPU's rows as figures, and one model's GPUs as their medians."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

from fleet.analysis.architecture.curves import levels, sm_groups
from fleet.analysis.grouping import grouped
from fleet.analysis.trials import Trial
from fleet.analysis.untried import is_set_aside
from fleet.records import architecture as names
from fleet.records.results import Measurement
from fleet.records.settings import is_changed

STATED_SIZE = "L2, as the device states it"

_DENSE = {names.SPARSE: "tensor", names.SPARSE_GEMM: "gemm"}


@dataclass(frozen=True, slots=True)
class Trait:
    workload: str
    subject: str  # "L2", "fp16 mma.sync m16n8k16"
    quantity: str  # "latency", "size"
    value: float
    unit: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Portrait:
    model: str | None
    gpus: int
    traits: tuple[Trait, ...]
    never_run: tuple[str, ...]  # the workloads among them that are compiled and have never run on this model


def sound_rows(trials: Iterable[Trial]) -> list[Measurement]:
    """Of one GPU at its default setting: the steps whose answer was right. A repeated load gives its last."""
    rows = {t.measure._replace(repeat=0): t.row for t in trials if t.setting.live}.values()
    right = {(row.step, row.attempt) for row in rows if row.primary and row.status == "ok"}
    return [r for r in rows if (r.step, r.attempt) in right and r.value and not is_changed(r.params)]


def traits(trials: Iterable[Trial]) -> list[Trait]:
    """Of one GPU."""
    rows = sound_rows(trials)
    by_workload = grouped(rows, lambda row: row.workload)
    return [
        *_hierarchy(by_workload.get(names.LATENCY, [])),
        *_bandwidths(by_workload.get(names.CACHE, [])),
        *_memory_bandwidth(by_workload.get("stream", []) if names.CACHE in by_workload else []),
        *_pipelines(by_workload.get(names.PIPELINE, [])),
        *_sparse_gains([row for row in rows if row.primary]),
    ]


def portraits(trials: Sequence[Trial]) -> tuple[Portrait, ...]:
    studied = {t.place for t in trials if t.setting.live and t.row.workload in names.ARCHITECTURE_LOADS}
    found = []
    own = (trial for trial in trials if trial.place in studied)
    for model, alike in grouped(own, lambda trial: trial.gpu.model if trial.gpu else None).items():
        gpus = grouped(alike, lambda trial: trial.place).values()
        each = grouped(
            (t for gpu in gpus for t in traits(gpu)), lambda t: (t.workload, t.subject, t.quantity)
        )
        medians = tuple(replace(same[0], value=median(t.value for t in same)) for same in each.values())
        untried = dict.fromkeys(t.row.workload for t in alike if is_set_aside(t))
        found.append(Portrait(model=model, gpus=len(gpus), traits=medians, never_run=tuple(untried)))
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
    """ "fp16 mma.sync m16n8k16", of a row of `pipeline`."""
    return f"{row.params['dtype']} {row.metric.partition(names.AFTER_INSTRUCTION)[0]}"


def _pipelines(rows: Sequence[Measurement]) -> Iterator[Trait]:
    for subject, own in grouped((row for row in rows if not row.primary), instruction_of).items():
        for unit, alike in grouped(own, lambda row: row.unit or "").items():
            quantity = "latency" if unit == names.CYCLES else "peak"
            yield Trait(names.PIPELINE, subject, quantity, max(row.value or 0 for row in alike), unit)


def _sparse_gains(rows: Sequence[Measurement]) -> Iterator[Trait]:
    """Both loads run into the power cap, at different clocks, so the gain is also given per clock."""
    loads = {(row.workload, row.schedule, *row.params.items()): row for row in rows}
    for row in (row for row in rows if row.workload in _DENSE):
        if dense := loads.get((_DENSE[row.workload], row.schedule, *row.params.items())):
            subject, gain = f"{row.workload} {row.params['dtype']}", (row.value or 0) / (dense.value or 1)
            yield Trait(row.workload, subject, "over dense", gain, "times")
            if row.clock_mhz and dense.clock_mhz:
                per_clock = gain * dense.clock_mhz / row.clock_mhz
                yield Trait(row.workload, subject, "over dense, per clock", per_clock, "times")
