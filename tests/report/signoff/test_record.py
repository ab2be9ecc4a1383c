import html
import re
import subprocess

import pytest

from fleet import Thresholds, analyse
from fleet.analysis.judge import earlier_reports
from fleet.records.criteria import Expect
from fleet.report.repairs import earlier_failures
from fleet.report.signoff.digest import COMMAND, folder_digest
from fleet.report.signoff.record import to_signoff
from fleet.text import plain
from tests.analysis.made import event, store
from tests.analysis.repairs import measured, on_bus
from tests.report.fleets import HOSTILE

FACTS = {"vbios": "96.00.A1", 0: {"serial": "1650001"}}
REPAIRED = FACTS | {0: {"serial": "1650999", "uuid": "GPU-new"}}


def record(*runs):
    report = analyse(runs)
    return to_signoff(report, runs, earlier_failures(report, earlier_reports(runs, None, None)), Thresholds())


def parts(page):
    """The text under each heading."""
    split = (part.partition("</h2>") for part in ("top</h2>" + page.partition("<body>")[2]).split("<h2>"))
    return {title: " ".join(html.unescape(re.sub("<[^>]*>", " ", text)).split()) for title, _, text in split}


def test_the_record_of_a_delivery_with_one_repair(tmp_path):
    nodes, expect = [on_bus(each=FACTS, driver="580.1"), on_bus("n1")], Expect(floors={"gemm bf16": 80})
    runs = [measured(tmp_path, *nodes, slow=["GPU-n0-0"], expect=expect)]
    runs.append(measured(tmp_path, on_bus(each=REPAIRED, driver="580.1"), expect=expect))
    page = record(*runs)
    said = parts(page)
    assert "PASS All 8 GPUs pass." in said["top"]
    assert "SIMULATED" not in page and "INCOMPLETE" not in page
    assert "warns from 5%, fails from 10%" in said["Criteria"]
    assert "Floor for gemm bf16 1-2 80 TFLOP/s" in said["Criteria"]
    assert "pcie all 8 GPUs No copies to the host ran." in said["Not tested"]
    assert "n0 GPU 0 1650001 GPU-n0-0 FAIL in run 1: unknown 1650999 GPU-new 2 PASS" in said["Replaced"]
    assert re.search(r"n0 1 n0 GPU 0 is .* 2 PASS$", said["Failed earlier, and retested"])
    assert "0 PASS 1650999 GPU-new 96.00.A1 100.0% pass pass untested pass" in said["GPUs"]
    assert "1 PASS not read GPU-n1-1 not read" in said["GPUs"] and "GPU-n0-0" not in said["GPUs"]
    assert "580.1" in said["Nodes"] and "For the buyer For the vendor" in said["Signatures"]
    assert all(folder_digest(run.path) in said["Runs"] for run in runs)


@pytest.mark.parametrize(
    ("facts", "status"),
    [
        ({"source": "simulated"}, "PASS, SIMULATED"),
        ({"state": "stopped"}, "INCOMPLETE"),
        ({"state": "stopped", "events": [event(on_bus().gpus[0], "xid", 62)]}, "FAIL, INCOMPLETE"),
    ],
)
def test_every_page_and_the_signatures_say_what_it_is_worth(tmp_path, facts, status):
    page = record(measured(tmp_path, on_bus(), **facts))
    assert f'@top-right {{ content: "{status}"' in page
    assert f"The result is {status} ." in parts(page)["Signatures"]


def test_a_record_in_which_nothing_was_tested_is_incomplete(tmp_path):
    assert "INCOMPLETE" in parts(record(store(tmp_path, [on_bus()], controlled=False)))["top"]


def test_names_stay_text(tmp_path):
    nodes = [on_bus(name, {"serial": name, "model": name}, gpus=1, product=name) for name in HOSTILE]
    page, harmless = record(measured(tmp_path, *nodes)), record(measured(tmp_path, on_bus()))
    assert set(re.findall(r"<(\w+)", page)) <= {*re.findall(r"<(\w+)", harmless), "ul", "li"}
    assert all(" ".join(plain(name).split()) in parts(page)["GPUs"] for name in HOSTILE)


def test_the_digest_is_what_the_printed_command_gives_and_follows_only_the_data(tmp_path):
    folder = store(tmp_path, [on_bus("a b/ü")], telemetry={("a b/ü", 0): {"power_w": [1, 2]}}).path
    digest = folder_digest(folder)
    (folder / "signoff.html").write_text("signed")
    done = subprocess.run(COMMAND, shell=True, cwd=folder, capture_output=True, text=True, check=True)
    assert done.stdout.split()[0] == digest == folder_digest(folder)
    with next(folder.glob("telemetry/*/*/*.parquet")).open("ab") as file:
        file.write(b"x")
    assert folder_digest(folder) != digest


@pytest.mark.browser
def test_it_fits_the_width_of_a_page_and_asks_for_nothing(tmp_path):
    from tests.report.browser import chromium, opened

    real = {"serial": "1654923012345", "vbios": "96.00.74.00.01"}
    real |= {n: {"uuid": f"GPU-{n}a3f5c7e-1b2d-4e6f-8a9b-0c1d2e3f4a5b"} for n in range(8)}
    (file := tmp_path / "record.html").write_text(record(measured(tmp_path, on_bus(each=real, gpus=8))))
    with chromium() as browser, opened(browser, file, width=965) as page:  # US Letter within its margins
        page.emulate_media(media="print")
        assert page.evaluate("document.documentElement.scrollWidth") <= 965
        assert page.evaluate("document.querySelector('.gpus tbody tr').offsetHeight") < 24  # one line
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(prefer_css_page_size=True))) in (2, 3)
        page.emulate_media(media="screen", color_scheme="dark")
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 23, 30)"
