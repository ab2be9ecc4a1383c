from dataclasses import replace

import pytest

from fleet import analyse
from fleet.records.inventory import NodeInfo
from fleet.report.case import build_case
from fleet.report.page.html import to_html
from fleet.text import plain
from tests.networks import rates, run_plan, servers
from tests.report.browser import CHROMIUM, chromium, moving, opened, unfold
from tests.report.fleets import (
    HOSTILE,
    hostile_report,
    link_rows,
    node_info,
    report_of,
    row,
    store,
    variation,
)

pytestmark = [pytest.mark.browser, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")]

A, B = node_info("a"), node_info("b")


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def show(browser, tmp_path):
    def page(report, runs, case=None):
        file = tmp_path / "page.html"
        file.write_text(to_html(report, runs, case), encoding="utf-8")
        return opened(browser, file)

    return page


def drawn(page, plot):
    return page.evaluate("id => document.getElementById(id).data", plot)


def test_every_part_is_drawn_from_the_data(show, tmp_path):
    report = report_of([A, B], [("b", 3)], variation=(variation(),), source="simulated")
    report = report_of([A, B], {("b", 3)}, [*report.results, *link_rows(B)], source="simulated")
    with show(report, [store(tmp_path / "run", [A, B])]) as page:
        assert "SIMULATED" in page.title()
        assert "b GPU 3 is 20% below its peers." in page.inner_text("#findings")
        front, rear = page.locator("#chassis .row").all_inner_texts()
        assert "GPU 3\nFAIL" in front
        assert "behind GPU 3" in rear

        assert drawn(page, "coupling")[0]["z"][5][1] == 0.02  # in GPU 5 from GPU 1
        assert page.locator("#coupling .hm image").count() == 1
        assert page.locator("#timeline .scatterlayer .js-line").count() == 16 + 1  # and the finding
        temperature = drawn(page, "timeline")[3]
        assert temperature["name"] == "GPU 3 FAIL"
        assert (temperature["y"][0], temperature["y"][-1]) == pytest.approx((43, 73))
        phase = page.evaluate("document.getElementById('timeline').layout.shapes[0]")
        assert (phase["x0"], phase["x1"]) == pytest.approx((10, 19))
        assert page.locator("#timeline .annotation-text").all_text_contents() == [
            "fma fp32",
            "FAIL silicon (whole run): GPU 3",
            "SIMULATED",
        ]

        unfold(page)
        assert drawn(page, "ranking")[0]["x"] == [0.8, 1.0]
        assert min(drawn(page, "distributions")[0]["x"]) == pytest.approx(-0.2)
        assert page.locator("#distributions .scatterlayer .point").count() == 16 + 8
        assert page.evaluate("document.querySelector('#peer-copies .plot').data[0].z[2][5]") == 225
        assert page.evaluate("document.querySelector('[data-draw=curve]').data[2].y") == [20, 230]

        with moving(page):
            page.click("#fleet-map .pass .name")
        assert "FAIL" not in page.inner_text("#chassis")
        assert page.locator("#peer-copies").is_hidden()
        page.select_option("#figure-choice", label="power, W")
        assert set(drawn(page, "distributions")[0]["x"]) == {400}
        page.set_viewport_size({"width": 400, "height": 800})
        page.wait_for_function("() => document.documentElement.scrollWidth <= 400")


def test_names_stay_text(show, tmp_path):
    name = "".join(HOSTILE[1:] + HOSTILE[:1])
    short = "<b>n</b>&lt;"  # fits an axis uncut
    report = hostile_report(name)
    extra = report_of([node_info(short, 1)])
    report = replace(report, nodes=report.nodes + extra.nodes, gpus=report.gpus + extra.gpus)
    run = store(tmp_path / "<i>run", [], telemetry=None, name=name)
    traced = store(tmp_path / "traced", [extra.nodes[0].info], phase=short)
    with show(report, [run, traced]) as page:
        unfold(page)
        for part in (
            "#gpus",
            "#findings",
            "#notes",
            "#node-choice",
            "#chassis-title",
            "#node-inventory",
            "header",
        ):
            assert plain(name) in page.text_content(part)
        assert short in page.locator("#ranking .ytick").all_text_contents()
        page.evaluate("Plotly.Fx.hover('ranking', [{curveNumber: 0, pointNumber: 0}])")
        assert page.text_content("#ranking .hovertext").startswith(plain(name))
        with moving(page):
            page.click("#gpus tbody a >> nth=1")
        assert plain(name) in page.text_content("#gpu-case h3")
        with moving(page):
            page.select_option("#node-choice", label=f"{short} (pass)")
        assert page.text_content("#timeline .annotation-text") == short
        assert page.locator("main img, main script, main i, svg a").count() == 0
        assert page.evaluate("window.injected") is None


def test_a_bare_import_and_an_absent_node_say_what_is_missing(show, tmp_path):
    node = node_info("log", 2, model=None, chassis=None)
    node = replace(node, gpus=tuple(replace(gpu, uuid=None) for gpu in node.gpus))
    report = report_of([node, NodeInfo(name="gone", absent="no answer")], rows=[], source="imported")
    bare = {"heat": None, "speed": None}
    report = replace(
        report,
        nodes=tuple(replace(each, **bare, rank=None) for each in report.nodes),
        gpus=tuple(replace(each, **bare, max_temp_c=None, mean_power_w=None) for each in report.gpus),
    )
    with show(report, [store(tmp_path / "run", [node], telemetry=None)]) as page:
        unfold(page)
        text = page.inner_text("main")
        assert all(words in text for words in ("Cannot tell", "No telemetry", "No map of this chassis"))
        assert not any(word in text for word in ("NaN", "null", "undefined", "None", "SIMULATED", "air in"))
        with moving(page):
            page.select_option("#node-choice", label="gone (pass)")
        assert page.inner_text("#chassis-note") == "This node showed no GPU."


def test_one_gpus_case(show, tmp_path):
    run = store(tmp_path / "run", [A], [row(gpu) for gpu in A.gpus])
    case = build_case(report_of([A], [("a", 1)]), [run], "GPU-01-a")
    with show(case.report, [run], case) as page:
        assert page.inner_text("h1") == "a GPU 1"
        assert page.inner_text("#case pre") == "fleet run quick --nodes a"
        assert "165001" in page.inner_text("#case")
        assert "fma fp32 | 40.00" in page.evaluate("caseText(GPUS[0])")


def test_the_map_of_nodes_by_rails_has_the_faulty_nodes_first(show, tmp_path):
    run, _ = run_plan(tmp_path, servers(4, gpus=2), rates(41, n2_1=0.5, n3_0=0))
    with show(analyse(run), [run]) as page:
        unfold(page)
        (trace,) = page.evaluate("document.querySelector('#rails .plot').data")
        assert trace["text"] == [["328", "164 ✕"], ["stalled ✕", "328"], ["328", "328"], ["328", "328"]]
        assert "mlx5_1 port 1" in trace["hovertext"][0][1]
