"""`fleet demo`"""

import sys
from functools import partial

import typer

from fleet.cli import flags

FLEET = "dgx-a100:2"
FAULTS = ("sim-0:2:slow=0.15", "sim-1:1:power-cap=0.7", "sim-1:6:cooling=0.8")
SPEED = 12.0


def command(out: flags.Out = None, full: flags.Full = False, as_json: flags.Json = False) -> None:
    """Test two simulated DGX A100 with planted faults, and give the verdict. Needs no GPU."""
    from fleet.cli.verdict import give_verdict, with_dashboard
    from fleet.cluster.options import ClusterOptions
    from fleet.controller.options import RunOptions
    from fleet.controller.running import new_run_folder, run_plan
    from fleet.planning.loading import load_plan

    folder = out or new_run_folder("demo")
    options = RunOptions(ClusterOptions(speed=SPEED), simulate=FLEET, faults=FAULTS)
    stopped_by = with_dashboard(partial(run_plan, load_plan("demo"), "demo", options, folder))
    code = give_verdict(folder, as_json=as_json, full=full, strict=False, stopped_by=stopped_by)
    print(f"The SIMULATED faults that were planted: {', '.join(FAULTS)}", file=sys.stderr)
    raise typer.Exit(code if stopped_by else 0)
