from dataclasses import replace

import pytest

from fleet import analyse
from fleet.cli.exits import exit_code
from fleet.planning.command_retests import next_to_run_alone
from fleet.records.criteria import Expect
from fleet.workers.workloads.command import COMMAND
from tests.analysis.made import H100, H200, event, flagged, gpus_of, header_of, node, row, said, store

DESCRIBED = {"command": COMMAND.info}
PARAMS = {"run": "python train.py", "value": "rate (.+)", "checksum": "sum (.+)", "directory": "/job"}
FAILS = {"status": "error", "trouble": "command-failed", "reason": "it exited with status 1", "value": None}
FAILS |= {"checksum": None, "output": "first\nport {0} in use"}
CONTROL = {"n0:0": ["aa", "aa"]}  # a neighbour shows that a repeat can agree


def ran(gpu, checksum="aa", value=1000.0, **figures):
    usual = {"workload": "command", "params": PARAMS, "step": "01", "metric": "value", "unit": "tokens/s"}
    return row(gpu, value, checksum=checksum, **usual | figures)


def attempts(nodes, odd=None):
    """`odd` holds, for GPUs such as "n0:3", each attempt's checksum or other columns. A repeat runs alone."""
    first, again = [], []
    for gpu in gpus_of(*nodes):
        own = [
            one if isinstance(one, dict) else {"checksum": one}
            for one in (odd or {}).get(gpu_name(gpu), ["aa"])
        ]
        first.append(ran(gpu, **own[0]))
        for columns in own[1:]:
            again.append(ran(gpu, **{"attempt": 2 + len(again)} | columns))
    return first + again


def gpu_name(gpu):
    return f"{gpu.node}:{gpu.index}"


@pytest.fixture
def stored(tmp_path):
    def stored(odd=None, nodes=None, **more):
        nodes = nodes or [node()]
        return store(tmp_path, nodes, attempts(nodes, odd), workloads=DESCRIBED, **more)

    return stored


def rules(report):
    return {(f.rule, f.remedy) for one in (*report.nodes, *report.gpus) for f in one.findings}


def test_agreeing_checksums_and_rates_earn_a_pass(stored):
    report = analyse(stored())
    assert (report.verdict, rules(report)) == ("pass", set())
    assert {(gpu.checks["results"].status, gpu.checks["compute"].status) for gpu in report.gpus} == {
        ("pass",) * 2
    }


@pytest.mark.parametrize("again", ["bb", "cc"])
def test_a_gpu_that_differs_again_by_itself_fails(stored, again):
    report = analyse(stored({"n0:3": ["bb", again]} | CONTROL))
    assert (flagged(report), rules(report)) == (
        {"n0:3": "fail wrong-results"},
        {("command-checksum", "replace")},
    )
    assert "disagrees with 7 peers on command python train.py: its checksum is bb, theirs aa" in said(
        report.gpus[3]
    )


def test_two_faulty_gpus_do_not_hide_each_other(stored):
    report = analyse(stored({"n0:3": ["bb", "cc"], "n0:5": ["dd", "ee"], "n0:6": [FAILS]} | CONTROL))
    assert flagged(report) == {
        "n0:3": "fail wrong-results",
        "n0:5": "fail wrong-results",
        "n0:6": "warn crash",
    }


@pytest.mark.parametrize(
    "odd",
    [
        {"n0:3": ["bb"]},
        {"n0:3": ["bb", "aa"]},
        {"n0:3": ["bb", "cc"]},  # no repeat has agreed
        {"n0:3": ["bb", "cc"], "n0:0": ["aa", FAILS]},  # as when it finds its work already done
        {"n0:3": ["bb", FAILS]},
        {"n0:3": [FAILS, "bb"]},
        {"n0:3": ["bb", "cc"], "n0:4": ["dd", "aa"]},  # the program differs by chance
        {"n0:3": ["bb", "bb"], "n0:4": ["bb", "bb"]} | CONTROL,  # another algorithm
        {"n0:3": ["bb", "cc"], "n0:4": ["aa", {"attempt": 3}]} | CONTROL,  # it was not by itself
    ],
)
def test_a_checksum_that_is_not_confirmed_only_warns(stored, odd):
    report = analyse(stored(odd))
    assert (report.gpus[3].verdict, report.gpus[3].checks["results"].status) == ("warn", "warn")
    assert not any("fail" in words for words in flagged(report).values())


