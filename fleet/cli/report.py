"""`fleet report`"""

import gc
from pathlib import Path
from typing import Annotated, Any

import typer

from fleet.cli import flags
from fleet.cli.exits import exit_code
from fleet.records.errors import UsageError


def _percent(flag: str, what: str, default: int) -> Any:
    words = f"{what} this far below its peers. Without it: the plan's, or {default}%."
    return typer.Option(flag, metavar="PERCENT", help=words, rich_help_panel="Thresholds")


def _file(flag: str, words: str) -> Any:
    return typer.Option(flag, metavar="FILE", help=words, readable=False, rich_help_panel="Files")


def command(
    folders: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Several runs are one fleet.")],
    full: flags.Full = False,
    as_json: flags.Json = False,
    strict: flags.Strict = False,
    drain: Annotated[
        bool, typer.Option("--drain", help="Print the lines that drain failed and lost nodes. Runs none.")
    ] = False,
    undrain: Annotated[
        bool, typer.Option("--undrain", help="Print the lines that put back nodes which have since passed.")
    ] = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="NAME", help="For those lines: slurm (the default) or kubernetes.")
    ] = None,
    gpu: Annotated[
        str | None,
        typer.Option(
            metavar="GPU",
            help="One GPU's case for a warranty claim: NODE:INDEX, a serial number, or the start of a UUID.",
        ),
    ] = None,
    baseline: Annotated[Path | None, typer.Option(metavar="RUN", help="Also judge against this run.")] = None,
    html: Annotated[Path | None, _file("--html", "Write one page that works offline.")] = None,
    csv: Annotated[Path | None, _file("--csv", "Write the results.")] = None,
    prometheus: Annotated[
        Path | None, _file("--prometheus", "Write a file for the textfile collector.")
    ] = None,
    signoff: Annotated[
        Path | None, _file("--signoff", "Write the acceptance record, as a page to print and sign.")
    ] = None,
    warn: Annotated[str | None, _percent("--warn", "A GPU warns", 5)] = None,
    fail: Annotated[str | None, _percent("--fail", "A GPU fails", 10)] = None,
    host_copy_warn: Annotated[str | None, _percent("--host-copy-warn", "A host copy warns", 20)] = None,
    host_copy_fail: Annotated[str | None, _percent("--host-copy-fail", "A host copy fails", 35)] = None,
) -> None:
    """Give the verdict on stored runs, and what to do."""
    printing = [
        flag for flag, on in {"--drain": drain, "--undrain": undrain, "--json": as_json}.items() if on
    ]
    if len(printing) > 1:
        raise UsageError(f"{printing[0]} and {printing[1]} both write to standard output. Choose one.")
    if gpu is not None and (drain or undrain or prometheus or signoff):
        raise UsageError(
            "--drain, --undrain, --signoff and --prometheus cover the whole fleet. Leave out --gpu."
        )
    if scheduler is not None and not (drain or undrain):
        raise UsageError("--scheduler only goes with --drain or --undrain.")
    if signoff and signoff.suffix.lower() == ".pdf":
        raise UsageError(
            "--signoff writes HTML. Name a file such as signoff.html, and print it from a browser."
        )

    from fleet.analysis.figures.runs import oldest_first
    from fleet.analysis.judge import earlier_reports, judge
    from fleet.report import files, outputs
    from fleet.report.case import build_case, find_gpu
    from fleet.report.drain import SCHEDULERS, shell_word
    from fleet.report.follow_up import FollowUp, follow_up, report_command
    from fleet.report.repairs import earlier_failures
    from fleet.report.retest import path_word
    from fleet.report.signoff.record import to_signoff
    from fleet.report.thresholds import override
    from fleet.store.reader import load_run
    from fleet.studies.catalogue import STUDIES

    scheduler = "slurm" if scheduler is None else scheduler.strip().lower()
    if scheduler not in SCHEDULERS:
        raise UsageError(f"--scheduler {scheduler!r}: write {' or '.join(SCHEDULERS)}.")
    # A large run has millions of objects that all stay alive. Collecting garbage took a tenth of the time.
    gc.set_threshold(1_000_000, 100)
    runs = oldest_first(map(load_run, folders))
    typed = {"warn": warn, "fail": fail, "host_copy_warn": host_copy_warn, "host_copy_fail": host_copy_fail}
    thresholds = override(runs[-1].header.thresholds, typed)
    files.check_targets(filter(None, (html, csv, prometheus, signoff)), filter(None, (*folders, baseline)))

    before = load_run(baseline) if baseline else None
    report = judge(
        runs, before, thresholds, {study.name: study.analyse for study in STUDIES}, traced=bool(html)
    )
    case = None if gpu is None else build_case(report, runs, find_gpu(report, runs, gpu))
    report = case.report if case else report
    outputs.write_files(report, runs, case, html=html, csv=csv, prometheus=prometheus)
    failures = (
        earlier_failures(report, earlier_reports(runs, before, thresholds)) if undrain or signoff else []
    )
    if signoff:
        outputs.write(
            signoff, to_signoff(report, runs, failures, thresholds or runs[-1].header.thresholds, before)
        )
    if drain:
        outputs.show_drain(report, scheduler)
    elif undrain:
        outputs.show_undrain(report, failures, scheduler)
    else:
        options = [
            f"--{name.replace('_', '-')} {shell_word(v)}" for name, v in typed.items() if v is not None
        ]
        options += [f"--baseline {path_word(baseline)}"] if baseline else []
        after = FollowUp() if case else follow_up(report, runs, report_command(folders, options))
        outputs.show(report, case, after, as_json=as_json, full=full)
    raise typer.Exit(exit_code(report.present, strict))
