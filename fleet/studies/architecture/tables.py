"""The memory hierarchy, the pipelines, sparsity and decompression of each model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleet.analysis.verdicts import Report
from fleet.documents import document_of
from fleet.grouping import grouped, median_of
from fleet.records import architecture as names
from fleet.records.results import Measurement
from fleet.records.workloads import NEVER_RUN
from fleet.sections import Block, Row, Section, table
from fleet.studies.architecture.summary import DENSE_KINDS, ModelSummary, Trait, instruction_of, summaries
from fleet.studies.curves import curve_plots
from fleet.studies.study import Study
from fleet.text import counted, figure

# The title, the workloads and the note of each table of traits.
_TRAIT_TABLES = (
    (
        "Memory hierarchy",
        (names.LATENCY, names.CACHE, "stream"),
        "Sizes are read from the latency curve. If the L2 has two partitions, its size here is that of one, "
        "and the SMs form two groups by their distance from it.",
    ),
    (
        "Instructions",
        (names.PIPELINE,),
        "Latency is that of an instruction that waits for the one before. The peak is the best rate of all "
        "numbers of warps and of instructions in flight.",
    ),
    (
        "Precisions",
        DENSE_KINDS,
        "tensor is the tensor cores alone, and gemm a whole product through cuBLASLt. FP4 is block-scaled.",
    ),
    ("2:4 sparsity", (names.SPARSE, names.SPARSE_GEMM), "Operations on the zeros are counted too."),
)


def _sections(report: Report, page: bool) -> Iterator[Section]:
    models = {gpu.info.place: gpu.info.model for gpu in report.gpus}
    own = (row for row in report.results if report.workloads[row.workload].study == "architecture")
    studied = [replace(row, workload=report.workloads[row.workload].kind) for row in own]
    wrong = {(row.node, row.index, row.step) for row in studied if row.status != "ok"}
    correct = (row for row in studied if (row.node, row.index, row.step) not in wrong)
    by_model = grouped(correct, lambda row: models.get((row.node, row.index)))

    def curve_name(row: Measurement) -> str:
        model = f" ({models.get((row.node, row.index))})" if len(by_model) > 1 else ""
        return f"{row.metric} by {'SM' if row.x_unit == 'SM' else 'working set'}{model}"

    latencies = sorted(
        (row for row in studied if page and row.workload == names.LATENCY), key=lambda row: row.x_unit == "SM"
    )
    blocks: list[Block] = [*curve_plots(latencies, curve_name, folded=True)]
    for summary in report.studies["architecture"]:
        blocks += _tables(summary, by_model.get(summary.model, []), page, report.source == "simulated")
    yield Section("architecture", "Architecture", blocks)


def _tables(summary: ModelSummary, rows: list[Measurement], page: bool, simulated: bool) -> Iterator[Block]:
    parts = [(title, kinds, note, _traits(summary, kinds)) for title, kinds, note in _TRAIT_TABLES]
    if page:
        parts.append((f"Instructions by warps, {names.PER_CLOCK}", (names.PIPELINE,), "", _by_warps(rows)))
    parts.append(("Decompression", (names.DECOMPRESS,), "", _decompression(rows)))
    remarks = [summary.model or "unknown model"]
    remarks += [f"median of {counted(summary.gpus, 'GPU')}"] if summary.gpus > 1 else []
    remarks += ["SIMULATED by a rough model"] if simulated else []
    for title, kinds, note, lines in parts:
        if lines:
            about = "; ".join([*remarks, NEVER_RUN] if set(kinds) & set(summary.never_run) else remarks)
            yield table(f"{title} ({about})", lines, ["", "format", "data", "done by"], note)


def _traits(summary: ModelSummary, workloads: Sequence[str]) -> list[Row]:
    own = (trait for trait in summary.traits if trait.workload in workloads)
    by_subject = grouped(own, lambda trait: trait.subject)
    return [{"": subject} | dict(map(_cell, traits)) for subject, traits in by_subject.items()]


def _cell(trait: Trait) -> tuple[str, str]:
    if trait.unit == "SMs":
        return "SMs", f"{trait.value:g}"
    return f"{trait.quantity}, {trait.unit}".removesuffix(", times"), figure(trait.value, 3)


def _typical(rows: Sequence[Measurement]) -> str:
    return figure(median_of(row.value for row in rows), 3)


def _by_warps(rows: Sequence[Measurement]) -> list[Row]:
    points = (row for row in rows if row.workload == names.PIPELINE and row.x)
    lines = grouped(points, lambda r: (instruction_of(r), r.metric.partition(names.AFTER_INSTRUCTION)[2]))
    by_warps = {name: grouped(own, lambda row: counted(row.x or 0, "warp")) for name, own in lines.items()}
    return [
        {"": ", ".join(name)} | {warps: _typical(own) for warps, own in cells.items()}
        for name, cells in by_warps.items()
    ]


def _decompression(rows: Sequence[Measurement]) -> list[Row]:
    def case(row: Measurement) -> tuple[str, str, int, str]:
        params = row.params
        return str(params["format"]), str(params["data"]), int(params["chunk_kib"]), row.kernel or ""

    cases = grouped((row for row in rows if row.workload == names.DECOMPRESS), case)
    return [
        {
            "format": name,
            "data": data,
            "chunk, KiB": chunk_kib,
            "ratio": _typical([row for row in own if row.metric == names.RATIO]),
            "output, GB/s": _typical([row for row in own if row.primary]),
            "done by": kernel.rpartition(" on ")[2],
        }
        for (name, data, chunk_kib, kernel), own in sorted(cases.items())
    ]


_TRAIT = document_of("Trait", Trait, "workload subject quantity unit", value=int | float)
_SUMMARY = document_of("Architecture", ModelSummary, "model gpus never_run", traits=list[_TRAIT])  # type: ignore[valid-type]

ARCHITECTURE = Study(name="architecture", analyse=summaries, document=list[_SUMMARY], sections=_sections)  # type: ignore[valid-type]
