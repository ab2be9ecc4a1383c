"""Decide which GPUs of run A are compared with which GPUs of run B."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleet.analysis.figures.trials import trials_of
from fleet.analysis.figures.unvalidated import unvalidated_notes
from fleet.analysis.verdicts import Report
from fleet.grouping import grouped, median_of
from fleet.records.cold import is_cold_run
from fleet.records.settings import is_changed
from fleet.store.reader import Run
from fleet.studies.catalogue import analyse
from fleet.studies.compare.changes import changes
from fleet.studies.compare.document import Basis, ComparedRun, ComparisonDocument, Match
from fleet.studies.compare.figures import ComparedGpu, gpus_of
from fleet.studies.compare.loads import load_ratios
from fleet.studies.compare.moves import Pair, moves
from fleet.studies.compare.servers import study_figures
from fleet.studies.gemm.convergence import convergences
from fleet.text import listed

# A longer load makes a GPU warmer, and at the power limit slower. Lengths this far apart get a note.
LENGTH_RATIO = 3.0

COLD_AND_WARM = "Only one of the runs is of cold loads. A cold chip is faster, so no rates are compared."

GpuSets = tuple[Basis, Sequence[ComparedGpu], Sequence[ComparedGpu]]


def compare(a: Run, b: Run) -> ComparisonDocument:
    """Compare run B with run A: by UUID where the GPUs are the same, and by model otherwise."""
    report_a, report_b = analyse(a), analyse(b)
    gpus_a, gpus_b = gpus_of(a, report_a), gpus_of(b, report_b)
    by_uuid = {gpu.info.uuid: gpu for gpu in gpus_a if gpu.info.uuid}
    pairs = [(by_uuid.pop(uuid), gpu) for gpu in gpus_b if (uuid := gpu.info.uuid) in by_uuid]
    sets = list(_sets_to_compare(pairs, gpus_a, gpus_b))
    return ComparisonDocument(
        source=min(a.header.source, b.header.source, key=["simulated", "imported", "measured"].index),
        a=_compared_run(a, report_a),
        b=_compared_run(b, report_b),
        matches=tuple(_match(*one, report_a, report_b) for one in sets),
        moves=moves(pairs, gpus_a, gpus_b),
        gemm=convergences(report_a.studies["gemm"], report_b.studies["gemm"]),
        notes=(
            *_gaps("A", a, gpus_a, sets),
            *_gaps("B", b, gpus_b, sets),
            *_lengths(gpus_a, gpus_b),
            *[COLD_AND_WARM] * (is_cold_run(a.measurements) != is_cold_run(b.measurements)),
            *(f"In A: {note}" for note in unvalidated_notes(trials_of(a.measurements, a.header))),
            *(f"In B: {note}" for note in unvalidated_notes(trials_of(b.measurements, b.header))),
        ),
    )


def _model(gpu: ComparedGpu) -> str | None:
    return gpu.info.model


def _sets_to_compare(
    pairs: Sequence[Pair], a: Sequence[ComparedGpu], b: Sequence[ComparedGpu]
) -> Iterator[GpuSets]:
    for alike in grouped(pairs, lambda pair: _model(pair[1])).values():
        yield "uuid", [before for before, _ in alike], [after for _, after in alike]
    taken = {gpu for pair in pairs for gpu in pair}
    left_a, left_b = (grouped((gpu for gpu in gpus if gpu not in taken), _model) for gpus in (a, b))
    yield from (("model", gpus, left_b[model]) for model, gpus in left_a.items() if model in left_b)
    all_a, all_b = grouped(a, _model), grouped(b, _model)
    only_a = [gpus for model, gpus in left_a.items() if model not in all_b]
    only_b = [gpus for model, gpus in left_b.items() if model not in all_a]
    if only_a or only_b:
        for older, newer in itertools.product(only_a or all_a.values(), only_b or all_b.values()):
            yield "generation", older, newer


def _match(basis: Basis, a: Sequence[ComparedGpu], b: Sequence[ComparedGpu], *reports: Report) -> Match:
    study_a, study_b = (report.studies["dgx_study"] for report in reports)
    figures = study_figures(study_a, study_b, _model(a[0]), _model(b[0]))
    if figures and basis == "generation":
        a, b = _without_staircases(a), _without_staircases(b)
    return Match(
        basis=basis,
        model_a=_model(a[0]),
        model_b=_model(b[0]),
        gpus_a=len(a),
        gpus_b=len(b),
        loads=load_ratios(a, b, same=basis == "uuid"),
        changes=changes(a, b, basis),
        dgx_study=figures,
    )


def _without_staircases(gpus: Sequence[ComparedGpu]) -> list[ComparedGpu]:
    """Two generations have few clocks in common, so their best clocks are compared instead of every step."""
    return [
        replace(
            gpu,
            figures={m: f for m, f in gpu.figures.items() if not (m.repeat or is_changed(dict(m.params)))},
        )
        for gpu in gpus
    ]


def _compared_run(run: Run, report: Report) -> ComparedRun:
    header = run.header
    # An import's start is when it was read, not when it was measured.
    time = header.starts[0].time if header.starts and header.source != "imported" else None
    return ComparedRun(
        path=str(run.path), plan=header.name, source=header.source, time=time, verdict=report.verdict
    )


def _gaps(name: str, run: Run, gpus: Sequence[ComparedGpu], sets: Sequence[GpuSets]) -> Iterator[str]:
    if not run.complete:
        yield f"{name} did not reach the end of its plan."
    has_rates = any(figure.applies for gpu in gpus for figure in gpu.figures.values())
    if not has_rates and all(run.header.workload(row.workload).study != "gemm" for row in run.measurements):
        yield f"{name} holds no rates to compare."
    matched = {gpu for _, a, b in sets for gpu in (*a, *b)}
    if alone := [gpu.info.name for gpu in gpus if gpu not in matched]:
        yield f"Only in {name}, and not compared: {listed(alone)}."


def _lengths(a: Sequence[ComparedGpu], b: Sequence[ComparedGpu]) -> Iterator[str]:
    different = []
    for measure, figure in {m: f for gpu in a for m, f in gpu.figures.items() if f.length_s}.items():
        first, second = (
            median_of(g.figures[measure].length_s for g in gpus if measure in g.figures) for gpus in (a, b)
        )
        if first and second and max(first / second, second / first) >= LENGTH_RATIO:
            different.append(f"{figure.label} ({first:.0f} s and {second:.0f} s)")
    if different:
        yield f"A longer load runs warmer and can be slower. These differ in length: {listed(different)}."
