import numpy as np
import pytest

from fleet.records.steps import Window
from tests.analysis.figures.thermal.servers import Server, record
from tests.analysis.logs import IDLE, WORKING, log, series
from tests.analysis.made import UNKNOWN, flagged, judge, node, said

SECONDS = np.arange(150.0)
HOT_MODULES = (0, 3, 4, 6)


def heated(k_per_w, inlet_c, load_w, chance, start_s=20):
    since = np.clip(SECONDS - start_s, 0, None)
    power_w = np.where(since > 0, load_w, 75.0) + chance.normal(0, 4, len(SECONDS))
    rise_k = k_per_w * (75 + (load_w - 75) * np.sqrt(since / (since + 25))) * (1 - 0.15 * since / 150)
    temp_c = inlet_c + rise_k + 1.5 * np.sin(SECONDS / 40 + inlet_c)
    return {"power_w": power_w, "temp_c": np.round(temp_c)}


def fleet(
    tmp_path, count, worse=None, inlets=None, load_w=lambda gpu: 690, start_s=lambda gpu: 20, known=True
):
    """Each node numbers its modules in another order. `worse` has factors by node or by (node, module)."""
    chance, worse = np.random.default_rng(count), worse or {}
    nodes, telemetry = [], {}
    for number in range(count):
        name, modules = f"n{number}", np.roll(np.arange(8), number).tolist()
        each = {index: {"module_id": module} for index, module in enumerate(modules) if known}
        nodes.append(node(name, each={"power_limit_w": 700.0, **each}))
        inlet_c = (inlets or {}).get(name, chance.uniform(22, 27))
        for gpu, module in zip(nodes[-1].gpus, modules, strict=True):
            k_per_w = 0.048 * (1.3 if module in HOT_MODULES else 1) * chance.normal(1, 0.03)
            k_per_w *= worse.get(name, 1) * worse.get((name, module), 1)
            telemetry[name, gpu.index] = heated(k_per_w, inlet_c, load_w(gpu), chance, start_s(gpu))
    return judge(tmp_path, nodes, telemetry=telemetry, controlled=False)


@pytest.mark.parametrize(("count", "known"), [(1, True), (2, True), (8, True), (8, False)])
def test_healthy_hot_slots_are_only_information(tmp_path, count, known):
    report = fleet(tmp_path, count, known=known)
    assert (report.verdict, flagged(report)) == ("pass", {})
    assert [gpu.info.index for gpu in report.gpus[:8] if "hot slot" in said(gpu)] == list(HOT_MODULES)


@pytest.mark.parametrize(("count", "module"), [(1, 3), (1, 1), (2, 1), (8, 1), (8, 3)])
def test_a_badly_cooled_gpu_warns(tmp_path, count, module):
    report = fleet(tmp_path, count, worse={("n0", module): 1.5})
    assert flagged(report) == {f"n0:{module}": "warn cooling"}
    assert "hot slot:" not in said(report.gpus[module])


def test_a_warm_node_is_told_from_a_warm_gpu_and_fans_from_the_inlet(tmp_path):
    report = fleet(tmp_path, 6, worse={"n1": 1.4}, inlets={"n4": 39})
    assert flagged(report) == {"n1": "warn cooling", "n4": "warn cooling"}
    assert "fans" in said(report.nodes[1])
    assert "inlet" in said(report.nodes[4])


def test_cooling_is_not_judged_under_a_light_load(tmp_path):
    report = fleet(tmp_path, 4, worse={("n0", 3): 1.5}, load_w=lambda gpu: 250)
    assert flagged(report) == {}
    assert any("Cooling is not judged" in note for note in report.notes)


@pytest.mark.parametrize("index", [1, 3])
def test_less_power_in_a_warm_room_is_not_worse_cooling(tmp_path, index):
    """With no GPU seen at rest, the inlet is a guess."""
    report = fleet(
        tmp_path,
        1,
        inlets={"n0": 40},
        load_w=lambda g: 370 if g.index == index else 690,
        start_s=lambda g: -1,
    )
    assert flagged(report) == {}


