import re
import shlex

import pytest

from fleet.cli import app
from fleet.planning.loading import built_in_plans
from tests.cli.parsing import commands, parse


@pytest.mark.parametrize("name", ["", *commands()])
def test_help_names_no_python_type_and_ends_with_examples_that_parse(name, capsys):
    app([*name.split(), "--help"], prog_name="fleet", standalone_mode=False)
    text = capsys.readouterr().out
    assert not re.search(r"<\w+.*>|list\[|[{}]", text)
    assert max(map(len, text.splitlines())) <= 80
    examples = text.partition("\nExamples:\n")[2].splitlines()
    assert len(examples) in (4, 6)
    for line in examples[1::2]:
        words = shlex.split(line.partition(" > ")[0])
        words = words[words.index("fleet") + 1 :]
        assert words[0] == name or not name
        assert parse(words).get("plan") in (None, *built_in_plans())


@pytest.mark.parametrize("name", commands())
def test_help_lists_every_option_and_each_value_has_a_name(name, capsys):
    app([name, "--help"], prog_name="fleet", standalone_mode=False)
    text = capsys.readouterr().out
    for one in commands()[name].params:
        typed = [] if one.param_type_name == "argument" else one.opts
        value = [] if getattr(one, "is_flag", False) else [one.metavar]
        assert f"\n  {' '.join([*typed, *value])}  " in text
