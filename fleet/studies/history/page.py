"""A history as one page that works offline. It has the report's style sheet and shared scripts."""

from collections.abc import Iterable, Sequence
from importlib.resources import files

from fleet.grouping import grouped
from fleet.sections import SIMULATED
from fleet.studies.history.document import (
    GpuHistory,
    HistoryChange,
    HistoryDocument,
    HistoryFinding,
    NodePoint,
)
from fleet.studies.history.points import FIGURES
from fleet.studies.history.tables import gpu_name, history_tables
from fleet.template import load_template, page_assets
from fleet.text import plain


def history_html(history: HistoryDocument) -> str:
    own = files(__package__)
    return load_template(own / "page.html").render(
        history=history,
        simulated=SIMULATED if history.source == "simulated" else None,
        **page_assets(_data(history), [own / "plots.js"]),
    )


def _data(history: HistoryDocument) -> object:
    changes = grouped(history.changes, lambda change: change.node)
    gpus = grouped(
        ((name, gpu) for gpu in history.gpus for name in dict.fromkeys(point.node for point in gpu.points)),
        lambda pair: pair[0],
    )
    return {
        "simulated": history.source == "simulated",
        "times": [f"{run.time:%Y-%m-%d %H:%M:%S}" for run in history.runs],
        "marks": _marks(history.changes),
        "nodes": [
            {
                **_line(node.name, node.findings, node.points),
                "marks": _marks(changes.get(node.name, [])),
                "gpus": [_gpu_line(gpu, node.name) for _, gpu in gpus.get(node.name, [])],
            }
            for node in history.nodes
        ],
        "tables": [
            {"title": t.title, "columns": t.columns, "words": t.words, "note": t.note}
            | {"rows": ["\t".join(row) for row in t.rows]}
            for t in history_tables(history)
            if t.rows
        ],
    }


def _gpu_line(gpu: GpuHistory, node: str) -> dict[str, object]:
    points = [point for point in gpu.points if point.node == node]
    name = f"GPU {points[-1].index}" + (
        " (removed)" if gpu.removed else "" if gpu.node == node else f" (now {gpu_name(gpu)})"
    )
    return _line(name, gpu.findings, points) | {"lifetime": [p.lifetime_ecc_corrected for p in points]}


def _line(name: str, findings: Sequence[HistoryFinding], points: Sequence[NodePoint]) -> dict[str, object]:
    return {
        "name": plain(name),
        "severity": findings[0].severity if findings else None,
        "run": [point.run for point in points],
        "series": [point.series for point in points],
        "k_per_w": [point.k_per_w for point in points],
        "power_w": [point.power_w for point in points],
        "errors": [sum(point.errors.values()) for point in points],
        "change": {figure: [getattr(point.change, figure) for point in points] for figure in FIGURES},
        "own_change": {figure: [getattr(point.own_change, figure) for point in points] for figure in FIGURES},
    }


def _marks(changes: Iterable[HistoryChange]) -> list[dict[str, object]]:
    """Return a mark for each run with changes. The table of changes has the details."""
    return [
        {"run": run, "text": ", ".join(dict.fromkeys(change.what for change in alike))}
        for run, alike in grouped(changes, lambda change: change.run).items()
    ]
