"""The plan `architecture` on the simulator: its report and its comparison."""

import json
from dataclasses import replace

import pytest

import fleet
from fleet.planning.loading import load_plan
from fleet.planning.stages import stages
from fleet.records.errors import UsageError
from fleet.report.json_report import to_json
from fleet.studies.architecture.tables import ARCHITECTURE
from fleet.studies.compare.runs import compare
from tests.report.fleets import study_tables
from tests.studies.simulated import simulated


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return [simulated(tmp_path_factory.mktemp(c), c, "architecture") for c in ("dgx-h100", "dgx-b200")]


def test_the_plan_leaves_time_to_prepare():
    assert sum(stage.most_s + 4 for stage in stages(load_plan("architecture"), gpus=8, nodes=1)) < 300


def test_the_report_gives_the_study_and_marks_it(runs):
    report = fleet.analyse(runs[0])
    assert (report.verdict, report.complete) == ("pass", True)
    (summary,) = json.loads(to_json(report))["architecture"]
    traits = {(trait["subject"], trait["quantity"]): trait["value"] for trait in summary["traits"]}
    assert [traits[name, "size"] for name in ("L2", "far L2")] == pytest.approx([25, 50], rel=0.15)
    assert traits["one L2 partition from SM group 2", "SMs"] == 66
    assert traits["sparse bf16", "over dense, per clock"] == pytest.approx(1.95, rel=0.01)
    assert traits["fp16 wgmma m64n256k16", "peak"] == 4096
    assert ("fp8 mma.sync m16n8k32 (emulated in FP16)", "latency") in traits
    tables = study_tables(ARCHITECTURE, report, page=True)
    assert len(tables) == 6 and all("rough model" in table.title for table in tables)


def test_blackwell_has_fp4_tensor_memory_and_an_engine(runs):
    *others, decompression = study_tables(ARCHITECTURE, fleet.analyse(runs[1]), page=False)
    assert {"tensor memory", "fp4 tcgen05 m128n256k64"} <= {row[0] for table in others for row in table.rows}
    assert all("compiled, never run" in table.title for table in (*others, decompression))
    (precisions,) = (table for table in others if table.title.startswith("Precisions"))
    gains = {row[0]: float(row[precisions.columns.index("over FP16")]) for row in precisions.rows}
    expected = [1, 2800 / 1420, 5300 / 1420]
    assert [gains[f"gemm {dtype}"] for dtype in ("fp16", "fp8", "fp4")] == pytest.approx(expected, rel=0.05)
    done_by = {row[0]: row[-1] for row in decompression.rows}
    assert (done_by["lz4"], done_by["zstd"]) == ("the hardware engine", "the SMs")


def test_generations_are_compared(runs):
    comparison = compare(*runs)
    loads = {load.label: load for load in comparison.matches[0].loads}
    assert loads["far L2: size"].rate.ratio == pytest.approx(126 / 50, rel=0.1)
    assert loads["memory: latency"].rate.outcome == "no difference shown"
    assert loads["sparse-gemm bf16"].rate.outcome == loads["sparse-gemm bf16"].per_watt.outcome == "better"
    assert (loads["tensor fp4"].rate.a, loads["tensor fp4"].rate.b) == (None, pytest.approx(7700, rel=0.1))
    assert any(note.startswith("In B: ") and "tensor fp4" in note for note in comparison.notes)


def test_the_plan_finds_a_slow_v100(tmp_path):
    report = fleet.analyse(simulated(tmp_path, "dgx-2", "architecture", "sim-0:1:slow=0.2", gpus=range(3)))
    assert [gpu.verdict for gpu in report.gpus[:3]] == ["pass", "fail", "pass"]


def test_a_missing_extra_is_a_gap(runs):
    run = fleet.load_run(runs[0].path)
    vars(run)["measurements"] = tuple(
        replace(row, status="skipped", value=None) if row.workload == "decompress" else row
        for row in run.measurements
    )
    assert fleet.analyse(run).verdict == "incomplete"


def test_a_chunk_that_does_not_divide_the_batch_is_refused():
    with pytest.raises(UsageError, match="16, 32, 64"):
        load_plan({"phases": [{"workload": "decompress", "chunk_kib": 48, "duration": "1s"}]})
