from dataclasses import replace
from unittest.mock import Mock

import pytest

from fleet.workers.backend import NotApplicable
from fleet.workers.cuda import executor
from tests.workers.cuda.fakes import FakeDevice
from tests.workers.tasks import figures, task_of
from tests.workers.workloads.transfers import prepare, small  # noqa: F401


def test_a_gpu_that_shares_the_hosts_memory_has_no_pcie_to_test():
    device = FakeDevice()
    device.shares_host_memory = True
    with pytest.raises(NotApplicable):
        prepare(device, "pcie", {"direction": "h2d"})


def test_steps_in_a_row_share_their_pinned_memory_and_a_retest_or_another_load_ends_that(monkeypatch):
    monkeypatch.setattr(executor, "Ahead", Mock)
    monkeypatch.setattr(executor, "CudaLoad", FakeDevice.load)
    device = FakeDevice()
    worker = executor.CudaExecutor(device.gpu, device.power_w)
    worker.device = device

    def pinned_for(task):
        worker.prepare(task).close()
        return list(device.kept.values())

    (first,) = pinned_for(task_of("pcie", {"direction": "h2d"}))
    (second,) = pinned_for(task_of("pcie", {"direction": "d2h"}))
    third, _ = pinned_for(task_of("pcie", {"direction": "both"}))
    (retest,) = pinned_for(replace(task_of("pcie", {"direction": "h2d"}), attempt=2))
    assert first is second is third is not retest
    assert pinned_for(task_of("p2p", {"direction": "both"})) == []


def test_data_that_an_earlier_step_left_in_the_pinned_memory_does_not_pass_for_a_copy():
    device = FakeDevice()
    assert figures(*prepare(device, "pcie", {"direction": "h2d"}), device.now)[0].mismatches == 0
    device.copy = lambda target, source: device.occupy(1e-3)
    assert figures(*prepare(device, "pcie", {"direction": "d2h"}), device.now)[0].trouble == "wrong-results"
