import pytest

from fleet.report.page.html import to_html


@pytest.mark.browser
def test_the_page_draws_energy_time_and_efficiency(a100, report, tmp_path):
    from tests.report.browser import chromium, opened, unfold

    (tmp_path / "page.html").write_text(to_html(report, [a100]))
    with chromium() as browser, opened(browser, tmp_path / "page.html") as page:
        unfold(page)
        counts = page.eval_on_selector_all("#energy .plot", "plots => plots.map((plot) => plot.data.length)")
        assert counts == [16, 8] * 6
        assert "nvidia-smi -lgc" in page.inner_text("#energy")
