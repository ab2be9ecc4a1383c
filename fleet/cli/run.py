"""`fleet run`"""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fleet.cli import flags
from fleet.cli.node import exit_if_spare, serve_unless_rank_0
from fleet.cluster.options import ClusterOptions, SlurmOptions
from fleet.records.errors import UsageError


def command(
    context: typer.Context,
    plan: Annotated[
        str | None,
        typer.Argument(metavar="[PLAN]", help="A built-in plan (see `fleet plans`) or a YAML file."),
    ] = None,
    out: flags.Out = None,
    resume: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Measure what this run is missing.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the steps and their time.")] = False,
    allow_clock_changes: Annotated[
        bool, typer.Option("--allow-clock-changes", help="Let the plan set clocks and power limits.")
    ] = False,
    skip_clock_changes: Annotated[
        bool, typer.Option("--skip-clock-changes", help="Leave out the phases that set them.")
    ] = False,
    allow_commands: Annotated[
        bool, typer.Option("--allow-commands", help="Let the plan run the programs that it names.")
    ] = False,
    strict: flags.Strict = False,
    full: flags.Full = False,
    as_json: flags.Json = False,
    address: flags.Address = None,
    slurm: flags.Slurm = False,
    nodes: flags.Nodes = None,
    gpus: flags.Gpus = None,
    chassis: flags.Chassis = None,
    simulate: flags.Simulate = None,
    seed: flags.Seed = None,
    speed: flags.Speed = None,
    faults: flags.Faults = None,
    no_ray: flags.NoRay = False,
) -> None:
    """Run a plan on every GPU at once, store the run and give the verdict."""
    from fleet.cluster.private_node import started_early

    job = SlurmOptions(shared=(resume or out or Path("runs/new")).parent) if slurm else None
    cluster = ClusterOptions(
        address=address,
        slurm=job,
        speed=speed,
        ray=not no_ray,
        allow_clock_changes=allow_clock_changes,
        allow_commands=allow_commands,
    )
    exit_if_spare(job)  # first, since rank 0 does not wait for such a task before it makes the folder
    if (plan or resume) and not dry_run and (allow_commands or not _may_run_commands(plan, resume)):
        cluster = context.with_resource(started_early(cluster, simulated=bool(simulate), gpus=gpus))
    from fleet.controller.options import RunOptions, simulation_seed
    from fleet.planning.loading import load_plan

    if resume:
        fixed: dict[str, object] = {"PLAN": plan, "--out": out, "--nodes": nodes, "--gpus": gpus}
        fixed |= {"--chassis": chassis, "--simulate": simulate, "--seed": seed, "--fault": faults}
        fixed |= {"--skip-clock-changes": skip_clock_changes or None}
        if given := [name for name, v in (fixed | {"--dry-run": dry_run or None}).items() if v is not None]:
            raise UsageError(f"--resume continues the run with its original options. Leave out {given[0]}.")
        from fleet.controller.running import resume_run
        from fleet.store.reader import load_run

        stored = load_run(resume)
        folder, work = resume, partial(resume_run, stored, cluster)
        loaded = load_plan(stored.header.plan) if stored.header.plan else None
    elif plan is None:
        raise UsageError("Name a plan, as in `fleet run quick`. `fleet plans` lists them.")
    else:
        loaded = load_plan(plan, seed)
        seed = simulation_seed(loaded, simulate, seed)
        options = RunOptions(cluster, nodes, gpus, chassis, simulate, seed, faults)
        options.skip_clock_changes = skip_clock_changes
        if dry_run:
            from fleet.cli.dry_run import print_steps

            print_steps(loaded, options, as_json)
            return
        from fleet.controller.running import new_run_folder, run_plan
        from fleet.store.writer import check_unused

        folder = out or new_run_folder(loaded.name)
        check_unused(folder)
        work = partial(run_plan, loaded, plan, options, folder)

    if loaded and loaded.runs_commands:  # here too, so that every task of an `srun` exits at once
        from fleet.controller.permission import require_allowed_commands

        require_allowed_commands(loaded, allow_commands)
    serve_unless_rank_0(job)
    from fleet.cli.verdict import give_verdict, with_dashboard
    from fleet.planning.allowed_settings import CLOCK_LOCK_WARNING, locks_clocks

    if allow_clock_changes and loaded and locks_clocks(loaded):
        typer.echo(CLOCK_LOCK_WARNING, err=True)
    stopped_by = with_dashboard(work)
    raise typer.Exit(
        give_verdict(
            folder, as_json=as_json, full=full, strict=strict, stopped_by=stopped_by, address=address
        )
    )


def _may_run_commands(plan: str | None, resume: Path | None) -> bool:
    """Look at the plan without loading it, so that not even Ray starts for one that is then refused."""
    file = resume / "run.json" if resume else Path(plan or "")
    with suppress(OSError, ValueError):
        if file.is_file():
            with file.open("rb") as opened:
                return b"command" in opened.read(None if resume else 2**20).lower()
    return False
