import time

import numpy as np
import pytest

from fleet.records.series import Samples
from fleet.workers.nvml.sensors import NvmlSensors
from tests.fakes.nvml_machine import put


class Watched:
    def __init__(self):
        self.sensors = NvmlSensors("node", {})
        self.sensors.start(20)
        self.events, self._samples = [], []

    def until(self, reached):
        deadline = time.monotonic() + 30
        while not reached():
            assert time.monotonic() < deadline, self.events
            time.sleep(0.03)
            if readout := self.sensors.read():
                self.events += readout.events
                self._samples += [readout.samples] if readout.samples else []

    def of(self, index, sensor):
        samples = Samples.join(self._samples) if self._samples else None
        return samples[sensor][samples.gpu == index] if samples else np.empty(0)

    def more(self, index, count):
        wanted = len(self.of(index, "temp_c")) + count
        self.until(lambda: len(self.of(index, "temp_c")) >= wanted)

    def kinds(self):
        return {(event.index, event.kind): event.value for event in self.events if event.kind != "gap"}


@pytest.fixture
def watch(machine, monkeypatch):
    monkeypatch.setattr("fleet.workers.nvml.sampler.COSTLY_PERIOD_S", 0.2)
    monkeypatch.setattr("fleet.workers.nvml.sampler.HEALTH_EVERY", 1)
    monkeypatch.setattr("fleet.workers.nvml.sampler.STALLED_S", 1.5)
    started = []

    def start():
        started.append(Watched())
        started[0].until(lambda: all((~np.isnan(started[0].of(i, "energy_j"))).sum() > 1 for i in (0, 1)))
        return started[0]

    yield start
    started[0].sensors.close()
    time.sleep(0.3)  # its threads must be gone before the machine is


def test_each_gpu_has_its_own_readings_in_their_units(machine, watch):
    machine.change(1, memory_temp_c=0)
    watched = watch()
    for index, (power_w, temp_c) in enumerate([(70, 31), (71, 32)]):
        assert set(watched.of(index, "power_w")) == {power_w}
        assert set(watched.of(index, "temp_c")) == {temp_c}
    assert set(watched.of(0, "avg_power_w")) == {69}
    assert set(watched.of(0, "memory_used_mib")) == {1}
    assert np.isnan(watched.of(1, "memory_temp_c")).all()
    assert np.isnan(watched.of(0, "energy_j")).any(), "the costly counter is read less often"


def test_an_a100s_power_usage_is_instant_and_not_an_average(machine, watch):
    machine.change(0, capability=[8, 0])
    watched = watch()
    machine.change(0, power_w=None)
    watched.more(0, 3)
    assert watched.of(0, "power_w")[-1] == 69
    assert np.isnan(watched.of(0, "avg_power_w")).all()


def test_counters_count_by_their_change(machine, watch):
    machine.change(1, ecc_errors=[100, 0], replays=50, xids=[48])
    watched = watch()
    assert watched.kinds() == {}
    machine.change(
        1,
        ecc_errors=[103, 1],
        replays=54,
        rows=[1, 1, 1, 0],
        link_errors=9,
        nvlinks=[1] * 16 + [0, 0],
        pcie_width=8,
        xids=[48, 63],
    )
    rises = {"ecc-corrected": 3, "ecc-uncorrected": 1, "pcie-replay": 4, "row-remap": 1, "remap-pending": 1}
    rises |= {"nvlink-errors": 9, "nvlink-down": 2, "pcie-link": 8, "xid": 63}
    watched.until(lambda: len(watched.kinds()) == len(rises))
    # The links are read one by one, so the two may be seen to go down in separate readings.
    watched.until(lambda: sum(e.value for e in watched.events if e.kind == "nvlink-down") == 2)
    found = watched.kinds() | {(1, "nvlink-down"): 2}
    assert found == {(1, kind): rise for kind, rise in rises.items()}


def test_only_a_rails_counters_count_and_only_by_their_rise(tmp_path, watch, monkeypatch):
    monkeypatch.setattr("fleet.workers.nvml.sensors._PORTS_EVERY_S", 0.05)
    rail, storage = (tmp_path / f"sys/class/infiniband/mlx5_{n}/ports/1" for n in (0, 1))
    for port, layer, rate in ((rail, "InfiniBand", "400 Gb/sec"), (storage, "Ethernet", "100 Gb/sec")):
        put(port, state="4: ACTIVE", rate=rate, link_layer=layer)
        put(port / "counters", symbol_error="70", link_downed="3")
    watched = watch()
    assert watched.kinds() == {}
    for port in (storage, rail):
        put(port / "counters", symbol_error="82", link_downed="4")
    watched.until(lambda: len(watched.kinds()) == 2)
    assert watched.kinds() == {(0, "infiniband-errors"): 12, (0, "port-flap"): 1}


def test_a_stuck_gpu_stalls_no_other_and_leaves_a_gap(machine, watch):
    watched = watch()
    machine.change(0, stalled=True)
    watched.until(lambda: (0, "driver") in watched.kinds())
    stuck_at = len(watched.of(0, "temp_c"))
    watched.more(1, 5)
    assert len(watched.of(0, "temp_c")) == stuck_at
    machine.change(0, stalled=False)
    watched.until(lambda: any(e.kind == "gap" and e.index == 0 and e.value > 1.5 for e in watched.events))


def test_a_gpu_off_the_bus_is_lost_once(machine, watch):
    watched = watch()
    machine.change(0, error="GPU_IS_LOST", xids=[79])
    watched.until(lambda: (0, "xid") in watched.kinds())
    watched.more(1, 5)
    assert [event.index for event in watched.events if event.kind == "lost"] == [0]


def test_a_container_that_loses_nvml_loses_no_gpu_and_stalls_no_driver(machine, watch):
    watched = watch()
    for index in (0, 1):
        machine.change(index, error="UNKNOWN")
    watched.more(0, 60)  # twice as long as a stall
    assert watched.kinds() == {}
    for index in (0, 1):
        assert set(watched.of(index, "nvml_error")[-20:]) == {999}
        assert np.isnan(watched.of(index, "temp_c")[-20:]).all()
    machine.change(0, error=None)
    watched.until(lambda: watched.of(0, "temp_c")[-1] == 31 and np.isnan(watched.of(0, "nvml_error")[-1]))


@pytest.mark.parametrize(
    ("refuses", "stored"),
    [
        ({"temp_c": "UNKNOWN"}, 999),
        ({"sm_clock": "TIMEOUT"}, 999),
        ({"power_w": "RESET_REQUIRED", "average_w": "RESET_REQUIRED", "temp_c": "UNKNOWN"}, 16),
        ({"temp_c": "NOT_SUPPORTED", "sm_clock": "NO_PERMISSION"}, None),
        ({"power_w": "UNKNOWN"}, None),  # the average still tells the power
        ({"memory_temp_c": "UNKNOWN", "memory_clock": "UNKNOWN", "utilization": "UNKNOWN"}, None),
    ],
)
def test_only_an_error_in_power_temperature_or_clock_is_stored(machine, watch, refuses, stored):
    watched = watch()
    machine.change(1, refuses=refuses)
    watched.more(1, 6)
    assert watched.of(1, "nvml_error")[-1] == pytest.approx(stored or np.nan, nan_ok=True)
    assert watched.of(1, "memory_used_mib")[-1] == 1
    assert np.isnan(watched.of(0, "nvml_error")).all()
    assert watched.kinds() == {}
