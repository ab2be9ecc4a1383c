"""The machine code is the instruction claimed, as often as is counted."""

import re
from collections import Counter
from itertools import pairwise

import pytest

from fleet.workers.architecture import cache, decompress, latency, sparse
from fleet.workers.architecture.instructions import instructions
from fleet.workers.workloads import tensor
from tests.cuda.test_kernels import count, image_of, loops_of, operations


def counts(loops, pattern):
    return sorted(filter(None, (count(loop, pattern) for loop in loops)))


def test_a_chase_is_nothing_but_dependent_loads(listing):
    text = listing(latency.CHASE, "9.0")
    for name in (r"LDG\.E\.64\.STRONG\.SM", r"LDG\.E\.64\.STRONG\.GPU", r"ATOMG\.E\.EXCH\.64\S*", "LDS"):
        hops = re.findall(rf" {name} (?:PT, )?(R\d+), \S*?\[(R\d+)", text)
        assert sum(to == then for (to, _), (_, then) in pairwise(hops)) >= 30, name
    assert not count(operations(text), "(STL|LDL).*")


@pytest.mark.parametrize(
    ("level", "capability", "load", "loads"),
    [
        ("shared", "9.0", r"LDS\.128", 8),
        ("l1", "9.0", r"LDG\.E\.128\.STRONG\.SM", 8),
        ("l2", "9.0", r"LDG\.E\.128\.STRONG\.GPU", 8),
        ("tmem", "10.0", r"LDTM\.x16", 2),
    ],
)
def test_a_visit_reads_128_bytes_a_lane(disassemble, level, capability, load, loads):
    assert counts(disassemble(cache.source(level), capability)[1], load) == [loads]


@pytest.mark.parametrize(
    ("capability", "dtype", "name", "operation", "per_pass"),
    [
        ("9.0", "fp32", "fma", "FFMA", 32),
        ("9.0", "fp16", "mma.sync m16n8k16", r"HMMA\.16816\.F32", 32),
        ("9.0", "fp8", "mma.sync m16n8k32 (emulated in FP16)", r"HMMA\.16816\.F32", 2 * 4),
        ("8.9", "fp8", "mma.sync m16n8k32", r"QMMA\.16832\.F32\.E4M3\.E4M3", 32),
        ("9.0", "fp8", "wgmma m64n32k32", r"QGMMA\.64x32x32\.F32\.E4M3\.E4M3", 1),
        ("12.0", "fp4", "mma.sync m16n8k64", r"OMMA\.SF\.16864\.F32\.E2M1\.E2M1\.E8", 32),
    ],
)
def test_a_pipeline_keeps_1_2_4_and_8_in_flight(listing, capability, dtype, name, operation, per_pass):
    (instruction,) = (one for one in instructions(capability, dtype) if one.name == name)
    loops = loops_of(listing(instruction.source, capability))
    assert counts(loops, operation) == [per_pass * n for n in (1, 2, 4, 8)]
    assert not count(sum(loops, Counter()), "(STL|LDL).*")


def test_the_pipeline_of_tcgen05_commits_each_group(disassemble):
    whole, _ = disassemble(instructions("10.0", "fp6")[0].source, "10.0")
    assert (count(whole, "UTCQMMA"), count(whole, "UTCBAR.*")) == (1 + 2 + 4 + 8, 4)


@pytest.mark.parametrize(
    ("capability", "dtype", "operation", "in_loops"),
    [
        ("9.0", "bf16", r"HGMMA\.SP\.64x256x32\.F32\.BF16", [2, 32]),
        ("8.9", "fp8", r"QMMA\.SP\.16864\.F32\.E4M3\.E4M3", [16]),
    ],
)
def test_sparse_products_are_not_waited_for_singly(disassemble, capability, dtype, operation, in_loops):
    _, loops = disassemble(sparse.variant(capability, dtype).source, capability)
    assert counts(loops, operation) == in_loops
    assert all(count(loop, r"WARPGROUP\.DEPBAR.*") <= 1 for loop in loops)


@pytest.mark.parametrize(("dtype", "operation"), [("bf16", "UTCHMMA"), ("fp8", "UTCQMMA")])
def test_a_sparse_pass_of_tcgen05_is_two_products_with_a_in_tensor_memory(listing, dtype, operation):
    text = listing(sparse.variant("10.0", dtype).source, "10.0")
    assert counts(loops_of(text), operation) == [2]
    assert len(re.findall(rf"{operation} tmem\[\w+\], gdesc", text)) == 2


@pytest.mark.parametrize(
    ("capability", "dtype", "operation", "multiply_adds"),
    [
        ("10.0", "bf16", "UTCHMMA", 128 * 256 * 16),
        ("10.0", "fp6", "UTCQMMA", 128 * 256 * 32),
        ("10.0", "fp4", "UTCOMMA", 128 * 256 * 64),
        ("12.0", "fp6", r"QMMA\.SF\.16832\.F32\.E3M2\.E3M2\.E8", 8 * 16 * 8 * 32),  # in eight warps
        ("12.1", "fp4", r"OMMA\.SF\.16864\.F32\.E2M1\.E2M1\.E8", 8 * 16 * 8 * 64),
    ],
)
def test_a_pass_on_blackwell_does_the_work_counted(disassemble, capability, dtype, operation, multiply_adds):
    variant = tensor.blackwell_variant(capability, dtype)
    whole, loops = disassemble(variant.source, capability)
    depth = variant.problem(dtype, variant.rows, variant.columns).depth
    assert counts(loops, operation) == [variant.rows * variant.columns * depth / multiply_adds]
    assert capability != "10.0" or count(whole, r"BPT\.TRAP")  # the wait for the product is bounded


def test_the_plain_kernels_build_for_the_oldest_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for source in (latency.CHASE, cache.source("l1"), decompress.CHECK):
        assert image_of(source, "7.0").startswith(b"\x7fELF")
