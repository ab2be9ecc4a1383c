"""Real Ray: a head and a member on loopback, formed by `fleet node` and used through `--address`."""

import re
import stat
import sys
from types import SimpleNamespace

import pytest

from fleet import load_run
from tests.cluster.running import FLEET, Running, actors, alive, plan, primaries, until
from tests.fakes.nvml_machine import Machine, h100

IDLE = {"workload": "idle", "duration": "1s"}

# As far as a worker gets with no GPU: it imports CuPy, which notes the GPUs that CUDA would see.
CUPY = """import os
with open(os.environ["SEEN"], "a") as file:
    print(os.environ["CUDA_VISIBLE_DEVICES"], file=file)
raise RuntimeError("no GPU here")"""


def uuid(number):
    return h100(number)["uuid"]


# `fleet` as if another version of Ray, or of fleet itself, were installed.
OTHER_RAY = """import sys, fleet.cli, fleet.cluster.head as head
real = head.import_ray
head.import_ray = lambda token: (real(token), setattr(sys.modules["ray"], "__version__", "2.0.0"))
fleet.cli.main()"""
OTHER_FLEET = "import fleet.cli; fleet.__version__ = '9.9'; fleet.cli.main()"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """dgx01 has GPUs 0 and 1. dgx02 has 2, 3 and 4, and was started with the last hidden."""
    home = tmp_path_factory.mktemp("home")
    (home / "cupy.py").write_text(CUPY)
    (home / "nvmath.py").touch()
    first, second = Machine(tmp_path_factory.mktemp("nvml")), Machine(tmp_path_factory.mktemp("nvml"), gpus=3)
    for index in range(3):
        second.change(index, uuid=uuid(2 + index))
    nodes = []

    def node(machine, *arguments, **env):
        paths = {"PYTHONPATH": f"{home}:{machine.environment['PYTHONPATH']}", "SEEN": str(home / "seen")}
        nodes.append(Running([*FLEET, "node", *arguments], home, machine.environment | paths | env))
        return nodes[-1]

    try:
        head = node(first, "--head", "--port=0", "--name=dgx01").says("is the head")
        address = re.search(r"at (\S+)\.", head.stderr)[1]
        member = node(second, "--join", address, "--name=dgx02", CUDA_VISIBLE_DEVICES="0,1").says(
            "has joined"
        )
        yield SimpleNamespace(home=home, address=address, head=head, member=member, machines=(first, second))
    finally:
        for running in nodes:
            running.end()


@pytest.fixture
def fleet(cluster, start):
    def begin(*arguments, env=None, **options):
        return start(*arguments, env={"HOME": str(cluster.home)} | (env or {}), **options)

    return begin


@pytest.fixture
def run(cluster, fleet):
    return lambda *arguments, **options: fleet(
        "run", *arguments, "--address", cluster.address, "--out", "run", "--json", **options
    )


def test_a_head_makes_a_private_token_and_never_prints_it(cluster):
    file = cluster.home / ".ray/auth_token"
    assert (len(file.read_text()), stat.S_IMODE(file.stat().st_mode)) == (64, 0o600)
    assert str(file) in cluster.head.stderr
    assert file.read_text() not in cluster.head.stderr
    assert cluster.address.startswith("127.0.0.1:")


def test_pairs_and_collectives_meet_across_nodes(cluster, run, tmp_path):
    phases = (
        {"workload": "p2p", "direction": "one-way", "duration": "1s"},
        {"workload": "allreduce", "scope": ["node", "all"], "duration": "6s"},
    )
    running = run(plan(tmp_path, *phases), "--simulate=dgx-a100:2", "--gpus=0,5", "--speed=2")
    running.until_loading(4)
    workers = [actors(node.family(), "Worker") for node in (cluster.head, cluster.member)]
    monitors = [
        monitor for node in (cluster.head, cluster.member) for monitor in actors(node.family(), "Monitor")
    ]
    assert ([len(own) for own in workers], len(monitors)) == ([2, 2], 2)
    libraries = [entry.path for p in (*workers[0], *monitors) for entry in p.memory_maps()]
    assert any("/numpy/" in path for path in libraries)
    assert not any("/pandas/" in path for path in libraries)

    running.exits(0)
    rows = primaries(load_run(tmp_path / "run"))
    index = {row.uuid: (row.node, row.index) for row in rows}
    assert {row.status for row in rows} == {"ok"}
    assert sorted((index[row.uuid], index[row.peer]) for row in rows if row.workload == "p2p") == [
        ((node, sender), (node, 5 - sender)) for node in ("sim-0", "sim-1") for sender in (0, 5)
    ]
    assert sorted((row.node, row.peer) for row in rows if row.params.get("scope") == "all") == [
        *[("sim-0", "sim-1")] * 2,
        *[("sim-1", "sim-0")] * 2,
    ]
    until(lambda: not actors(cluster.member.family(), "Worker"), 30)


