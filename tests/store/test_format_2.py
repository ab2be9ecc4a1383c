"""A simulated run in format 2, in which GPU 1 is 30% slow. Never write it again."""

import json
import shutil
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

import fleet

FOLDER = Path(__file__).parents[1] / "data/format-2"
ROWS = pq.read_metadata(FOLDER / "results.parquet").num_rows


def outcome(run):
    report = fleet.analyse(run)
    return report.verdict, [(gpu.verdict, [one.rule for one in gpu.findings]) for gpu in report.gpus[:4]]


AS_WRITTEN = "fail", [("pass", []), ("fail", ["slow-chip"]), ("pass", []), ("pass", [])]


def test_it_opens_whole_with_the_verdict_that_it_had():
    run = fleet.load_run(FOLDER)
    assert (run.header.format, len(run.results), outcome(run)) == (2, ROWS, AS_WRITTEN)
    assert run.results["checksum_parts"].isna().all() and run.telemetry()["gpu"].nunique() == 8


def test_it_can_be_resumed(cli, tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "run")
    results = pq.read_table(folder / "results.parquet")
    pq.write_table(results.filter(pc.field("workload") == "fma"), folder / "results.parquet")
    header = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(header | {"state": "stopped"}))
    assert cli("run", "--resume", folder, "--no-ray").returncode == 1
    run = fleet.load_run(folder)
    assert (run.header.format, run.complete, outcome(run)) == (3, True, AS_WRITTEN)
    assert len(run.results) == len(results)
