"""`python -m fleet.cluster.ray_start IP [--kuberay] OPTION...`: a `ray start` that contacts only its cluster.

KubeRay submits its job to the dashboard process and probes the node's agent, so `--kuberay` keeps those.
"""

import os
import resource
import sys

from fleet.cluster.ray_internals import OTHER_COMMANDS, patch_ray_start

_MOST_FILES = 2**17
_PROBED_PORT = 52365  # where KubeRay expects the agent
_KUBERAY_PORTS = (
    f"--dashboard-agent-listen-port={_PROBED_PORT}",
    "--dashboard-agent-grpc-port=52366",
    "--runtime-env-agent-port=52367",
    "--metrics-export-port=8080",
)


def main(ip: str, *options: str) -> None:
    # `ray start` needs 1 to use an address other than loopback. The processes that it starts get 0 again.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"
    sys.modules.update(dict.fromkeys(OTHER_COMMANDS))  # type: ignore[arg-type]
    from ray.scripts.scripts import start

    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    if kuberay := options[0] == "--kuberay":
        options = (*options[1:], *_KUBERAY_PORTS)
    patch_ray_start(ip, _PROBED_PORT if kuberay else None)
    # The head holds connections to every worker of the fleet.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MOST_FILES)), hard))
    # If Ray found a TPU, it would ask Google's metadata address about it.
    start([f"--node-ip-address={ip}", '--resources={"TPU": 0}', *options])


if __name__ == "__main__":
    main(*sys.argv[1:])
