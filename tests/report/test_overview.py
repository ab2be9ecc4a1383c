"""The report on one screen."""

import re
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

import fleet
from fleet.analysis.findings import Finding
from fleet.report.follow_up import FollowUp
from fleet.report.overview import ROWS, print_overview
from fleet.report.retest import Retest
from fleet.sections import Paragraph, Section, table
from tests.report.fleets import (
    HOSTILE,
    failure,
    gap,
    hostile_report,
    lines_of,
    node_info,
    printed,
    report_of,
    row,
    straggler,
)

A, B = node_info("a"), node_info("b")
KEPT = FollowUp(report="fleet report runs/monday")


def screen(report, after=KEPT, width=80, **more):
    return printed(report, width, partial(print_overview, after=after, **more))


def rows_of(text):
    """Count as a window of 80 columns does, in which a long line takes several rows."""
    return sum(max(1, -(-cell_len(line) // 80)) for line in text.splitlines())


def with_findings(report, findings):
    """Give the first GPUs one of these each."""
    gpus = list(report.gpus)
    for number, finding in enumerate(findings):
        gpus[number] = replace(gpus[number], verdict=finding.severity, findings=(finding,))
    return replace(report, gpus=tuple(gpus))


def test_it_gives_the_verdict_what_to_do_the_checks_and_where_the_rest_is():
    lines = lines_of(screen(report_of([A, B], [("b", 3)])))
    assert lines[:7] == [
        "FAIL Of 16 GPUs, 1 fails and 15 pass.",
        "16 × Test GPU on 2 nodes, measured",
        "",
        "What to do",
        "FAIL [silicon] b GPU 3 is 20% below its peers.",
        "Replace the GPU.",
        "For the claim: fleet report runs/monday --gpu b:3",
    ]
    assert lines[lines.index("What was checked") + 2] == "pass" + " 16" * 9
    assert "fma fp32 TFLOP/s 50.00 97.5% 40.00 b GPU 3" in lines
    assert lines[-3:] == [
        "Everything: fleet report runs/monday --full",
        "Charts: fleet report runs/monday --html report.html",
        "Drain lines: fleet report runs/monday --drain",
    ]


def test_one_node_keeps_each_gpus_rates():
    assert "fma fp32 TFLOP/s 50.00 50.00 40.00" + " 50.00" * 5 in lines_of(screen(report_of([A], [("a", 2)])))
    solo, large = node_info("solo", 1), node_info("large", 16)
    assert "fma fp32 50.00 TFLOP/s 51.25 1410 97.5% 400 1.20 125" in lines_of(screen(report_of([solo])))
    assert "fma fp32 TFLOP/s 50.00 97.5% 40.00 large GPU 12" in lines_of(
        screen(report_of([large], [("large", 12)]))
    )


def test_a_watch_shows_its_stragglers_and_says_that_it_was_not_kept():
    lines = lines_of(screen(report_of([A, B], rows=[], stragglers=(straggler(B.gpus[2]),)), FollowUp()))
    assert "1 b GPU 2 1200 15.0% 2 thermal 40% 4242 train.py" in lines
    assert lines[-1].startswith("This run was not kept.")


def test_a_thousand_nodes_with_one_fault_are_one_finding():
    nodes = [node_info(f"dgx-{n:04}", 2) for n in range(1000)]
    text = screen(report_of(nodes, {gpu.place for node in nodes for gpu in node.gpus}, rows=[]))
    assert text.count("[silicon]") == 1 and rows_of(text) <= ROWS
    assert re.search(
        r"2,000 GPUs \(dgx-0000 GPU 0-1; .* dgx-0011 GPU 0-1 and 988 more nodes\)", " ".join(text.split())
    )


LENGTHS = st.sampled_from([1, 70, 400, 3000])


@settings(max_examples=20)
@given(
    counts=st.tuples(*[st.sampled_from([0, 1, 2, 7, 30])] * 4),
    lengths=st.tuples(st.sampled_from([1, 63, 250]), LENGTHS, LENGTHS, LENGTHS),
    word=st.sampled_from(["word ", "x", "語", "`fleet run "]),
    nodes=st.sampled_from([1, 4]),
)
def test_any_report_fits_and_accounts_for_every_failure_and_warning(counts, lengths, word, nodes):
    failures, warnings, notes, loads = counts
    name, message, action, command = ((word * length)[:length] for length in lengths)
    infos = [node_info(f"{name}{n}", 64 // nodes, model=name) for n in range(nodes)]
    gpus = [gpu for node in infos for gpu in node.gpus]
    rows = [row(gpu, params={"dtype": f"t{n}"}) for n in range(loads) for gpu in gpus[:8]]
    rows += [gap(gpus[0], "skipped", f"{n} {message}") for n in range(notes)]
    report = report_of(
        infos, rows=rows, source="simulated", notes=tuple(f"{n} {message}" for n in range(notes))
    )
    findings = [
        Finding(cause="xid", severity=severity, message=message, action=action, rule=str(n), remedy="replace")
        for n, severity in enumerate(["fail"] * failures + ["warn"] * warnings)
    ]
    after = FollowUp(
        report=f"fleet report {command}",
        retest=Retest(command=command, nodes=(name,), partners=(), advice=(message,)),
        resume=[Paragraph(message), Paragraph(command, "command")],
    )
    text = screen(with_findings(report, findings), after, read=[message] * notes)
    assert rows_of(text) <= ROWS <= 60
    assert "What was checked" in text and "--full" in text
    assert nodes > 1 or not loads or "delivered" in text or "no room for" in text
    for tag, noun, number in (("FAIL", "failure", failures), ("WARN", "warning", warnings)):
        counted = re.findall(rf"^{tag}  (\d+) more {noun}", text, re.MULTILINE)
        assert text.count(f"{tag}  [xid]") + sum(map(int, counted)) == number


def test_one_node_keeps_its_table_beside_many_failures():
    findings = [replace(failure("It is broken. " * 30), rule=str(n)) for n in range(8)]
    text = screen(with_findings(report_of([A]), findings))
    assert text.count("FAIL  [silicon]") == 8 and "What each GPU delivered" in text


def test_a_command_that_does_not_fit_is_left_out_whole_and_named():
    retest = Retest(command="fleet run quick --nodes " + "n," * 3000, nodes=("n",), partners=(), advice=())
    text = screen(report_of([A, B], [("b", 3)]), replace(KEPT, retest=retest))
    assert "fleet run" not in text and "There was no room for the command that retests." in text


def test_a_list_of_commands_is_not_cut_in_half(monkeypatch):
    steps = [Paragraph("In this order:"), *(Paragraph(f"step {n}", "command") for n in range(60))]
    section = Section("", "Study", [table("Headline", [{"n": n} for n in range(3)]), *steps])
    monkeypatch.setattr("fleet.report.overview.study_sections", lambda *_, **__: [section])
    text = screen(report_of([A]))
    assert "Headline" in text and "step" not in text and "In this order" not in text


@pytest.mark.parametrize(
    ("phase", "titles"),
    [
        ({"workload": "instructions"}, ["GPUs by their results under each load", "instructions burn 3 1 0"]),
        ({"workload": "tensor", "schedule": "coded"}, ["Heat", "Who heats whom"]),
    ],
)
def test_a_study_keeps_its_headline_table(phase, titles, tmp_path):
    plan = {"name": "study", "phases": [phase | {"duration": "8s"}]}
    faults = ["0:1:wrong-results"] if phase["workload"] == "instructions" else []
    run = fleet.run(plan, out=tmp_path / "run", simulate="dgx-a100", gpus="0-1,4-5", faults=faults, ray=False)
    text = screen(fleet.analyse(run))
    assert set(titles) <= set(lines_of(text)) and rows_of(text) <= ROWS


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(name):
    text = screen(hostile_report(name))
    assert all(line.isprintable() for line in text.split("\n")) and " \n" not in text
    assert rows_of(text) <= ROWS
