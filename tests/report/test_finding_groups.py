"""One fault of many GPUs is one finding, and the commands in any advice can be pasted."""

import ast
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

import fleet
from fleet.analysis.findings import Action, Rule, to_finding
from fleet.analysis.rules import actions
from fleet.analysis.rules.settings import LOW_POWER_LIMIT
from fleet.report.drawing import COMMAND, Sheet, wrapped
from fleet.report.finding_groups import finding_groups
from fleet.report.summary import PlacedFinding
from fleet.report.what_to_do import print_group
from tests.cli.parsing import parse
from tests.report.fleets import node_info, printed

A, B = node_info("a", gpus_on_bus=8), node_info("b")
NODES = {"a": A, "b": B}
SOURCE = Path(fleet.__file__).parent


def found(gpu, rule=LOW_POWER_LIMIT, limit_w=500, wanted_w=700, **more):
    observation = rule.at(gpu.place, limit_w=limit_w, wanted_w=wanted_w, source="its default is", **more)
    return PlacedFinding(gpu.node, gpu.index, to_finding([observation], gpu.name, gpu))


def test_eight_gpus_with_one_fault_are_one_finding():
    (group,) = finding_groups(map(found, A.gpus))
    assert group.message == "a GPU 0-7: each is limited to 500 W where its default is 700 W."


def test_evidence_that_differs_is_not_claimed_for_all():
    (group,) = finding_groups([found(A.gpus[4], limit_w=300), found(A.gpus[1])])
    assert group.message.startswith("a GPU 1,4. For example, a GPU 4 is limited to 300 W")
    text = printed(group, 200, lambda group, console: print_group(Sheet(console), group, NODES))
    assert "a GPU 1 is limited to 500 W" in text
    assert "nvidia-smi -i GPU-01-a,GPU-04-a -pl 700" in [line.strip() for line in text.splitlines()]


def test_faults_that_need_different_things_stay_apart():
    gpus = A.gpus
    assert (
        len(finding_groups([found(gpus[0]), found(gpus[1], wanted_w=400), found(gpus[2], severity="fail")]))
        == 3
    )


def test_a_command_leaves_out_the_gpus_only_if_it_means_all_on_the_bus():
    (group,) = finding_groups(map(found, [*A.gpus, *B.gpus]))
    commands = {own[0]: COMMAND.search(text)[0] for text, own in group.actions(NODES).items()}
    assert commands == {
        "a": "nvidia-smi -pl 700",
        "b": f"nvidia-smi -i {','.join(g.uuid for g in B.gpus)} -pl 700",
    }


def test_failures_come_first_and_among_them_wrong_results_and_then_what_ends_a_job():
    kinds = [("wrong-results", "warn"), ("silicon", "fail"), ("xid", "fail"), ("wrong-results", "fail")]
    placed = [found(A.gpus[0], Rule(c, c, severity, "is bad.", actions.REPLACE)) for c, severity in kinds]
    assert [(group.cause, group.severity) for group in finding_groups(placed)] == kinds[::-1]


@pytest.mark.parametrize("uuid", ["GPU-1", "it's; touch $(x) `y`"])
def test_a_command_is_quoted_and_never_broken_over_lines(uuid):
    text = found(
        replace(A.gpus[0], uuid=uuid), Rule("r", "xid", "fail", "is bad.", actions.RESET)
    ).finding.action
    lines = list(wrapped(text, 12))
    (command,) = (line for line in lines if "nvidia-smi" in line)
    assert shlex.split(command.removesuffix(".")) == ["nvidia-smi", "-i", uuid, "-r"]
    assert "`fleet doctor`." in lines


def texts_of(file):
    """Yield a module's strings, other than docstrings. This finds actions wherever a rule makes them."""
    tree = ast.parse(file.read_text())
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings)
    yield from (node.value for node in constants if isinstance(node.value, str))


def check_commands(text):
    """Return how many commands the text has, and raise if one of them cannot be pasted."""
    commands = [match[0].strip("`") for match in COMMAND.finditer(text)]
    assert len(commands) == len(re.findall(r"`(?:fleet|srun) |(?<!srun )nvidia-smi -", text)), text
    assert not re.search(r"\b(RUN|PLAN|FILE|NODE|N)\b|-\w+ UUID|and -[a-z]+\b|run `(?!fleet)", text), text
    for command in commands:
        words = shlex.split(command)
        if words[0] == "fleet":
            arguments = parse(words[1:])
            assert words[1] != "run" or arguments["plan"] or arguments["resume"], text
    return len(commands)


def test_the_commands_of_every_rule_and_study_can_be_pasted():
    files = [*(SOURCE / "analysis").rglob("*.py"), *(SOURCE / "studies").rglob("*.py")]
    texts = [text for file in files if "history" not in file.parts for text in texts_of(file)]
    texts += [
        group["advice"] for group in yaml.safe_load((SOURCE / "hardware/xids.yaml").read_text()).values()
    ]
    filled = (text.replace("{id}", "GPU-1").replace("{wanted_w:.0f}", "700") for text in texts)
    assert sum(check_commands(text) for text in filled if not text.startswith("nvidia-smi")) > 40


@pytest.mark.parametrize(
    "text",
    [
        "`fleet report --gpu UUID`",
        "`fleet history`",
        "`fleet run --resume`",
        "`fleet run`",
        "give --baseline RUN",
    ],
)
def test_that_check_notices_a_command_that_cannot_be_pasted(text):
    with pytest.raises(Exception, match=r"fleet|RUN|--resume"):
        check_commands(Action("none", text).text)
