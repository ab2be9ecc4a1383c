"""Hosts, ports and interfaces. Nothing here contacts an address that it was not given."""

import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

from fleet.records.errors import UsageError, suggest
from fleet.workers.threads import in_thread

LOOPBACK = "127.0.0.1"
KNOCK_S = 5.0


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.strip().rpartition(":")
    if not host or "/" in host or not (port.isascii() and port.isdecimal()) or not 0 < int(port) < 65536:
        raise UsageError(f"'{address}' is not an address. Write HOST:PORT, as in head-node:6379.")
    return host, int(port)


def knock(address: str, check: Callable[[], None], patience_s: float = 0.0) -> tuple[str, str]:
    """The head's address in numbers, and this machine's IP address as the head sees it."""
    host, port = split_address(address)

    def call() -> tuple[str, str]:
        with socket.create_connection((socket.gethostbyname(host), port), KNOCK_S) as connection:
            return f"{connection.getpeername()[0]}:{port}", connection.getsockname()[0]

    deadline = time.monotonic() + patience_s
    while True:
        try:
            return in_thread(call).result(2 * KNOCK_S)  # a name's look-up has no time-out of its own
        except (OSError, UnicodeError) as error:
            check()
            if time.monotonic() >= deadline:
                raise UsageError(
                    f"No cluster answers at {address}: {getattr(error, 'strerror', None) or 'timed out'}. "
                    "Give the address that the head printed, or start one there with `fleet node --head`."
                ) from None
        time.sleep(0.5)


def interface_ip(interface: str) -> str:
    """The IPv4 address of `ib0`, or the address itself if this machine has it."""
    known = {
        name: ips
        for name, entries in psutil.net_if_addrs().items()
        if (ips := [entry.address for entry in entries if entry.family == socket.AF_INET])
    }
    if interface in known:
        return known[interface][0]
    if any(interface in ips for ips in known.values()):
        return interface
    raise UsageError(
        f"--interface: this machine has no '{interface}' with an IPv4 address. {suggest(interface, known)}"
    )


def ip_facing(hosts: Iterable[str]) -> str:
    """This machine's address on the way to the first of these hosts that is not on loopback."""
    for host in hosts:
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((host, 9))  # which only looks up the route
            if not probe.getpeername()[0].startswith("127."):
                return str(probe.getsockname()[0])
    return LOOPBACK


def check_free(ip: str, port: int) -> None:
    try:
        socket.create_server((ip, port)).close()
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise UsageError(f"Cannot listen on {ip}:{port}: {cause}. Choose another --port.") from None
