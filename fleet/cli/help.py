"""The text of `--help`. typer's own names Python's types, such as `<bool>`, and would wrap the examples."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

from fleet.grouping import grouped

# Each command's examples: what it does, and the line to type.
EXAMPLES = {
    "fleet": {
        "See it work, with no GPU": "fleet demo",
        "Look for faults that need no load": "fleet doctor --local",
        "Test this machine's GPUs": "fleet run quick",
    },
    "demo": {
        "Watch it find three planted faults": "fleet demo",
        "Keep the run in a folder of your choice, and print every table": "fleet demo --out runs/demo --full",
    },
    "doctor": {
        "Check this machine": "fleet doctor --local",
        "Check it from a script, where a warning gives exit 1 too": "fleet doctor --local --strict --json",
        "Check some nodes of a cluster": "fleet doctor --address head:6379 --nodes 'dgx[001-032]'",
    },
    "run": {
        "Test this machine's GPUs": "fleet run quick",
        "Test every node of a Slurm job": "fleet run acceptance --slurm --out runs/delivery",
        "Try a fault with no GPU": "fleet run quick --simulate dgx-h100:2 --fault sim-1:3:slow --no-ray",
    },
    "watch": {
        "Watch this machine for a minute, and give a verdict": "fleet watch --duration 60s",
        "Find the stragglers of a running Slurm job": "fleet watch --slurm --jobid 4242 --duration 2min",
        "Replay a run": "fleet watch runs/monday --speed 10",
    },
    "report": {
        "Print everything, and write the page": "fleet report runs/monday --full --html monday.html",
        "Give one GPU's case for a claim": "fleet report runs/monday runs/retest-1 --gpu dgx-017:3",
        "Print the lines that drain the failed nodes": "fleet report runs/rack-* --drain",
    },
    "compare": {
        "See what a new driver changed": "fleet compare runs/before runs/after",
        "Compare two generations, for a script": "fleet compare runs/h100 runs/h200 --json",
    },
    "history": {
        "Look for drift in the weekly runs": "fleet history runs/week-*",
        "Write a page with plots": "fleet history runs/week-* --html history.html",
    },
    "import": {
        "Judge a log of nvidia-smi": "fleet import smi.csv --node dgx-017 --out runs/job",
        "Judge a bug report": "fleet import nvidia-bug-report.log.gz --out runs/ticket",
        "Judge the last day in Prometheus": "fleet import http://prometheus:9090 --since 24h --out runs/day",
    },
    "plans": {"List them": "fleet plans", "Start a plan of your own": "fleet plans quick > mine.yaml"},
    "node": {
        "Start a cluster": "fleet node --head --interface eth0",
        "Join it, on each other node": "fleet node --join 10.0.0.1:6379",
    },
    "restore": {
        "Undo this node's leftover settings, as root": "fleet restore",
        "Do so on every node of a Slurm job": "srun --ntasks-per-node=1 fleet restore",
    },
}


class CommandWithExamples(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_usage(self, ctx, formatter)
        _write_examples(EXAMPLES[self.name or ""], formatter)


class GroupWithExamples(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_usage(self, ctx, formatter, "COMMAND ...")
        with formatter.section("Commands"):
            formatter.write_dl([(name, command.help or "") for name, command in self.commands.items()])
        _write_examples(EXAMPLES["fleet"], formatter)


def _write_usage(command: Any, ctx: Any, formatter: Any, *more: str) -> None:
    parameters = command.get_params(ctx)
    arguments = [one.metavar for one in parameters if _is_argument(one)]
    formatter.write_usage(ctx.command_path, " ".join(["[OPTIONS]", *arguments, *more]))
    formatter.write_paragraph()
    formatter.write_text(command.help)
    for title, own in grouped(parameters, _title).items():
        with formatter.section(title):
            formatter.write_dl([(_as_typed(one), one.help or "") for one in own])


def _write_examples(examples: dict[str, str], formatter: Any) -> None:
    with formatter.section("Examples"):
        for what, line in examples.items():
            formatter.write_text(f"{what}:")
            formatter.write(f"    {line}\n")


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _title(parameter: Any) -> str:
    panel = getattr(parameter, "rich_help_panel", None)
    return "Arguments" if _is_argument(parameter) else panel if isinstance(panel, str) else "Options"


def _as_typed(parameter: Any) -> str:
    return " ".join(filter(None, [*([] if _is_argument(parameter) else parameter.opts), parameter.metavar]))
