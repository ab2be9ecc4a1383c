import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

import fleet
from fleet.report.json_report import to_json
from fleet.store import each_node
from fleet.store.each_node import for_each_node
from tests.report.fleets import node_info, store

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

NAMES = ("a", "b", "c", "d")


@pytest.fixture
def run(tmp_path):
    return store(tmp_path, [node_info(name, 2) for name in NAMES])


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(each_node, "_cores", 2)
    monkeypatch.setattr(each_node, "LEAST_NODES_EACH", 1)
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    monkeypatch.delitem(sys.modules, "ray", raising=False)


def results(work, run):
    with for_each_node(work, [(run, name) for name in NAMES]) as result_of:
        return [result_of(run, name) for name in NAMES]


def test_a_library_call_starts_no_process(run):
    """It needs a new process, since other tests call the command line in this one."""
    program = (
        "import os, sys, fleet; from fleet.store import each_node; each_node.LEAST_NODES_EACH = 1\n"
        "nodes = [(fleet.load_run(sys.argv[1]), name) for name in 'abcd']\n"
        "with each_node.for_each_node(lambda run, node: os.getpid(), nodes) as result_of:\n"
        "    assert {result_of(*node) for node in nodes} == {os.getpid()}"
    )
    subprocess.run([sys.executable, "-c", program, run.path], check=True)


def test_helpers_share_the_nodes(run, two_cores):
    names, workers = zip(*results(lambda run, node: (node, os.getpid()), run), strict=True)
    assert names == NAMES
    assert len(set(workers) - {os.getpid()}) == 2


def test_the_work_of_a_killed_helper_is_done_all_the_same(run, two_cores):
    parent = os.getpid()

    def work(run, node):
        if node == "c" and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return node

    assert tuple(results(work, run)) == NAMES


def test_an_error_is_raised_in_the_caller_and_only_there(run, two_cores, capfd):
    with pytest.raises(KeyError, match="d"):
        results(lambda run, node: {"a": 1, "b": 2, "c": 3}[node], run)
    assert not capfd.readouterr().err


def test_no_helper_outlives_a_caller_that_gives_up(run, two_cores):
    before = set(multiprocessing.active_children())
    with for_each_node(lambda run, node: time.sleep(600), [(run, name) for name in NAMES]):
        assert len(set(multiprocessing.active_children()) - before) == 2
    assert set(multiprocessing.active_children()) <= before


def test_the_report_is_that_of_one_core_even_with_a_damaged_file(run, two_cores, monkeypatch):
    next(run.path.glob("telemetry/node=b/gpu=1/*.parquet")).write_bytes(b"damaged")
    with_helpers = fleet.analyse(fleet.load_run(run.path))
    monkeypatch.setattr(each_node, "_cores", 1)
    assert any("node=b" in note for note in with_helpers.notes)
    assert to_json(with_helpers) == to_json(fleet.analyse(fleet.load_run(run.path)))