def test_a_rank_that_hangs_times_out_and_the_run_goes_on(run, tmp_path):
    phases = ({"workload": "allreduce", "scope": "all", "duration": "1s"}, IDLE)
    running = run(plan(tmp_path, *phases), "--simulate=dgx-spark:2", "--fault=sim-1:0:hang")
    running.popen.wait(240)

    rows = primaries(load_run(tmp_path / "run"))
    assert [(r.attempt, r.trouble) for r in rows if (r.node, r.workload) == ("sim-1", "allreduce")] == [
        (1, "hang"),
        (2, "hang"),
    ]
    assert [row.status for row in rows if row.workload == "idle"] == ["ok", "ok"]
    assert running.report["gpus"][0]["verdict"] != "fail"
    assert running.popen.returncode in (1, 3)


def test_a_worker_sees_its_own_gpu_alone_and_a_busy_one_gets_none(cluster, run, tmp_path):
    cluster.machines[1].change(0, used_mib=30_000)
    try:
        running = run(plan(tmp_path, 1), "--nodes=DGX02", f"--gpus=0,{uuid(3)}").exits(3)
    finally:
        cluster.machines[1].change(0, used_mib=1)
    assert set((cluster.home / "seen").read_text().split()) == {uuid(3)}  # in its replacement too
    rows = [(row.node, row.index, row.trouble) for row in primaries(load_run(tmp_path / "run"))]
    assert rows == [("dgx02", 0, "busy"), ("dgx02", 1, "crash"), ("dgx02", 1, "crash")]
    verdicts = [gpu["verdict"] for gpu in running.report["gpus"]]
    assert len(verdicts) >= 2 and "fail" not in verdicts


def test_nodes_that_are_absent_or_differ_are_named(cluster, fleet, run, tmp_path):
    join = ("node", "--join", cluster.address, "--name=dgx03")
    refused = fleet(*join, command=(sys.executable, "-c", OTHER_RAY)).exits(2)
    differs = r"has Ray 2\.0\.0, where the head, dgx01, has \d"
    assert re.search(f"dgx03 {differs}", refused.stderr)

    running = run(plan(tmp_path, IDLE), "--nodes=dgx[01-04]").exits(3)
    absent = {node["node"]: node["inventory"]["absent"] for node in running.report["nodes"]}
    assert re.match(f"it {differs}", absent.pop("dgx03"))
    assert absent == {"dgx01": None, "dgx02": None, "dgx04": "it is not in the cluster"}
    measured = sorted(row.uuid for row in primaries(load_run(tmp_path / "run")))
    assert measured == [uuid(number) for number in range(4)]  # not the hidden one


def test_another_version_of_fleet_is_named(run):
    running = run("quick", "--nodes=dgx02", command=(sys.executable, "-c", OTHER_FLEET)).exits(2)
    assert re.search(r"dgx02: it has fleet \S+, where the controller has 9\.9", running.stderr)


def test_a_member_leaves_with_its_head_and_nothing_stays(cluster):
    started = [*cluster.head.family(), *cluster.member.family()]
    assert [process.name() for process in alive(started)].count("raylet") == 2
    cluster.head.process.terminate()
    cluster.head.exits(143, 60)
    assert "The head has ended." in cluster.member.exits(0, 60).stderr
    assert alive(started) == []
