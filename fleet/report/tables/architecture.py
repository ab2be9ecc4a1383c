"""The memory hierarchy, the pipelines, sparsity and decompression of each model."""

from collections.abc import Iterator, Sequence

from fleet.analysis.architecture.portrait import Portrait, instruction_of
from fleet.analysis.grouping import grouped
from fleet.analysis.verdicts import Report
from fleet.records import architecture as names
from fleet.records.results import Measurement
from fleet.report.loads import median
from fleet.report.tables.table import Table, table
from fleet.report.text import count, figure

Cells = dict[str, str]

_NOTES = {
    "Memory hierarchy": (
        "Sizes are read off the curve. Where the L2 has two partitions, the first knee is one of them, and "
        "the SMs fall into two groups by their way to it."
    ),
    "Instructions": "Latency is of a dependent instruction. The peak is of the best warps and depth.",
    "2:4 sparsity": "Operations are counted as if the zeros were multiplied too.",
}


def architecture_tables(report: Report, whole: bool) -> list[Table]:
    """With `whole`, also every instruction's rate by warps and instructions in flight."""
    models = {(gpu.info.node, gpu.info.index): gpu.info.model for gpu in report.gpus}
    studied = [row for row in report.results if row.workload in (names.PIPELINE, names.DECOMPRESS)]
    wrong = {(row.node, row.index, row.step) for row in studied if row.status != "ok"}
    right = (row for row in studied if (row.node, row.index, row.step) not in wrong)
    by_model = grouped(right, lambda row: models.get((row.node, row.index or 0)))
    tables = []
    for portrait in report.architecture:
        for title, workloads, rows in _parts(portrait, by_model.get(portrait.model, []), whole):
            marks = [f"{portrait.model or 'unknown model'}"]
            marks += [f"median of {count(portrait.gpus, 'GPU')}"] if portrait.gpus > 1 else []
            marks += ["SIMULATED by a rough model"] if report.source == "simulated" else []
            marks += [names.NEVER_RUN] if set(workloads) & set(portrait.never_run) else []
            if rows:
                heading, words = f"{title} ({'; '.join(marks)})", ("", "format", "data", "done by")
                tables.append(table(heading, rows, words=words, note=_NOTES.get(title, "")))
    return tables


def _parts(
    portrait: Portrait, rows: Sequence[Measurement], whole: bool
) -> Iterator[tuple[str, tuple[str, ...], list[Cells]]]:
    for title, workloads in (
        ("Memory hierarchy", (names.LATENCY, names.CACHE, "stream")),
        ("Instructions", (names.PIPELINE,)),
        ("2:4 sparsity", (names.SPARSE, names.SPARSE_GEMM)),
    ):
        yield title, workloads, _traits(portrait, workloads)
    if whole:
        yield f"Instructions by warps, {names.PER_CLOCK}", (names.PIPELINE,), _by_warps(rows)
    yield "Decompression", (names.DECOMPRESS,), _decompression(rows)


def _traits(portrait: Portrait, workloads: Sequence[str]) -> list[Cells]:
    lines = []
    own = (trait for trait in portrait.traits if trait.workload in workloads)
    for subject, traits in grouped(own, lambda trait: trait.subject).items():
        line = {"": subject}
        for trait in traits:
            if trait.unit == "SMs":
                line["SMs"] = f"{trait.value:g}"
            else:
                line[f"{trait.quantity}, {trait.unit}".removesuffix(", times")] = figure(trait.value, 3)
        lines.append(line)
    return lines


def _typical(rows: Sequence[Measurement]) -> str:
    return figure(median(row.value for row in rows), 3)


def _by_warps(rows: Sequence[Measurement]) -> list[Cells]:
    points = (row for row in rows if row.workload == names.PIPELINE and row.x)
    lines = grouped(points, lambda r: (instruction_of(r), r.metric.partition(names.AFTER_INSTRUCTION)[2]))
    return [
        {"": ", ".join(name)}
        | {
            count(warps, "warp"): _typical(alike)
            for warps, alike in grouped(own, lambda r: int(r.x or 0)).items()
        }
        for name, own in lines.items()
    ]


def _decompression(rows: Sequence[Measurement]) -> list[Cells]:
    cases = grouped(
        (row for row in rows if row.workload == names.DECOMPRESS),
        lambda row: (
            row.params["format"],
            row.params["data"],
            int(row.params["chunk_kib"]),
            row.kernel or "",
        ),
    )
    return [
        {
            "format": str(name),
            "data": str(data),
            "chunk, KiB": str(chunk_kib),
            "ratio": _typical([row for row in own if row.metric == names.RATIO]),
            "output, GB/s": _typical([row for row in own if row.primary]),
            "done by": kernel.rpartition(" on ")[2],
        }
        for (name, data, chunk_kib, kernel), own in sorted(cases.items(), key=lambda case: case[0])
    ]
