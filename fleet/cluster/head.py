"""Requests to a cluster's head. Ray's own calls may never return, so each has a deadline here."""

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import wait
from importlib import import_module
from typing import TypeVar

from fleet.cluster.interface import InterruptCheck
from fleet.cluster.ray_internals import Gcs, RayNodeInfo
from fleet.cluster.ray_node import NO_OUTSIDE_CONTACT
from fleet.cluster.tokens import token_file, token_variables
from fleet.records.errors import FleetError, UsageError
from fleet.workers.environment import with_originals
from fleet.workers.threads import in_thread

Answer = TypeVar("Answer")

_CONNECT_S = 12.0
_ANSWER_S = 20.0

_REJECTED = b"fleet-refusals"  # the head's table of nodes that could not join, each with the reason
_CLIENT_SETTINGS = {
    "GRPC_VERBOSITY": "NONE",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
    "RAY_IGNORE_UNHANDLED_ERRORS": "1",
    # After this time without a head, Ray ends our process with status 1, which means that a GPU failed.
    "RAY_gcs_rpc_server_reconnect_timeout_s": str(10**6),
}


def import_ray(token: str | None) -> None:
    """Set Ray's environment and import it. Ray reads that only once, so a process can use one cluster."""
    if "ray" in sys.modules:
        raise FleetError("Ray was imported before fleet could set it up. Check your sitecustomize module.")
    os.environ.update(
        with_originals(NO_OUTSIDE_CONTACT | _CLIENT_SETTINGS | token_variables(token), os.environ)
    )
    # Ray also exits with 1 if a call to its raylet fails and that process seems dead. Without this variable
    # it looks at our parent instead, and takes process 1, a container's init, for a sign of death.
    os.environ["RAY_RAYLET_PID"] = str(os.getpid())
    import_module("ray")
    import_module("ray.dag")  # `ray.shutdown` needs it, and by then somebody is waiting for the verdict


class Head:
    """A connection to the head. Call `import_ray` first."""

    def __init__(self, address: str, check: InterruptCheck) -> None:
        self.address, self._check = address, check
        self._gcs: Gcs = self.call(lambda: Gcs(address), _CONNECT_S)
        self.ping = self._gcs.versions  # any small request will do; this one has no deadline

    def nodes(self) -> list[RayNodeInfo]:
        return self.call(self._gcs.live_nodes)

    def name(self) -> str:
        return next((node.name for node in self.nodes() if node.is_head), self.address)

    def version_mismatch(self) -> str | None:
        """Say how this machine's Ray or Python differs from the head's. Ray needs every digit to match."""
        import ray

        ours = {"Ray": ray.__version__, "Python": ".".join(map(str, sys.version_info[:3]))}
        for what, version in self.call(self._gcs.versions).items():
            if version not in (ours[what], None):
                return f"has {what} {ours[what]}, where the head, {self.name()}, has {version}"
        return None

    def set_rejection(self, node: str, reason: str) -> None:
        """Store why a node could not join, so that a run can say why it is absent. "" clears that."""
        self.call(lambda: self._gcs.write(_REJECTED, node, reason))

    def rejections(self) -> dict[str, str]:
        return self.call(lambda: self._gcs.read(_REJECTED))

    def call(self, request: Callable[[], Answer], timeout_s: float = _ANSWER_S) -> Answer:
        """Make the request in a thread. Raise UsageError if it fails or takes too long."""
        from ray.exceptions import AuthenticationError

        future, deadline = in_thread(request), time.monotonic() + timeout_s
        while wait([future], 0.05).not_done:
            self._check()
            if time.monotonic() > deadline:
                raise UsageError(
                    f"What answers at {self.address} is not a working Ray head. "
                    "Check the port; it is usually 6379."
                )
        if isinstance(error := future.exception(), AuthenticationError):
            raise UsageError(
                f"The cluster at {self.address} refuses us without its token. "
                f"Put that in RAY_AUTH_TOKEN, or copy the head's file to {token_file()}."
            )
        if error:
            raise UsageError(f"Cannot use the cluster at {self.address}: {error}")
        return future.result()
