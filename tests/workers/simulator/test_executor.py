import itertools

import pytest

from fleet.records.architecture import NARROW
from fleet.records.steps import Group
from fleet.workers.backend import NotApplicable
from fleet.workers.simulator.profiles import profiles
from fleet.workers.workloads.catalogue import WORKLOADS
from fleet.workers.workloads.spec import Choice
from tests.workers.simulator.rig import Rig


def every_lone_load():
    for name, workload in WORKLOADS.items():
        if workload.info.participants == "gpu" and workload.build and workload.info.study in (None, "energy"):
            words = next((p.words for p in workload.parameters if isinstance(p, Choice)), [""])
            yield from (f"{name} {word}" for word in words)


@pytest.mark.parametrize("chassis", profiles())
def test_every_load_has_a_rate_within_the_hardwares_limit(chassis):
    rig, lacking, shares = Rig(chassis), set(), {}
    for load in every_lone_load():
        try:
            row, *_ = rig.load(load, 2, gpus=[0]).rows[0]
        except NotApplicable:
            lacking.add([*load.split(), "bf16"][1])  # `replay` has no other type
            continue
        assert (row.value > 0, row.mismatches) == (True, 0), load
        shares[load] = [share for share in (row.share_of_peak, row.share_per_clock) if share]
    assert shares["fma fp32"] and shares["stream triad"]
    # The paper's V100 ran its tensor cores 0.2% over their specification.
    assert all(0.5 < share < 1.005 for own in shares.values() for share in own), shares
    assert lacking == {
        "dgx-2": {"bf16", "fp64", "tf32", "fp8", "int8", *NARROW},
        "dgx-a100": {"fp8", *NARROW},
        "dgx-h100": {*NARROW},
        "hgx-h100": {*NARROW},
        "pcie-l40s": {"fp64", *NARROW},
    }.get(chassis, set())


@pytest.mark.parametrize("chassis", ["dgx-2", "dgx-a100", "dgx-h100", "dgx-b200", "pcie-l40s"])
def test_burn_draws_the_power_limit(chassis):
    rig = Rig(chassis)
    assert rig.load("burn", 20).means("power_w", after=5).min() > 0.98 * rig.gpus[0].power_limit_w


def test_burn_holds_a_chosen_power_by_doing_less():
    rig = Rig("dgx-h100")
    full, held = rig.load("burn", 5), rig.load("burn", 10, power_w=400)
    assert held.means("power_w", after=2) == pytest.approx([400] * 8, rel=0.01)
    assert (held.primary() < 0.6 * full.primary()).all()


def test_gpus_of_a_model_agree_on_a_loads_checksum():
    rig = Rig()
    first, second = (set(rig.load(load, 1).primary("checksum")) for load in ("fma fp32", "fma fp64"))
    assert len(first) == len(second) == 1
    assert first != second


def test_laps_fill_their_window():
    rig = Rig()
    task = rig.task(0, "fma", [(1, 3.1)])
    running = rig.prepare(task).run(1, 3.1, lambda: True)
    assert len(next(running)) == 0  # the node does not know of the step yet
    rig.begin([task], 4)
    rig.node.read()
    (laps,) = running
    assert laps.end == pytest.approx([1 + 2.1 * n / 8 for n in range(1, 9)])
    assert laps.clock_mhz == pytest.approx([1410] * 8)


def test_a_load_that_is_stopped_hands_over_what_it_did():
    rig = Rig()
    task = rig.task(0, "fma", [(0, 9)])
    rig.begin([task], 9, steady=True)
    assert [readout.until for readout in itertools.islice(iter(rig.node.read, None), 2)] == [0.5, 1]
    assert [len(laps) for laps in rig.prepare(task).run(0, 9, lambda: False)] == [4]


def test_a_collective_gives_its_bandwidth_by_size_and_checks_its_rendezvous_id():
    rig = Rig("dgx-h100")
    groups = [Group(name="g", rank=rank, size=8, nodes=("sim-0",)) for rank in range(8)]
    tasks = [rig.task(group.rank, "allreduce", [(0, 2)], group=group) for group in groups]
    first, second = rig.prepare(tasks[0]), rig.prepare(tasks[1])
    assert second.rendezvous_id is None
    second.connect(first.rendezvous_id)
    with pytest.raises(RuntimeError, match="another collective"):
        second.connect(b"other")
    primary, *curve = rig.run(tasks, 2).rows[3]
    values = [row.value for row in sorted(curve, key=lambda row: row.x)]
    assert values == sorted(values)
    assert values[0] < 0.05 * primary.value < values[-1] <= primary.value
