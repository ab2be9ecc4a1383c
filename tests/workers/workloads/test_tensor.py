import pytest

from fleet.planning.loading import load_plan
from fleet.records.errors import UsageError
from fleet.workers.workloads import tensor
from tests.kernels.machine_code import cases, count, counts

# The instruction, and the multiply-adds that a warp does with one.
MMA = {
    "fp16": (r"HMMA\.16816\.F32", 16 * 8 * 16),
    "bf16": (r"HMMA\.16816\.F32\.BF16", 16 * 8 * 16),
    "tf32": (r"HMMA\.1688\.F32\.TF32", 16 * 8 * 8),
    "fp8": (r"QMMA\.16832\.F32\.E4M3\.E4M3", 16 * 8 * 32),
    "int8": (r"IMMA\.16832\.S8\.S8", 16 * 8 * 32),
    "fp64": (r"DMMA\.8x?8x?4", 8 * 8 * 4),
}

OTHER_MMA = {
    "7.0": {"fp16": (r"HMMA\.884", 4 * 8 * 8 * 4 // 4)},  # four products at once, in four steps
    "7.5": {"fp16": (r"HMMA\.1688\.F32", 16 * 8 * 8), "int8": (r"IMMA\.8816\.S8\.S8", 8 * 8 * 16)},
    "9.0": {
        "fp16": (r"HGMMA\.64x256x16\.F32", 16 * 256 * 16),
        "bf16": (r"HGMMA\.64x256x16\.F32\.BF16", 16 * 256 * 16),
        "tf32": (r"HGMMA\.64x256x8\.F32\.TF32", 16 * 256 * 8),
        "fp8": (r"QGMMA\.64x256x32\.F32\.E4M3\.E4M3", 16 * 256 * 32),
        "int8": (r"IGMMA\.64x256x32\.S8\.S8", 16 * 256 * 32),
        "fp64": (r"DMMA\.16x8x16", 16 * 8 * 16),
    },
    "10.0": {"fp8": MMA["fp16"]},
}

ELEMENT_BYTES = {"fp64": 8, "tf32": 4, "fp16": 2, "bf16": 2, "fp8": 1, "int8": 1}


@pytest.mark.parametrize(("capability", "dtype"), [case for case in cases(tensor.TENSOR) if case[1] in MMA])
def test_a_pass_of_tensor_does_the_work_that_is_counted(disassemble, capability, dtype):
    variant = tensor.variant(capability, dtype)
    instruction, multiply_adds = (MMA | OTHER_MMA.get(capability, {}))[dtype]
    _, loops = disassemble(variant.source, capability)
    done = max(count(loop, instruction) for loop in loops) * multiply_adds * variant.threads // 32
    assert done == variant.rows * variant.columns * 128 // ELEMENT_BYTES[dtype]
    assert ("emulated" in variant.remark) == (dtype == "fp8" and "HMMA" in instruction)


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


def test_the_default_method_keeps_its_params_and_mandelbrot_its_types():
    def params(**keys):
        return load_plan({"phases": [{"workload": "tensor", "duration": "1s", **keys}]}).phases[0].params

    assert params(method="Peak") == params() == {"dtype": "bf16"}
    assert params(method="mandelbrot") == {"dtype": "fp16", "method": "mandelbrot"}
    with pytest.raises(UsageError, match="fp16 and fp64"):
        params(method="mandelbrot", dtype="bf16")
    with pytest.raises(UsageError, match="peak or mandelbrot"):
        params(method="julia")
