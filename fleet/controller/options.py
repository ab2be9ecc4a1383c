"""The options that say where a run happens. They are checked before anything is started."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from fleet.cluster.options import ClusterOptions
from fleet.planning.chassis_file import load_chassis
from fleet.planning.hostlist import expand_hosts
from fleet.planning.plan import Plan
from fleet.planning.selection import parse_gpus
from fleet.records.errors import UsageError
from fleet.records.simulation import Simulation


@dataclass
class RunOptions:
    """The fields are as the user typed them. The other attributes hold them parsed."""

    cluster: ClusterOptions
    nodes: str | None = None
    gpus: str | None = None
    chassis: str | os.PathLike[str] | None = None
    simulate: str | None = None
    seed: int | None = None
    faults: Sequence[str] | None = None
    skip_clock_changes: bool = False

    def __post_init__(self) -> None:
        given = {
            "--seed": self.seed is not None,
            "--speed": self.cluster.speed is not None,
            "--fault": bool(self.faults),
            "--no-ray": not self.cluster.ray,
        }
        self.simulation: Simulation | None = None
        if self.simulate is not None:
            from fleet.workers.simulator.options import parse_simulation

            self.simulation = parse_simulation(self.simulate, self.seed or 0, self.faults or ())
        elif stray := [flag for flag in given if given[flag]]:
            raise UsageError(f"{stray[0]} only goes with --simulate, as in --simulate dgx-a100:2.")
        self.node_names = None if self.nodes is None else expand_hosts(self.nodes)
        self.gpu_choice = parse_gpus(self.gpus)
        self.layout = None if self.chassis is None else load_chassis(self.chassis)

    def stored(self) -> dict[str, object]:
        """Return the options that say which GPUs were measured, for `run.json`."""
        kept: dict[str, object] = {"nodes": self.nodes, "gpus": self.gpus, "simulate": self.simulate}
        kept |= {"seed": self.seed, "faults": list(self.faults or ()) or None}
        kept |= {"skip_clock_changes": self.skip_clock_changes or None}
        return {name: value for name, value in kept.items() if value is not None}


def simulation_seed(plan: Plan, simulate: str | None, seed: int | None) -> int | None:
    """Return the seed for `RunOptions`. On real GPUs, a shuffled plan has already used it for its order."""
    return None if plan.shuffled and simulate is None else seed
