"""The one command that retests what failed, with healthy partners where a link or a comparison needs them."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from fleet.analysis.rules.presence import NODE_LOST
from fleet.analysis.verdicts import NodeVerdict, Report, RetestNeed
from fleet.grouping import grouped
from fleet.importers.measurements import NO_NODE
from fleet.planning.loading import built_in_plans, load_plan
from fleet.planning.plan import Plan
from fleet.records.errors import UsageError
from fleet.records.header import Header
from fleet.records.inventory import NodeInfo
from fleet.records.settings import is_changed
from fleet.records.steps import describe
from fleet.report.drain import SCHEDULERS, shell_word
from fleet.sections import Paragraph, Section
from fleet.store.reader import Run
from fleet.text import listed, places, plain, ranges

# With one partner, a slow pair does not say which end is at fault.
LEAST_PARTNERS = 2

# These stand in for a plan that has no file, or for several plans at once. The shortest is first.
STANDARD_PLANS = ("quick", "fabric", "acceptance")

LINK_LIMITS = ("link", "pcie")


@dataclass(frozen=True, slots=True, kw_only=True)
class Retest:
    command: str
    nodes: tuple[str, ...]
    partners: tuple[str, ...]
    advice: tuple[str, ...]


def retest_of(report: Report, runs: Sequence[Run], address: str | None = None) -> Retest | None:
    """`runs` has the oldest first. `address` is the cluster's, which no run folder stores."""
    named = {node.info.name: node for node in report.present.nodes if _can_be_named(node)}
    needs = [need for need in report.retests if need.node in named]
    if not needs:
        return None
    targets = list(dict.fromkeys(need.node for need in needs))
    latest = {
        n.name: run.header for run in runs for n in run.header.inventory if run.header.source != "imported"
    }
    partners, advice = _partners([named[need.node] for need in needs if need.partners], named, targets)
    typed, plan = _plan(needs, runs)
    # The healthy nodes go first, so that they are paired with each other and show what is normal.
    nodes = [*partners, *targets]
    words = [
        "fleet",
        "run",
        typed,
        "--nodes",
        ",".join(nodes),
        *_gpus(needs, [named[n] for n in nodes], latest),
    ]
    if plan.changes_settings:
        skipped = all(run.header.options.get("skip_clock_changes") for run in runs)
        skipped &= not any(is_changed(row.params) for row in report.results)  # a resume may have added them
        words.append("--skip-clock-changes" if skipped else "--allow-clock-changes")
    words += ["--allow-commands"] if any(phase.info.external for phase in plan.phases) else []
    words += ["--out", _new_folder(runs[-1].path.parent)]
    cluster = ""
    if report.source == "simulated":
        words += _simulation({name: latest[name] for name in (*targets, *partners)})
    else:
        cluster, where = _way_to([named[name].info for name in nodes], address)
        advice += filter(None, [where])
    wrong = [g.info.place for g in report.present.gpus if g.checks["results"].status == "fail"]
    if wrong:
        advice.append(f"No retest clears the wrong results of {places(wrong)}.")
    return Retest(
        command=" ".join(map(shell_word, words)) + cluster,
        nodes=tuple(targets),
        partners=tuple(partners),
        advice=tuple(advice),
    )


def resume_of(report: Report, run: Run, address: str | None = None) -> list[Paragraph]:
    """Return a sentence, and the command that measures what this run lacks, if a resume can do that."""
    lost = any(f.rule == NODE_LOST.id for node in report.nodes for f in node.findings)
    skipped = run.header.options.get("skip_clock_changes")
    skipped = skipped and not any(is_changed(row.params) for row in report.results)
    if not (lost or skipped or not run.complete) or not (plan := _stored_plan(run.header)):
        return []
    unfinished = lost or not run.complete
    if not (unfinished or plan.changes_settings):
        return []
    words = ["fleet", "run", "--resume", path_word(_nearby(run.path))]
    words += ["--allow-clock-changes"] if plan.changes_settings and not (unfinished and skipped) else []
    words += ["--allow-commands"] if plan.runs_commands else []
    simulated = run.source == "simulated"
    cluster, where = (" --no-ray", "") if simulated else _way_to(run.header.inventory, address)
    what = "measures what is missing" if unfinished else "adds the phases that set clocks or power limits"
    sentence = f"This resumes the run, and {what}. {where}".rstrip()
    return [Paragraph(sentence), Paragraph(" ".join(words) + cluster, "command")]


