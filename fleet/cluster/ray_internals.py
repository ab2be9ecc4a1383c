"""Every use of a private name of Ray, each with the reason why no public one will do.

tests/cluster/test_ray_internals.py checks these names against the installed Ray, and that no other file has
any. Ray is imported inside the functions, because it reads its environment when it is first imported.
"""

import json
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

# `ray start` writes the head's address to this file in its --temp-dir once the node is up. It has no other
# way to tell a program which free port it took.
ADDRESS_FILE = "ray_current_cluster"

# While this file is in HOME, the head's dashboard process does not ask the cloud metadata addresses where it
# runs. No setting stops that, not even those that turn off the dashboard and the usage statistics.
CLOUD_CONFIG_FILE = "ray_bootstrap_config.yaml"

# This leaves out the usage statistics module, which contacts the cloud metadata addresses and Ray's makers.
_JOBS_ONLY = ["--modules-to-load=JobHead,NodeHead,ReportHead"]

# A node's two agents poll NVML, cost seconds and 170 MB, and end the node if a busy file system delays them.
# The raylet needs a process for each, and waits for every port that is 0.
_NO_AGENTS = [
    '--dashboard_agent_command=sh -c "exec sleep infinity"',
    '--runtime_env_agent_command=sh -c "exec sleep infinity"',
    "--dashboard_agent_listen_port=-1",
    "--runtime_env_agent_port=-1",
    "--metrics_agent_port=-1",
    "--metrics_export_port=-1",
]

# Ray's command line imports these for other commands than `start`, and does without them if that fails.
# They take a third of a second.
OTHER_COMMANDS = ("ray.util.state.state_cli", "ray.dashboard.modules.job.cli", "ray.serve.scripts")


@dataclass(frozen=True, slots=True, kw_only=True)
class RayNodeInfo:
    id: str
    name: str  # its IP address, unless it was given a name
    hostname: str
    ip: str
    started_ms: int
    is_head: bool
    labels: Mapping[str, str]
    gpus: float  # as many as Ray can book
    folder: str
    raylet_socket: str


class Gcs:
    """A client of the head's Global Control Service. Any of its calls may block for ever.

    The public `ray.nodes()` works only after `ray.init()`, which needs a node on this machine. We must know
    the nodes and the head's versions before we start one. The public state API needs the dashboard.
    """

    def __init__(self, address: str) -> None:
        from ray._raylet import GcsClient  # type: ignore[attr-defined]

        self._client = GcsClient(address=address)

    def live_nodes(self) -> list[RayNodeInfo]:
        return [
            RayNodeInfo(
                id=node.node_id.hex(),
                name=node.node_name,
                hostname=node.node_manager_hostname,
                ip=node.node_manager_address,
                started_ms=node.start_time_ms,
                is_head=node.is_head_node,
                labels=node.labels,
                gpus=node.resources_total.get("GPU", 0),
                folder=node.temp_dir,
                raylet_socket=node.raylet_socket_name,
            )
            for node in self._client.get_all_node_info().values()
            if node.state == node.ALIVE
        ]

    def versions(self) -> dict[str, str | None]:
        stored = json.loads(self._client.internal_kv_get(b"CLUSTER_METADATA", b"cluster") or "{}")
        return {"Ray": stored.get("ray_version"), "Python": stored.get("python_version")}

    def write(self, table: bytes, key: str, value: str) -> None:
        self._client.internal_kv_put(key.encode(), value.encode(), True, table)

    def read(self, table: bytes) -> dict[str, str]:
        found = self._client.internal_kv_multi_get(self._client.internal_kv_keys(b"", table), table)
        return {key.decode(): value.decode() for key, value in found.items() if value}


def init_driver(address: str, node_folder: str) -> None:
    """Call `ray.init()`, through the node on this machine that has this folder.

    Without `_temp_dir`, Ray may choose another user's node, whose socket we cannot open. The listener would
    print each worker's death in the middle of the JSON on standard output, even with `log_to_driver=False`.
    """
    import ray
    from ray._private import utils, worker

    _replace(worker, "listen_error_messages", lambda *_: None)
    # Ray would name the job by our command line, and fail if a path in that is not UTF-8.
    _replace(utils, "get_entrypoint_name", lambda: "fleet")
    ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL, _temp_dir=node_folder)


def unbooked_gpus() -> dict[str, float]:
    """Return how many GPUs no Ray job has booked, by node id. `ray.available_resources()` has only a sum."""
    from ray._private.state import available_resources_per_node

    by_node = available_resources_per_node()  # type: ignore[no-untyped-call]
    return {node: free.get("GPU", 0) for node, free in by_node.items()}


def patch_ray_start(ip: str, agent_port: int | None) -> None:
    """Change what `ray start` does in this process. It has an option for none of this.

    With `agent_port`, the node keeps what KubeRay needs: the job server, and agents that answer on that port.
    """
    from ray._private import ray_constants, services
    from ray._private.node import Node

    # Even with --node-ip-address, Ray looks for its own address on the route to a public DNS server.
    _replace(services, "get_node_ip_address", lambda address=None: ip)
    # With ray[default] installed, this server would open a port that nothing of ours uses.
    _replace(Node, "start_ray_client_server", lambda *_, **__: None)
    if agent_port:
        # The raylet aborts unless it learns this port within 15 s, and an agent can take longer to start.
        raylet = [f"--dashboard_agent_listen_port={agent_port}"]
    else:
        raylet = _NO_AGENTS
        # Even with --include-dashboard=false, this process is started for the usage statistics.
        _replace(Node, "start_api_server", lambda *_, **__: None)
    added = {ray_constants.PROCESS_TYPE_RAYLET: raylet, ray_constants.PROCESS_TYPE_DASHBOARD: _JOBS_ONLY}
    launch = services.start_ray_process

    def launch_with_options(command: list[str], kind: str, *arguments: Any, **keywords: Any) -> Any:
        return launch([*command, *added.get(kind, ())], kind, *arguments, **keywords)

    _replace(services, "start_ray_process", launch_with_options)
    find_node = services.get_node

    def find_node_once_listed(address: str, node_id: str) -> Any:
        """Ray would sleep for a whole second if the raylet has not registered at its first look."""
        gcs, deadline = Gcs(address), time.monotonic() + 1.0
        while time.monotonic() < deadline and all(node.id != node_id for node in gcs.live_nodes()):
            time.sleep(0.02)
        return find_node(address, node_id)  # type: ignore[no-untyped-call]

    if ip.startswith("127."):  # in a large cluster, listing all nodes again and again would cost more
        _replace(services, "get_node", find_node_once_listed)


def _replace(owner: object, name: str, function: Callable[..., object]) -> None:
    getattr(owner, name)  # if Ray has renamed it, fail here rather than run with the original
    setattr(owner, name, function)
