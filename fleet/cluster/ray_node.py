"""A Ray node that fleet starts. It contacts only the addresses it was given, and leaves nothing behind."""

import os
import site
import time

from fleet.cluster.addresses import LOOPBACK
from fleet.cluster.binding import binding_variables
from fleet.cluster.interface import InterruptCheck
from fleet.cluster.ray_internals import ADDRESS_FILE, CLOUD_CONFIG_FILE
from fleet.cluster.slurm import gpus_granted_here
from fleet.cluster.supervisor import PYTHON, SupervisedProcess, private_folder
from fleet.cluster.tokens import token_variables
from fleet.records.errors import FleetError
from fleet.workers.environment import with_originals
from fleet.workers.sysfs import node_name

# A node's labels.
CONTROLLER_ONLY = "fleet-guest"  # it only hosts the controller, and is not tested
UNBOUND = "fleet-unbound"  # it listens on every interface
GPUS_GRANTED = "fleet-gpus-granted"  # by Slurm, as far as the node's own environment says

USERS_HOME = "FLEET_USERS_HOME"  # keeps the user's HOME, since Ray gets a private one

START_S = 90.0

_OBJECT_STORE_BYTES = 128 * 2**20  # batches are small; if /dev/shm is smaller still, Ray uses its folder
_MOST_CPUS = 16  # Ray starts an idle Python for each

NO_OUTSIDE_CONTACT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` would upload the working directory
    # With 1, Ray looks for its own address on the route to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}

_SETTINGS = {
    "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1",
    "RAY_enable_metrics_collection": "false",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_memory_monitor_refresh_ms": "0",  # or Ray kills our workers when another job fills the memory
    "RAY_worker_niceness": "0",  # by default, anything else on the host could starve a load's launches
    "RAY_worker_register_timeout_seconds": "600",  # or a worker that starts slowly is started anew
    "RAY_enable_worker_prestart": "true",  # or its processes start only once the controller has connected
    # An idle process imports these before it is given an actor.
    "RAY_preload_python_modules": "fleet.cluster.actors,fleet.workers.load_worker",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


class RayNode(SupervisedProcess):
    """A head, or with `join` a member of the cluster at that address. `workers` is how many it will need."""

    def __init__(
        self,
        token: str | None,
        *,
        ip: str = LOOPBACK,
        port: int = 0,
        join: str | None = None,
        name: str | None = None,
        controller_only: bool = False,
        workers: int | None = None,
        at_once: bool = False,
    ) -> None:
        self.token = token
        processes = min(len(os.sched_getaffinity(0)), _MOST_CPUS if workers is None else workers + 1)
        folder = private_folder()
        # If a later Ray starts its dashboard process after all, this file and the empty report URL still keep
        # it from contacting anyone.
        (folder / CLOUD_CONFIG_FILE).write_text("{}\n")
        binding = {} if ip == LOOPBACK else binding_variables(ip)
        self.unbound = ip != LOOPBACK and not binding
        granted = 0 if controller_only else gpus_granted_here()
        counts = {CONTROLLER_ONLY: controller_only, UNBOUND: self.unbound, GPUS_GRANTED: granted}
        labels = ",".join(f"{label}={count:d}" for label, count in counts.items() if count)
        head = [f"--port={port}", "--head", "--include-dashboard=false", "--no-monitor"]
        command = [
            *(*PYTHON, "fleet.cluster.ray_start", ip, "--block"),
            *([f"--address={join}"] if join else head),
            *([f"--labels={labels}"] if labels else []),
            f"--node-name={name or node_name()}",
            f"--temp-dir={folder}",
            f"--num-cpus={0 if controller_only else processes}",
            "--num-gpus=0",  # or Ray would ask NVML, which can hang on a faulty machine
            f"--memory={2**30}",  # we book none; left to itself, Ray refuses a node with little free
            f"--object-store-memory={_OBJECT_STORE_BYTES}",
            *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
            "--include-log-monitor=false",
        ]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        homes = {
            "HOME": str(folder),
            USERS_HOME: os.path.expanduser("~"),  # noqa: PTH111
            "PYTHONUSERBASE": site.getuserbase(),
        }
        paths = {name: os.environ.get(name, "") for name in ("PYTHONPATH", "LD_PRELOAD")}  # changed later
        ours = paths | binding | NO_OUTSIDE_CONTACT | _SETTINGS | token_variables(token) | homes
        environment |= with_originals(ours, os.environ)
        super().__init__(command, environment, folder, at_once=at_once)

    def wait_until_up(self, check: InterruptCheck) -> str:
        """Wait until this node is up, and return the address of its head."""
        deadline, file = time.monotonic() + START_S, self.folder / ADDRESS_FILE
        while self.running and time.monotonic() < deadline:
            if file.exists() and (address := file.read_text().strip()):
                return address
            check()
            time.sleep(0.01)
        check()
        raise FleetError(f"Ray did not start: {self.last_lines()}")