def path_word(path: Path) -> str:
    """Quote a path for a shell, so that no command takes it for an option."""
    return plain(shlex.quote(f"./{path}" if str(path).startswith("-") else str(path)))


def _way_to(nodes: Sequence[NodeInfo], address: str | None) -> tuple[str, str]:
    """Return the end of a command that reaches these nodes, and a sentence on where to run it."""
    if address:
        return f" --address {shell_word(address)}", ""
    if len(nodes) == 1:
        return "", f"Run it on {nodes[0].name}."
    if any(node.gpus_granted for node in nodes):
        return " --slurm", "Run it in an allocation of these nodes."
    return (
        ' --address "${FLEET_ADDRESS:?}"',
        "Set FLEET_ADDRESS to the HOST:PORT of a cluster with these nodes.",
    )


def retest_section(retest: Retest | None) -> Section:
    if retest is None:
        return Section("retest", "", [])
    beside = f", beside the healthy {listed(retest.partners)}" if retest.partners else ""
    sentences = [f"After the remedies, this retests {listed(retest.nodes)}{beside}.", *retest.advice]
    afterwards = Paragraph("Then report on the earlier runs and the new one together.", "note")
    blocks = [Paragraph(" ".join(sentences)), Paragraph(retest.command, "command"), afterwards]
    return Section("retest", "To retest", blocks)


def _can_be_named(node: NodeVerdict) -> bool:
    name = node.info.name
    one_host = SCHEDULERS["slurm"].node_name.fullmatch(plain(name))
    return bool(one_host) and node.info.name_is_certain and name != NO_NODE and "@" not in name


