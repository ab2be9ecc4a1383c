"""Other processes and a busy host, as the launch loop sees them."""

import pytest

from fleet.workers.backend import Summary
from tests.workers.cuda.fakes import FakeDevice, Steady
from tests.workers.tasks import figures, task_of


def run(device, neighbour=lambda seconds: 0.0, job=Steady, seconds=4, workload="fma"):
    """`neighbour` gives the share of the GPU that is taken, by the time since the load began."""
    load, origin = device.load(job(device)), device.now + 1
    device.neighbour = lambda time: neighbour(time - origin)
    return figures(task_of(workload, seconds=seconds), load, origin)[0]


class Uneven(Steady):
    """Every other lap takes a fifth longer, with nobody else on the GPU."""

    laps = 0

    def enqueue(self, repeats):
        self.laps += 1
        super().enqueue(repeats * (1.2 if self.laps % 2 else 1))


@pytest.mark.parametrize(
    ("neighbour", "share"),
    [
        pytest.param(lambda t: 0.5, 0.5, id="steady"),
        pytest.param(lambda t: 0.5 * (t > 2.75), 0.5, id="arrives late"),
        pytest.param(lambda t: 0.5 * (t < 2.75), 0.25, id="leaves early"),
        pytest.param(lambda t: 0.5 * (2 < t < 2.5), 0.1, id="brief"),
    ],
)
def test_a_neighbour_makes_the_measurement_busy_and_is_named(neighbour, share):
    row = run(FakeDevice(), neighbour)
    assert (row.status, row.trouble) == ("skipped", "busy")
    assert row.shared_share == pytest.approx(share, abs=0.06)
    assert "process 77 python" in row.reason


@pytest.mark.parametrize(
    "neighbour",
    [
        pytest.param(lambda t: 0.0, id="none"),
        pytest.param(lambda t: 0.01, id="a display server"),
        pytest.param(lambda t: 0.5 * (t < 1.2), id="gone before the warm-up ends"),
    ],
)
def test_a_measurement_that_lost_under_two_percent_counts(neighbour):
    row = run(FakeDevice(), neighbour)
    assert row.status == "ok" and row.shared_share < 0.02


def test_a_gpu_that_stalls_by_itself_is_not_excused():
    row = run(FakeDevice(), job=Uneven)
    assert (row.status, row.shared_share, row.starved_share) == ("ok", 0, 0)
    assert row.value < 0.93 * row.best


def test_a_falling_clock_is_no_loss_to_a_neighbour():
    device = FakeDevice()

    def neighbour(seconds):
        device.clock_mhz = 1900 if seconds < 0.5 else 1400
        return 0.005

    row = run(device, neighbour)
    assert row.status == "ok" and row.value < 0.8 * row.best


def test_the_probes_beside_an_uneven_load_take_a_fifth_of_a_percent_of_its_time():
    device = FakeDevice()
    run(device, job=Uneven, seconds=200)
    assert 0.001 < sum(seconds for _, seconds in device.probes[:-1]) / 200 < 0.0021


def test_an_even_load_is_probed_only_in_its_warm_up_and_after_its_end():
    device = FakeDevice()
    row = run(device, seconds=60)
    (first, _), (last, _) = device.probes
    assert first < row.start + 1.5 and last >= row.end - 0.001


def test_a_host_that_lets_the_queue_run_out_makes_the_measurement_busy():
    device = FakeDevice()
    device.stalls = [(device.now + 3, 0.7)]
    row = run(device)
    assert (row.status, row.trouble, row.shared_share) == ("skipped", "busy", 0)
    assert row.starved_share == pytest.approx(0.5 / 2.5, abs=0.03)
    assert "host" in row.reason


def test_delays_that_the_queue_outlasts_do_not_excuse_an_uneven_gpu():
    device = FakeDevice()
    device.stalls = [(device.now + 1.2 + 0.37 * n, 0.12) for n in range(10)]
    row = run(device, job=Uneven)
    assert (row.status, row.starved_share) == ("ok", 0) and not device.stalls


def test_a_worker_that_is_held_up_past_its_whole_window_is_starved():
    device = FakeDevice()
    device.stalls = [(device.now + 0.5, 10)]
    row = run(device)
    assert (row.status, row.trouble, row.value) == ("skipped", "busy", None)


def test_wrong_results_count_beside_a_neighbour():
    class Wrong(Steady):
        def finish(self):
            return Summary(mismatches=3)

    assert run(FakeDevice(), lambda t: 0.5, Wrong).trouble == "wrong-results"


def test_sharing_that_cannot_be_seen_is_recorded():
    device = FakeDevice()
    device.hidden_sharing = "MPS"
    assert run(device).hidden_sharing == "MPS"


@pytest.mark.parametrize(("share", "trouble"), [(0.5, "busy"), (0.0, None)])
def test_a_brief_load_within_one_burst_is_busy_although_its_laps_are_even(share, trouble):
    row = run(FakeDevice(), lambda t: share * (-0.1 < t < 0.31), seconds=0.3)
    assert row.trouble == trouble
