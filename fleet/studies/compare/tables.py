"""A comparison of two runs, in a terminal and as JSON."""

from collections import Counter
from collections.abc import Iterator

from fleet.documents import to_json
from fleet.grouping import grouped
from fleet.sections import SIMULATED, Paragraph, Section, Table, bullets, table
from fleet.studies.compare import servers
from fleet.studies.compare.document import ComparedRun, ComparisonDocument, LoadRatio, Match, Ratio
from fleet.studies.dgx.sections import FITTED
from fleet.studies.gemm.tables import ROUGH, convergence
from fleet.text import MISSING, counted, figure, fixed, listed, places, utc_minute

LOAD_ROWS = 200
LIST_LINES = 24

# The DGX study's tables: each has a title, the quantity that gets a ratio, and the others.
STUDY_TABLES = (
    ("The whole server", servers.TOTAL, (servers.TOTAL_SPECIFIED,)),
    ("All GPUs at once", None, (servers.SPREAD, servers.LEAST_CLOCK, servers.FRONT, servers.REAR)),
    ("The most efficient clock", None, (servers.BEST_CLOCK, servers.SAVED, servers.TIME_ADDED)),
    ("Efficiency at that clock", servers.BEST_EFFICIENCY, ()),
    ("Rate at that clock", servers.BEST_RATE, ()),
)

LEGEND = (
    "A and B are geometric means over the GPUs. Intervals are 95% and allow for the spread between runs. "
    "If an interval includes 1, no difference is shown."
)


def comparison_json(comparison: ComparisonDocument) -> str:
    summary = headline(comparison) + (" (SIMULATED)" if comparison.source == "simulated" else "")
    return to_json(comparison.model_copy(update={"summary": summary}))


def headline(comparison: ComparisonDocument) -> str:
    """Sum up the comparison. The verdicts and the outcome of a swap come first, since means hide them."""
    a, b = comparison.a.verdict, comparison.b.verdict
    sentences = [f"The verdict is {a} in A and {b} in B."] if a != b else []
    suspects = (move for move in comparison.moves if set(move.causes) - {"slot"})
    for outcome, moves in grouped(suspects, lambda move: move.trouble).items():
        if outcome in ("moved with the GPU", "stayed with the slot"):
            where = places((move.a.node, move.a.index) for move in moves)
            sentences.append(f"The trouble of {where} in A {outcome}.")
    sentences += (sweeps.message for sweeps in comparison.gemm)
    if not comparison.gemm or any(match.loads for match in comparison.matches):
        sentences.append(_figures(comparison))
    return " ".join(sentences)


def _figures(comparison: ComparisonDocument) -> str:
    loads = [load for match in comparison.matches for load in match.loads]
    outcomes = Counter(load.rate.outcome for load in loads)
    if outcomes["cannot tell"] == len(loads):
        return "Cannot tell: no figure was measured in both runs."
    differing = [f"{word} in {outcomes[word]:,}" for word in ("better", "worse") if outcomes[word]]
    known = counted(len(loads) - outcomes["cannot tell"], "figure")
    sentences = [
        f"B is {' and '.join(differing)} of {known}." if differing else f"No difference shown in {known}."
    ]
    changed = {gpu.seat for load in loads if not load.rate.differs for gpu in load.gpus if gpu.rate.differs}
    if changed:
        sentences = [
            f"The figures of {counted(len(changed), 'GPU')} changed.",
            f"Over all GPUs: {sentences[0]}",
        ]
    if outcomes["cannot tell"]:
        sentences.append(f"Cannot tell for {outcomes['cannot tell']:,} more.")
    return " ".join(sentences)