def test_more_or_longer_work_is_not_worse_cooling(tmp_path):
    assert flagged(fleet(tmp_path, 6, load_w=lambda gpu: 690 if gpu.node == "n2" else 380)) == {}
    assert flagged(fleet(tmp_path, 1, start_s=lambda gpu: 20 if gpu.index == 3 else 140)) == {}


def pausing(tmp_path, ending, seed, badly_cooled=()):
    """A log that begins in the middle of jobs that pause for 10 s in every 30. Some end half way."""
    chance = np.random.default_rng(seed)
    ends_s = [900 if gpu in ending else 1500 for gpu in range(8)]
    windows = [[Window(at, at + 20) for at in np.arange(chance.uniform(0, 30), end, 30)] for end in ends_s]
    server = Server(hot_slot_factor=1.25, behind_k_per_w=0, diagonal_k_per_w=0, badly_cooled=badly_cooled)
    telemetry = {
        ("n0", gpu): {name: own[name].to_numpy()[2000::10] for name in ("power_w", "temp_c")}
        for gpu, own in record(server, (windows, 1500), seed)[0].groupby("gpu")
    }
    return judge(tmp_path, [node("n0", each={"power_limit_w": 400.0})], telemetry=telemetry, controlled=False)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ending", [(), (5,), (0, 1, 4, 5), (0, 1, 2, 4, 5, 6), range(8)], ids=str)
def test_gpus_that_rest_beside_gpus_that_only_pause_are_healthy(tmp_path, ending, seed):
    report = pausing(tmp_path, ending, seed)
    assert (report.verdict, flagged(report)) == ("pass", {})


@pytest.mark.parametrize("ending", [(), (0, 1, 4, 5), range(8)], ids=str)
def test_a_job_that_pauses_hides_no_bad_heat_sink(tmp_path, ending):
    assert flagged(pausing(tmp_path, ending, 0, badly_cooled=(6,))) == {"n0:6": "warn cooling"}


def test_a_gpu_that_stays_hot_at_idle_warns(tmp_path):
    assert flagged(log(tmp_path, series(4, IDLE), {5: series(4, IDLE, temp_c=75)})) == {
        "n0:5": "warn cooling"
    }
    assert flagged(log(tmp_path, series(4, IDLE, temp_c=84), gpus=1)) == {"n0:0": "warn cooling"}


@pytest.mark.parametrize(
    ("minutes", "temp_c"),
    [
        pytest.param(4, np.rint(33 + 45 * np.exp(-np.arange(120) / 300)), id="it cools slowly after a job"),
        pytest.param(1, 75, id="too short to tell"),
        pytest.param(4, 46, id="a hot slot"),
    ],
)
def test_heat_at_idle_that_is_healthy(tmp_path, minutes, temp_c):
    assert flagged(log(tmp_path, series(minutes, IDLE), {5: series(minutes, IDLE, temp_c=temp_c)})) == {}


def test_an_idle_gpu_in_the_exhaust_of_working_ones_is_healthy(tmp_path):
    odd = {0: series(6, IDLE), 1: series(6, IDLE), 7: series(6, IDLE, temp_c=60)}
    assert flagged(log(tmp_path, series(6), odd)) == {}


def warmed(tmp_path, rises_k, model=UNKNOWN, each=lambda index: {}, **facts):
    """Judge nodes whose GPUs rise by these degrees under one load."""
    nodes = [
        node(
            f"n{n}",
            len(own),
            model,
            {index: each(index) for index in range(len(own))},
            gpus_on_bus=len(own),
            **facts,
        )
        for n, own in enumerate(rises_k)
    ]
    telemetry = {
        gpu.place: series(4, IDLE, (1, None), **WORKING | {"temp_c": IDLE["temp_c"] + rise_k})
        for one, own in zip(nodes, rises_k, strict=True)
        for gpu, rise_k in zip(one.gpus, own, strict=True)
    }
    return set(flagged(judge(tmp_path, nodes, telemetry=telemetry, controlled=False, hz=0.5)))