@pytest.mark.parametrize(("neighbours", "found"), [("aa", "fail"), ("dd", "warn")])
def test_a_program_that_goes_on_from_its_checkpoint_fails_no_gpu(stored, neighbours, found):
    nodes = [node(f"n{n}") for n in range(8)]
    assert analyse(stored({"n0:3": ["bb", "cc"], "n0:0": ["aa", neighbours]}, nodes)).gpus[3].verdict == found


def test_one_chance_difference_among_many_gpus_does_not_excuse_a_faulty_one(stored):
    report = analyse(stored({"n0:3": ["bb", "cc"], "n5:4": ["dd", "aa"]}, [node(f"n{n}") for n in range(8)]))
    assert flagged(report) == {"n0:3": "fail wrong-results", "n5:4": "warn wrong-results"}


@pytest.mark.parametrize(
    ("gpus", "odd"),
    [
        (8, {f"n0:{n}": [f"x{n}"] for n in range(8)}),
        (8, {f"n0:{n}": [f"x{n}", f"y{n}"] for n in range(4)}),
        (8, {"n0:1": ["bb", "aa"], "n0:2": ["cc", "aa"], "n0:3": ["dd", "ee"]}),
        (2, {"n0:1": ["bb", "cc"]}),
    ],
)
def test_training_that_is_not_deterministic_blames_nobody_and_proves_nothing(stored, gpus, odd):
    report = analyse(stored(odd, [node(gpus=gpus)]))
    assert (flagged(report), exit_code(report, strict=True)) == ({}, 0)
    assert "command-not-deterministic" in dict(rules(report))
    assert {gpu.checks["results"].status for gpu in report.gpus} == {"untested"}


def test_a_lone_gpus_checksum_proves_nothing(stored):
    report = analyse(stored(nodes=[node(gpus=1)]))
    assert (flagged(report), report.gpus[0].checks["results"].status) == ({}, "untested")


@pytest.mark.parametrize("other", [{"model": H200}, {"driver": "570"}, {"each": {"memory_mib": 40_000}}])
def test_only_like_gpus_on_like_drivers_must_agree(stored, other):
    nodes = [node(model=H100), node("n1", gpus=2, **{"model": H100} | other)]
    assert flagged(analyse(stored({"n1:0": ["bb"], "n1:1": ["bb"]}, nodes))) == {}


@pytest.mark.parametrize("gpus", [1, 4])
def test_a_node_with_another_library_condemns_no_gpu(stored, gpus):
    nodes = [node(f"n{n}", gpus=gpus) for n in range(4)]
    report = analyse(stored({f"n2:{n}": ["bb", "bb"] for n in range(gpus)}, nodes))
    assert flagged(report) == {"n2" if gpus > 1 else "n2:0": "warn wrong-results"}
    assert rules(report) == {("command-checksum-unconfirmed", "configure")}


def test_a_program_that_fell_back_to_the_cpu_neither_fails_nor_passes_its_gpu(stored):
    report = analyse(stored({"n0:3": [{"checksum": "bb", "gpu_used": False}] * 2}))
    assert (flagged(report), rules(report)) == (
        {"n0:3": "warn unknown"},
        {("command-without-gpu", "configure")},
    )
    assert report.gpus[3].checks["results"].status == "untested"


def test_a_program_that_uses_no_gpu_at_all_is_not_put_down_to_the_node(stored):
    report = analyse(stored({f"n0:{n}": [{"gpu_used": False}] for n in range(8)}))
    assert (report.verdict, rules(report)) == ("warn", {("command-without-gpu", "configure")})


@pytest.mark.parametrize("key", ["run", "value", "directory"])
def test_different_commands_are_never_peers(stored, key):
    other = {"params": PARAMS | {key: "other"}, "value": 10.0, "checksum": "bb"}
    runs = [stored(), stored({"n1:0": [other] * 2}, [node("n1", gpus=1)])]
    assert flagged(analyse(runs)) == flagged(analyse(runs[1], baseline=runs[0])) == {}


def test_no_clean_run_clears_a_wrong_checksum_but_one_clears_a_warning(stored):
    report = analyse([stored({"n0:3": ["bb", "cc"], "n0:4": [FAILS], "n0:5": ["dd"]} | CONTROL), stored()])
    assert flagged(report) == {"n0:3": "fail wrong-results"}


