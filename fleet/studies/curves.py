"""A figure against a size or a position, such as a collective's bandwidth by message size."""

from collections.abc import Callable, Iterable
from statistics import median

from fleet.grouping import grouped
from fleet.records.results import Measurement
from fleet.sections import LIST_ROWS, Plot, table
from fleet.text import figure, finite, listed, plain


def curve_plots(
    results: Iterable[Measurement], name: Callable[[Measurement], str], folded: bool = False
) -> list[Plot]:
    """Return a plot for each curve, with the median and the range over the GPUs at each point."""
    points = (row for row in results if row.status == "ok" and None not in map(finite, (row.x, row.value)))
    curves = grouped(points, lambda row: (name(row), row.unit, row.x_unit))
    return [_plot(f"{title}, {unit or ''}", rows, folded) for (title, unit, _), rows in curves.items()]


def _plot(title: str, rows: list[Measurement], folded: bool) -> Plot:
    by_x = grouped(sorted(rows, key=lambda row: (row.x or 0, row.value or 0)), lambda row: row.x or 0.0)
    lines, points = [], []
    for x, own in by_x.items():
        at, values = plain(_size(x, own[0].x_unit or "")), [row.value or 0 for row in own]
        spread = {"least": figure(values[0]), "most": figure(values[-1]), "least on": own[0].node}
        lines.append({"at": at, "median": figure(median(values))} | (spread if len(set(values)) > 1 else {}))
        points.append({"at": at, "least": values[0], "median": median(values), "most": values[-1]})
    # The kernel of a collective names NCCL's transport.
    kernels = listed(sorted({row.kernel for row in rows if row.kernel}), 3)
    figures = table(title, lines, ["least on"], kernels and f"Measured with {kernels}.", LIST_ROWS)
    across = "size" if rows[0].x_unit in ("B", "bytes") else plain(rows[0].x_unit or "")
    data = {"unit": plain(rows[0].unit or ""), "across": across, "points": points}
    return Plot(title, ("curve",), data, [figures], folded=folded)


def _size(x: float, unit: str) -> str:
    if unit == "SM":
        return f"SM {x:g}"
    if unit not in ("B", "bytes"):
        return f"{x:g} {unit}".strip()
    power = min(max(int(x).bit_length() - 1, 0) // 10, 3)
    return f"{x / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB')[power]}"
