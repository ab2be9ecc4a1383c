import re
from dataclasses import replace

import pytest

from fleet.analysis.figures.heat import Coupling, NodeHeat
from fleet.text import plain
from tests.analysis import made
from tests.report.fleets import (
    HOSTILE,
    failure,
    gap,
    hostile_report,
    lines_of,
    link_rows,
    node_info,
    printed,
    report_of,
    row,
    straggler,
    variation,
)

A, B = node_info("a"), node_info("b")


def many_loads(nodes, loads):
    return [
        row(g, 50.0 + g.index, params={"dtype": f"t{n}"}) for n in range(loads) for o in nodes for g in o.gpus
    ]


def test_it_leads_with_the_verdict_and_what_to_do():
    lines = lines_of(printed(report_of([A, B], [("b", 3)])))
    assert lines[:6] == [
        "FAIL Of 16 GPUs, 1 fails and 15 pass.",
        "16 × Test GPU on 2 nodes, measured",
        "",
        "What to do",
        "FAIL [silicon] b GPU 3 is 20% below its peers.",
        "Replace the GPU.",
    ]
    assert "FAIL b GPU 3 GPU-03-b 165003" in lines
    assert lines[-2:] == ["FAIL silicon (b GPU 3).", lines[0]]


def test_a_node_that_fails_with_passing_gpus_is_in_the_headline():
    report = report_of([A])
    node = replace(report.nodes[0], verdict="fail", findings=(failure("a has 7 GPUs.", "missing"),))
    text = printed(replace(report, verdict="fail", nodes=(node,)))
    assert lines_of(text)[0] == "FAIL The node a fails as a whole. No fault was traced to one of the 8 GPUs."


def test_each_gpu_has_all_its_figures():
    lines = lines_of(printed(report_of([A, B], [("b", 3)])))
    assert "GPU sustained best MHz of peak W kJ per W" in lines
    assert "b GPU 3 40.00 51.25 1410 97.5% 400 1.20 125" in lines


def test_one_gpu_gets_a_line_for_each_load_and_a_repeated_load_is_numbered():
    node = node_info("solo", 1)
    rows = [row(node.gpus[0]), row(node.gpus[0], 49.0, step="02-fma")]
    lines = lines_of(printed(report_of([node], rows=rows)))
    assert "fma fp32 50.00 TFLOP/s 51.25 1410 97.5% 400 1.20 125" in lines
    assert "fma fp32 (2) 49.00 TFLOP/s 51.25 1410 97.5% 400 1.20 125" in lines


def test_a_long_plan_gives_medians_and_every_gpus_rate():
    lines = lines_of(printed(report_of([A], rows=many_loads([A], 30))))
    assert "fma t29 53.50 TFLOP/s 51.25 1410 97.5% 400 1.20 125" in lines
    assert "fma t29 50.00 51.00 52.00 53.00 54.00 55.00 56.00 57.00" in lines


def test_models_are_not_averaged_together():
    nodes = [node_info(f"n{n}", model="New" if n < 2 else "Old") for n in range(24)]
    rows = [row(gpu, 90.0 if gpu.model == "New" else 30.0) for node in nodes for gpu in node.gpus]
    lines = lines_of(printed(report_of(nodes, rows=rows)))
    assert lines[lines.index("Median of 16 GPUs, New") + 2].startswith("fma fp32 90.00")
    assert lines[lines.index("Median of 176 GPUs, Old") + 2].startswith("fma fp32 30.00")


def test_a_wrong_answer_is_marked_beside_its_rate():
    rows = [row(A.gpus[0]), row(A.gpus[1], status="error", trouble="wrong-results", reason="1 wrong value")]
    assert "a GPU 1 50.00 51.25 1410 97.5% 400 1.20 125 WRONG" in lines_of(printed(report_of([A], rows=rows)))


def test_no_finding_gap_note_or_node_is_left_out():
    nodes = [node_info(f"dgx-{n:03}", 2) for n in range(30)]
    gpus = [gpu for node in nodes for gpu in node.gpus]
    rows = many_loads(nodes, 3) + [gap(gpu, "skipped", f"{gpu.name} is busy") for gpu in gpus]
    notes = tuple(f"Note {n}." for n in range(20))
    text = printed(report_of(nodes, {gpu.place for gpu in gpus}, rows, notes=notes))
    assert max(map(len, text.splitlines())) <= 80
    assert text.count("is 20% below its peers.") == text.count("is busy") == 60
    assert text.count("Replace the GPU.") == 1
    assert "Note 19." in text and "1 dgx-000 FAIL 80.0% 0 70 silicon" in lines_of(text)


