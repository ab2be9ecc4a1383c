"""`fleet doctor`"""

from typing import Annotated

import typer

from fleet.cli import flags
from fleet.cli.exits import Exit
from fleet.records.errors import UsageError

STARTUP_S = 1.0  # the part of the time-out that Python needs to start


def command(
    local: Annotated[bool, typer.Option("--local", help="This machine only, without Ray or CUDA.")] = False,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            min=2,
            max=600,
            help="With --local: the time for the driver, 2 to 600. Without it, a slow one is waited for.",
        ),
    ] = None,
    plan: flags.Plan = None,
    strict: flags.Strict = False,
    as_json: flags.Json = False,
    address: flags.Address = None,
    nodes: flags.Nodes = None,
    chassis: flags.Chassis = None,
    simulate: flags.Simulate = None,
    seed: flags.Seed = None,
    faults: flags.Faults = None,
) -> None:
    """List every node's GPUs, and what is wrong before any load, with the remedy."""
    from fleet.analysis.checkup import checkup
    from fleet.cluster.connection import open_cluster
    from fleet.cluster.options import ClusterOptions
    from fleet.controller.inventory import local_inventory, require_driver, take_inventory
    from fleet.controller.options import RunOptions
    from fleet.planning.loading import load_criteria
    from fleet.report.checkup import checkup_json, print_checkup

    if local and (address or nodes):
        raise UsageError("--local looks at this machine only. Leave out --address and --nodes.")
    expect, _ = load_criteria(plan)
    cluster_options = ClusterOptions(address=address, ray=bool(address or not simulate))
    options = RunOptions(cluster_options, nodes, chassis=chassis, simulate=simulate, seed=seed, faults=faults)
    if local and not simulate:
        inventory = local_inventory(options.layout, timeout and timeout - STARTUP_S)
    else:
        require_driver(options)
        with open_cluster(cluster_options, options.simulation, lambda: None) as cluster:
            inventory = take_inventory(cluster, options, lambda: None)
    result = checkup(inventory, options.layout, expect)
    if as_json:
        print(checkup_json(result, bool(simulate)), flush=True)
    else:
        print_checkup(result, bool(simulate))
    if result.verdict == "fail" or (strict and any(f.severity == "warn" for f in result.findings)):
        raise typer.Exit(Exit.FAILED)
    if not local and all(node.cannot_load for node in inventory):
        raise typer.Exit(Exit.USAGE)
    raise typer.Exit(Exit.INCOMPLETE if result.verdict == "incomplete" else Exit.OK)
