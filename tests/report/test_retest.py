import json
import shlex
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from fleet import analyse
from fleet.cli import app
from fleet.planning.loading import load_plan
from fleet.records.events import Event
from fleet.report.retest import resume_of, retest_of
from tests.analysis.figures.test_latest import NODES, between
from tests.analysis.made import event, flagged, store
from tests.analysis.repairs import measured, on_bus
from tests.report import fleets
from tests.report.delivery import Delivery

SLOW_NETWORK = between({"ab": 50, "ac": 50, "bd": 100, "cd": 100})


def by_plan(name, typed=None, **changes):
    step = Event(time=1.0, kind="step", message="gemm")
    return {"plan": load_plan(name).written | changes, "options": {"plan": typed or name}, "events": [step]}


def command(*runs, **more):
    """The printed command without its --out."""
    words = shlex.split(retest_of(analyse(runs), runs, **more).command)
    at = words.index("--out")
    assert words[at + 1] == str(runs[-1].path.with_name("retest-1"))
    return " ".join(words[2:at] + words[at + 2 :])


def test_a_fleet_that_passes_needs_none(tmp_path):
    run = measured(tmp_path, *NODES.values())
    assert retest_of(analyse(run), [run]) is None


def test_a_slow_gpu_is_retested_beside_its_neighbours_by_the_plan_that_found_it(tmp_path):
    found = measured(tmp_path, *NODES.values(), slow=["GPU-b-1"], **by_plan("acceptance", "my site.yaml"))
    later = store(tmp_path, NODES.values(), between({"ab": 100, "cd": 100}), **by_plan("fabric"))
    assert command(found, later) == "my site.yaml --nodes b"


def test_a_gpu_that_is_alone_in_its_node_gets_peers_of_its_model(tmp_path):
    nodes = [on_bus("x", gpus=1, model="Other GPU"), *(on_bus(name, gpus=1) for name in "abcd")]
    run = measured(tmp_path, *nodes, slow=["GPU-b-0"], **by_plan("quick"))
    assert command(run, address="head:6379") == "quick --nodes a,c,b --address head:6379"


def test_a_network_gets_two_healthy_partners_and_only_the_loads_on_links(tmp_path):
    run = measured(tmp_path, *NODES.values(), more=SLOW_NETWORK, **by_plan("acceptance"))
    assert command(run) == "fabric --nodes b,c,a --address ${FLEET_ADDRESS:?}"


def test_the_sites_criteria_are_kept_and_a_failed_node_is_no_partner(tmp_path):
    nodes = [on_bus(name, gpus_granted=4) for name in "abcd"]
    site = by_plan("acceptance", "site.yaml", expect={"gpus": 4})
    assert command(measured(tmp_path, *nodes, more=SLOW_NETWORK, **site)) == "site.yaml --nodes b,c,a --slurm"
    both = measured(tmp_path, *nodes, more=SLOW_NETWORK, slow=["GPU-b-0"], **site)
    assert command(both) == "site.yaml --nodes c,d,a,b --slurm"


def test_failures_under_two_plans_get_one_that_has_the_loads_of_both(tmp_path):
    slow = measured(tmp_path, *NODES.values(), slow=["GPU-d-0"], **by_plan("quick"))
    links = store(tmp_path, NODES.values(), SLOW_NETWORK, **by_plan("fabric"))
    assert command(slow, links, address="h:1") == "acceptance --nodes b,c,a,d --address h:1"


def test_gpus_that_were_spared_stay_so_unless_an_nvlink_failed(tmp_path):
    node = on_bus(gpus=5, each={4: {"selected": False}})
    facts = by_plan("quick") | {"options": {"plan": "quick", "gpus": "0-3"}}
    assert command(measured(tmp_path, node, slow=["GPU-n0-0"], **facts)) == "quick --nodes n0 --gpus 0-3"
    down = measured(tmp_path, node, **facts | {"events": [event(node.gpus[0], "nvlink-down")]})
    assert command(down) == "fabric --nodes n0"


def test_a_fault_in_a_log_is_retested_only_where_the_node_can_be_named(tmp_path):
    def logged(node):
        events = [event(node.gpus[0], "xid", 62)]
        return store(tmp_path, [node], events=events, source="imported", controlled=False)

    assert command(logged(on_bus())) == "quick --nodes n0"
    for run in (logged(on_bus("pod-x", name_is_certain=False)), logged(on_bus("a,b"))):
        assert retest_of(analyse(run), [run]) is None


def test_the_command_clears_what_was_repaired_and_wrong_results_only_with_another_gpu(tmp_path, monkeypatch):
    delivery = Delivery(tmp_path, monkeypatch, "dgx-a100:4", sample_hz=2)
    found = {"sim-1:3": "fail nvlink", "sim-1:5": "fail wrong-results", "sim-3:0": "fail silicon"}
    assert flagged(delivery.run(["1:3:nvlink", "1:5:wrong-results", "3:0:slow"])) == found
    assert flagged(delivery.retest()) == {"sim-1:5": "fail wrong-results"}
    delivery.fit("sim-1", 5)
    report = delivery.retest()
    assert (report.verdict, retest_of(report, delivery.runs)) == ("pass", None)


def test_a_simulated_retest_in_the_same_second_is_no_copy_of_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr("fleet.controller.clocks.time.time", lambda: 1.8e9)
    delivery = Delivery(tmp_path, monkeypatch, "dgx-a100:1", sample_hz=2)
    assert flagged(delivery.run(["0:3:nvlink"])) == {"sim-0:3": "fail nvlink"}
    assert flagged(delivery.retest()) == {}
    assert len({run.header.starts[0].time for run in delivery.runs}) == 1


def test_the_command_that_a_run_prints_can_be_pasted(tmp_path, monkeypatch):
    def cli(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "my plan.yaml").write_text("phases: [{workload: gemm, duration: 3s}]")
    first = cli("run", "my plan.yaml", "--simulate", "dgx-a100:2", "--no-ray", "--fault", "1:2:slow")
    (line,) = [line for line in first.stdout.splitlines() if line.startswith("fleet run")]
    again = json.loads(cli(*shlex.split(line)[1:], "--json").stdout)
    assert [(gpu["node"], gpu["index"]) for gpu in again["gpus"] if gpu["verdict"] != "pass"] == [
        ("sim-1", 2)
    ]
    assert (len(again["gpus"]), again["retest"]["command"]) == (8, line.replace("retest-1", "retest-2"))


@pytest.mark.parametrize(
    ("state", "address"), [("complete", None), ("stopped", None), ("stopped", "head:6379")]
)
def test_only_an_unfinished_run_is_offered_a_resume(state, address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes = [fleets.node_info("a"), fleets.node_info("b")]
    run = fleets.store(
        tmp_path / "my run",
        nodes,
        telemetry=None,
        plan={"name": "own", "phases": [{"workload": "fma", "duration": "1s"}]},
    )
    run.header = replace(run.header, state=state)
    cluster = address or '"${FLEET_ADDRESS:?}"'
    commands = [] if state == "complete" else [f"fleet run --resume 'my run' --address {cluster}"]
    assert [block.text for block in resume_of(fleets.report_of(nodes), run, address)[1:]] == commands
