"""Describes a matrix in the GPU's memory for the bulk copies of Hopper and later."""

import ctypes

from cuda.bindings import driver


def tensor_map(
    address: int, element_bytes: int, shape: tuple[int, int], pitch: int, box: tuple[int, int]
) -> bytes:
    """`shape` and `box`, which one copy moves, are columns and rows. The box's rows are swizzled whole."""
    status, encoded = driver.cuTensorMapEncodeTiled(
        getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * element_bytes}"),
        2,
        address,
        list(map(driver.cuuint64_t, shape)),
        [driver.cuuint64_t(pitch)],
        list(map(driver.cuuint32_t, box)),
        [driver.cuuint32_t(1), driver.cuuint32_t(1)],
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{box[0] * element_bytes}B"),
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"cuTensorMapEncodeTiled: {status.name}")
    return ctypes.string_at(encoded.getPtr(), 128)
