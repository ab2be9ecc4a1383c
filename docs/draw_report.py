"""Redraw report.png: the top of the page for the demo's fleet, down to the plot of its worst node.

python docs/draw_report.py    # needs Chromium
"""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import fleet
from fleet.cli import demo
from fleet.report.page.html import to_html

WIDTH = 1200


def save_png(file: Path, picture: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 900})
        page.set_default_timeout(200_000)
        page.goto(file.as_uri())
        bottom = page.evaluate("document.getElementById('over-time').getBoundingClientRect().bottom")
        page.screenshot(
            path=picture, full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": bottom + 10}
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run = fleet.run(
            "demo", out=Path(folder, "monday"), simulate=demo.FLEET, faults=demo.FAULTS, ray=False
        )
        file = Path(folder, "monday.html")
        file.write_text(to_html(fleet.analyse(run), [run]), encoding="utf-8")
        save_png(file, Path(__file__).with_name("report.png"))