def _partners(
    needing: Sequence[NodeVerdict], nodes: dict[str, NodeVerdict], targets: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Choose nodes like each of these, and return them with a sentence on any that are lacking."""

    def kind(node: NodeVerdict) -> object:
        return next((gpu.model for gpu in node.info.gpus if gpu.model), None), node.info.nvlink_domain

    def doubts(node: NodeVerdict) -> tuple[bool, bool]:
        return node.verdict != "pass", node.checks["network"].status != "pass"

    sound = (
        n for n in nodes.values() if n.verdict in ("pass", "warn") and n.checks["network"].status != "warn"
    )
    healthy = sorted((node for node in sound if node.tested_s and node.info.name not in targets), key=doubts)
    chosen: list[str] = []
    advice = []
    for alike, own in grouped(needing, kind).items():
        fitting = [node.info.name for node in healthy if kind(node) == alike or not own[0].info.gpus]
        chosen += fitting[: max(LEAST_PARTNERS, len(own))]
        if len(fitting) < LEAST_PARTNERS:
            names = listed(node.info.name for node in own)
            advice.append(f"These runs know fewer than two healthy nodes like {names}: add some if you can.")
    return list(dict.fromkeys(chosen)), advice


def _plan(needs: Sequence[RetestNeed], runs: Sequence[Run]) -> tuple[str, Plan]:
    """Return the plan that showed the trouble, or else the first that has most of the loads that did."""
    plans = {run: plan for run in runs if _may_be_needed(run, needs) and (plan := _stored_plan(run.header))}
    standard = {name: load_plan(name) for name in STANDARD_PLANS}
    fabric = standard["fabric"]
    wanted: set[str] = set()
    origins: set[Run] = set()
    for need in needs:
        # A state, or a fault in a log, has no load of its own. Then the node's usual plan has the criteria.
        usual = [run for run, plan in plans.items() if _lists(run, need.node) and not plan.changes_settings]
        own = [run for run in plans if run.path in need.runs] or usual[-1:]
        origins.update(own)
        for plan in [plans[run] for run in own] or [standard["fabric" if need.links_only else "quick"]]:
            # A link that failed under a plan without loads on links is better tested by those of `fabric`.
            on_links = _loads(plan, LINK_LIMITS) or _loads(fabric if _is_part(fabric, plan) else plan)
            wanted |= on_links if need.links_only else _loads(plan)
    own_plans = [
        (typed, plans[run]) for run in reversed(runs) if run in origins and (typed := _typed(run.header))
    ]
    shorter = all(need.links_only for need in needs) and all(_is_part(fabric, own) for _, own in own_plans)
    choices = [*([("fabric", fabric)] if shorter else []), *own_plans, *standard.items()]
    return max(choices, key=lambda choice: len(wanted & _loads(choice[1])))


def _is_part(part: Plan, whole: Plan) -> bool:
    """Whether it has the same criteria and the same loads on links. Only then do their rates compare."""
    links = [phase for phase in whole.phases if phase.info.limit in LINK_LIMITS]
    same_criteria = (part.expect, part.thresholds) == (whole.expect, whole.thresholds)
    return same_criteria and all(phase in part.phases for phase in links)


def _may_be_needed(run: Run, needs: Sequence[RetestNeed]) -> bool:
    return any(_lists(run, need.node) or run.path in need.runs for need in needs)


def _lists(run: Run, node: str) -> bool:
    return any(listed.name == node for start in run.header.starts for listed in start.inventory)


def _stored_plan(header: Header) -> Plan | None:
    try:
        return load_plan(header.plan) if header.plan else None
    except UsageError:  # a later release wrote it
        return None


def _loads(plan: Plan, limits: Sequence[str] = ("compute", "memory", *LINK_LIMITS)) -> set[str]:
    return {describe(phase.workload, phase.params) for phase in plan.phases if phase.info.limit in limits}


def _typed(header: Header) -> str | None:
    typed = header.options.get("plan") or (header.name if header.name in built_in_plans() else None)
    return typed and (f"./{typed}" if str(typed).startswith("-") else str(typed))


def _gpus(needs: Sequence[RetestNeed], nodes: Sequence[NodeVerdict], latest: dict[str, Header]) -> list[str]:
    """Whole nodes are loaded, for peers and for the heat of service, unless --gpus has spared some so far."""
    limited = all(need.node in latest and latest[need.node].options.get("gpus") for need in needs)
    gpus = [gpu for node in nodes for gpu in node.info.gpus]
    selected = {gpu.index for gpu in gpus if gpu.selected}
    if (
        not limited
        or any(need.all_gpus for need in needs)
        or selected in (set(), {gpu.index for gpu in gpus})
    ):
        return []
    return ["--gpus", ranges(selected)]


def _new_folder(parent: Path) -> str:
    folder = next(path for number in count(1) if not (path := parent / f"retest-{number}").exists())
    return str(_nearby(folder))


def _nearby(folder: Path) -> Path:
    """Return the path from the working directory, if it lies below that."""
    below = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    return folder if str(below).startswith(("-", "~")) else below


def _simulation(headers: dict[str, Header]) -> Iterator[str]:
    """Each node keeps the faults of its latest run. To repair one, leave its --fault out."""
    options = next(iter(headers.values())).options
    if "simulate" in options:
        yield from ("--simulate", options["simulate"], "--seed", str(options.get("seed") or 0), "--no-ray")
    for name, header in headers.items():
        for fault in header.options.get("faults") or ():
            if fault.partition(":")[0].strip().lower().removeprefix("sim-") == name.removeprefix("sim-"):
                yield from ("--fault", fault)
