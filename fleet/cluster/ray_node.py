"""A Ray node of our own, which contacts no address that it was not given and leaves nothing behind."""

import os
import site
import time
from collections.abc import Callable

from fleet.cluster.addresses import LOOPBACK
from fleet.cluster.binding import bound_to, listens_everywhere
from fleet.cluster.tokens import credentials
from fleet.cluster.warded import PYTHON, Warded, private_folder
from fleet.records.errors import FleetError
from fleet.workers.sysfs import node_name

GUEST = "fleet-guest"  # the label of a node that is there only to carry the controller
USERS_HOME = "FLEET_USERS_HOME"  # where Ray itself was given a private one

START_S = 90.0

_OBJECT_STORE_BYTES = 128 * 2**20  # a node's batches are small; with a tiny /dev/shm, Ray uses its folder
_MOST_CPUS = 16  # Ray starts an idle Python for each

QUIET = {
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
    "RAY_memory_monitor_refresh_ms": "0",  # it would kill our workers for the memory of somebody's job
    "RAY_worker_niceness": "0",  # by default, anything else on the host could starve a load's launches
    "RAY_worker_register_timeout_seconds": "600",  # or a worker that starts slowly is started anew
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


class RayNode(Warded):
    """A head, or with `join` a member of that head's cluster. It ends with `close`, or with this process."""

    def __init__(
        self,
        token: str | None,
        *,
        ip: str = LOOPBACK,
        port: int = 0,
        join: str | None = None,
        name: str | None = None,
        guest: bool = False,
    ) -> None:
        folder = private_folder()
        # Should a later Ray start its web process after all, this file in HOME keeps it from the clouds'
        # metadata addresses, as the empty report URL keeps it from Ray's makers.
        (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
        head = [f"--port={port}", "--head", "--include-dashboard=false", "--no-monitor"]
        command = [
            *(*PYTHON, "fleet.cluster.ray_start", ip, "--block"),
            *([f"--address={join}"] if join else head),
            *([f"--labels={GUEST}=1"] if guest else []),
            f"--node-name={name or node_name()}",
            f"--temp-dir={folder}",
            f"--num-cpus={0 if guest else min(len(os.sched_getaffinity(0)), _MOST_CPUS)}",
            "--num-gpus=0",  # or Ray would ask NVML, which may hang on the very machines that we are for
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
        environment |= {} if ip == LOOPBACK else bound_to(ip)
        super().__init__(command, environment | QUIET | _SETTINGS | credentials(token) | homes, folder)

    @property
    def unbound(self) -> bool:
        """Whether it listens on more than its address, as without a C compiler. Ask once it is up."""
        return listens_everywhere(self._warden.pid)

    def address(self, check: Callable[[], None]) -> str:
        """The head's, once this node is up. `check` may raise to end the wait."""
        deadline, file = time.monotonic() + START_S, self.folder / "ray_current_cluster"
        while self.running and time.monotonic() < deadline:
            if file.exists() and (address := file.read_text().strip()):
                return address
            check()
            time.sleep(0.05)
        check()
        raise FleetError(f"Ray did not start: {self.last_words()}")
