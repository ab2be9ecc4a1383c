import json
import shlex
from dataclasses import replace

import pytest

import fleet
from fleet import analyse
from fleet.records.errors import UsageError
from fleet.records.events import Event
from fleet.report.case import build_case, find_gpu
from fleet.report.case_report import print_case
from fleet.report.json_report import to_json
from fleet.report.page.data import page_data
from fleet.report.tables.delivered import slowest
from fleet.text import plain
from tests.analysis import made
from tests.report.fleets import HOSTILE, NOON, failure, lines_of, node_info, printed, report_of, row, store

A = node_info("a", 4)
UUID = "GPU-01-a"


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """The GPU slows from 50 to 40 over three runs, with a new driver, then a new slot and kernel."""
    folder = tmp_path_factory.mktemp("runs")
    updated = replace(A, driver="590.2")
    swapped = tuple(replace(A.gpus[old], index=new) for new, old in enumerate([0, 2, 1, 3]))
    moved = replace(updated, gpus=swapped)
    runs = []
    for day, (node, rate, kernel) in enumerate([(A, 50.0, "k1"), (updated, 45.0, "k1"), (moved, 40.0, "k2")]):
        rows = [row(gpu, rate if gpu.uuid == UUID else 50.0, kernel=kernel) for gpu in node.gpus]
        xid = [Event(time=NOON, kind="xid", message="XID 79", uuid=UUID)] if day == 0 else []
        options = {"plan": "my plans/site.yaml"}
        runs.append(store(folder / f"day{day}", [node], rows, day, None, events=xid, options=options))
    return build_case(report_of([moved], [("a", 2)]), runs[::-1], UUID)


def test_identity_evidence_and_command(case):
    lines = lines_of(printed(case, show=print_case))
    assert lines[0] == "FAIL a GPU 2, measured"
    assert {"UUID GPU-01-a", "serial number 165001", "driver 590.2", "1 2026-03-01 12:00 xid XID 79"} <= set(
        lines
    )
    assert "FAIL [silicon] a GPU 2 is 20% below its peers." in lines
    assert "fleet run 'my plans/site.yaml' --nodes a" in lines


def test_the_trend_is_in_time_order_with_changes_marked(case):
    lines = lines_of(printed(case, show=print_case))
    assert lines[lines.index("Trend") + 2 :][:3] == [
        "fma fp32 1 50.00 +0.0% - 400",
        "2 45.00 -10.0% -10.0% 400 driver",
        "3 40.00 -20.0% -20.0% 400 slot, kernel",
    ]
    history = json.loads(to_json(case.report, case))["case"]["history"]
    changes = [[], ["driver: 580.1 -> 590.2"], ["slot: 1 -> 2", "kernel of fma fp32: k1 -> k2"]]
    assert [seen["changes"] for seen in history] == changes


def test_the_command_has_the_plan_that_showed_the_trouble(tmp_path):
    node = made.node()
    slow = made.rows(node.gpus, [50] + [100] * 7)
    fine = made.rows(node.gpus, [100] * 8, workload="stream", params={})
    runs = [
        made.store(tmp_path, [node], slow, name="peaks"),
        made.store(tmp_path, [node], fine, name="quick"),
    ]
    report = analyse(runs)
    assert build_case(report, runs, "GPU-n0-0").command.startswith("fleet run peaks ")
    assert build_case(report, runs, "GPU-n0-1").command.startswith("fleet run quick ")
    assert any(note.startswith("Earlier results still count") for note in report.notes)


def test_a_healthy_gpu_of_a_failing_node_passes_and_its_last_attempt_counts(tmp_path):
    run = store(tmp_path, [A], [row(A.gpus[1], 30.0), row(A.gpus[1], 50.0, attempt=2)], telemetry=None)
    case = build_case(report_of([A], [("a", 0)]), [run], UUID)
    assert case.report.verdict == "pass"
    assert [reading.row.value for reading in case.history[0].readings] == [50]


@pytest.mark.parametrize(
    ("successor", "verdict"),
    [
        ({"uuid": "GPU-new", "serial": "2"}, "pass"),
        ({"uuid": None, "serial": None, "lost": "GPU is lost"}, "fail"),
    ],
    ids=["replaced", "lost"],
)
def test_a_gpu_that_the_latest_run_no_longer_knows_keeps_its_identity(successor, verdict, tmp_path):
    later = replace(A, gpus=(A.gpus[0], replace(A.gpus[1], **successor), *A.gpus[2:]))
    runs = [
        store(tmp_path / f"day{day}", [node], [row(g) for g in node.gpus if g.uuid], day, None, chassis=())
        for day, node in enumerate([A, later])
    ]
    case = build_case(analyse(runs), runs, UUID)
    assert (case.gpu.info.serial, case.gpu.verdict) == ("165001", verdict)
    assert case.command == "fleet run quick --nodes a --gpus GPU-01-a"


