"""Debian's Slurm on hosts made of namespaces: a login node with the controller, and two nodes with GPUs."""

import os
import re
import stat
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.cluster.running import until

CONF = """\
ClusterName=test
SlurmctldHost=login({login.ip})
SlurmUser=root
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,bf_interval=1
ReturnToService=2
Prolog={folder}/prolog
Epilog={folder}/epilog
GresTypes=gpu,nic
NodeName=DEFAULT Sockets=2 CoresPerSocket=4 RealMemory=1000
NodeName=n1 NodeAddr={nodes[0].ip} Gres=gpu:h100:4,nic:1
NodeName=n2 NodeAddr={nodes[1].ip} Gres=gpu:h100:2,gpu:h100_2:2,nic:1
PartitionName=all Nodes=ALL Default=YES
"""

GRES = """\
NodeName=n[1-2] Name=gpu Type=h100 File={folder}/nvidia[0-1] Cores=0-3
NodeName=n1 Name=gpu Type=h100 File={folder}/nvidia[2-3] Cores=4-7
NodeName=n2 Name=gpu Type=h100_2 File={folder}/nvidia[2-3] Cores=4-7
NodeName=n[1-2] Name=nic File={folder}/nic0
"""

_UNUSED_MAJOR = 60  # Linux keeps it for experiments, so the stand-in device files lead to no driver


class SlurmSite:
    def __init__(self, network, folder):
        self.folder, self.login = folder, network.host("login")
        self.nodes = [network.host("n1"), network.host("n2")]
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"
        self.env = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": path}
        (folder / "slurm.conf").write_text(CONF.format(folder=folder, login=self.login, nodes=self.nodes))
        (folder / "gres.conf").write_text(GRES.format(folder=folder))
        for minor, name in enumerate(["nvidia0", "nvidia1", "nvidia2", "nvidia3", "nic0"]):
            os.mknod(folder / name, stat.S_IFCHR, os.makedev(_UNUSED_MAJOR, minor))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "key").write_bytes(os.urandom(64))
        (folder / "key").chmod(0o600)
        self.set_prolog("#!/bin/sh\n")
        self.set_epilog("#!/bin/sh\n")
        files = {"socket": "munge", "key-file": "key", "pid-file": "munge.pid", "seed-file": "seed"}
        self.start("munged", "--foreground", "--force", *(f"--{k}={folder / v}" for k, v in files.items()))
        until((folder / "munge").exists)
        self.start("slurmctld", "-D")
        self.daemons = {node.name: self.start_slurmd(node) for node in self.nodes}
        self.until_idle()
        self._own = set(self._processes())

    def start(self, *command, cwd=None, env=None):
        return self.login.start(command, cwd or self.folder, self.env | (env or {}))

    def ask(self, *command):
        return self.start(*command).exits(0).stdout.strip()

    def start_slurmd(self, node):
        return node.start(["slurmd", "-D", "-N", node.name], self.folder, self.env)

    def set_prolog(self, text):
        self._set_script("prolog", text)

    def set_epilog(self, text):
        self._set_script("epilog", text)

    def _set_script(self, name, text):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)

    def until_idle(self):
        until(lambda: self.ask("sinfo", "-h", "-o", "%D %t") == "2 idle")

    def exit_code(self, job):
        def ended():
            shown = self.ask("scontrol", "show", "job", job)
            return re.search(r"(?s)JobState=(?:COMPLETED|FAILED).* ExitCode=(\d+):", shown)

        return int(until(ended, 240)[1])

    def leftovers(self):
        """Our processes and temporary files, on any host."""
        ours = [p for p in self._processes() if p not in self._own and not _slurms(p)]
        return [*ours, *(file for host in (self.login, *self.nodes) for file in host.files())]

    def _processes(self):
        return [process for host in (self.login, *self.nodes) for process in host.started()]


def _slurms(process):
    """Slurm's own, or the `sleep` that stands for somebody's job."""
    with suppress(psutil.Error):
        daemon = process.name() in ("slurmd", "slurmstepd", "slurm_script", "salloc")
        return daemon or " ".join(process.cmdline()).endswith("sleep 600")
    return True
