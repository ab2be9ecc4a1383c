"""The report as one JSON document. `docs/schemas/report.json` is its published schema."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, create_model

from fleet import documents
from fleet.analysis.figures.heat import Coupling, GpuHeat
from fleet.analysis.figures.variation import Spread, Variation
from fleet.analysis.verdicts import GpuState, Report, Verdict
from fleet.documents import Document, document_of, read_from
from fleet.records.header import Source
from fleet.records.results import Measurement
from fleet.report.case import CaseReading, GpuCase, started_s
from fleet.report.json_parts import CHECKS, FINDING, GPU_INVENTORY, NODE_INVENTORY, Time
from fleet.report.retest import Retest
from fleet.report.summary import headline, source_word
from fleet.studies.catalogue import STUDIES

PathText = Annotated[str, BeforeValidator(lambda path: str(path).encode(errors="replace").decode())]

# The CSV has these columns too, in this order.
RESULT_KEYS = """
    step attempt node index uuid workload params schedule metric primary peer x x_unit status trouble
    reason value unit better best share_of_peak share_per_clock clock_mhz longest_gap_s mismatches checksum
    kernel share_of_cublas warp_tile stages shared_memory_bytes registers spill_bytes occupancy nvml_clock_mhz
    power_w max_power_w power_limit_w energy_j per_watt temp_c max_temp_c power_capped_share
    thermal_throttled_share hardware_slowdown_share pcie_gen pcie_width setting_held peer_power_w start end
    start_delay_s"""
# In the CSV, these follow the verdict.
LATER_RESULT_KEYS = """
    shared_share starved_share hidden_sharing group ranks link port alone gpu_direct waited output"""
RESULT = document_of("Result", Measurement, f"{RESULT_KEYS} {LATER_RESULT_KEYS}", start=Time, end=Time)
THERMAL = document_of("Thermal", GpuHeat, "k_per_w low high time_constant_s behind reason")
COUPLING = document_of("Coupling", Coupling, "node source target k_per_w low high", reason=str | None)
SPREAD = document_of("Spread", Spread, "least median most", share=float | None)
VARIATION = document_of(
    "Variation",
    Variation,
    "model workload params schedule metric gpus unit throttled",
    **dict.fromkeys(["rate", "power_w", "node_power_w", "clock_mhz", "temp_c"], SPREAD | None),
)


class NodeDocument(Document):
    node: str = read_from("info", "name")
    verdict: Verdict
    """The verdict on the node and its GPUs together."""
    findings: list[FINDING]
    """The findings about the node itself, and not about one of its GPUs."""
    rank: int | None
    speed: float | None
    slowest_gpu: int | None
    inventory: NODE_INVENTORY = read_from("info")
    checks: CHECKS
    """The outcome of gpus, kernel-log and network."""
    tested: Time = read_from("tested_s")
    removed: bool = False
    """True for NODE@RUN, if it only lists GPUs that were replaced. It then moves no verdict."""


class _OfGpuInfo(Document):
    node: str = read_from("info", "node")
    index: int = read_from("info", "index")
    uuid: str | None = read_from("info", "uuid")


class GpuDocument(_OfGpuInfo):
    model: str | None = read_from("info", "model")
    slot: int = read_from("info", "slot")
    verdict: GpuState
    samples: int
    mean_power_w: float | None
    max_temp_c: float | None
    thermal_group: int | None = read_from("heat", "group")
    findings: list[FINDING]
    speed: float | None
    """Its lowest judged rate as a share of the normal rate."""
    thermal: THERMAL | None = read_from("heat")
    inventory: GPU_INVENTORY = read_from("info")
    checks: CHECKS
    """The outcome of state, compute, memory, results, cooling, power, pcie, nvlink and network."""
    removed: bool = False
    """Another GPU has taken its place. It has the verdict and findings with which it left."""


class ReplacementDocument(Document):
    node: str = read_from("removed", "node")
    index: int = read_from("removed", "index")
    pci_address: str = read_from("removed", "pci_address")
    uuid: str = read_from("removed", "uuid")
    serial: str | None = read_from("removed", "serial")
    last_run: PathText
    listed_under: str
    """The removed GPU's `node` in `gpus`."""
    successor_uuid: str = read_from("successor", "uuid")
    successor_serial: str | None = read_from("successor", "serial")
    successor_run: PathText


class RetestDocument(Document):
    command: str
    nodes: list[str]
    partners: list[str]
    """The healthy nodes that the command loads too."""
    advice: list[str]


class StragglerDocument(_OfGpuInfo):
    clock_mhz: float | None
    clock_deficit: float | None
    throttled: dict[str, float]
    errors: int
    processes: list[str] = read_from("info", "processes")


class CaseResultDocument(RESULT):
    peers: float | None


def _with_peers(readings: Sequence[CaseReading]) -> list[dict[str, object]]:
    return [asdict(one.row) | {"peers": one.peers} for one in readings]


class CaseRunDocument(Document):
    run: PathText = read_from("run", "path")
    source: Source = read_from("run", "source")
    time: Annotated[Time, BeforeValidator(started_s)] = read_from("run")
    node: str = read_from("node", "name")
    slot: int = read_from("gpu", "slot")
    driver: str | None = read_from("node", "driver")
    changes: Annotated[list[str], BeforeValidator(lambda changes: list(changes.values()))]
    results: Annotated[list[CaseResultDocument], BeforeValidator(_with_peers)] = read_from("readings")


class CaseDocument(Document):
    command: str
    history: list[CaseRunDocument]


class FileDocument(Document):
    path: PathText
    kind: str
    rows: int
    unreadable_rows: int = read_from("unreadable")


class _ReportKeys(Document):
    format: Literal[1] = 1
    source: Source
    complete: bool
    verdict: Verdict
    summary: str
    nodes: list[NodeDocument]
    gpus: list[GpuDocument]
    results: list[RESULT]
    coupling: list[COUPLING]
    variation: list[VARIATION]
    stragglers: list[StragglerDocument]
    notes: list[str]
    replacements: list[ReplacementDocument]
    retest: RetestDocument | None
    case: CaseDocument | None = Field(default=None, exclude_if=lambda case: case is None)
    """Only with `fleet report --gpu`."""
    files: list[FileDocument] | None = Field(default=None, exclude_if=lambda files: files is None)
    """Only from `fleet import`."""


_STUDY_KEYS: dict[str, Any] = {study.name: (study.document, None) for study in STUDIES if study.document}
REPORT = create_model(
    "Report", __base__=_ReportKeys, __doc__="The output of `fleet report --json`.", **_STUDY_KEYS
)


def to_json(
    report: Report,
    case: GpuCase | None = None,
    files: Sequence[object] | None = None,
    retest: Retest | None = None,
) -> str:
    values = {
        "summary": f"{headline(report)} ({source_word(report)})",
        "coupling": [pair for node in report.nodes if node.heat for pair in node.heat.coupling],
        "case": case,
        "files": files,
        "retest": retest,
    }
    document: Any = REPORT.model_validate({**vars(report), **report.studies, **values})
    removed = {one.listed_under for one in report.replacements}
    for judged in (*document.nodes, *document.gpus):
        judged.removed = judged.node in removed
    return documents.to_json(document)
