from dataclasses import replace

import fleet
from fleet.records.events import Event
from fleet.report.page.timelines import MOST_MARKS, Timelines
from tests.report.fleets import NOON, failure, node_info, report_of, row, store

A = node_info("a", 2)
REPORT = report_of([A])


def run_of(finding, runs, gpu=REPORT.gpus[0]):
    timelines = Timelines(REPORT, runs, REPORT.gpus)
    return runs[timelines.traces["a"][timelines.position_of(finding, "a", [gpu])]["run"]].path.name


def test_a_finding_is_shown_on_the_run_in_which_it_held(tmp_path):
    runs = [store(tmp_path / name, [A], day=day) for name, day in (("new", 2), ("mid", 1), ("old", 0))]
    found = failure("")
    assert run_of(replace(found, start=NOON + 2, end=NOON + 5), runs) == "old"
    assert (
        run_of(replace(found, start=NOON + 86_430, end=NOON + 86_430), runs) == "mid"
    )  # after its last sample
    assert run_of(found, runs) == "new"
    heated = replace(REPORT.gpus[0], heated_in=runs[1].path)
    assert run_of(failure("", "cooling"), runs, heated) == "mid"


def test_of_runs_at_the_same_time_it_is_the_one_that_measured_it(tmp_path):
    runs = [store(tmp_path / "watch", [A]), store(tmp_path / "load", [A], [row(A.gpus[0])])]
    assert run_of(replace(failure(""), start=NOON, end=NOON + 3), runs) == "load"


def test_a_flood_of_events_keeps_its_count_and_its_ends_in_few_marks(tmp_path):
    times = [NOON + n / 100 for n in range(500)] + [NOON + 19]
    events = [Event.about(A.gpus[1], time, "xid", f"at {time - NOON}", value=48) for time in times]
    run = store(tmp_path, [A], events=events)
    (marks,) = Timelines(REPORT, [run], REPORT.gpus).traces["a"][0]["events"]
    assert (marks["gpu"], marks["name"], marks["count"], marks["message"]) == (1, "XID 48", 501, "at 0.0")
    assert (marks["times"][0], marks["times"][-1]) == (NOON, NOON + 19)
    assert len(marks["times"]) <= MOST_MARKS


def test_a_slow_link_is_shown_on_the_run_that_loaded_it_and_not_on_a_later_one(tmp_path):
    options = {"simulate": "dgx-a100", "faults": ["0:2:nvlink"], "ray": False}
    links = fleet.run({"phases": [{"workload": "p2p", "duration": "1s"}]}, out=tmp_path / "links", **options)
    idle = fleet.run({"phases": [{"workload": "idle", "duration": "2s"}]}, out=tmp_path / "idle", **options)
    report = fleet.analyse([links, idle])
    timelines, gpu = Timelines(report, [idle, links], report.gpus), report.gpus[2]
    assert gpu.findings[0].cause == "nvlink"
    assert timelines.position_of(gpu.findings[0], "sim-0", [gpu]) == 1