@pytest.mark.parametrize(
    "own",
    [
        [FAILS],
        [FAILS, FAILS],
        [FAILS, "aa"],
        [{"value": 100.0}] * 2,
        [{"value": 0.0}] * 2,
        [{"value": 100.0, "start": 0.0, "end": 1.0}],
    ],
)
def test_a_failure_or_a_low_rate_on_one_gpu_only_warns_with_retest(stored, own):
    report = analyse(stored({"n0:3": own}))
    assert [gpu.verdict for gpu in report.gpus] == ["warn" if n == 3 else "pass" for n in range(8)]
    assert {remedy for _, remedy in rules(report)} == {"retest"}
    assert exit_code(report, strict=False) == 0


def test_a_program_that_gets_its_worker_killed_twice_fails_no_gpu(stored):
    report = analyse(stored({"n0:3": [FAILS | {"trouble": "crash"}] * 2}))
    assert (flagged(report), exit_code(report, strict=False)) == ({"n0:3": "warn crash"}, 3)


def test_a_rate_under_a_floor_only_warns(stored):
    report = analyse(stored(expect=Expect(floors={"command": 2000})))
    assert (report.verdict, rules(report)) == ("warn", {("command-slow", "retest")})


def test_copies_that_collide_on_a_port_only_warn(stored):
    report = analyse(stored({f"n0:{n}": [FAILS, "aa"] if n < 3 else [FAILS] for n in range(1, 8)}))
    assert (report.verdict, set(flagged(report).values())) == ("warn", {"warn crash"})
    assert '"port {0} in use". It ran well when it was tried again' in said(report.gpus[1])


@pytest.mark.parametrize(("nodes", "gpus", "failing"), [(1, 8, 1), (1, 1, 1), (3, 4, 3), (3, 4, 1)])
def test_a_program_that_fails_everywhere_on_a_node_is_an_error_and_blames_no_gpu(
    stored, nodes, gpus, failing
):
    odd = {f"n{n}:{index}": [FAILS] for n in range(failing) for index in range(gpus)}
    report = analyse(stored(odd, [node(f"n{n}", gpus=gpus) for n in range(nodes)]))
    assert flagged(report) == {f"n{n}": "warn crash" for n in range(failing)}
    assert {gpu.verdict for gpu in report.gpus[: failing * gpus]} == {"untested"}
    assert (report.verdict, exit_code(report, strict=False)) == ("incomplete", 3)


@pytest.mark.parametrize("gpus", [1, 4])
def test_a_resume_clears_a_failure_that_all_gpus_had(stored, gpus):
    report = analyse(stored({f"n0:{n}": [FAILS, {"attempt": 2}] for n in range(gpus)}, [node(gpus=gpus)]))
    assert (report.verdict, flagged(report)) == ("pass", {})


def test_a_bug_of_the_program_that_raises_xids_fails_no_gpu(stored):
    gpu = node().gpus[3]
    events = [event(gpu, "xid", 31, step="01", attempt=attempt) for attempt in (1, 2)]
    assert flagged(analyse(stored({"n0:3": ["aa", "aa"]}, events=events))) == {}


@pytest.mark.parametrize(
    ("odd", "repeated"),
    [
        ({}, []),
        ({"n0:1": ["bb"], "n0:5": ["cc"], "n1:2": [FAILS]}, [{"n0:1", "n1:2"}, {"n0:5"}, {"n0:0"}]),
        ({f"n0:{n}": [FAILS] for n in range(7)} | {"n0:7": ["bb"]}, [{"n0:7"}, {"n0:0", "n1:0"}, {"n0:1"}]),
        ({"n0:1": [{"value": 500.0}], "n0:2": [{"value": 930.0}]}, [{"n0:1"}]),
        ({f"n{n}:{index}": [FAILS] for n in range(2) for index in range(8)}, []),
        ({f"n{n}:{index}": [f"{n}{index}"] for n in range(2) for index in range(8)}, []),
    ],
)
def test_a_node_repeats_the_program_on_one_gpu_at_a_time(odd, repeated):
    nodes = [node(), node("n1")]
    header, first = replace(header_of(*nodes), workloads=DESCRIBED), attempts(nodes, odd)
    rows, rounds = list(first), []
    while uuids := next_to_run_alone(rows, header):
        again = [replace(one, attempt=2 + len(rounds)) for one in first if one.uuid in uuids]
        rows += again
        rounds.append(set(map(gpu_name, again)))
        assert len(rounds) < 9
    assert rounds == repeated
