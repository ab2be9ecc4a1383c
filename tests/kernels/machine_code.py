"""Compiles kernels, and reads their machine code with nvdisasm."""

import io
import re
import subprocess
from collections import Counter
from importlib.metadata import PackageNotFoundError, files

import numpy as np
import pytest

from fleet.workers.backend import Skipped
from fleet.workers.cuda import compiler

CAPABILITIES = ["7.0", "7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "12.1"]

# nvdisasm 13 no longer reads Volta. Its instructions have 128 bits, and the low 12 are the operation.
VOLTA = {0x223: "FFMA", 0x22B: "DFMA", 0x231: "HFMA2", 0x236: "HMMA.884", 0x387: "STL", 0x983: "LDL"}

VOLTA |= {0x381: "LDG", 0x386: "STG"}


@pytest.fixture(scope="module")
def nvdisasm():
    try:
        return next(file.locate() for file in files("nvidia-cuda-nvdisasm") if file.name == "nvdisasm")
    except PackageNotFoundError:
        pytest.skip("nvidia-cuda-nvdisasm is not installed")


@pytest.fixture
def listing(nvdisasm, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def listing(source, capability):
        (tmp_path / "cubin").write_bytes(image_of(source, capability))
        command = [nvdisasm, "-c", "-ndf", tmp_path / "cubin"]
        return subprocess.run(command, capture_output=True, check=True).stdout.decode()

    return listing


@pytest.fixture
def disassemble(listing):
    """Gives all of a kernel's operations, and those of each innermost loop."""

    def disassemble(source, capability):
        if capability == "7.0":
            whole = volta_operations(image_of(source, capability))
            loops = [whole]
        else:
            text = listing(source, capability)
            whole, loops = operations(text), loops_of(text)
        assert whole, "no operation was read"
        assert not count(whole, "(STL|LDL).*"), "registers are spilled"
        return whole, loops

    return disassemble


def image_of(source, capability):
    try:
        return compiler.build(source, compiler.target_for(capability)).image
    except Skipped as lack:
        pytest.skip(str(lack))


def loops_of(text):
    bodies = re.findall(r"^(\.L_x_\d+):\n((?: .*\n)*?) .*BRA.*\(\1\)", text, re.M)
    return [operations(body) for _, body in bodies]


def operations(text):
    return Counter(re.findall(r"\*/\s+(?:@!?U?P\d\s+)?([A-Z][\w.]*)", text))


def volta_operations(image):
    from elftools.elf.elffile import ELFFile

    sections = ELFFile(io.BytesIO(image)).iter_sections()
    code = b"".join(section.data() for section in sections if section.name.startswith(".text."))
    return Counter(VOLTA.get(int(word) & 0xFFF, "other") for word in np.frombuffer(code, "<u2")[::8])


def count(found, pattern):
    return sum(number for operation, number in found.items() if re.fullmatch(pattern, operation))


def cases(workload):
    choice = workload.parameters[0]
    found = [(c, d) for c in CAPABILITIES for d in choice.words if not workload.lacks(c, {"dtype": d})]
    assert {capability for capability, _ in found} == set(CAPABILITIES)
    return found


def counts(loops, pattern):
    return sorted(filter(None, (count(loop, pattern) for loop in loops)))
