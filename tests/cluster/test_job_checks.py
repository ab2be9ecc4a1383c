"""The prolog and epilog that loads a job's GPUs. The GPUs are simulated, and the driver's files made up."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fleet import load_run
from fleet.workers.simulator.node import SimulatedNode
from fleet.workers.simulator.options import parse_simulation
from tests.cluster.running import until

SCRIPT = Path(__file__).parents[2] / "examples/check-job-gpus.sh"
UUIDS = [f"GPU-0000000{n}-0000-0000-0000-000000000000" for n in range(4)]
FAILURE = {"severity": "fail", "cause": "silicon", "message": 'n1 GPU 1 is slow; $(touch x) "quoted"'}


class Node:
    """The script as a site would install it, with its own folder in place of /opt, /var and /proc."""

    def __init__(self, folder, uuids=UUIDS, minors=range(4)):
        self.folder = folder
        (folder / "bin").mkdir()
        for place, (uuid, minor) in enumerate(zip(uuids, minors, strict=True)):
            (gpu := folder / f"driver/gpus/0000:{0x1B + place:02x}:00.0").mkdir(parents=True)
            facts = f"GPU UUID: \t {uuid}\nDevice Minor: \t {minor}\nGPU Excluded:\t No\n"
            (gpu / "information").write_text(facts)
        self.text = SCRIPT.read_text().replace("/opt/fleet", str(folder)).replace("/var/", f"{folder}/var/")
        self.text = self.text.replace("/proc/driver/nvidia", f"{folder}/driver")
        self.program("logger", "")

    def program(self, name, body):
        """Install a program that notes its arguments, and then runs `body`."""
        (path := self.folder / "bin" / name).write_text(
            f'#!/bin/sh\necho "$@" >> {self.folder}/{name}\n{body}\n'
        )
        path.chmod(0o755)

    def calls(self, name):
        return (self.folder / name).read_text().splitlines() if (self.folder / name).exists() else []

    def checked(self):
        return [call.split()[3].split(",") for call in self.calls("fleet") if call.startswith("run ")]

    def run(self, gpus, fleet="", **settings):
        """Run the script with stand-ins for `fleet` and `scontrol`. It must exit 0 and leave no file."""
        self.program("fleet", fleet)
        self.program("scontrol", "exit 1")
        (scratch := self.folder / "tmp").mkdir()
        lines = (
            f"{n}={settings[n]}" if (n := one.partition("=")[0]) in settings else one
            for one in self.text.split("\n")
        )
        env = {"SLURMD_NODENAME": "n1", "SLURM_JOB_ID": "7", "TMPDIR": str(scratch)}
        env |= {} if gpus is None else {"SLURM_JOB_GPUS": gpus}
        assert subprocess.run(["/bin/bash", "-c", "\n".join(lines)], env=env, cwd=scratch).returncode == 0
        assert not list(scratch.iterdir())
        return self


def reporting(code, *findings):
    report = json.dumps({"gpus": [{"findings": []}, {"findings": findings}], "nodes": [{"findings": []}]})
    return f"[ -z $6 ] || mkdir $6; cat <<'END'\n{report}\nEND\nexit {code}"


def real_fleet(flags):
    return f'PYTHONPATH={os.environ.get("PYTHONPATH", "")} {sys.executable} -m fleet "$@" {flags}'


@pytest.mark.parametrize(
    ("gpus", "minors", "numbering", "checked"),
    [
        ("1,3", [0, 1, 2, 3], "", [1, 3]),
        (None, [0, 1, 2, 3], "", None),
        ("", [0, 1, 2, 3], "", None),
        ("3,4", [0, 1, 2, 3], "", None),
        ("0", [2, 3, 0, 1], "", None),
        ("0", [2, 3, 0, 1], "pci", [0]),
        ("0", [2, 3, 0, 1], "minor", [2]),
        ("0,1,2,3", [2, 3, 0, 1], "", [0, 1, 2, 3]),
    ],
)
def test_only_gpus_that_are_surely_the_jobs_are_loaded(tmp_path, gpus, minors, numbering, checked):
    node = Node(tmp_path, minors=minors).run(gpus, NUMBERING=numbering)
    assert node.checked() == ([[UUIDS[n] for n in checked]] if checked else [])


def test_nothing_is_loaded_where_slurm_numbers_mig_instances(tmp_path):
    node = Node(tmp_path)
    (tmp_path / "driver/capabilities/gpu0/mig/gi1").mkdir(parents=True)
    assert node.run("1").checked() == []


@pytest.mark.slurm  # for jq
@pytest.mark.parametrize(
    "fleet",
    [
        *(reporting(code, FAILURE) for code in (0, 2, 3, 4, 143)),
        reporting(1, FAILURE | {"severity": "warn"}),
        "echo ImportError >&2; exit 1",
        "echo '{\"gpus\": ['; exit 1",
        "exec sleep 60",
    ],
    ids=lambda body: body[-8:],
)
def test_whatever_is_no_confirmed_failure_drains_nothing(tmp_path, fleet):
    node = Node(tmp_path).run("1", fleet, LIMIT_S=2)
    assert (node.checked(), node.calls("scontrol")) == ([[UUIDS[1]]], [])


@pytest.mark.slurm
@pytest.mark.parametrize(
    ("fleet", "logged"),
    [
        (reporting(0), []),
        (
            reporting(0, FAILURE | {"severity": "warn"}),
            [f"0, and drained nothing. silicon: {FAILURE['message']}"],
        ),
        (reporting(3), ["3, and drained nothing."]),
        ("exec sleep 60", ["137, and drained nothing."]),
    ],
    ids=["pass", "warning", "untested", "timeout"],
)
def test_all_but_a_pass_is_logged(tmp_path, fleet, logged):
    node = Node(tmp_path).run("1", fleet, LIMIT_S=2)
    assert node.calls("logger") == [f"--tag fleet The check of job 7 exited {rest}" for rest in logged]


@pytest.mark.slurm
@pytest.mark.parametrize("listed", ["as before", "without its UUID", "not at all"])
@pytest.mark.parametrize("gone", [True, False])
def test_a_gpu_that_is_not_found_drains_only_if_the_node_has_lost_one(tmp_path, listed, gone):
    """The driver's files may still list a lost GPU. On a healthy node, gres.conf may name one too many."""
    uuids = [gpu.uuid for gpu in SimulatedNode(parse_simulation("dgx-h100", 0, ()), "sim-0").inventory().gpus]
    last = {"as before": [uuids[7] if gone else UUIDS[0]], "without its UUID": ["GPU-" + "?" * 36]}
    shown = uuids[:7] + last.get(listed, [])
    simulated = "--simulate dgx-h100" + " --fault 0:7:missing" * gone
    node = Node(tmp_path, shown, range(len(shown))).run("6,7", real_fleet(simulated))
    reason = "fleet: missing: sim-0 has 7 GPUs where a DGX H100/H200 has 8."
    assert node.calls("scontrol") == [f"update NodeName=n1 State=DRAIN Reason={reason}"] * gone
    assert len(node.calls("logger")) == (not gone)


