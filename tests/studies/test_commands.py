"""Plans with commands on the simulator, from the flag to each form of the report."""

import json
from io import StringIO

import pytest
from rich.console import Console

import fleet
from fleet.cluster.options import ClusterOptions
from fleet.controller.running import resume_run
from fleet.controller.signals import Signals
from fleet.report.json_report import to_json
from fleet.report.page.html import to_html
from fleet.report.terminal import print_report
from tests.analysis.made import flagged

SIMULATED = {"simulate": "dgx-h100", "ray": False}
PAIR = SIMULATED | {"simulate": "dgx-h100:2"}  # the node that repeats nothing must not wait for the hour


def plan_of(script, **keys):
    return {"phases": [{"workload": "command", "run": ["sh", "-c", script], "duration": "1 h"} | keys]}


def test_without_the_flag_nothing_starts(cli, tmp_path):
    (tmp_path / "job.yaml").write_text(json.dumps(plan_of("touch ran")))
    refused = cli("run", "job.yaml", "--simulate", "dgx-h100")
    assert refused.returncode == 2
    assert "sh -c 'touch ran'\nAllow that with --allow-commands." in refused.stderr
    with pytest.raises(fleet.UsageError, match="--allow-commands"):
        fleet.run(plan_of("touch ran", directory=tmp_path), out=tmp_path / "run", **SIMULATED)
    assert [path.name for path in tmp_path.iterdir()] == ["job.yaml"]


def test_a_large_simulated_fleet_does_not_start_a_copy_for_each_gpu(tmp_path):
    with pytest.raises(fleet.UsageError, match="each of its 72 GPUs"):
        fleet.run(
            plan_of("true"), out=tmp_path / "run", simulate="dgx-h100:9", ray=False, allow_commands=True
        )


def test_a_wrong_checksum_is_confirmed_alone_and_the_output_stays_text(tmp_path):
    script = r"printf '%s\033c[bold]x[/bold]\n' '<script>alert(1)</script>'; echo rate 5; echo sum ab"
    plan = plan_of(script, name="job", value=r"rate (\d+)", checksum=r"sum (\w+)")
    run = fleet.run(plan, out=tmp_path, gpus="0-1", faults=["0:1:wrong-results"], allow_commands=True, **PAIR)
    report = fleet.analyse(run)
    assert flagged(report) == {"sim-0:1": "fail wrong-results"}
    assert [(row.node, row.index) for row in run.measurements if row.attempt > 1] == [
        ("sim-0", 1),
        ("sim-0", 0),
    ]

    line, terminal = r"<script>alert(1)</script>\x1bc[bold]x[/bold]", StringIO()
    print_report(report, Console(file=terminal, width=120))
    assert f"|  {line}\n|  rate 5\n" in terminal.getvalue()
    page = to_html(report, [run])
    assert "&lt;script&gt;alert(1)&lt;/script&gt;\\x1bc[bold]x[/bold]\nrate 5" in page
    assert "<script>alert" not in page
    document = json.loads(to_json(report))
    outputs = [one["output"] for one in (*document["commands"], *document["results"])]
    assert outputs == [f"{line}\nrate 5\nsum ab"] * 10


def test_a_resume_needs_the_flag_too_and_runs_what_failed_everywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = fleet.run(plan_of("cat data"), out="run", gpus="0-1", allow_commands=True, **SIMULATED)
    assert [row.status for row in run.measurements] == ["error", "error"]
    assert flagged(fleet.analyse(run)) == {"sim-0": "warn crash"}
    (tmp_path / "data").touch()
    monkeypatch.chdir("/")
    with pytest.raises(fleet.UsageError, match="--allow-commands"):
        resume_run(run, ClusterOptions(ray=False), None, Signals())
    resume_run(run, ClusterOptions(ray=False, allow_commands=True), None, Signals())
    report = fleet.analyse(fleet.load_run(run.path))
    assert (report.verdict, flagged(report)) == ("pass", {})
