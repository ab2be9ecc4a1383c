import csv
import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

import fleet
from fleet.analysis.figures.trials import trials_of
from fleet.report.json_report import to_json
from fleet.report.page.html import to_html
from fleet.sections import Plot
from fleet.studies.compare.runs import compare
from fleet.studies.compare.tables import comparison_sections
from fleet.studies.dgx.sections import DGX_STUDY
from fleet.studies.dgx.staircases import staircases
from tests.report.browser import CHROMIUM, chromium, opened, unfold
from tests.studies.simulated import simulated


@pytest.fixture(scope="module")
def report(studies):
    return fleet.analyse(studies[1])


def blocks(report, page=True):
    return [block for section in DGX_STUDY.sections(report, page) for block in section.blocks]


def test_the_total_is_the_sum_of_the_gpus_that_ran_beside_their_specification(studies, report):
    loads = {load["label"]: load for load in json.loads(to_json(report))["dgx_study"]["servers"]}
    rows = [r for r in studies[1].measurements if r.step == "04-fma-fp64"]
    total = loads["fma fp64"]
    assert (total["gpus"], total["installed"]) == (4, 8)
    assert total["total"] == pytest.approx(sum(row.value for row in rows))
    assert total["total_specified"] == pytest.approx(4 * 108 * 64 * 1410e6 / 1e12)
    assert total["rear_temp_c"] == max(row.max_temp_c for row in rows if row.index >= 4)
    links = [loads[label]["specified"] for label in ("p2p one-way", "p2p both", "p2p one-way latency")]
    assert links == [300, 600, None] and loads["p2p both"]["total"] is None


def test_a_type_whose_limit_is_unknown_is_shown_without_a_specification(tmp_path):
    run = simulated(tmp_path, "pcie-l40s", [{"workload": "fma", "dtype": "fp16", "duration": "1s"}])
    (load,) = fleet.analyse(run).studies["dgx_study"].servers
    assert (load.total, load.total_specified) == (run.measurements[0].value, None)


def test_the_sender_and_the_receiver_have_their_own_energy(studies):
    rows = [
        replace(
            row, value=200, power_w=80 if row.params.get("sm_clock_mhz") == 1140 else 100, peer_power_w=50
        )
        for row in studies[1].measurements
        if row.peer
    ]
    both, sender, receiver = staircases(trials_of(rows, studies[1].header))
    assert [one.baseline.per_watt for one in (both, sender, receiver)] == [200 / 150, 2, 4]
    assert [one.best.saved for one in (both, sender, receiver)] == pytest.approx([20 / 150, 0.2, 0])
    assert sender.best.setting.sm_clock_mhz == 1140


def test_every_table_and_figure_appears_in_the_papers_order(report):
    titles = [block.title.split(":")[0] for block in blocks(report) if hasattr(block, "title")]
    pairs = ("4 and 6", "5 and 7", "8 and 9", "10 and 11", "12 and 13")
    numbered = [title for title in dict.fromkeys(titles) if not title.startswith("The whole")]
    assert numbered == ["Table 2", "Table 3", "Table 4", *(f"Figures {pair}" for pair in pairs)]
    assert "does not confirm" in blocks(report, page=False)[0].text


def test_each_gpu_is_hottest_in_its_own_turn(report):
    for plot in [block for block in blocks(report) if isinstance(block, Plot)][:2]:
        chart = plot.data["temperatureByTime"]
        lines = {line["name"]: line["y"] for line in chart["lines"]}
        names = ("GPU 0, front", "GPU 1, front", "GPU 4, rear", "GPU 5, rear")
        in_turn = (next(n for n, at in enumerate(chart["x"]) if at > 2 * turn + 1.5) for turn in range(4))
        assert tuple(max(lines, key=lambda name: lines[name][n]) for n in in_turn) == names


def test_another_plan_gets_only_the_totals_and_the_copies(report):
    other = replace(report, studies={"dgx_study": replace(report.studies["dgx_study"], asked=False)})
    titles = [{block.title.split(" (")[0] for block in blocks(other, page)} for page in (True, False)]
    assert titles == [{"All GPUs of a server", "Peer copies by SM clock"}, {"Peer copies by SM clock"}]


def test_two_servers_are_compared_as_in_the_paper(studies):
    comparison = compare(*studies)
    (match,) = comparison.matches
    figures = {(one.quantity, one.load): (one.a, one.b) for one in match.dgx_study}
    assert figures["best efficiency", "fma fp64"] == pytest.approx((40.67, 51), rel=0.1)
    assert figures["best efficiency", "tensor fp64 mandelbrot"] == (None, pytest.approx(91, rel=0.1))
    assert figures["server total", "fma fp64"] == pytest.approx((4 * 8.1765, 4 * 9.715), rel=0.01)
    assert not any("sm_clock_mhz" in load.params for load in match.loads)
    (section,) = (one for one in comparison_sections(comparison) if one.title == "DGX study")
    assert "1035 | 1035" in section.blocks[2].rows[0] and "does not confirm" in section.blocks[-1].text


@pytest.mark.browser
@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
def test_every_chart_can_be_saved_and_the_figures_have_labelled_axes(studies, report, tmp_path):
    (file := tmp_path / "page.html").write_text(to_html(report, studies[1:]), encoding="utf-8")

    def saved(chart, kind):
        page.wait_for_timeout(200)  # Chromium drops downloads that follow each other too fast
        with page.expect_download() as download:
            chart.get_by_role("button", name=kind).click()
        return download.value.path().read_text(encoding="utf-8-sig")

    with chromium() as browser, opened(browser, file) as page:
        unfold(page)
        for chart in page.locator("#dgx-study .plot").all():
            assert all(", " in chart.locator(title).text_content() for title in (".xtitle", ".ytitle"))
        for chart in page.locator(".js-plotly-plot").all():
            header, *rows = csv.reader(saved(chart, "CSV").splitlines())
            assert rows and all(len(row) == len(header) and row[-1] == "SIMULATED" for row in rows)
            assert not {"x", "y"} & set(header)
        chart = page.locator("[data-draw=energyByClock]").first
        points = csv.DictReader(saved(chart, "CSV").splitlines())
        best = next(point for point in points if point["label"] == "best")
        expected = report.studies["dgx_study"].staircases[0].best
        assert (best["series"], best["SM clock, MHz"]) == ("fma fp64", "1035")
        assert float(best["energy for 81.92 TFLOP, J"]) == pytest.approx(81.92 / expected.per_watt, rel=1e-4)
        words = "".join(ElementTree.fromstring(saved(chart, "SVG")).itertext())
        assert all(part in words for part in ("Figures 8 and 9", "SM clock, MHz", "SIMULATED"))
        assert "temperature" in saved(page.locator("#timeline"), "SVG")
        assert "GPU 5" in saved(page.locator("#timeline"), "SVG")  # the legend
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        cells = page.evaluate("""['=1+1', 'a;@b', -2, 'a "b", c'].map(csvCell)""")
        assert cells == ["'=1+1", '"a;\'@b"', "-2", '"a ""b"", c"']
