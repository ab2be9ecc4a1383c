"""`fleet watch`"""

import signal
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fleet.cli import flags
from fleet.cli.exits import Exit
from fleet.cli.node import serve_unless_rank_0
from fleet.cluster.options import ClusterOptions, SlurmOptions
from fleet.records.errors import UsageError


def command(
    run: Annotated[Path | None, typer.Argument(metavar="[RUN]", help="Follow or replay this run.")] = None,
    duration: Annotated[
        str | None, typer.Option(metavar="TIME", help="Watch for this long, as in 60s, then give a verdict.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Record into this run folder.")] = None,
    plan: flags.Plan = None,
    strict: flags.Strict = False,
    full: flags.Full = False,
    as_json: flags.Json = False,
    address: flags.Address = None,
    slurm: flags.Slurm = False,
    jobid: flags.Jobid = None,
    nodes: flags.Nodes = None,
    gpus: flags.Gpus = None,
    chassis: flags.Chassis = None,
    simulate: flags.Simulate = None,
    seed: flags.Seed = None,
    speed: flags.Speed = None,
    faults: flags.Faults = None,
    no_ray: flags.NoRay = False,
) -> None:
    """Show the dashboard with no load, and find the stragglers of a running job."""
    from fleet.controller.options import RunOptions
    from fleet.planning.durations import parse_duration
    from fleet.planning.loading import load_criteria

    if run:
        live = (duration, out, as_json, address, slurm, jobid, nodes, gpus, chassis, simulate, faults, no_ray)
        if any(live) or plan or full:
            raise UsageError("With a run folder, `fleet watch` takes only --speed. See also `fleet report`.")
        _replay(run, ClusterOptions(speed=speed).pace)
        return
    try:
        duration_s = None if duration is None else parse_duration(duration)
    except ValueError as error:
        raise UsageError(f"--duration: {error}") from None
    if (as_json or full) and not (duration_s or out):
        raise UsageError(
            f"{'--json' if as_json else '--full'} prints a verdict, which needs --duration or --out."
        )
    if jobid is not None and not slurm:
        raise UsageError("--jobid only goes with --slurm.")
    job = SlurmOptions(shared=out.parent if out else Path(), jobid=jobid) if slurm else None
    if simulate and not duration_s and speed is None:
        speed = 1.0  # a simulation without an end runs in real time, even with --no-ray
    cluster = ClusterOptions(address=address, slurm=job, speed=speed, ray=not no_ray)
    options = RunOptions(cluster, nodes, gpus, chassis, simulate, seed, faults)
    criteria = load_criteria(plan)
    serve_unless_rank_0(job)

    from fleet.cli.verdict import give_verdict, with_dashboard
    from fleet.controller.running import watch

    with ExitStack() as stack:
        folder = out
        if duration_s and not out:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fleet-watch-")))
        stopped_by = with_dashboard(partial(watch, options, criteria, duration_s, folder))
        if folder is None:
            raise typer.Exit(128 + stopped_by if stopped_by else Exit.INCOMPLETE)  # or all nodes were lost
        code = give_verdict(
            folder,
            as_json=as_json,
            full=full,
            strict=strict,
            stopped_by=stopped_by,
            kept=bool(out),
            address=address,
        )
    raise typer.Exit(code)


def _replay(run: Path, speed: float) -> None:
    from fleet.dashboard.replay import replay
    from fleet.dashboard.show import show
    from fleet.store.reader import load_run

    load_run(run)  # refuse a wrong folder before the dashboard takes over the screen

    def exit_on_signal(number: int, frame: object) -> None:
        raise typer.Exit(128 + number)

    signal.signal(signal.SIGTERM, exit_on_signal)
    with show() as observer:
        replay(run, observer, speed=speed)