def comparison_sections(comparison: ComparisonDocument) -> Iterator[Section]:
    both_simulated = comparison.a.source == comparison.b.source == "simulated"
    simulated = [Paragraph(SIMULATED, "warning")] if both_simulated else []
    runs = [Paragraph(_about(comparison.a), tag="A"), Paragraph(_about(comparison.b), tag="B")]
    yield Section("", "", [Paragraph(headline(comparison), "strong"), *simulated, *runs])
    moves = sorted(comparison.moves, key=lambda move: not move.causes)
    yield bullets("GPUs that moved", (move.message for move in moves), LIST_LINES)
    rough = [Paragraph(ROUGH, "warning")] if comparison.gemm and comparison.source == "simulated" else []
    yield Section("", "", [*map(convergence, comparison.gemm), *rough])
    for match in comparison.matches:
        yield Section("", _title(match), [_rates(match), _per_watt(match), _gpus(match)])
        if match.dgx_study:
            fitted = [Paragraph(FITTED, "note")] if comparison.source == "simulated" else []
            yield Section("", "DGX study", [*_study_tables(match), *fitted])
        yield bullets("What else differs", _changes(match), LIST_LINES)
        yield bullets("Cannot tell", _without_ratio(match), LIST_LINES)
    yield bullets("Notes", comparison.notes, LIST_LINES)
    if any(load.rate.ratio for match in comparison.matches for load in match.loads):
        yield Section("", "How to read this", [Paragraph(LEGEND, "note")])


def _about(run: ComparedRun) -> str:
    source = "SIMULATED" if run.source == "simulated" else run.source
    when = f", {utc_minute(run.time.timestamp())} UTC" if run.time else ""
    return f"{run.path}: {run.plan}, {source}{when}; verdict {run.verdict}"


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


def _table(title: str, rows: list[dict[str, str]], most_rows: int = LOAD_ROWS) -> Table:
    return table(title, rows, words=("load", "GPU", "unit", "B is"), most_rows=most_rows)


def _shown(match: Match) -> list[LoadRatio]:
    """Return the loads that have a figure. The points of a curve are shown only if they differ."""
    measured = (load for load in match.loads if load.rate.a or load.rate.b)
    return [load for load in measured if load.x is None or load.rate.differs]


def _rates(match: Match) -> Table:
    rows = [{"load": load.label} | _cells(load.rate, load.unit or "") for load in _shown(match)]
    return _table("Delivered", rows)


def _per_watt(match: Match) -> Table:
    rows = [
        {"load": load.label} | _cells(load.per_watt, f"{load.unit or ''}/W")
        for load in _shown(match)
        if load.per_watt and (load.per_watt.differs or match.basis == "generation")
    ]
    return _table("Per watt" if match.basis == "generation" else "Per watt, where it differs", rows)


def _gpus(match: Match) -> Table:
    """List the GPUs that changed differently from the rest, the largest change first."""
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
        for load, gpu in changed
    ]
    return _table("Single GPUs that changed", rows, LIST_LINES)


def _study_tables(match: Match) -> Iterator[Table]:
    for title, main, others in STUDY_TABLES:
        rows = []
        shown = (one for one in match.dgx_study if one.quantity in (main, *others))
        for load, own in grouped(shown, lambda one: one.load).items():
            row = {"load": load}
            for one in own:
                if one.quantity == main:
                    ratio = one.b / one.a if one.a and one.b else None
                    row |= {"A": figure(one.a), "B": figure(one.b), "unit": one.unit, "B/A": figure(ratio, 3)}
                else:
                    both = " | ".join(
                        fixed(value, ".1f" if one.unit == "%" else ".0f") for value in (one.a, one.b)
                    )
                    row[one.quantity if main else f"{one.quantity}, {one.unit}"] = both
            rows.append(row)
        yield _table(title + (" (A | B)" if others else ""), rows)


def _changes(match: Match) -> list[str]:
    lines = []
    for change in match.changes:
        where = places((seat.node, seat.index) for seat in change.seats)
        some = f" ({where})" if len(change.seats) < match.gpus_b else ""
        lines.append(f"{change.what}: {change.a} in A, {change.b} in B{some}")
    return lines


def _without_ratio(match: Match) -> list[str]:
    whole = grouped((load for load in match.loads if load.rate.reason), lambda load: load.rate.reason)
    lines = [f"{listed([load.label for load in loads], 6)}: {reason}" for reason, loads in whole.items()]
    # Only a GPU's first reason is listed, since its later ones follow from that.
    first = {gpu.seat: gpu for load in reversed(match.loads) for gpu in load.gpus if gpu.rate.reason}
    for reason, gpus in grouped(first.values(), lambda gpu: gpu.rate.reason).items():
        lines.append(f"{places((gpu.seat.node, gpu.seat.index) for gpu in gpus)}: {reason}")
    return lines
