"""The JSON documents against their published schemas."""

import json

import jsonschema
import pytest

import fleet
from docs.write_schemas import DOCUMENTS, FOLDER, schema_text
from fleet.report.json_report import to_json
from tests.test_release_1 import RUNS


def validate(name, text):
    document = json.loads(text)
    jsonschema.validate(document, json.loads((FOLDER / f"{name}.json").read_text()))
    return document


@pytest.mark.parametrize("name", DOCUMENTS)
def test_the_published_schema_is_current(name):
    """Keys may only be added. After adding one, run docs/write_schemas.py."""
    assert (FOLDER / f"{name}.json").read_text() == schema_text(name)


def test_a_report_with_every_study_fits_its_schema(tmp_path):
    phases = [
        {"workload": "tiled-gemm", "tile": ["128x128x64", "128x256x64"], "duration": "1s"},
        {"workload": "cache", "duration": "1s"},
        {"workload": "fma", "sm_clock_mhz": ["default", 1200], "duration": "4s"},
        {"workload": "clock", "duration": "2s"},
        {"workload": "gemm", "power_limit_w": "balance", "budget_w": "85%", "duration": "4s"},
        {"workload": "gemm", "duration": "2s"},
    ]
    run = fleet.run(
        {"phases": phases},
        out=tmp_path / "run",
        simulate="dgx-h100",
        gpus="0,1",
        ray=False,
        allow_clock_changes=True,
    )
    report = validate("report", to_json(fleet.analyse(run)))
    assert all([report["gemm"], report["architecture"], *report["energy"].values()])
    assert report["chassis"]["costs"]


def test_each_command_fits_its_schema(cli, tmp_path):
    faulty, log = RUNS["faulty"], RUNS["format-1"].with_name("h100-smi-query.csv")
    uuid = fleet.load_run(faulty).header.inventory[0].gpus[1].uuid
    assert validate("report", cli("report", faulty, "--gpu", uuid, "--json").stdout)["case"]["history"]
    assert validate("report", cli("import", log, "--out", "log", "--json").stdout)["files"][0]["rows"] == 378
    assert validate("compare", cli("compare", faulty, faulty, "--json").stdout)["matches"]
    doctor = cli("doctor", "--simulate", "dgx-h100", "--fault", "0:1:nvlink", "--json")
    assert validate("doctor", doctor.stdout)["gpus"][1]["findings"][0]["rule"] == "nvlinks-down"


def test_the_schema_refuses_a_document_that_lost_a_key():
    report = json.loads(to_json(fleet.analyse(fleet.load_run(RUNS["format-1"]))))
    del report["gpus"][0]["slot"]
    with pytest.raises(jsonschema.ValidationError, match="slot"):
        validate("report", json.dumps(report))
