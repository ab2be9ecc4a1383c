"""`fleet node`: this machine as a cluster's head, or as a member for as long as its head lives."""

import socket
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from fleet.cluster.addresses import KNOCK_S, check_free, knock, split_address
from fleet.cluster.head import Head, as_client
from fleet.cluster.ray_node import RayNode
from fleet.records.errors import FleetError, UsageError
from fleet.workers.threads import in_thread

_PATIENCE_S = 15.0  # for a head that was started at the same moment
_SILENT_S = 45

# Gets the head's address, and whether this node listens on every interface.
Ready = Callable[[str, bool], None]


def lead(name: str, ip: str, port: int, token: str | None, check: Callable[[], None], ready: Ready) -> None:
    """Until `check` raises."""
    check_free(ip, port)
    with RayNode(token, ip=ip, port=port, name=name) as node:
        ready(node.address(check), node.unbound)
        _stay(node, name, check, Future())


def join(
    name: str,
    ip: str | None,
    typed: str,
    token: str | None,
    check: Callable[[], None],
    ready: Ready,
) -> None:
    """Until the head ends, or `check` raises."""
    address, facing = knock(typed, check, _PATIENCE_S)
    with as_client(token):
        head = Head(address, check)
        if mismatch := head.mismatch():
            head.note_refusal(name, f"it {mismatch}")
            raise UsageError(f"{name} {mismatch}. Install the same on both.")
        head.forget_refusal(name)
    ended = in_thread(_await_end, address)

    def check_head() -> None:
        check()
        if ended.done():
            raise UsageError(f"The head at {typed} ended before {name} had joined.")

    with RayNode(token, ip=ip or facing, join=address, name=name) as node:
        ready(node.address(check_head), node.unbound)
        _stay(node, name, check, ended)


def _stay(node: RayNode, name: str, check: Callable[[], None], ended: Future[None]) -> None:
    while not ended.done():
        running = node.running
        time.sleep(0.2)
        check()
        if not running and not ended.done():
            raise FleetError(f"Ray has stopped on {name}: {node.last_words()}")
    ended.result()


def _await_end(address: str) -> None:
    """Returns once the head has closed its port, and raises once it is silent. Ray would wait for minutes.

    A short cut leaves an idle connection alone, so that is not taken for the head's end.
    """
    heard = time.monotonic()
    while time.monotonic() < heard + _SILENT_S:
        with suppress(OSError):
            try:
                connection = socket.create_connection(split_address(address), KNOCK_S)
            except ConnectionRefusedError:
                return
            with connection:
                _hold(connection)
            heard = time.monotonic()
        time.sleep(0.2)
    raise FleetError(f"The head at {address} has given no answer for {_SILENT_S} s.")


def _hold(connection: socket.socket) -> None:
    """Until the other end closes it. The kernel raises TimeoutError once that end is silent."""
    connection.settimeout(None)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in (
        (socket.TCP_KEEPIDLE, 5),
        (socket.TCP_KEEPINTVL, 5),
        (socket.TCP_KEEPCNT, _SILENT_S // 5),
    ):
        connection.setsockopt(socket.IPPROTO_TCP, option, value)
    with suppress(ConnectionResetError):
        while connection.recv(4096):
            pass