@pytest.mark.parametrize(
    ("rises_k", "found"),
    [
        ([45, 45, 45, 30, 40, 41, 39, 40], {0, 1, 2}),
        ([30, 30, 31, 30, 60, 61, 59, 40], {4, 5, 6}),
        ([52, 52, 52, 52, 40, 41, 39, 40], {0, 1, 2, 3}),
        ([30, 30, 31, 21, 40, 41, 39, 40], set()),  # one is unusually cool
        ([30, 30, 31, 30, 49, 50, 48, 36], set()),
    ],
)
def test_most_of_a_row_may_be_hot(tmp_path, rises_k, found):
    assert warmed(tmp_path, [rises_k], chassis="dgx-a100") == {f"n0:{index}" for index in found}


@pytest.mark.parametrize(("hot_c", "found"), [(72, set()), (86, {"n0:4"})])
def test_a_gpu_that_began_warm_behind_a_loaded_one_is_no_norm_for_its_row(tmp_path, hot_c, found):
    machine = node(chassis="dgx-a100", each={"power_limit_w": 700.0})
    temps_c = [(30, 52)] * 4 + [(30, hot_c), (30, 71), (30, 71), (42, 71)]
    telemetry = {
        gpu.place: series(4, IDLE | {"temp_c": rest_c}, (1, None), **WORKING | {"temp_c": loaded_c})
        for gpu, (rest_c, loaded_c) in zip(machine.gpus, temps_c, strict=True)
    }
    assert set(flagged(judge(tmp_path, [machine], telemetry=telemetry, controlled=False, hz=0.5))) == found


def test_most_of_a_slot_may_be_hot_but_one_cool_gpu_condemns_nobody(tmp_path):
    def module(index):
        return {"module_id": index + 1}

    usual = [30, 39, 30, 39, 30, 39, 30, 39]
    assert warmed(tmp_path, [[50, *usual[1:]]] * 3 + [usual], each=module) == {"n0:0", "n1:0", "n2:0"}
    assert warmed(tmp_path, [usual] * 3 + [[30, 28, *usual[2:]]], each=module) == set()


@pytest.mark.parametrize("nodes", [1, 2, 5])
def test_cards_that_all_have_module_id_1_are_not_one_slot(tmp_path, nodes):
    cards = {"model": "NVIDIA L40S", "each": lambda index: {"module_id": 1}}
    usual = [28, 29, 31, 33, 34, 36, 38, 45]
    assert warmed(tmp_path, [usual] * nodes, **cards) == set()
    assert warmed(tmp_path, [[28, 29, 31, 33, 34, 60, 38, 45]] + [usual] * (nodes - 1), **cards) == {"n0:5"}


def test_a_gpu_that_heats_up_alone_warns_and_a_warmer_room_does_not(tmp_path):
    hotter = series(60, during=(40, 50), temp_c=80)
    assert flagged(log(tmp_path, series(60), {5: hotter})) == {"n0:5": "warn cooling"}
    assert flagged(log(tmp_path, hotter)) == {}


def test_harder_work_is_no_heating(tmp_path):
    light = WORKING | {"power_w": 450, "temp_c": 52}
    assert (
        flagged(
            log(tmp_path, series(60, light), {5: series(60, light, (40, 50), **WORKING | {"temp_c": 66})})
        )
        == {}
    )


@pytest.mark.parametrize(("temp_c", "found"), [(98, {"n0:0": "warn cooling"}), (84, {})])
def test_a_lone_gpu_that_is_too_hot_needs_no_throttle_reasons(tmp_path, temp_c, found):
    assert flagged(log(tmp_path, series(10, temp_c=temp_c, throttle_reasons=np.nan), gpus=1)) == found


def test_copies_without_utilisation_are_not_idling(tmp_path):
    copying = series(10, IDLE, power_w=400, temp_c=62)
    assert flagged(log(tmp_path, series(10, IDLE), {5: copying})) == {}
