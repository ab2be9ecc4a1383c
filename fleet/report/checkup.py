"""The result of `fleet doctor`, for a terminal and as JSON."""

from dataclasses import asdict
from typing import Literal

from fleet.analysis.checkup import Checkup
from fleet.analysis.verdicts import GpuState, GpuVerdict, NodeVerdict, Verdict
from fleet.documents import Document, to_json
from fleet.records.header import Source
from fleet.records.inventory import GpuInfo
from fleet.report.drawing import STYLES, Sheet
from fleet.report.finding_groups import finding_groups
from fleet.report.json_parts import CHECKS, FINDING, GPU_INVENTORY, NODE_INVENTORY
from fleet.report.summary import PlacedFinding
from fleet.report.what_to_do import print_group
from fleet.sections import Paragraph, Row, table
from fleet.text import counted, fixed, plain

_REASON_LENGTH = 200
_MOST_LISTED = 4  # nodes whose GPUs are listed one by one


class DoctorNodeDocument(NODE_INVENTORY):
    node: str
    verdict: Verdict
    findings: list[FINDING]
    checks: CHECKS


class DoctorGpuDocument(GPU_INVENTORY):
    node: str
    index: int
    uuid: str | None
    model: str | None
    slot: int
    choices: None = None
    verdict: GpuState
    findings: list[FINDING]
    checks: CHECKS


class DoctorDocument(Document):
    """The output of `fleet doctor --json`."""

    format: Literal[1] = 1
    source: Source
    verdict: Verdict
    reason: str | None
    """One line for `scontrol update reason=`, if something failed."""
    nodes: list[DoctorNodeDocument]
    gpus: list[DoctorGpuDocument]


def _drain_reason(result: Checkup, simulated: bool) -> str | None:
    failures = [finding for finding in result.findings if finding.severity == "fail"]
    if not failures:
        return None
    more = f" (+{len(failures) - 1} more)" if len(failures) > 1 else ""
    reason = plain(f"fleet{' SIMULATED' if simulated else ''}: {failures[0].cause}: {failures[0].message}")
    return reason[: _REASON_LENGTH - len(more)] + more


def checkup_json(result: Checkup, simulated: bool) -> str:
    def keys(one: NodeVerdict | GpuVerdict) -> dict[str, object]:
        return asdict(one.info) | {"verdict": one.verdict, "findings": one.findings, "checks": one.checks}

    values = {
        "source": "simulated" if simulated else "measured",
        "verdict": result.verdict,
        "reason": _drain_reason(result, simulated),
        "nodes": [keys(node) | {"node": node.info.name} for node in result.nodes],
        "gpus": [keys(gpu) | {"slot": gpu.info.slot} for gpu in result.gpus],
    }
    return to_json(DoctorDocument.model_validate(values))


def print_checkup(result: Checkup, simulated: bool) -> None:
    sheet = Sheet(None)
    extent = f"{counted(len(result.gpus), 'GPU')} on {counted(len(result.nodes), 'node')}"
    verdict, source = result.verdict.upper(), "SIMULATED " if simulated else ""
    sheet.line(f"{source}{verdict}: {extent}, checked with no load", STYLES[verdict])
    placed = [PlacedFinding(node.info.name, None, f) for node in result.nodes for f in node.findings]
    placed += [PlacedFinding(gpu.info.node, gpu.info.index, f) for gpu in result.gpus for f in gpu.findings]
    nodes = {node.info.name: node.info for node in result.nodes}
    for group in finding_groups(placed):
        sheet.blank()
        print_group(sheet, group, nodes)
    for node in result.nodes:
        note = f"{node.info.name} cannot run loads: {node.info.cannot_load}" if node.info.cannot_load else ""
        rows = map(_row, node.info.gpus if len(result.nodes) <= _MOST_LISTED else ())
        listing = table(_headline(node), rows, ["UUID", "state"], note)
        sheet.blocks(listing if listing.rows or note else Paragraph(listing.title, "strong"))


def _headline(node: NodeVerdict) -> str:
    info = node.info
    models = " and ".join(dict.fromkeys(gpu.model for gpu in info.gpus if gpu.model))
    facts = (
        node.verdict,
        info.product,
        f"{len(info.gpus)} × {models}" if models else None,
        info.driver and f"driver {info.driver} (CUDA {info.cuda_driver})",
    )
    return f"{info.name}: {', '.join(filter(None, facts))}"


def _row(gpu: GpuInfo) -> Row:
    states = {"lost": gpu.lost, "busy": gpu.busy, "MIG": gpu.mig, "hidden": not gpu.selected}
    state = next((word for word, holds in states.items() if holds), "free")
    figures = {"GPU": gpu.index, "slot": gpu.slot, "limit W": gpu.power_limit_w, "NVLinks": gpu.nvlinks_up}
    return {name: fixed(value) for name, value in figures.items()} | {"UUID": gpu.uuid, "state": state}
