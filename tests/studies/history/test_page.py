import pytest

from fleet.studies.history.analysis import history_of
from fleet.studies.history.page import history_html
from tests.analysis.weeks import after, in_memory, together, weeks
from tests.report.browser import CHROMIUM, chromium, moving, opened

pytestmark = [pytest.mark.browser, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")]

NAME = "</script><b>x</b>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def show(browser, folder, runs):
    (folder / "page.html").write_text(history_html(history_of(runs)), encoding="utf-8")
    return opened(browser, folder / "page.html")


def first_plot(page, holder, part):
    return page.evaluate(f"document.querySelector('#{holder} .plot').{part}")


def test_the_plots_show_the_figures_and_the_changes_and_names_stay_text(browser, tmp_path):
    change = together(
        after(2, driver=NAME, compute=0.995),
        after(3, "n1", 2, compute=0.995 * 0.95),
        after(3, "n1", 0, info={"power_limit_w": 600.0}),
        after(0, "n1", node=NAME),
    )
    with show(browser, tmp_path, weeks(5, change, noise=0, source="simulated")) as page:
        assert f"{NAME} GPU 2 lost 5.0%" in page.inner_text("#findings")
        assert page.locator("#tables b, #findings p b, .plot b").count() == 0
        assert len(first_plot(page, "fleet-plots", "data")) == 3 + 1  # the nodes, and the GPU with a finding
        marks = [one["text"] for one in first_plot(page, "node-plots", "layout.annotations")]
        assert marks == ["driver", "power limit", "SIMULATED"]
        lines = first_plot(page, "node-plots", "data")
        assert lines[0]["y"] == pytest.approx([0, 0, -0.5, None, 0, 0, None])  # the new limit starts a line
        assert lines[2]["y"][4] == pytest.approx(-5.475)
        with moving(page):
            page.check("#own")
        assert first_plot(page, "node-plots", "data")[2]["y"][4] == pytest.approx(-5, abs=0.01)
        with moving(page):
            page.select_option("#node-choice", label="n0")
        assert first_plot(page, "node-plots", "data")[2]["y"][4] == pytest.approx(0, abs=0.01)
        assert page.url.endswith("#node=n0&own=1")
        page.set_viewport_size({"width": 390, "height": 800})
        with moving(page):
            page.go_back()
        assert first_plot(page, "node-plots", "data")[2]["name"] == "GPU 2 WARN"
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_run_without_figures_says_so(browser, tmp_path):
    with show(browser, tmp_path, [in_memory("watch", weeks(1)[0].header, [])]) as page:
        assert "no figure to draw" in page.inner_text("#fleet-plots")
