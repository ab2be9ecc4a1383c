"""A comparison of two runs, in a terminal and as JSON."""

from collections import Counter

from rich.console import Console

from fleet.analysis.compare.answers import Comparison, LoadRatio, Match, Origin, Ratio
from fleet.report import json_report
from fleet.report.drawing import Sheet
from fleet.report.summary import SIMULATED
from fleet.report.tables import tiling
from fleet.report.tables.table import Table, table
from fleet.report.text import MISSING, count, figure, grouped, listing, moment, places

# The JSON leaves nothing out.
LOAD_LINES = 200
LIST_LINES = 24
NODES_NAMED = 4

LEGEND = (
    "Intervals are 95% and allow for the spread between runs; where one holds 1, no difference is shown. "
    "A and B are geometric means over the GPUs."
)


def to_json(comparison: Comparison) -> str:
    return json_report.dump(
        {
            "format": json_report.FORMAT,
            "source": comparison.source,
            "summary": headline(comparison) + (" (SIMULATED)" if comparison.source == "simulated" else ""),
            "a": comparison.a,
            "b": comparison.b,
            "matches": comparison.matches,
            "moves": comparison.moves,
            "gemm": comparison.gemm,
            "notes": comparison.notes,
        }
    )


def headline(comparison: Comparison) -> str:
    """Means hide a swap's answer and a GPU that failed or is gone, so those come first."""
    a, b = comparison.a.verdict, comparison.b.verdict
    sentences = [f"The verdict is {a} in A and {b} in B."] if a != b else []
    suspects = (move for move in comparison.moves if set(move.causes) - {"slot"})
    for fate, moves in grouped(suspects, lambda move: move.trouble).items():
        if fate in ("moved with the GPU", "stayed with the slot"):
            where = places(((move.a.node, move.a.index) for move in moves), NODES_NAMED)
            sentences.append(f"The trouble of {where} in A {fate}.")
    sentences += (sweeps.message for sweeps in comparison.gemm)
    if not comparison.gemm or any(match.loads for match in comparison.matches):
        sentences.append(_figures(comparison))
    return " ".join(sentences)


def _figures(comparison: Comparison) -> str:
    loads = [load for match in comparison.matches for load in match.loads]
    outcomes = Counter(load.rate.outcome for load in loads)
    if outcomes["cannot tell"] == len(loads):
        return "Cannot tell: no figure was measured in both runs."
    differing = [f"{word} in {outcomes[word]:,}" for word in ("better", "worse") if outcomes[word]]
    told = count(len(loads) - outcomes["cannot tell"], "figure")
    sentences = [
        f"B is {' and '.join(differing)} of {told}." if differing else f"No difference shown in {told}."
    ]
    odd = {gpu.seat for load in loads if not load.rate.differs for gpu in load.gpus if gpu.rate.differs}
    if odd:
        sentences = [f"The figures of {count(len(odd), 'GPU')} changed.", f"Over all GPUs: {sentences[0]}"]
    if outcomes["cannot tell"]:
        sentences.append(f"Cannot tell for {outcomes['cannot tell']:,} more.")
    return " ".join(sentences)


def print_comparison(comparison: Comparison, console: Console | None = None) -> None:
    sheet = Sheet(console)
    sheet.line(headline(comparison), "bold")
    if comparison.a.source == comparison.b.source == "simulated":
        sheet.line(SIMULATED, "bold magenta")
    sheet.line(_origin(comparison.a), tag="A")
    sheet.line(_origin(comparison.b), tag="B")
    moves = sorted(comparison.moves, key=lambda move: not move.causes)
    _list(sheet, "GPUs that moved", [move.message for move in moves])
    sheet.tables(map(tiling.convergence, comparison.gemm), LIST_LINES)
    if comparison.gemm and comparison.source == "simulated":
        sheet.line(tiling.ROUGH, "bold magenta")
    for match in comparison.matches:
        sheet.heading(_title(match))
        sheet.tables([_rates(match), _per_watt(match)], LOAD_LINES)
        _gpus(sheet, match)
        _list(sheet, "What else differs", _changes(match))
        _list(sheet, "Cannot tell", _untold(match))
    _list(sheet, "Notes", list(comparison.notes))
    if any(load.rate.ratio for match in comparison.matches for load in match.loads):
        sheet.console.print()
        sheet.line(LEGEND, "dim")


