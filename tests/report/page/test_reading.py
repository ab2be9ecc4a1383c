"""The page as it is read: by address, by keyboard, on paper and on a phone. The tests share one page."""

import re
from dataclasses import replace

import pytest

from fleet.analysis.findings import Finding
from fleet.records.events import Event
from fleet.report.page.html import to_html
from tests.report.browser import CHROMIUM, chromium, moving, opened, unfold
from tests.report.fleets import NOON, failure, node_info, report_of, store

pytestmark = [pytest.mark.browser, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")]

ODD = "rack 1&gpu=2#ü"  # an address must carry any name
NODES = [node_info(name, 4, chassis=None) for name in (*(f"n{n}" for n in range(31)), ODD)]
NODES = [
    replace(n, gpus=tuple(replace(g, serial=f"S{k:02}{g.index}") for g in n.gpus))
    for k, n in enumerate(NODES)
]
N7 = NODES[7]
FOUND = {
    ("n7", 1): replace(failure("n7 GPU 1 had ECC errors.", "ecc"), start=NOON + 4, end=NOON + 8),
    ("n7", 2): replace(failure("n7 GPU 2 was lost.", "lost"), start=NOON + 22, end=NOON + 22),
    ("n3", 3): Finding(
        cause="slot", severity="info", message="n3 GPU 3 sits in a hot slot.", action="Leave it."
    ),
}
SLOW = [("n20", 0), ("n20", 1), ("n20", 2), ("n20", 3)]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    """Of 32 nodes, n7 failed on Monday and was only watched on Tuesday, and all GPUs of n20 are slow."""
    folder = tmp_path_factory.mktemp("page")
    report = report_of(NODES, [*SLOW, ("n7", 1), ("n7", 2)])
    gpus = (replace(g, findings=(FOUND[g.info.place],)) if g.info.place in FOUND else g for g in report.gpus)
    events = [
        Event.about(N7.gpus[1], NOON + 4, "xid", "XID 48", value=48),
        Event.about(N7.gpus[1], NOON + 6, "ecc-uncorrected", "2 errors", value=2),
        Event.about(N7.gpus[2], NOON + 22, "lost", "GPU is lost"),
    ]
    runs = [store(folder / "monday", [N7, NODES[20]], events=events), store(folder / "tuesday", [N7], day=1)]
    (folder / "page.html").write_text(to_html(replace(report, gpus=tuple(gpus)), runs), encoding="utf-8")
    return folder / "page.html"


@pytest.fixture(scope="module")
def loaded(file):
    """It was opened at an address that somebody sent."""
    options = {"address": "#node=n20&gpu=2", "permissions": ["clipboard-read", "clipboard-write"]}
    with chromium() as browser, opened(browser, file, **options) as page:
        yield page, shown(page), page.locator("#gpu-case h3").bounding_box()


@pytest.fixture
def page(loaded):
    return loaded[0]


def shown(page):
    return page.evaluate("byId('node-choice').selectedOptions[0].text")


def go(page, address):
    with moving(page):
        page.evaluate("address => { location.hash = address }", address)


def column(page, number):
    return page.locator(f"#gpu-table tbody tr:visible td:nth-child({number})").all_inner_texts()


def test_an_address_opens_at_its_gpu(loaded):
    _, node, case = loaded
    assert node == "n20 (fail)"
    assert 0 < case["y"] < 200


def test_the_decision_comes_first_and_the_detail_is_folded(page):
    slow = page.locator("#findings .finding", has_text="silicon")
    assert slow.inner_text().split("\n")[0] == "FAIL Replace: n20 GPU 0-3 silicon"
    assert slow.locator(".evidence:visible").count() == 1
    assert page.locator("#delivered .card:visible, #notes .card:visible").count() == 0
    go(page, "notes")
    note = page.inner_text("#notes .finding")
    assert note.index("Nothing to do") < note.index("Leave it.") < note.index("sits in a hot slot")
    go(page, "node=n3")
    assert page.inner_text("#node-findings") == "Nothing to do: GPU 3 (slot)"


def test_a_choice_changes_the_address_and_back_returns(page):
    go(page, "node=n1")
    with moving(page):
        page.select_option("#node-choice", label=f"{ODD} (pass)")
    odd = page.url
    go(page, "heat")
    go(page, "node=nowhere")
    assert "no node “nowhere”" in page.inner_text("#no-such")
    for expected in (ODD, ODD, "n1"):
        with moving(page):
            page.go_back()
        assert (shown(page), page.locator("#no-such").is_visible()) == (f"{expected} (pass)", False)
    go(page, odd.partition("#")[2])
    assert shown(page) == f"{ODD} (pass)"


def test_a_finding_opens_its_own_run_with_its_stretch_and_the_events_marked(page):
    with moving(page):
        page.locator("#findings .finding", has_text="ECC").get_by_role("link").press("Enter")
    assert page.url.endswith("#node=n7&gpu=1&finding=ecc")
    assert page.evaluate("document.activeElement.id") == "over-time"
    assert page.evaluate("byId('run-choice').selectedOptions[0].text") == "monday, on n7"
    marks = page.evaluate(
        "byId('timeline').data.filter((one) => one.yaxis === 'y9').map((one) => [one.name, one.x])"
    )
    assert dict(marks) == {
        "▶ FAIL ecc: GPU 1": [4, 8, None],
        "FAIL lost: GPU 2": [22, 22, None],
        "XID 48: GPU 1": [4, None],
        "uncorrected ECC errors: GPU 1": [6, None],
        "lost: GPU 2": [22, None],
    }
    assert set(dict(marks)) < set(page.locator("#timeline .annotation-text").all_text_contents())
    layout = page.evaluate("byId('timeline').layout")
    assert [(one["x0"], one["x1"]) for one in layout["shapes"] if one["line"].get("dash") == "dash"] == [
        (4, 8)
    ]
    assert layout["xaxis"]["range"][1] >= 22  # the loss came after the last sample

    with moving(page):
        page.select_option("#run-choice", label="tuesday, on n7")
    assert "XID" not in page.text_content("#timeline")
    assert "outside this plot" in page.inner_text("#timeline-note")


def test_the_keyboard_moves_through_the_map_zooms_and_picks_lines(page):
    go(page, "node=n7")
    page.locator("#nodes summary").press("Shift+Tab")
    assert page.evaluate("document.activeElement.ariaLabel") == "n7: fail"
    page.keyboard.press("ArrowLeft")
    with moving(page):
        page.keyboard.press("Enter")
    assert shown(page) == "n20 (fail)"
    page.get_by_role("button", name="Zoom in").press("Enter")
    assert page.evaluate("byId('timeline').layout.xaxis.range") == pytest.approx([4.975, 14.925])
    page.locator("#timeline .key button").nth(2).press("Space")
    lines = page.evaluate(
        "byId('timeline').data.filter((one) => one.yaxis === 'y').map((l) => [l.visible, l.marker.symbol])"
    )
    assert [visible for visible, _ in lines] == [False, False, True, False]
    assert len({symbol for _, symbol in lines}) == 4  # colour is not all that tells them apart
    with moving(page):
        page.locator("#node-choice").press("ArrowDown")
    assert (shown(page), page.evaluate("document.activeElement.id")) == ("n7 (fail)", "node-choice")


def test_couplings_have_one_unit(page):
    assert page.evaluate("byId('coupling').data[0].colorbar.title.text") == "K/W"
    assert page.evaluate("byId('coupling').data[0].text[2][0]") == "0.020"
    assert "K/kW" not in page.text_content("main")


def test_gpus_are_sorted_searched_and_their_case_is_copied(page):
    assert column(page, 3) == ["FAIL"] * 6 + ["PASS"] * 2
    by_node = page.locator("#gpu-table").get_by_role("button", name="node", exact=False).first
    by_node.press("Enter")
    by_node.press("Enter")
    assert column(page, 1) == [ODD] * 4 + ["n30"] * 4
    by_node.press("Enter")
    for typed, serials in {"s123": ["S123"], "ECC": ["S071"], "n7 fail": ["S071", "S072"], "nil": []}.items():
        page.fill("#gpu-table input", typed)
        assert column(page, 6) == serials
    page.fill("#gpu-table input", "ecc")
    page.get_by_role("button", name="Copy case of n7 GPU 1").press("Enter")
    page.wait_for_selector("#gpu-table button:text('Copied')")
    case = page.evaluate("navigator.clipboard.readText()")
    for words in (
        "FAIL: n7 GPU 1",
        "serial: S071",
        "had ECC errors",
        "12:00:04 UTC, XID 48",
        "-20.0% against its peers",
    ):
        assert words in case
    assert re.search(r"fleet report \S*monday \S*tuesday --gpu GPU-01-n7$", case)
    assert "GPU is lost" not in case
    page.fill("#gpu-table input", "")
    names = page.evaluate("""all('tbody tr > :first-child', drawTable(
      {columns: ['load', 'run'], words: [], rows: ['fma\\t1', '\\t2']})).map((cell) => cell.textContent)""")
    assert names == ["fma", "fma"]  # a row keeps its name wherever sorting puts it
    cells = "['1,200', '-', '9 GiB', '-3.0%', 'n10', '512 MiB', 'n9']"
    in_order = page.evaluate(f"{cells}.sort((a, b) => compareKeys(sortKey(a), sortKey(b), 1))")
    assert in_order == ["-3.0%", "1,200", "512 MiB", "9 GiB", "n9", "n10", "-"]


ON_PAPER = """() => addEventListener('beforeprint', () => (window.onPaper = {
  text: document.querySelector('main').innerText,
  nodes: all('.node:not(.screen)').map(
    (one) => [one.querySelector('h2').innerText, all('.key button', one).length]),
  right: Math.max(...all('.main-svg, table, .key button').map((one) => one.getBoundingClientRect().right))
    - document.querySelector('main').getBoundingClientRect().left,
}), {once: true})"""


def test_paper_has_every_finding_and_each_node_with_one(page):
    go(page, "node=n2")
    unfolded = page.locator("details[open]").count()
    page.evaluate(ON_PAPER)
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4"))) > 4
    printed = page.evaluate("onPaper")
    for message in [one.message for one in FOUND.values()] + [f"n20 GPU {n} is 20% below" for n in range(4)]:
        assert message in printed["text"]
    assert printed["nodes"] == [["Node · n20 (fail)", 4], ["Node · n7 (fail)", 4]]
    assert "XID 48: GPU 1" in printed["text"]
    assert printed["right"] <= 700
    assert (shown(page), page.locator(".node").count()) == ("n2 (pass)", 1)
    assert page.locator("details[open]").count() == unfolded


def brightness(page, selector, name):
    colour = page.locator(selector).first.evaluate("(one, name) => getComputedStyle(one)[name]", name)
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


def test_a_phone_with_a_dark_theme(page):
    go(page, "node=n7&gpu=1")
    assert brightness(page, "body", "backgroundColor") > 200
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 390, "height": 800})
    unfold(page)
    page.wait_for_function(
        "() => all('.js-plotly-plot').every((one) => !one.layout || one.layout.width < 390)"
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert max(brightness(page, part, "backgroundColor") for part in ("body", ".card", ".main-svg")) < 50
    assert min(brightness(page, "h1", "color"), brightness(page, "#timeline .xtick text", "fill")) > 200
    page.emulate_media(media="print")
    assert brightness(page, "h1", "color") < 50
    page.emulate_media(media="screen", color_scheme="light")
    page.set_viewport_size({"width": 1320, "height": 900})
