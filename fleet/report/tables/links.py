"""Figures that are more than a number for each GPU: matrices of pairs, and curves by size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fleet.analysis.grouping import grouped
from fleet.analysis.verdicts import Report
from fleet.records import architecture as names
from fleet.records.results import Measurement
from fleet.records.settings import SEARCH_MARK
from fleet.report.loads import is_mutual, label, median
from fleet.report.tables.table import Table, table
from fleet.report.text import MISSING, figure, finite, listing


@dataclass(frozen=True, slots=True)
class PeerMatrix:
    node: str
    label: str
    unit: str
    lower_is_better: bool
    values: Mapping[tuple[int, int], float | None]  # by sender and receiver; None where the copy failed

    @property
    def indices(self) -> list[int]:
        return sorted({index for pair in self.values for index in pair})


@dataclass(frozen=True, slots=True)
class Curve:
    label: str
    unit: str
    x_unit: str
    points: Mapping[float, Sequence[Measurement]]  # by x, rising


def peer_matrices(report: Report) -> list[PeerMatrix]:
    indices = {(gpu.info.node, gpu.info.uuid): gpu.info.index for gpu in report.gpus if gpu.info.uuid}
    unsearched = (row for row in report.results if SEARCH_MARK not in row.step)
    pairs = (row for row in unsearched if row.x is None and (row.node, row.peer or "") in indices)
    matrices = []
    for (node, name), rows in grouped(pairs, lambda row: (row.node, label(row))).items():
        values = {
            (row.index or 0, indices[node, row.peer or ""]): finite(row.value) if row.status == "ok" else None
            for row in rows
            if row.status in ("ok", "error")
        }
        if is_mutual(rows[0]):
            values = {(receiver, sender): value for (sender, receiver), value in values.items()} | values
        if any(value is not None for value in values.values()):
            first = next(row for row in rows if row.status == "ok")
            matrices.append(PeerMatrix(node, name, first.unit or "", first.better == "lower", values))
    return matrices


def peer_tables(matrix: PeerMatrix, per_table: int) -> list[Table]:
    def cell(pair: tuple[int, int]) -> str:
        if pair not in matrix.values:
            return MISSING
        return "ERROR" if matrix.values[pair] is None else figure(matrix.values[pair], 3)

    indices = matrix.indices
    return [
        table(
            f"{matrix.label} on {matrix.node}, {matrix.unit}",
            (
                {"from \\ to": f"GPU {sender}"}
                | {str(to): cell((sender, to)) for to in indices[n:][:per_table]}
                for sender in indices
            ),
            words=["from \\ to"],
        )
        for n in range(0, len(indices), per_table)
    ]


def curves(report: Report) -> list[Curve]:
    """Those of the memory hierarchy first, as on the page."""
    points = (
        row for row in report.results if row.status == "ok" and None not in map(finite, (row.x, row.value))
    )
    points = (row for row in points if row.x_unit != "warps")  # a pipeline has tables of its own
    models = {(gpu.info.node, gpu.info.index): gpu.info.model for gpu in report.gpus}
    mixed = models if len(set(models.values())) > 1 else {}
    found = [
        Curve(name, unit or "", x_unit or "", dict(sorted(grouped(rows, lambda row: row.x or 0.0).items())))
        for (name, unit, x_unit), rows in grouped(
            points,
            lambda row: (_curve_label(row, mixed.get((row.node, row.index or 0))), row.unit, row.x_unit),
        ).items()
    ]
    return sorted(found, key=lambda curve: (curve.unit != names.CYCLES, curve.x_unit == "SM"))


def _curve_label(row: Measurement, model: str | None) -> str:
    if row.workload == names.LATENCY:
        return f"{row.metric} by {'SM' if row.x_unit == 'SM' else 'working set'}" + (
            f" ({model})" if model else ""
        )
    return label(row)


def curve_table(curve: Curve) -> Table:
    rows = []
    for x, measured in curve.points.items():
        ordered = sorted(measured, key=lambda row: row.value or 0)
        least, most = ordered[0], ordered[-1]
        row = {"at": size(x, curve.x_unit), "median": figure(median(row.value for row in measured))}
        if least.value != most.value:
            row |= {"least": figure(least.value), "most": figure(most.value), "least on": least.node}
        rows.append(row)
    # A collective's kernel names NCCL's transport.
    kernels = {row.kernel for measured in curve.points.values() for row in measured if row.kernel}
    note = f"Measured with {listing(sorted(kernels), 3)}." if kernels else ""
    return table(f"{curve.label}, {curve.unit}", rows, words=["least on"], note=note)


def size(x: float, unit: str) -> str:
    if unit == "SM":
        return f"SM {x:g}"
    if unit not in ("B", "bytes"):
        return f"{x:g} {unit}".strip()
    power = min(max(int(x).bit_length() - 1, 0) // 10, 3)
    return f"{x / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB')[power]}"