def test_matrix_curve_variation_heat_ranking_and_stragglers():
    more = {"variation": (variation(),), "stragglers": (straggler(B.gpus[2]),), "notes": ("Mind this.",)}
    lines = lines_of(printed(report_of([A, B], [("b", 3)], list(link_rows(A)), **more)))
    assert "GPU 2 220 221 - 223 224 225 226 227" in lines
    assert {"1 MiB 20.00", "1 GiB 230.0"} <= set(lines)
    assert "fma fp32 25.0% 23.0% 300-369 57-72 power cap 25%" in lines
    assert {"a and b cool 0-3 70 0.080", "a and b hot 4-7 70 0.080"} <= set(lines)
    assert "a 1 5 0.0200 0.0180 to 0.0220" in lines
    assert lines.index("2 b FAIL 80.0% 3 70 silicon") + 1 == lines.index("1 a PASS 100.0% 0 70")
    assert "1 b GPU 2 1200 15.0% 2 thermal 40% 4242 train.py" in lines
    assert "- Mind this." in lines


def test_a_copy_both_ways_counts_for_both_ends():
    pair = node_info("a", 2)
    rows = [row(pair.gpus[0], 530.0, "p2p", {"direction": "both"}, peer=pair.gpus[1].uuid)]
    lines = lines_of(printed(report_of([pair], rows=rows)))
    assert {"a GPU 1 530.0 51.25 - 97.5% - - -", "GPU 0 - 530", "GPU 1 530 -"} <= set(lines)


def test_couplings_without_a_figure_give_each_reason_once_with_its_gpus():
    report = report_of([A])
    pairs = [Coupling("a", gpu, 7, problem="its sensor is stuck", problem_gpu=gpu) for gpu in (0, 1, 2, 5)]
    heat = NodeHeat(node="a", coupling=(Coupling("a", 3, 4, problem="loads moved together"), *pairs))
    text = printed(replace(report, nodes=(replace(report.nodes[0], heat=heat),)), 200)
    assert "Cannot tell for 1 pair: loads moved together." in text
    assert "Cannot tell for 4 pairs: GPU 0-2,5: its sensor is stuck." in text


def test_skipped_and_not_applicable_are_kept_apart_with_their_reasons():
    rows = [gap(gpu, "not-applicable", "no FP8 units", "tensor") for gpu in A.gpus]
    rows += [gap(A.gpus[2], "skipped", "busy"), gap(A.gpus[5], "skipped", "busy", "gemm")]
    lines = lines_of(printed(report_of([A], rows=rows)))
    at = lines.index("Not measured")
    assert lines[at + 1 : at + 3] == ["SKIPPED fma on a GPU 2: busy", "SKIPPED gemm on a GPU 5: busy"]
    assert lines[lines.index("Not applicable") + 1] == "- tensor on a GPU 0-7: no FP8 units"


def test_a_log_without_rates_shows_its_readings():
    assert "a GPU 0 PASS 600 250 70" in lines_of(printed(report_of([A], rows=[], source="imported")))


def test_only_a_simulated_report_says_so():
    assert "SIMULATED" in printed(report_of([A], source="simulated")).splitlines()[1]
    assert "SIMULATED" not in printed(report_of([A]))


def test_long_names_wrap_and_cost_no_digit():
    name = "gke-production-europe-west4-a3-highgpu-8g-pool-0123456789abcdef"
    text = printed(report_of([node_info(name, 2)]))
    assert max(map(len, text.splitlines())) <= 80
    assert sum(line.endswith("50.00 51.25 1410 97.5% 400 1.20 125") for line in lines_of(text)) == 2


def test_piped_output_has_no_colour_and_no_trailing_blanks():
    text = printed(report_of([A, B], [("b", 3)]))
    assert "FAIL" in text and "\x1b" not in text
    assert " \n" not in text


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(name):
    text = printed(hostile_report(name), width=400, force_terminal=True, color_system="standard")
    without_our_colours = re.sub(r"\x1b\[[0-9;]*m", "", text)
    assert all(line.isprintable() for line in without_our_colours.split("\n"))
    assert without_our_colours.count(plain(name)) > 10


def test_a_plan_that_tests_nothing_does_not_say_pass():
    report = report_of([A])
    untested = replace(report, gpus=tuple(replace(gpu, verdict="untested") for gpu in report.gpus))
    assert lines_of(printed(untested))[0] == "UNTESTED All 8 GPUs are untested."


def test_the_widest_spread_of_power_within_a_node_is_spelt_out(tmp_path):
    nodes = [made.node("a", 2), made.node("b", 2)]
    rows = [
        made.row(gpu, 50.0, power_w=watts)
        for gpu, watts in zip(made.gpus_of(*nodes), [300.0, 369.0, 250.0, 260.0], strict=True)
    ]
    text = " ".join(printed(made.judge(tmp_path, nodes, rows)).split())
    assert "the GPUs of a node differ in power by up to 23% (gemm bf16)" in text
    assert "47.6% 250-369" in text
