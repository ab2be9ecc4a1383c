"""Holds a node's ports to one address. Ray listens on all unless its own is loopback, and has no setting."""

import os
import subprocess
from contextlib import suppress
from functools import cache
from ipaddress import IPv4Address, ip_address
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

_SOURCE = Path(__file__).with_name("bind.c")
_COMPILE_S = 30


def bound_to(ip: str) -> dict[str, str]:
    """What to add to the environment of a process, and so of all that it starts. Nothing without `cc`."""
    with suppress(OSError, subprocess.SubprocessError):
        return {"LD_PRELOAD": f"{_library(ip)} {os.environ.get('LD_PRELOAD', '')}".strip()}
    return {}


def listens_everywhere(pid: int) -> bool:
    """Whether any descendant of that process has a port on every address."""
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            ports = (each for each in process.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
            if any(ip_address(port.laddr[0]).is_unspecified for port in ports):
                return True
    return False


@cache
def _library(ip: str) -> str:
    """It stays in this process's memory, since many clusters mount /tmp without the right to execute."""
    with TemporaryDirectory() as folder:
        built = Path(folder, "bind.so")
        command = ["cc", "-shared", "-fPIC", f"-DIP={int(IPv4Address(ip))}u", "-o", str(built), str(_SOURCE)]
        subprocess.run(command, check=True, capture_output=True, timeout=_COMPILE_S)
        file = os.memfd_create(built.name)
        os.write(file, built.read_bytes())
    return f"/proc/{os.getpid()}/fd/{file}"
