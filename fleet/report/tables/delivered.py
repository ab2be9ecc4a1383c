"""What each GPU delivered: rate, clock, share of the peak, power, energy and rate per watt."""

from collections.abc import Sequence
from dataclasses import replace

from fleet.analysis.figures.loads import LoadResults
from fleet.analysis.verdicts import Report
from fleet.grouping import grouped
from fleet.records.results import Measurement
from fleet.sections import Row, Table, table
from fleet.text import MISSING, counted, figure, fixed, percent, places

GPUS_IN_A_LINE = 8


def legend(loads: Sequence[LoadResults]) -> str:
    """Explain the columns, unless the figures were imported from a tool that measures in its own way."""
    if all(row.best is None for load in loads for row in load.rows):
        return ""
    return (
        "Sustained is the rate after the warm-up, and best is that of the fastest lap. MHz is counted on the "
        "device. Per W is in GFLOP/s or GOP/s, or else in the rate's unit."
    )


def _figures(row: Measurement) -> dict[str, str]:
    scale = 1000 if row.unit in ("TFLOP/s", "TOP/s") else 1
    judged = row.better is not None
    return {
        "best": figure(row.best) if judged else MISSING,
        "MHz": fixed(row.clock_mhz),
        "of peak": percent(row.share_of_peak),
        "W": MISSING if row.unit == "W" else fixed(row.power_w),
        "kJ": figure(row.energy_j and row.energy_j / 1000, 3),
        "per W": figure(row.per_watt and row.per_watt * scale, 3) if judged else MISSING,
    }


def each_gpu(load: LoadResults, with_model: bool, with_node: bool = True) -> Table:
    rows = (
        {"GPU": places([(row.node, row.index)], 1) if with_node else fixed(row.index)}
        | {"sustained": figure(row.value)}
        | _figures(row)
        | {"max °C": fixed(row.max_temp_c), "": mark(row)}
        for row in load.rows
    )
    title = ", ".join(filter(None, [load.label, load.unit, load.model if with_model else None]))
    return table(title, rows, words=["GPU", ""])


def each_load(loads: Sequence[LoadResults]) -> list[Table]:
    """Return a table for each model, with a line for each load. Several GPUs give their medians."""
    tables = []
    for model, own in grouped(loads, lambda load: load.model).items():
        gpus = max(len(load.rows) for load in own)
        rows = []
        for load in own:
            typical = load.typical
            rate = {"load": load.label, "sustained": figure(typical.value), "unit": load.unit}
            rows.append(rate | _figures(typical) | {"": mark(typical) if gpus == 1 else ""})
        place = places([(own[0].rows[0].node, own[0].rows[0].index)], 1)
        title = f"Median of {counted(gpus, 'GPU')}" if gpus > 1 else place
        tables.append(table(f"{title}, {model}" if model else title, rows, words=["load", "unit", ""]))
    return tables


def side_by_side(loads: Sequence[LoadResults], per_table: int) -> list[Table]:
    """List every GPU's sustained rate, with a line for each load and a column for each GPU."""
    cells = [(load.label, row) for load in loads for row in load.rows]
    tables = []
    for node, own in grouped(cells, lambda cell: cell[1].node).items():
        indices = list(dict.fromkeys(sorted((row.index for _, row in own), key=lambda index: index or 0)))
        for first in range(0, len(indices), per_table):
            heads = {i: "node" if i is None else f"GPU {i}" for i in indices[first : first + per_table]}
            rows = [
                {"load": name}
                | dict.fromkeys(heads.values(), MISSING)
                | {heads[row.index]: mark(row) or figure(row.value) for _, row in line if row.index in heads}
                for name, line in grouped(own, lambda cell: cell[0]).items()
            ]
            tables.append(table(f"Sustained rates on {node}", rows, words=["load"]))
    return tables


def in_brief(report: Report) -> Table:
    """Return one table with a line for each load: of one GPU, of each GPU of a small node, or their range."""
    loads = report.loads
    gpus = {(row.node, row.index) for load in loads for row in load.rows}
    mixed = len({load.model for load in loads}) > 1
    if len(gpus) == 1:
        return replace(each_load(loads)[0], title="What the GPU delivered")
    indices = sorted(index for _, index in gpus if index is not None)
    one_by_one = len(report.nodes) == 1 and len(indices) == len(gpus) <= GPUS_IN_A_LINE
    rows: list[Row] = []
    for load in loads:
        row = {
            "load": f"{load.label} on {load.model}" if mixed and load.model else load.label,
            "unit": load.unit,
        }
        if one_by_one:
            rates = {one.index: mark(one) or figure(one.value) for one in load.rows}
            rows.append(row | {f"GPU {index}": rates.get(index, MISSING) for index in indices})
            continue
        sign = -1 if load.rows[0].better == "lower" else 1
        worst = min(load.rows, key=lambda one: (one.status == "ok", sign * (one.value or 0)))
        row |= {"median": figure(load.typical.value), "of peak": percent(load.typical.share_of_peak)}
        if load.judged or mark(worst):
            row |= {"worst": mark(worst) or figure(worst.value), "on": places([(worst.node, worst.index)])}
        rows.append(row)
    return table(f"What {'each GPU' if one_by_one else 'the GPUs'} delivered", rows, ["load", "unit", "on"])


def slowest(report: Report) -> Table:
    models = {gpu.info.place: gpu.info.model for gpu in report.gpus}
    by_load = grouped(report.peer_rates, lambda rate: (rate.load, models.get(rate.place))).values()
    rows = (
        {
            "load": worst.load,
            "GPU": places([worst.place]),
            "sustained": figure(worst.row.value),
            "unit": worst.row.unit or "",
            "to peers": fixed(worst.ratio - 1, "+.1%"),
        }
        for worst in (min(rates, key=lambda rate: rate.ratio) for rates in by_load)
    )
    return table("The slowest GPU under each load", rows, words=["load", "GPU", "unit"])


def mark(row: Measurement) -> str:
    if row.status == "ok":
        return ""
    return {"wrong-results": "WRONG", "busy": "BUSY"}.get(row.trouble or "", "ERROR")
