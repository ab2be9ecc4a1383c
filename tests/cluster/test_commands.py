"""The site's own program under real Ray: on fake NVML, under Slurm, and on a GPU."""

import sys

import numpy as np
import psutil
import pytest

from fleet import load_run
from fleet.workers.cuda import probe
from tests.cluster.running import FLEET, alive, plan, primaries, until
from tests.fakes.nvml_machine import Machine, h100

ALLOWED = ("--allow-commands", "--out", "run", "--json")


def command(*words, **keys):
    return {"workload": "command", "run": words, "duration": "10 min"} | keys


def environment_in(file):
    return dict(entry.split("=", 1) for entry in file.read_text().split("\0")[:-1])


def test_a_program_gets_the_users_environment_and_ends_with_a_killed_controller(start, tmp_path):
    script = "env -0 > got; (setsid sleep 600 & echo $! $$ > pids.tmp); mv pids.tmp pids; exec sleep 600"
    users = Machine(tmp_path).environment | {"OMP_NUM_THREADS": "7", "RAY_AUTH_TOKEN": "5e" * 32}
    running = start("run", plan(tmp_path, command("sh", "-c", script)), "--gpus", "1", *ALLOWED, env=users)
    running.until((tmp_path / "pids").exists)
    given, got = running.process.environ(), environment_in(tmp_path / "got")
    programs = [psutil.Process(int(pid)) for pid in (tmp_path / "pids").read_text().split()]
    running.popen.kill()
    until(lambda: not alive(programs), 15)

    changed = {name for name in {*given, *got} if given.get(name) != got.get(name)}
    of_the_shell, ours = (
        {"_", "PWD", "OLDPWD", "SHLVL"},
        {name for name in changed if name.startswith("FLEET_")},
    )
    assert changed - of_the_shell - ours - {"PYTHONUNBUFFERED"} == {"CUDA_VISIBLE_DEVICES", "RAY_AUTH_TOKEN"}
    assert {name for name in got if name.startswith(("FLEET_", "RAY_"))} == {
        "FLEET_NODE",
        "FLEET_GPU_INDEX",
        "FLEET_GPU_UUID",
    }
    assert (got["CUDA_VISIBLE_DEVICES"], got["HOME"]) == (h100(1)["uuid"], str(tmp_path))


@pytest.mark.slurm
def test_under_slurm_each_node_runs_it_without_our_token_preload_or_ranks(slurm, tmp_path):
    job = command("sh", "-c", "env -0 > $FLEET_NODE.env; echo sum ab", checksum=r"sum (\w+)")
    run = (*FLEET, "run", plan(tmp_path, job), "--slurm", "--simulate", "dgx-spark:2", *ALLOWED)
    report = slurm("salloc", "-N2", *run).exits(0).report
    assert [gpu["checks"]["results"]["status"] for gpu in report["gpus"]] == ["pass", "pass"]
    first, second = map(environment_in, tmp_path.glob("*.env"))
    assert first["SLURMD_NODENAME"] != second["SLURMD_NODENAME"]
    for got in (first, second):
        assert got["HOME"] == str(tmp_path)
        assert not [
            n
            for n in got
            if n.startswith(("RAY_", "GRPC_VERB", "LD_PRELOAD", "SLURM_NTASKS", "SLURM_PROCID"))
        ]


JOB = """
import os, subprocess, time
uuid = os.environ["CUDA_VISIBLE_DEVICES"]
smi = ["nvidia-smi", "-i", uuid, "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
print("MiB in use:", subprocess.check_output(smi, text=True).strip())
import cupy
print("GPUs:", cupy.cuda.runtime.getDeviceCount())
numbers = cupy.arange(2**24, dtype=cupy.uint32)
int((numbers * numbers).sum())  # compiles the kernels
began, steps = time.monotonic(), 0
while time.monotonic() < began + 1:
    total, steps = int((numbers * numbers).sum()), steps + 1
print(f"steps/s: {steps / (time.monotonic() - began):,.1f}", "sum:", total)
"""


@pytest.mark.gpu
def test_a_cupy_program_has_the_whole_gpu_between_two_of_our_loads(start, tmp_path):
    if problem := probe.problem():
        pytest.skip(problem)
    job = command(
        sys.executable, "-c", JOB, value=r"steps/s: (\S+)", checksum=r"sum: (\d+)", duration="1 min"
    )
    running = start("run", plan(tmp_path, 0.3, job, 0.3), "--gpus", "0", *ALLOWED)
    running.popen.wait(120)
    before, row, after = primaries(load_run(tmp_path / "run"))
    assert [one.status for one in (before, row, after)] == ["ok"] * 3, (row.reason, row.output, after.reason)
    used, gpus, _ = row.output.split("\n")[-3:]
    assert int(used.split()[-1]) < 200  # our CUDA context alone would take over 400 MiB
    assert (gpus, row.gpu_used) == ("GPUs: 1", True)
    # The squares of 0 to 2^24 - 1, each cut to 32 bits.
    assert row.checksum == str(int((np.arange(2**24, dtype=np.uint64) ** 2 % 2**32).sum()))
    assert row.value > 10
