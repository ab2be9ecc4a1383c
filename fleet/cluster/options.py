"""The options that are given anew on a resume: address, Slurm job, speed and the --allow flags."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fleet.records.errors import UsageError

if TYPE_CHECKING:
    from fleet.cluster.ray_node import RayNode

SPEEDS = (0.1, 1000.0)


@dataclass(frozen=True, slots=True, kw_only=True)
class SlurmOptions:
    shared: Path  # a folder that all tasks of an `srun` see
    jobid: str | None = None  # None means the job that we run in

    def __post_init__(self) -> None:
        if self.jobid is not None and not re.fullmatch(r"[0-9]+", self.jobid):
            raise UsageError(f"--jobid takes a job's number, not '{self.jobid}'. `squeue -o %A` lists them.")


@dataclass(frozen=True, slots=True, kw_only=True)
class ClusterOptions:
    address: str | None = None
    slurm: SlurmOptions | None = None
    speed: float | None = None
    ray: bool = True
    allow_clock_changes: bool = False
    allow_commands: bool = False
    node: "RayNode | None" = None  # a private Ray that the command has already started

    def __post_init__(self) -> None:
        flags = {"--no-ray": not self.ray, "--address": self.address is not None, "--slurm": self.slurm}
        if len(given := [flag for flag in flags if flags[flag]]) > 1:
            raise UsageError(f"{given[0]} and {given[1]} exclude each other.")
        if self.speed is not None and not SPEEDS[0] <= self.speed <= SPEEDS[1]:
            raise UsageError(f"--speed must be between {SPEEDS[0]:g} and {SPEEDS[1]:g}, not {self.speed:g}.")

    @property
    def pace(self) -> float:
        """How many seconds of the run pass in one real second."""
        return self.speed or (1.0 if self.ray else math.inf)
