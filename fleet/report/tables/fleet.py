"""Tables that compare the GPUs and nodes of a fleet."""

from collections.abc import Sequence

from fleet.analysis.figures.loads import label
from fleet.analysis.figures.variation import Variation
from fleet.analysis.verdicts import Report
from fleet.grouping import grouped
from fleet.report.summary import WORST_FIRST
from fleet.sections import LIST_ROWS, Row, Table, table
from fleet.text import fixed, listed, percent


def variation(report: Report) -> list[Table]:
    loads = (load for load in report.variation if load.gpus > 1 and (load.rate or load.power_w))
    by_model = grouped(loads, lambda load: load.model)
    tables = []
    for model, own in by_model.items():
        title = "Variation between GPUs" + (f", {model}" if model and len(by_model) > 1 else "")
        note = f"{widest_power_spread(own)}A percentage is how far the highest GPU lies above the lowest."
        tables.append(table(title, map(_variation_row, own), ["load", "time throttled"], note))
    return tables


def _variation_row(load: Variation) -> Row:
    shares = {"rate": load.rate, "clock": load.clock_mhz, "power": load.power_w}
    spans = {"W": load.power_w, "°C": load.temp_c}
    return {
        "load": label(load),
        **{name: percent(one.share) if one else None for name, one in shares.items()},
        **{name: f"{one.least:.0f}-{one.most:.0f}" if one else None for name, one in spans.items()},
        "time throttled": _throttling(load.throttled),
    }


def widest_power_spread(loads: Sequence[Variation]) -> str:
    """Return a sentence on the largest difference in power within one node, if there is any."""
    shares = [(one.node_power_w.share or 0, label(one)) for one in loads if one.node_power_w and one.rate]
    share, name = max(shares, default=(0, ""))
    words = f"Under one load, the GPUs of a node differ in power by up to {share:.0%} ({name}). "
    return words if share > 0.005 else ""


def node_ranking(report: Report) -> Table:
    """List the worst first: nodes that failed or could not be ranked, then from the slowest up."""
    gpus = grouped(report.gpus, lambda gpu: gpu.info.node)
    worst_first = sorted(
        report.nodes, key=lambda n: (n.rank is not None, -(n.rank or 0), WORST_FIRST[n.verdict])
    )
    rows = []
    for node in worst_first if len(report.nodes) > 1 else []:
        own = gpus.get(node.info.name, [])
        found = [*node.findings, *(finding for gpu in own for finding in gpu.findings)]
        rows.append(
            {
                "rank": fixed(node.rank),
                "node": node.info.name,
                "verdict": node.verdict.upper(),
                "speed": percent(node.speed),
                "slowest GPU": fixed(node.slowest_gpu),
                "max °C": fixed(max((g.max_temp_c for g in own if g.max_temp_c is not None), default=None)),
                "causes": ", ".join(dict.fromkeys(f.cause for f in found if f.severity != "info")),
            }
        )
    ranked = any(node.speed is not None for node in report.nodes)
    note = "A node's speed is its slowest GPU's against its peers, since a synchronous job waits for that."
    title, note = ("Nodes, the slowest first", note) if ranked and rows else ("Nodes", "")
    return table(title, rows, ["node", "verdict", "causes"], note, LIST_ROWS)


def suspects(report: Report) -> Table:
    """List what a technician needs to find each flagged GPU."""
    flagged = (gpu for gpu in report.gpus if gpu.verdict in ("fail", "warn") and gpu.info.uuid)
    rows = (
        {"": gpu.verdict.upper(), "GPU": gpu.info.name, "UUID": gpu.info.uuid, "serial": gpu.info.serial}
        for gpu in sorted(flagged, key=lambda gpu: (WORST_FIRST[gpu.verdict], gpu.speed or 0))
    )
    return table("Which GPUs these are", rows, words=["", "GPU", "UUID", "serial"], most_rows=LIST_ROWS)


def stragglers(report: Report) -> Table:
    """List the working GPUs of a watch or a log, if it has any figure to rank them by."""
    ranked = any(gpu.clock_mhz or gpu.throttled or gpu.errors for gpu in report.stragglers)
    rows = (
        {
            "rank": str(rank),
            "GPU": gpu.info.name,
            "MHz": fixed(gpu.clock_mhz),
            "deficit": percent(gpu.clock_deficit),
            "errors": fixed(gpu.errors or None),
            "throttled": _throttling(gpu.throttled),
            "processes": listed(gpu.info.processes, 3),
        }
        for rank, gpu in enumerate(report.stragglers if ranked else (), 1)
    )
    deficits = any(gpu.clock_deficit is not None for gpu in report.stragglers)
    note = "The deficit is how far the clock is below that of peers at the same power." if deficits else ""
    return table("Working GPUs, stragglers first", rows, ["GPU", "throttled", "processes"], note, LIST_ROWS)


def readings(report: Report) -> Table:
    """List the sensor readings, for a run in which no rate was measured."""
    worst_first = sorted(report.gpus, key=lambda gpu: WORST_FIRST[gpu.verdict])
    rows = (
        {
            "GPU": gpu.info.name,
            "verdict": gpu.verdict.upper(),
            "samples": f"{gpu.samples:,}",
            "mean W": fixed(gpu.mean_power_w),
            "max °C": fixed(gpu.max_temp_c),
        }
        for gpu in worst_first
        if gpu.samples
    )
    return table("What the sensors read", rows, words=["GPU", "verdict"], most_rows=LIST_ROWS)


def _throttling(shares: dict[str, float]) -> str:
    return ", ".join(f"{reason} {share:.0%}" for reason, share in shares.items() if share > 0.005)