def _origin(origin: Origin) -> str:
    source = "SIMULATED" if origin.source == "simulated" else origin.source
    when = f", {moment(origin.time.timestamp())} UTC" if origin.time else ""
    return f"{origin.path}: {origin.plan}, {source}{when}; verdict {origin.verdict}"


def _title(match: Match) -> str:
    model_a, model_b = (model or "unknown model" for model in (match.model_a, match.model_b))
    if match.basis == "uuid":
        return f"{match.gpus_b:,} x {model_b}, the same in both runs"
    return f"A: {match.gpus_a:,} x {model_a}; B: {match.gpus_b:,} x {model_b}"


def _cells(ratio: Ratio, unit: str) -> dict[str, str]:
    return {
        "A": figure(ratio.a),
        "B": figure(ratio.b),
        "unit": unit,
        "B/A": figure(ratio.ratio),
        "interval": f"{ratio.low:.3f}-{ratio.high:.3f}" if ratio.ratio else MISSING,
        "B is": "" if ratio.outcome == "no difference shown" else ratio.outcome,
    }


def _table(title: str, rows: list[dict[str, str]]) -> Table:
    return table(title, rows, words=("load", "GPU", "unit", "B is"))


def _shown(match: Match) -> list[LoadRatio]:
    """The points of a curve only where they differ."""
    return [
        load for load in match.loads if (load.rate.a or load.rate.b) and (load.x is None or load.rate.differs)
    ]


def _rates(match: Match) -> Table:
    return _table(
        "Delivered", [{"load": load.label} | _cells(load.rate, load.unit or "") for load in _shown(match)]
    )


def _per_watt(match: Match) -> Table:
    rows = [
        {"load": load.label} | _cells(load.per_watt, f"{load.unit or ''}/W")
        for load in _shown(match)
        if load.per_watt and (load.per_watt.differs or match.basis == "generation")
    ]
    return _table("Per watt" if match.basis == "generation" else "Per watt, where it differs", rows)


def _gpus(sheet: Sheet, match: Match) -> None:
    """The largest changes first. Where all GPUs changed alike, the line of the load says it."""
    changed = [
        (load, gpu)
        for load in match.loads
        for gpu in load.gpus
        if gpu.rate.differs
        and not (load.rate.differs and (gpu.rate.low or 0) <= (load.rate.ratio or 0) <= (gpu.rate.high or 0))
    ]
    changed.sort(key=lambda pair: min(ratio := pair[1].rate.ratio or 1, 1 / ratio))
    rows = [
        {"GPU": f"{gpu.seat.node} {gpu.seat.index}", "load": load.label} | _cells(gpu.rate, "")
        for load, gpu in changed[:LIST_LINES]
    ]
    sheet.table(_table("Single GPUs that changed", rows), LIST_LINES)
    _more(sheet, len(changed))


def _changes(match: Match) -> list[str]:
    lines = []
    for change in match.changes:
        where = places(((seat.node, seat.index) for seat in change.seats), NODES_NAMED)
        some = f" ({where})" if len(change.seats) < match.gpus_b else ""
        lines.append(f"{change.what}: {change.a} in A, {change.b} in B{some}")
    return lines


def _untold(match: Match) -> list[str]:
    whole = grouped((load for load in match.loads if load.rate.reason), lambda load: load.rate.reason)
    lines = [f"{listing([load.label for load in loads], 6)}: {reason}" for reason, loads in whole.items()]
    # A GPU's first reason is the cause of its later ones.
    first = {gpu.seat: gpu for load in reversed(match.loads) for gpu in load.gpus if gpu.rate.reason}
    for reason, gpus in grouped(first.values(), lambda gpu: gpu.rate.reason).items():
        lines.append(f"{places(((gpu.seat.node, gpu.seat.index) for gpu in gpus), NODES_NAMED)}: {reason}")
    return lines


def _list(sheet: Sheet, title: str, lines: list[str]) -> None:
    if lines:
        sheet.console.print()
        sheet.line(title, "bold")
    for line in lines[:LIST_LINES]:
        sheet.line(line, tag="-")
    _more(sheet, len(lines))


def _more(sheet: Sheet, lines: int) -> None:
    if lines > LIST_LINES:
        sheet.line(f"... and {lines - LIST_LINES:,} more, which --json shows.", "dim")
