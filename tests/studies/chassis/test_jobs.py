"""The GPUs that are advised for a job, against the simulator's true resistances."""

import itertools
import json

import numpy as np
import pytest

import fleet
from fleet.records.simulation import Simulation
from fleet.report.json_report import to_json
from fleet.sections import Paragraph
from fleet.studies.chassis.sections import CHASSIS
from fleet.workers.simulator.truth import truth

PHASES = [
    {"workload": "idle", "duration": "5s"},
    {"workload": "gemm", "dtype": "fp16", "schedule": "coded", "duration": "16s"},
    {"workload": "gemm", "dtype": "fp16", "duration": "30s"},
]


def studied(folder, chassis, *faults, phases=PHASES):
    plan = {"sample_hz": 1, "phases": phases}
    report = fleet.analyse(
        fleet.run(plan, out=folder / "run", simulate=chassis, ray=False, faults=list(faults))
    )
    return report, json.loads(to_json(report))["chassis"]


def text(report, page=False):
    blocks = [block for section in CHASSIS.sections(report, page) for block in section.blocks]
    return " ".join(b.text if isinstance(b, Paragraph) else f"{b.rows} {b.note}" for b in blocks)


def test_the_coolest_gpus_are_advised_by_uuid_with_what_they_gain(tmp_path):
    report, found = studied(tmp_path, "dgx-a100")
    true = truth(Simulation(chassis="dgx-a100", nodes=1, seed=0), "sim-0")
    k_per_w = true.coupling_k_per_w + np.diag(true.own_k_per_w)
    assert [job["size"] for job in found["jobs"]] == [1, 2, 4]
    for job in found["jobs"]:
        rises_k = {
            gpus: (k_per_w @ np.where(np.isin(range(8), gpus), 400, 60))[[*gpus]].max()
            for gpus in itertools.combinations(range(8), job["size"])
        }
        advised = job["coolest"]
        own_k = rises_k[tuple(advised["gpus"])]
        assert own_k < min(rises_k.values()) + 1 and job["matters"]
        assert advised["cooler_k"] == pytest.approx(np.mean([*rises_k.values()]) - own_k, abs=1)
        line = "CUDA_VISIBLE_DEVICES=" + ",".join(report.gpus[index].info.uuid for index in advised["gpus"])
        assert advised["line"] == line and line in text(report) and line in text(report, page=True)
    (cost,) = found["costs"]
    assert cost["slowest_gpu"] >= 4 and 0 < cost["neighbours"] < cost["chip"] > cost["slot"] > 0
    assert cost["slot"] + cost["neighbours"] + cost["chip"] == pytest.approx(cost["cost"])


def test_a_gpu_that_fails_is_never_advised_and_one_that_warns_only_for_lack_of_others(tmp_path):
    """Both run far cooler than the sound ones."""
    report, found = studied(tmp_path, "nvl72", "0:0:stuck-clock", "0:1:stuck-clock", "0:2:power-cap=0.95")
    assert [gpu.verdict for gpu in report.gpus] == ["fail", "fail", "warn", "pass"]
    assert [job["coolest"]["gpus"] for job in found["jobs"]] == [[3], [2, 3]]
    assert "Left out for a finding: sim-0 GPU 0-2" in text(report)
    assert found["costs"][0]["cause"] == "stuck-clock" and found["costs"][0]["chip"] is None


def test_where_it_makes_no_difference_that_is_said_and_no_line_is_printed(tmp_path):
    phases = [phase | {"workload": "stream"} if "dtype" in phase else phase for phase in PHASES]
    report, found = studied(
        tmp_path, "nvl72", phases=[{k: p[k] for k in p.keys() - {"dtype"}} for p in phases]
    )
    assert [job["matters"] for job in found["jobs"]] == [False, False]
    assert "makes no difference" in text(report) and "CUDA_VISIBLE_DEVICES" not in text(report)


def test_without_a_thermal_fit_no_gpus_are_advised(tmp_path):
    _, found = studied(tmp_path, "nvl72", phases=PHASES[2:])
    assert found["jobs"] == [] and len(found["costs"]) == 1
