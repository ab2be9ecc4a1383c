"""A matrix product through cuBLASLt on raw pointers, the only way to run every data type at full speed."""

from functools import cache

import numpy as np
from nvmath import CudaDataType
from nvmath.bindings import cublas
from nvmath.bindings import cublasLt as lt

from fleet.workers.backend import NotApplicable, Skipped
from fleet.workers.cuda.job import Device
from fleet.workers.cuda.memory import MIB, Buffer
from fleet.workers.workloads.block_scales import BLOCK

_WORKSPACE_BYTES = 32 * MIB  # what cuBLAS's manual recommends for Hopper
_NOT_SUPPORTED = 15  # CUBLAS_STATUS_NOT_SUPPORTED
_FP4_SINCE = 120_800  # cuBLAS 12.8

# The types of the operands, the product, the arithmetic, and alpha and beta.
_TYPES = {
    "fp64": ("64F", "64F", "64F", "64F"),
    "fp32": ("32F", "32F", "32F", "32F"),
    "tf32": ("32F", "32F", "32F_FAST_TF32", "32F"),
    "fp16": ("16F", "16F", "32F", "32F"),
    "bf16": ("16BF", "16BF", "32F", "32F"),
    "fp8": ("8F_E4M3", "16BF", "32F", "32F"),
    "fp4": ("4F_E2M1", "16BF", "32F", "32F"),
    "int8": ("8I", "32I", "32I", "32I"),
}
_SCALARS = {"64F": np.float64, "32F": np.float32, "32I": np.int32}

Extent = tuple[int, int, int]  # a row's length, the number of rows, and the elements from one row to the next


@cache
def _handle() -> int:
    return int(lt.create())


class Matmul:
    """C = A Bᵀ, row-major. `across` says for A and for B whether it is stored transposed.

    FP8 and INT8 are fast only if neither is. The algorithm is the heuristic's first choice, and not the
    fastest in a trial, so that all peers run the same one.

    FP4 is block-scaled, and the caller fills `scales`. It follows cuBLAS's manual, and has never run.
    """

    def __init__(
        self, device: Device, dtype: str, a: Extent, b: Extent, c: Extent, across: tuple[bool, bool]
    ) -> None:
        operand, product, arithmetic, scalar = _TYPES[dtype]
        self.name = f"cublaslt {lt.get_version()}"
        self._stream = device.stream.ptr
        self._workspace = device.allocate(_WORKSPACE_BYTES)
        self._alpha, self._beta = np.ones(1, _SCALARS[scalar]), np.zeros(1, _SCALARS[scalar])
        self._operation = lt.matmul_desc_create(cublas.ComputeType[f"COMPUTE_{arithmetic}"], _type(scalar))
        device.cleanup.callback(lt.matmul_desc_destroy, self._operation)
        self._set(lt.MatmulDescAttribute.TRANSA, cublas.Operation.N if across[1] else cublas.Operation.T)
        self._set(lt.MatmulDescAttribute.TRANSB, cublas.Operation.T if across[0] else cublas.Operation.N)
        if dtype == "fp8":
            self._set(lt.MatmulDescAttribute.FAST_ACCUM, 1)
        self.scales = self._block_scales(device, a, b) if dtype == "fp4" else ()
        self._a, self._b = (lt.matrix_layout_create(_type(operand), *extent) for extent in (a, b))
        self._product = lt.matrix_layout_create(_type(product), *c)
        for layout in (self._a, self._b, self._product):
            device.cleanup.callback(lt.matrix_layout_destroy, layout)
        self._choice = lt.MatmulHeuristicResult(1)
        if not self._choose():
            raise NotApplicable(f"cuBLASLt has no {dtype.upper()} product of size {c[0]} for this GPU")

    def __call__(self, c: Buffer, a: Buffer, b: Buffer) -> None:
        # cuBLAS is column-major, so it is asked for Cᵀ = B Aᵀ. A heuristic result starts with its algorithm.
        lt.matmul(
            _handle(),
            self._operation,
            *(self._alpha.ctypes.data, b.address, self._b, a.address, self._a),
            *(self._beta.ctypes.data, c.address, self._product, c.address, self._product),
            *(self._choice.ptr, self._workspace.address, self._workspace.size, self._stream),
        )

    def _block_scales(self, device: Device, a: Extent, b: Extent) -> tuple[Buffer, ...]:
        """Return the buffers for the scales of A and B. The heuristic already needs their addresses."""
        if lt.get_version() < _FP4_SINCE:
            raise Skipped(f"FP4 needs cuBLAS 12.8 or later, and this is {self.name}")
        scales = tuple(device.allocate(rows * length // BLOCK) for length, rows, _ in (a, b))
        for name, buffer in zip("BA", scales, strict=True):  # our A is cuBLAS's B
            self._set(lt.MatmulDescAttribute[f"{name}_SCALE_MODE"], lt.MatmulMatrixScale.VEC16_UE4M3)
            self._set(lt.MatmulDescAttribute[f"{name}_SCALE_POINTER"], buffer.address)
        return scales

    def _set(self, attribute: int, value: int) -> None:
        held = np.array([value], lt.get_matmul_desc_attribute_dtype(attribute))
        lt.matmul_desc_set_attribute(self._operation, attribute, held.ctypes.data, held.nbytes)

    def _choose(self) -> bool:
        preferences = {
            lt.MatmulPreferenceAttribute.MAX_WORKSPACE_BYTES: _WORKSPACE_BYTES,
            # Partial sums that are added in the output are rounded early, and in no fixed order.
            lt.MatmulPreferenceAttribute.REDUCTION_SCHEME_MASK: lt.ReductionScheme.COMPUTE_TYPE,
        }
        preference, found = lt.matmul_preference_create(), np.zeros(1, np.int32)
        try:
            for attribute, value in preferences.items():
                held = np.array([value], lt.get_matmul_preference_attribute_dtype(attribute))
                lt.matmul_preference_set_attribute(preference, attribute, held.ctypes.data, held.nbytes)
            layouts = (self._b, self._a, self._product, self._product)
            lt.matmul_algo_get_heuristic(
                _handle(), self._operation, *layouts, preference, 1, self._choice.ptr, found.ctypes.data
            )
        except lt.cuBLASLtError as error:
            if error.status != _NOT_SUPPORTED:
                raise
        finally:
            lt.matmul_preference_destroy(preference)
        return bool(found[0])


def _type(name: str) -> int:
    return int(CudaDataType[f"CUDA_R_{name}"])
