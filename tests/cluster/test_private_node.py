"""The Ray that a command starts first: several at once, and nothing left behind."""

import os
from pathlib import Path

import pytest

from fleet import load_run
from fleet.cluster import private_node
from fleet.cluster.options import ClusterOptions
from fleet.controller.running import new_run_folder
from tests.cluster.running import FLEET


@pytest.mark.parametrize(
    ("options", "simulated"),
    [(ClusterOptions(ray=False), True), (ClusterOptions(address="h:1"), True), (ClusterOptions(), False)],
)
def test_none_is_started_for_another_cluster_or_a_machine_without_gpus(options, simulated, monkeypatch):
    monkeypatch.setattr(private_node.sysfs, "gpu_files", lambda: 0)
    with private_node.started_early(options, simulated=simulated, gpus=None) as given:
        assert given.node is None


def test_runs_that_start_in_the_same_second_get_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len({new_run_folder("check") for _ in range(5)}) == 5
    assert os.listdir() == []  # noqa: PTH208


@pytest.mark.netns
def test_two_checks_run_side_by_side_and_leave_only_their_runs(network, tmp_path):
    host = network.host("a")
    command = [*FLEET, "run", "check", "--simulate", "hgx-h100", "--speed", "4", "--json", "--gpus"]
    both = [host.start([*command, gpus], tmp_path) for gpus in ("0", "1")]
    assert [running.exits(0).report["verdict"] for running in both] == ["pass", "pass"]
    assert (host.started(), host.files()) == ([], [])
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
    runs = map(load_run, Path(tmp_path, "runs").iterdir())
    assert sorted([*{row.index for row in run.measurements}] for run in runs) == [[0], [1]]


@pytest.mark.netns
def test_a_bad_plan_ends_the_ray_that_was_started_for_it(network, tmp_path):
    host = network.host("a")
    host.start([*FLEET, "run", "no-such-plan", "--simulate", "hgx-h100"], tmp_path).exits(2)
    assert (host.started(), host.files(), list(tmp_path.iterdir())) == ([], [], [])
