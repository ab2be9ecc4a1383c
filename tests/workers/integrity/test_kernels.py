import json
import re
from collections import Counter
from pathlib import Path

import pytest

from fleet.workers.cuda import compiler
from fleet.workers.integrity import layout
from fleet.workers.integrity.job import EXERCISE, OPERANDS
from tests.kernels.machine_code import CAPABILITIES, image_of, operations

TRAINING = Path(__file__).parents[3] / "benchmarks" / "h100-training-opcodes.json"


def test_the_host_knows_the_kernels_classes_and_sizes():
    header = (compiler.KERNELS / "instructions.cuh").read_text()
    assert re.findall(r"\w+", re.search(r"enum Class {(.*?)}", header, re.S)[1]) == [
        *layout.CLASSES,
        "CLASSES",
    ]
    assert f"THREADS = {layout.THREADS}, PASSES = {layout.PASSES}," in header
    ran = re.findall(r"round\.run\((\w+)", (compiler.KERNELS / "instructions_round.cuh").read_text())
    assert sorted(ran) == sorted(layout.CLASSES)


@pytest.mark.parametrize("capability", CAPABILITIES)
def test_it_builds_for_every_architecture_and_holds_no_planted_fault(capability, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    image = image_of(EXERCISE, capability)
    assert b"exercise" in image and b"plant" not in image
    if capability == "7.0":
        assert b"draw" in image_of(OPERANDS, capability)


def test_the_compiler_leaves_in_the_instructions_of_training(listing):
    """That they are executed too is for benchmarks/integrity.py to show."""
    held = {opcode.split(".")[0] for opcode in operations(listing(EXERCISE, "9.0"))}
    trained = Counter(opcode.split(".")[0] for opcode in json.loads(TRAINING.read_text()))
    assert set(trained) - held <= {"USETMAXREG"}
