"""The system's Chromium, driven by Playwright, with nothing of its own going on in the background."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        yield browser
        browser.close()


@contextmanager
def opened(browser, file, width=1320, address="", **options):
    """On leaving, the page must have raised no error and asked for nothing but itself."""
    page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
    page.set_default_timeout(200_000)  # drawing is slow on a busy machine
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith(("data:", "blob:")) or requests.append(request.url)
    )
    try:
        page.goto(file.as_uri() + address)
        assert errors == [], errors
        yield page
        assert errors == [], errors
        assert [url.partition("#")[0] for url in requests] == [file.as_uri()]
    finally:
        page.close()


def unfold(page):
    page.evaluate("all('details').forEach((part) => (part.open = true)); drawUnfolded()")


@contextmanager
def moving(page):
    """Wait until the page has followed the change of its address that the block makes."""
    page.evaluate("window.moved = false; addEventListener('hashchange', () => (moved = true), {once: true})")
    yield
    page.wait_for_function("() => moved")
