import json

import pytest

import fleet
from fleet.report.json_report import to_json
from fleet.report.page.html import to_html
from fleet.report.terminal import print_report


def test_the_report_says_that_the_model_is_rough_and_why_some_did_not_run(cold, capsys):
    report = fleet.analyse(cold)
    print_report(report)
    shown = " ".join(capsys.readouterr().out.split())
    titles = ("Ranking", "others held equal", "Rate against clock", "Thermal trajectory", "rough model")
    for text in (shown, to_html(report, [cold])):
        assert all(title in text for title in titles) and "KiB of shared memory" in text
    assert report.verdict == "pass"
    (study,) = json.loads(to_json(report))["gemm"]
    assert (len(study["ranking"]), study["ranking"][0]["params"]["tile"]) == (7, "128x256x32")


@pytest.mark.browser
def test_the_page_draws_the_sweep(cold, tmp_path):
    from tests.report.browser import chromium, opened, unfold

    (tmp_path / "page.html").write_text(to_html(fleet.analyse(cold), [cold]), encoding="utf-8")
    with chromium() as browser, opened(browser, tmp_path / "page.html") as page:
        unfold(page)
        drawn = page.eval_on_selector_all("#gemm .plot", "plots => plots.map((p) => p.data.at(-1).x.length)")
        assert drawn == [4, 7, 5]  # effects, configurations, and visits of the reference
        assert "rough model" in page.inner_text("#gemm")