@pytest.mark.slurm
def test_a_long_reason_is_cut_after_a_whole_word(tmp_path):
    (call,) = Node(tmp_path).run("1", reporting(1, FAILURE | {"message": "slowly " * 40})).calls("scontrol")
    assert call.endswith(" slowly ...") and len(call.partition("Reason=")[2]) <= 200


@pytest.mark.slurm
def test_a_failure_drains_with_its_message_as_text_and_keeps_the_run(tmp_path):
    node = Node(tmp_path).run("1", reporting(1, FAILURE))
    reason = f"fleet: silicon: {FAILURE['message']}"
    assert node.calls("scontrol") == [f"update NodeName=n1 State=DRAIN Reason={reason}"]
    assert len(list(tmp_path.glob("var/log/fleet/job-7-*"))) == 1


@pytest.fixture
def node(site, tmp_path):
    """Each of Slurm's nodes stands for a simulated server, in which GPU 3 is 20% slow."""
    gpus = SimulatedNode(parse_simulation("hgx-h100", 0, ()), "sim-0").inventory().gpus
    node = Node(tmp_path, [gpu.uuid for gpu in gpus[:4]])
    simulated = "--simulate hgx-h100 --speed 4 --fault sim-0:3:slow=0.2"
    ended = f"code=$?; echo $code >> {tmp_path}/codes; exit $code"
    node.program("fleet", f"{real_fleet(simulated)}\n{ended}")
    node.uuids = [gpu.uuid for gpu in gpus]
    node.text = node.text.replace("export PATH=", f"export SLURM_CONF={site.env['SLURM_CONF']} PATH=")
    yield node
    site.set_epilog("#!/bin/sh\n")
    site.set_prolog("#!/bin/sh\n")


def drained(site):
    return site.ask("sinfo", "-h", "--states=drain", "-o", "%N %E")


@pytest.mark.slurm
def test_as_an_epilog_it_checks_two_jobs_at_once_and_drains_for_the_slow_gpu(site, slurm, node):
    site.set_epilog(node.text)
    slurm("srun", "-w", "n1", "true").exits(0)
    site.until_idle()
    assert node.checked() == []
    jobs = [site.ask("sbatch", "--parsable", "-w", "n1", "--gpus=2", "--wrap", "sleep 600") for _ in range(2)]
    until(lambda: site.ask("squeue", "-h", "-o", "%t").split() == ["R", "R"])
    site.ask("scancel", *jobs)
    until(lambda: len(node.checked()) == 2)
    assert node.calls("codes") == []  # both are at work
    until(lambda: not site.ask("squeue", "-h"), 240)
    reason = drained(site)
    site.ask("scontrol", "update", "NodeName=n1", "State=RESUME")
    assert sorted(node.checked()) == sorted([node.uuids[:2], node.uuids[2:4]])
    assert sorted(node.calls("codes")) == ["0", "1"]
    assert reason.startswith("n1 fleet: silicon: sim-0 GPU 3 is 20% below")
    (kept,) = node.folder.glob("var/log/fleet/*")
    assert {row.index for row in load_run(kept).measurements} == {2, 3}


@pytest.mark.slurm
def test_as_a_prolog_it_checks_the_gpu_before_the_job_runs(site, slurm, node):
    site.set_prolog(node.text)
    job = slurm("srun", "-w", "n2", "--gpus=1", "cat", node.folder / "codes").exits(0)
    assert (job.stdout, node.checked(), drained(site)) == ("0\n", [node.uuids[:1]], "")
    assert not list(node.folder.glob("var/log"))
