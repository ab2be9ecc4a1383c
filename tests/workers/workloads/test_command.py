import shlex
from pathlib import Path

import pytest

from fleet.planning.loading import load_plan
from fleet.planning.stages import stages
from fleet.records.errors import UsageError


@pytest.fixture
def plan_with(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan_with(*lines, more=""):
        keys = "".join(f"  {line}\n" for line in lines)
        duration = "" if "duration" in keys else "  duration: 1 min\n"
        Path("plan.yaml").write_text(f"phases:\n- workload: command\n{duration}{keys}{more}")
        return load_plan("plan.yaml")

    return plan_with


def test_every_word_reaches_the_program_as_it_was_typed(plan_with):
    (phase,) = plan_with(
        """run: [python, --steps, 050, 1e-4, 1.10, no, 1:30, "", " a ", 'null', "it's"]"""
    ).phases
    words = ["python", "--steps", "050", "1e-4", "1.10", "no", "1:30", "", " a ", "null", "it's"]
    assert shlex.split(phase.params["run"]) == words


def test_a_mapping_may_hold_numbers_and_paths():
    plan = load_plan({"phases": [{"workload": "command", "run": (Path("/a b"), 50, 0.5), "duration": 5}]})
    assert shlex.split(plan.phases[0].params["run"]) == ["/a b", "50", "0.5"]


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        (["name: a"], "the key 'run' is missing"),
        (["run: python train.py"], "no shell splits this"),
        (["run: []"], "no program is named"),
        (["run: [a, --limit, null]"], "word 3: this must be text"),
        (["run: [a, --limit: 3]"], "word 2: this must be text"),
        (['run: [a, "\\0"]'], "null character"),
        (["run: a", "value: '(rate'"], r"line 5 \(phase 1, value\): this is not a regular expression"),
        (["run: a", "value: 'a{99999999999}(.)'"], "not a regular expression"),
        (["run: a", r"checksum: 'sum \w+'"], "has 0 groups"),
        (["run: a", "value: (a)(b)"], "has 2 groups"),
        (["run: a", "unit: tokens/s"], "unit only goes with 'value'"),
        (["run: a", "value: (.)", "unit: s/it"], "must be a rate"),
        (["run: a", "name: my job"], "write one word"),
        (["run: a", "duration: steady"], "needs a set duration"),
        (["run: a", "power_limit_w: search"], "no search"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(plan_with, lines, problem):
    with pytest.raises(UsageError, match=problem):
        plan_with(*lines)


@pytest.mark.parametrize(("lines", "folder"), [([], ""), (["directory: job"], "job")])
def test_the_stored_plan_keeps_the_directory_for_a_resume_from_another(
    plan_with, tmp_path, monkeypatch, lines, folder
):
    plan = plan_with("run: ./train", *lines)
    monkeypatch.chdir("/")
    assert plan.phases[0].params["directory"] == str(tmp_path.resolve() / folder)
    assert load_plan(plan.written).phases == plan.phases


def test_long_commands_get_short_labels_that_differ_and_hold_no_control_character():
    phases = [{"workload": "command", "run": ["a\x1b", "x" * 500, n], "duration": 5} for n in "12"]
    first, second = (stage.label for stage in stages(load_plan({"phases": phases}), 8, 1))
    assert first != second and len(first) < 70 and first.isprintable()


def test_a_floor_must_name_one_of_several_commands(plan_with):
    other = "- {workload: command, run: b, value: (.), duration: 5s}\nexpect: {floors: {%s: 5}}"
    with pytest.raises(UsageError, match="fits several commands"):
        plan_with("run: a", "value: (.)", "name: My_Job", more=other % "command")
    plan = plan_with("run: a", "value: (.)", "name: My_Job", more=other % "command My_Job")
    assert plan.expect.floors == {"command my-job": 5}
