"""The data that the page's script draws."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fleet.analysis.figures.loads import LoadResults
from fleet.analysis.findings import Remedy
from fleet.analysis.verdicts import GpuVerdict, NodeVerdict, Report
from fleet.grouping import grouped
from fleet.records.rails import rails_of
from fleet.records.results import Measurement
from fleet.report.case import started_s
from fleet.report.follow_up import report_command
from fleet.report.page.power import comparable_power
from fleet.report.page.timelines import Timelines, phases
from fleet.report.summary import WORST_FIRST
from fleet.report.tables import delivered, links
from fleet.sections import Table, table
from fleet.store.reader import Run
from fleet.studies import thermal
from fleet.text import fixed, percent, plain, utc_minute

Data = dict[str, Any]

# What a finding's heading says to do.
REMEDIES: dict[Remedy, str] = {
    "none": "Nothing to do",
    "retest": "Test again",
    "configure": "Change a setting",
    "reset": "Reset",
    "reboot": "Reboot",
    "repair": "Repair",
    "replace": "Replace",
}

_DISTRIBUTED = ("value", "power_w", "max_temp_c", "clock_mhz")


def worst_first(report: Report) -> list[NodeVerdict]:
    return sorted(report.nodes, key=lambda node: (WORST_FIRST[node.verdict], -(node.rank or 0)))


def run_names(runs: Sequence[Run]) -> list[str]:
    return [plain(f"{r.path.resolve().name} ({r.header.name}, {utc_minute(started_s(r))} UTC)") for r in runs]


def page_data(report: Report, runs: Sequence[Run]) -> Data:
    loads = report.loads
    names, command = run_names(runs), report_command(_from_here(run.path) for run in runs)
    runs = sorted(runs, key=started_s, reverse=True)
    gpus = grouped(report.gpus, lambda gpu: gpu.info.node)
    in_order = [gpu for node in worst_first(report) for gpu in gpus.get(node.info.name, [])]
    timelines = Timelines(report, runs, in_order)
    power_w, power_note = comparable_power(report, runs)
    matrices = grouped(links.peer_matrices(report), lambda matrix: matrix.node)
    node_loads = defaultdict(list)
    for load in loads:
        for name, rows in grouped(load.rows, lambda row: row.node).items():
            node_loads[name].append(replace(load, rows=tuple(rows)))
    nodes = []
    for node in worst_first(report):
        name, own = node.info.name, gpus.get(node.info.name, [])
        nodes.append(
            {
                "name": plain(name),
                "verdict": node.verdict,
                "speed": node.speed,
                "driver": node.info.driver and plain(node.info.driver),
                "findings": _findings(node, name, own, timelines),
                "gpus": [_gpu(gpu, node, power_w.get(gpu.info.place), timelines) for gpu in own],
                "layout": _layout(node, own, runs),
                "coupling": _coupling(node),
                "traces": timelines.traces[name],
                "links": [_matrix(matrix) for matrix in matrices.get(name, [])],
                "delivered": [_table(each) for each in _delivered(node_loads[name])],
                "inventory": [_table(each) for each in (_inventory(node, own), _ports(node)) if each.rows],
            }
        )
    return {
        "simulated": report.source == "simulated",
        "nodes": nodes,
        "phases": [phases(run) for run in runs],
        "loads": _distributions(report, in_order),
        "runs": names,
        "report_command": command,
        "remedies": REMEDIES,
        "power_note": power_note,
    }


def _from_here(folder: Path) -> Path:
    """A page is passed on, so it names no more of a path than a command needs."""
    return folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder


def _findings(
    owner: GpuVerdict | NodeVerdict, node: str, gpus: Sequence[GpuVerdict], timelines: Timelines
) -> list[Data]:
    return [
        {name: getattr(one, name) for name in ("cause", "severity", "rule", "remedy", "start", "end")}
        | {"message": plain(one.message), "action": plain(one.action)}
        | {"trace": timelines.position_of(one, node, gpus)}
        for one in owner.findings
    ]


def _gpu(gpu: GpuVerdict, node: NodeVerdict, power_w: float | None, timelines: Timelines) -> Data:
    group = thermal.group_names(node).get(gpu.heat.group) if gpu.heat and gpu.heat.group is not None else None
    return {
        "index": gpu.info.index,
        "module": gpu.info.module_id if gpu.info.has_module else None,
        "verdict": gpu.verdict,
        "temp_c": gpu.max_temp_c,
        "power_w": _short(power_w),
        "speed": _short(gpu.speed),
        "group": None if group == "one group" else group,
        "behind": gpu.heat.behind if gpu.heat else (),
        "findings": _findings(gpu, node.info.name, [gpu], timelines),
    }


def _layout(node: NodeVerdict, gpus: Sequence[GpuVerdict], runs: Sequence[Run]) -> Data:
    """Arrange the GPUs along the airflow if the chassis is known, or else by their measured groups."""
    chassis = next(filter(None, (run.header.chassis_of(node.info) for run in runs)), None)
    indices = [gpu.info.index for gpu in gpus]
    title = plain((chassis and chassis.title) or node.info.product or "")
    # A partial allocation renumbers its GPUs, and then an index does not tell the slot.
    if chassis and chassis.trays and {gpu.index for gpu in node.info.gpus} == set(range(chassis.gpus)):
        return {"title": title, "kind": "airflow", "trays": chassis.trays}
    groups = grouped(gpus, lambda gpu: gpu.heat.group if gpu.heat else None)
    if len(groups) > 1 and None not in groups:
        rows = [[gpu.info.index for gpu in groups[group]] for group in sorted(groups, key=lambda g: g or 0)]
        return {"title": title, "kind": "groups", "trays": [rows]}
    return {"title": title, "kind": "unknown", "trays": [[indices]]}


def _coupling(node: NodeVerdict) -> Data:
    pairs = [pair for pair in node.heat.coupling if pair.source != pair.target] if node.heat else []
    drawn = pairs if any(pair.k_per_w is not None for pair in pairs) else []
    return {
        "pairs": [[p.source, p.target, *map(_short, (p.k_per_w, p.low, p.high))] for p in drawn],
        "own": [[gpu.index, _short(gpu.k_per_w)] for gpu in node.heat.gpus] if node.heat else [],
        "missing_reasons": plain(" ".join(thermal.missing_reasons(pairs))),
    }


def _matrix(matrix: links.PeerMatrix) -> Data:
    cells = [[sender, receiver, _short(value)] for (sender, receiver), value in matrix.values.items()]
    label, unit = plain(matrix.label), plain(matrix.unit)
    return {"label": label, "unit": unit, "lower_is_better": matrix.lower_is_better, "cells": cells}


def _delivered(loads: Sequence[LoadResults]) -> list[Table]:
    if all(len(load.rows) == 1 for load in loads):
        return delivered.each_load(loads)
    mixed = len({load.model for load in loads}) > 1
    return [delivered.each_gpu(load, mixed, with_node=False) for load in loads]


def _inventory(node: NodeVerdict, gpus: Sequence[GpuVerdict]) -> Table:
    rows = (
        {
            "GPU": str(gpu.info.index),
            "verdict": gpu.verdict.upper(),
            "speed": percent(gpu.speed),
            "model": gpu.info.model,
            "UUID": gpu.info.uuid,
            "serial": gpu.info.serial,
            "part number": gpu.info.part_number,
            "PCI address": gpu.info.pci_address,
            "VBIOS": gpu.info.vbios,
            "limit, W": fixed(gpu.info.power_limit_w),
            "own K/W": fixed(gpu.heat.k_per_w if gpu.heat else None, ".3f"),
        }
        for gpu in gpus
    )
    note = f"Driver {node.info.driver}." if node.info.driver else ""
    return table("", rows, words=["verdict", "model", "UUID", "serial", "part number", "VBIOS"], note=note)


def _ports(node: NodeVerdict) -> Table:
    served = grouped(rails_of(node.info).items(), lambda rail: rail[1].name)
    rows = (
        {
            "port": port.title,
            "rail of GPU": ", ".join(str(index) for index, _ in served.get(port.name, ())) or None,
            "state": port.state,
            "link": port.link_layer,
            "Gbit/s": fixed(port.rate_gbit_s),
            "PCIe": f"Gen {port.pcie_gen} x{port.pcie_width}" if port.pcie_gen and port.pcie_width else None,
            "errors before": fixed(port.errors),
            "flaps before": fixed(port.flaps),
        }
        for port in node.info.infiniband
    )
    return table("Ports", rows, words=["port", "state", "link"])


def _distributions(report: Report, gpus: Sequence[GpuVerdict]) -> list[Data]:
    """Return each load's figures by GPU. A `gpu` is a position in `gpus`."""
    loads = report.loads
    numbers: dict[tuple[str, int | None], int] = {gpu.info.place: n for n, gpu in enumerate(gpus)}
    mixed = len({load.model for load in loads}) > 1
    ratios = {(rate.load, *rate.place): rate.ratio - 1 for rate in report.peer_rates}

    def to_peers(load: str, row: Measurement) -> float | None:
        # A collective is judged for its whole node, and that ratio stands for each of the node's GPUs.
        return _short(ratios.get((load, row.node, row.index), ratios.get((load, row.node, None))))

    return [
        {
            "label": plain(f"{load.label}, {load.model}" if mixed else load.label),
            "unit": plain(load.unit),
            "to_peers": [to_peers(load.label, row) for row in rows],
            "gpu": [numbers[row.node, row.index] for row in rows],
            **{name: [_short(getattr(row, name)) for row in rows] for name in _DISTRIBUTED},
        }
        for load in loads
        if len(rows := [row for row in load.rows if (row.node, row.index) in numbers]) > 1
    ]


def _table(content: Table) -> Data:
    """Join each row with tabs, which is shorter than a list. `table` has spelt out any tab in a cell."""
    lines = ["\t".join(row) for row in content.rows]
    return {name: getattr(content, name) for name in ("title", "columns", "words", "note")} | {"rows": lines}


def _short(value: float | None) -> float | None:
    return None if value is None or not math.isfinite(value) else float(f"{value:.4g}")