def test_a_link_is_reproduced_with_its_other_end(tmp_path):
    report = report_of([A])
    gpu = replace(report.gpus[1], verdict="fail", findings=(failure("Its links are slow.", "nvlink"),))
    case = build_case(replace(report, gpus=(gpu,)), [store(tmp_path, [A], telemetry=None)], UUID)
    assert case.command == "fleet run quick --nodes a"


def test_a_simulated_case_is_reproduced_on_the_simulator(tmp_path):
    options = {"plan": "quick", "simulate": "dgx-2:3", "seed": 7, "faults": ["a:1:slow=0.2"]}
    run = store(tmp_path, [A], telemetry=None, source="simulated", options=options)
    case = build_case(report_of([A], source="simulated"), [run], UUID)
    assert case.command.endswith("--gpus GPU-01-a --simulate dgx-2:3 --seed 7 --fault a:1:slow=0.2")
    assert "SIMULATED" in printed(case, show=print_case).splitlines()[0]


def test_a_gpu_is_named_by_its_present_place_its_serial_number_or_the_start_of_its_uuid(case):
    runs, report = [seen.run for seen in case.history], report_of([case.history[-1].node])
    assert {find_gpu(report, runs, typed) for typed in (UUID, "gpu-01", "01-A ", "a:2", "165001")} == {UUID}
    for typed, message in (
        ("GPU-0", "fits several GPUs: a:0, a:2, a:1 and a:3"),
        ("GPU-9", "No GPU's UUID starts"),
        ("", "No GPU's UUID starts"),
        ("16500", "no GPU has that serial number"),
        ("a:4", "Its GPUs are 0-3"),
        ("b:0", "The nodes are a"),
        ("a:x", "is not the NODE:INDEX"),
    ):
        with pytest.raises(UsageError, match=message):
            find_gpu(report, runs, typed)


def test_a_serial_number_that_two_gpus_share_names_both(tmp_path):
    tray = node_info("tray", 2, serial="1654")
    with pytest.raises(UsageError, match="2 GPUs share the serial number '1654': tray:0 and tray:1"):
        find_gpu(report_of([tray]), [store(tmp_path, [tray], telemetry=None)], "1654")


def test_a_gpu_without_a_uuid_has_a_case_of_its_own_results(tmp_path):
    node = node_info("[::1]:9400", 4)
    node = replace(node, gpus=tuple(replace(gpu, uuid=None) for gpu in node.gpus))
    run = store(tmp_path, [node], [row(gpu, 50.0 + gpu.index) for gpu in node.gpus], telemetry=None)
    report = analyse(run)
    case = build_case(report, [run], find_gpu(report, [run], "[::1]:9400:2"))
    assert [reading.row.value for reading in case.history[0].readings] == [52.0]
    assert case.command.endswith("--gpus 2")


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(name, tmp_path):
    node = node_info(name, 1, model=name, serial=name, driver=name)
    run = store(tmp_path, [node], [row(node.gpus[0], kernel=name)], telemetry=None, name=name)
    case = build_case(report_of([node], [(name, 0)]), [run], node.gpus[0].uuid)
    text = printed(case, 400, print_case)
    assert all(line.isprintable() for line in text.split("\n"))
    assert f"serial number {plain(name)}" in lines_of(text)
    assert len(shlex.split(case.command)) == 5


def test_the_finding_the_case_and_the_tables_agree_where_half_of_the_fleet_is_slow(tmp_path):
    """A plain median of these GPUs would be a slow one's rate."""
    nodes = [made.node(name, gpus=8) for name in ("a", "b", "c")]
    values = [100.0] * 10 + [85.0] * 14
    run = made.store(tmp_path, nodes, made.rows(made.gpus_of(*nodes), values))
    report = fleet.analyse(run)
    assert "15% below its peers" in report.gpus[-1].findings[0].message
    assert build_case(report, [run], "GPU-c-7").history[0].readings[0].to_peers == pytest.approx(-0.15)
    assert slowest(report).rows[0][-1] == "-15.0%"
    assert page_data(report, [run])["loads"][0]["to_peers"].count(-0.15) == 14
