"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _where(flag: str, metavar: str | None, words: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=words, rich_help_panel="Where")


def _simulation(flag: str, metavar: str | None, words: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=words, rich_help_panel="Simulation")


Out = Annotated[
    Path | None,
    typer.Option("--out", metavar="DIR", help="The run folder to make. Without it: a new one under runs/."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Plan = Annotated[
    str | None,
    typer.Option("--plan", metavar="PLAN", help="Judge by this plan's `expect:`. It needs no phases."),
]
Full = Annotated[bool, typer.Option("--full", help="Print every finding and table, not one screen.")]
Strict = Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning too.")]

Address = Annotated[str | None, _where("--address", "HOST:PORT", "Join this Ray cluster.")]
Slurm = Annotated[bool, _where("--slurm", None, "Use every node of the Slurm job.")]
Jobid = Annotated[str | None, _where("--jobid", "N", "With --slurm: watch this running job.")]
Nodes = Annotated[str | None, _where("--nodes", "LIST", "Only these nodes, as in dgx[001-032].")]
Gpus = Annotated[str | None, _where("--gpus", "LIST", "Only these GPUs: indices, ranges or UUIDs.")]
Chassis = Annotated[str | None, _where("--chassis", "NAME|FILE", "The layout, if it is not recognised.")]

Simulate = Annotated[
    str | None,
    _simulation(
        "--simulate",
        "CHASSIS[:NODES]",
        "dgx-2, dgx-a100, dgx-h100, dgx-b200, dgx-spark, hgx-h100, pcie-l40s or nvl72.",
    ),
]
Seed = Annotated[
    int | None, _simulation("--seed", "N", "Chooses the chips and the noise, and a shuffled plan's order.")
]
Speed = Annotated[float | None, _simulation("--speed", "X", "Run this many times faster than real time.")]
Faults = Annotated[
    list[str] | None,
    _simulation("--fault", "NODE:GPU:KIND[=SIZE]", "Plant a fault, as in sim-0:3:slow=0.15. Repeatable."),
]
NoRay = Annotated[bool, _simulation("--no-ray", None, "Call the workers in this process, at full speed.")]
