"""The checks that span several kernels. A workload's own kernel is tested with that workload."""

import pytest

from fleet.workers.architecture import cache, decompress, latency
from fleet.workers.cuda import compiler
from fleet.workers.cuda.lap_timer import TIMING
from fleet.workers.workloads import collectives, gemm, patterns, stream
from tests.kernels.machine_code import CAPABILITIES, count, image_of


@pytest.mark.parametrize("capability", CAPABILITIES)
@pytest.mark.parametrize(
    ("source", "loads", "stores"),
    [
        *(
            (stream.source(op), loads, 2)
            for op, loads in {"copy": 2, "scale": 2, "add": 3, "triad": 3}.items()
        ),
        *((patterns.source(pattern), 2, 2) for pattern in ("random", "address", "inversion")),
        (gemm.SIGNATURE, 16, 0),
        (collectives.DATA, 1, 1),
        (TIMING, 0, 2),
    ],
    ids=lambda value: f"{value.file}-{next(iter(value.defines), '')}" if hasattr(value, "file") else "",
)
def test_memory_is_moved_sixteen_bytes_at_a_time(disassemble, capability, source, loads, stores):
    if capability in ("7.5", "8.6", "8.9", "10.0"):  # plain C++, and nvdisasm takes half a second to start
        assert compiler.build(source, compiler.target_for(capability)).image.startswith(b"\x7fELF")
        return
    whole, _ = disassemble(source, capability)
    if capability == "7.0":
        assert whole["LDG"] >= loads and whole["STG"] >= stores
    else:
        assert (count(whole, r"LDG.*\.128.*"), count(whole, r"STG.*\.128.*")) == (loads, stores)


def test_no_kernel_is_left_out():
    tested = {
        "fma",
        "mma",
        "wgmma",
        "wmma",
        "stream",
        "memtest",
        "signature",
        "collective",
        "timing",
        "clock",
    }
    tested |= {"tiled_wgmma", "tiled_mma", "tiled_check"}  # in test_tiled.py
    tested |= {"tensor_mandelbrot"}
    tested |= {"chase", "cache", "sparse", "tcgen05", "tensor_memory", "unpacked"}
    tested |= {"pipeline_mma", "pipeline_wgmma", "pipeline_tcgen05"}
    tested |= {"instructions", "instructions_operands"}
    assert {path.stem for path in compiler.KERNELS.glob("*.cu")} == tested


def test_the_plain_kernels_build_for_the_oldest_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for source in (latency.CHASE, cache.source("l1"), decompress.CHECK):
        assert image_of(source, "7.0").startswith(b"\x7fELF")
