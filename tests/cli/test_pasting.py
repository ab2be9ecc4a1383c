"""The commands that a report prints work when they are pasted into a shell."""

import json
import shlex
from pathlib import Path

import pytest

from fleet.cli import app
from tests.cli.parsing import parse

FOLDER = "it's a $run"
PLAN = "phases: [{workload: fma, dtype: fp32, duration: 1s}]"
SIMULATED = ["--simulate", "dgx-a100", "--no-ray", "--out", FOLDER]


@pytest.fixture
def fleet(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def call(*words):
        code = app(list(words), standalone_mode=False)
        return code, *capsys.readouterr()

    return call


def pasted(text, start):
    """Return the arguments of the command on the line that starts so."""
    line = next(line for line in text.splitlines() if line.strip().startswith(start))
    return shlex.split(line[line.index("fleet ") :])[1:]


def test_each_command_of_a_failed_run_does_what_its_line_says(fleet):
    Path("plan.yaml").write_text(PLAN)
    code, text, errors = fleet("run", "plan.yaml", *SIMULATED, "--fault", "0:2:slow")
    assert code == 1 and len((text + errors).splitlines()) <= 60
    case = json.loads(fleet(*pasted(text, "For the claim"), "--json")[1])
    assert [(gpu["index"], gpu["verdict"]) for gpu in case["gpus"]] == [(2, "fail")]
    serial = case["gpus"][0]["inventory"]["serial"]
    assert json.loads(fleet("report", FOLDER, "--gpu", serial, "--json")[1]) == case
    code, whole, _ = fleet(*pasted(text, "Everything"))
    assert code == 1 and serial in whole and serial not in text
    assert "NodeName=sim-0" in fleet(*pasted(text, "Drain lines"))[1]
    assert parse(pasted(text, "Charts"))["html"] and parse(pasted(text, "fleet run"))["nodes"] == "sim-0"
    # A report with other thresholds leads on to the same verdict.
    code, lenient, _ = fleet("report", FOLDER, "--warn", "30", "--fail", "40")
    assert code == fleet(*pasted(lenient, "Everything"))[0] == 0


def test_a_run_that_left_out_its_clock_changes_says_how_to_add_them(fleet):
    Path("plan.yaml").write_text(
        "phases: [{workload: fma, dtype: fp32, duration: 1s},"
        " {workload: fma, dtype: fp32, duration: 1s, sm_clock_mhz: 1005}]"
    )
    _, text, _ = fleet("run", "plan.yaml", *SIMULATED, "--gpus", "0", "--skip-clock-changes")
    code, resumed, _ = fleet(*pasted(text, "fleet run --resume"))
    assert code == 0 and "1005 MHz" in resumed and "--resume" not in resumed


@pytest.mark.parametrize("words", ["report runs/a", "run quick", "demo", "import a.csv --out a", "watch"])
def test_every_command_that_prints_a_report_takes_full(words):
    assert parse([*words.split(), "--full"])["full"]
