"""The verdicts on `instructions` and `replay`, each beside the healthy machine that looks the same."""

import pytest

from fleet.records.results import join_checksums
from fleet.workers.workloads.catalogue import info_of
from tests.analysis.made import H100, flagged, judge, node, row, said

HOPPER, AMPERE = {"compute_capability": "9.0"}, {"compute_capability": "8.0"}
WRONG = {"status": "error", "trouble": "wrong-results", "mismatches": 1, "reason": "SM 17 was outvoted"}
DOUBTED = {"status": "error", "trouble": "inconclusive", "mismatches": None, "reason": "they disagreed"}
LOADS = ("instructions", "replay")


def checksums(**parts):
    whole, text = join_checksums({"the loss": "1", "a gradient": "2", "a weight": "3"} | parts)
    return {"checksum": whole, "checksum_parts": text}


def report_of(folder, workload, changes, each=HOPPER):
    """`changes` has for each GPU what differs from a clean row."""
    machine = node(gpus=len(changes), model=H100, each=each)
    clean = {"workload": workload, "params": {}, "better": None, "mismatches": 0, "kernel": "k"} | checksums()
    rows = [row(gpu, 100.0, **clean | own) for gpu, own in zip(machine.gpus, changes, strict=True)]
    return judge(folder, [machine], rows, workloads={workload: info_of(workload)})


@pytest.mark.parametrize("workload", LOADS)
@pytest.mark.parametrize("each", [HOPPER, AMPERE])
def test_a_lone_gpu_passes_without_peers(tmp_path, workload, each):
    report = report_of(tmp_path, workload, [{}], each)
    (gpu,) = report.gpus
    assert (report.verdict, gpu.verdict, gpu.checks["results"].status) == ("pass", "pass", "pass")
    assert gpu.checks["compute"].status == "untested"


@pytest.mark.parametrize("workload", LOADS)
@pytest.mark.parametrize("peers", [0, 1, 7])
def test_one_wrong_result_condemns_a_gpu(tmp_path, workload, peers):
    report = report_of(tmp_path, workload, [WRONG, *[{}] * peers])
    assert flagged(report) == {"n0:0": "fail wrong-results"}
    assert "SM 17 was outvoted" in said(report.gpus[0]) and report.gpus[0].findings[0].remedy == "replace"


@pytest.mark.parametrize("workload", LOADS)
@pytest.mark.parametrize("sound", [0, 3])
def test_errors_of_their_own_on_most_gpus_are_our_bug(tmp_path, workload, sound):
    wrong = [WRONG | {"reason": f"SM {sm} was outvoted"} for sm in range(5)]
    report = report_of(tmp_path, workload, [*wrong, *[{}] * sound])
    assert (report.verdict, flagged(report)) == ("incomplete", {"n0": "warn unknown"})
    (finding,) = report.nodes[0].findings
    assert f"5 of {5 + sound} like GPUs gave wrong results, here GPU 0-4" in finding.message
    assert finding.remedy == "retest"


def test_a_library_that_varies_between_processes_condemns_no_gpu_though_two_agree_by_chance(tmp_path):
    report = report_of(tmp_path, "replay", [checksums(**{"the loss": letter}) for letter in "AABCDEFG"])
    assert set(flagged(report).values()) == {"warn wrong-results"}


@pytest.mark.parametrize("workload", LOADS)
@pytest.mark.parametrize("changes", [[DOUBTED], [DOUBTED, {}], [DOUBTED] * 8, [DOUBTED, DOUBTED, {}, {}]])
def test_inconclusive_results_blame_no_gpu_and_do_not_pass(tmp_path, workload, changes):
    report = report_of(tmp_path, workload, changes)
    assert (report.verdict, flagged(report)) == ("incomplete", {"n0": "warn unknown"})
    assert report.gpus[0].checks["results"].status == "untested"


def test_many_wrong_sms_beside_sound_peers_only_warn(tmp_path):
    report = report_of(tmp_path, "instructions", [DOUBTED, {}, {}, {}])
    assert (report.verdict, flagged(report)) == ("incomplete", {"n0:0": "warn unknown"})
    assert report.gpus[0].findings[0].remedy == "retest"


def test_a_replay_that_never_repeats_fails_where_peers_with_the_same_libraries_do(tmp_path):
    assert flagged(report_of(tmp_path, "replay", [DOUBTED, {}, {}])) == {"n0:0": "fail wrong-results"}
    other_library = report_of(tmp_path, "replay", [DOUBTED | {"kernel": "newer"}, {}, {}])
    assert flagged(other_library) == {"n0": "warn unknown"}


@pytest.mark.parametrize("workload", LOADS)
def test_on_a_never_run_architecture_a_mismatch_counts_only_beside_agreeing_peers(tmp_path, workload):
    alone = report_of(tmp_path, workload, [WRONG], AMPERE)
    assert (alone.verdict, flagged(alone)) == ("incomplete", {"n0": "warn unknown"})
    assert flagged(report_of(tmp_path, workload, [WRONG, {}, {}], AMPERE)) == {"n0:0": "fail wrong-results"}


def test_a_gpu_that_disagrees_with_its_peers_is_told_its_first_tensor(tmp_path):
    report = report_of(tmp_path, "replay", [{}, {}, checksums(**{"a gradient": "x", "a weight": "y"}), {}])
    assert flagged(report) == {"n0:2": "fail wrong-results"}
    assert "it differs first in a gradient." in said(report.gpus[2])


@pytest.mark.parametrize("workload", LOADS)
def test_another_library_or_build_is_no_disagreement(tmp_path, workload):
    report = report_of(tmp_path, workload, [{}, {}, checksums(**{"the loss": "x"}) | {"kernel": "newer"}, {}])
    assert (report.verdict, flagged(report)) == ("pass", {})


def test_sms_that_were_not_reached_leave_the_results_untested(tmp_path):
    skipped = {"status": "skipped", "mismatches": None, "checksum": None, "reason": "4 SMs were not reached"}
    report = report_of(tmp_path, "instructions", [skipped, {}])
    assert (report.verdict, flagged(report)) == ("incomplete", {})
    assert "4 SMs were not reached" in report.gpus[0].checks["results"].evidence
