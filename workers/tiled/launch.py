"""Launches a configuration's kernel on a GPU, and reads the SM resources that it uses."""

import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import driver

from fleet.workers.backend import Footprint, NotApplicable
from fleet.workers.cuda.job import Device
from fleet.workers.cuda.tensor_map import tensor_map
from fleet.workers.tiled.configuration import Configuration
from fleet.workers.tiled.matrices import Matrices
from fleet.workers.tiled.parameters import shape
from fleet.workers.tiled.problem import Storage

_PRODUCT = struct.Struct("128s 128s 6Q 3i 4x")  # `Product` in tiled.cuh


def most_shared_bytes() -> int:
    return _of_device("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")


class TiledKernel:
    def __init__(self, device: Device, chosen: Configuration) -> None:
        kernel = device.kernel(chosen.source, "multiply")
        self.name = f"{chosen.instruction} {kernel.build}"
        self._chosen, self._stream = chosen, driver.CUstream(device.stream.ptr)
        self._function = driver.CUfunction(kernel.function.ptr)
        dynamic = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        _call("cuFuncSetAttribute", self._function, dynamic, chosen.shared_bytes)
        self._resident = self._clusters_at_once(device.sm_count)
        if not self._resident:
            raise NotApplicable(f"this GPU cannot hold a cluster of {shape(*chosen.cluster, 1)} such blocks")
        threads = self._resident * math.prod(chosen.cluster) * chosen.threads
        self.footprint = Footprint(
            warp_tile=shape(*chosen.warp_tile),
            stages=chosen.stages,
            shared_memory_bytes=chosen.shared_bytes + self._attribute("SHARED_SIZE_BYTES"),
            registers=self._attribute("NUM_REGS"),
            spill_bytes=self._attribute("LOCAL_SIZE_BYTES"),
            occupancy=threads / device.sm_count / _of_device("MAX_THREADS_PER_MULTIPROCESSOR"),
        )

    def bind(self, matrices: Matrices) -> Callable[[], None]:
        """Return a function that queues one product of these matrices."""
        chosen, problem = self._chosen, matrices.problem
        maps = [b"", b""]
        if chosen.by_tma:
            maps = [self._map(matrices.a.address, problem.a, 0), self._map(matrices.b.address, problem.b, 1)]
        places = (
            *(matrices.a.address, problem.a.pitch),
            *(matrices.b.address, problem.b.pitch),
            *(matrices.c.address, problem.c.pitch),
        )
        product = np.frombuffer(_PRODUCT.pack(*maps, *places, problem.m, problem.n, problem.k), np.uint8)
        clusters = min(chosen.patches(problem), self._resident) if chosen.wgmma else chosen.patches(problem)
        grid, block = (clusters * chosen.cluster[0], chosen.cluster[1], 1), (chosen.threads, 1, 1)

        def launch() -> None:
            pointers = np.array([product.ctypes.data], np.uint64)
            where = (*grid, *block, chosen.shared_bytes, self._stream)
            _call("cuLaunchKernel", self._function, *where, pointers.ctypes.data, 0)

        return launch

    def _attribute(self, name: str) -> int:
        attribute = getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        return int(_call("cuFuncGetAttribute", attribute, self._function))

    def _clusters_at_once(self, sm_count: int) -> int:
        """Return how many clusters fit at once. This differs by chip, since each must stay within a GPC."""
        chosen = self._chosen
        if chosen.cluster == (1, 1):
            needs = (self._function, chosen.threads, chosen.shared_bytes)
            return sm_count * int(_call("cuOccupancyMaxActiveBlocksPerMultiprocessor", *needs))
        launch = driver.CUlaunchConfig()
        launch.gridDimX, launch.gridDimY, launch.gridDimZ = sm_count * chosen.cluster[0], chosen.cluster[1], 1
        launch.blockDimX, launch.blockDimY, launch.blockDimZ = chosen.threads, 1, 1
        launch.sharedMemBytes = chosen.shared_bytes
        return int(_call("cuOccupancyMaxActiveClusters", self._function, launch))

    def _map(self, address: int, storage: Storage, side: int) -> bytes:
        """Return the tensor map of A (`side` 0) or B (1). Its box is that of `Operand` in tiled.cuh."""
        chosen, size = self._chosen, storage.element_bytes
        rows, uncut = (chosen.tile[side], chosen.tile[2])
        if storage.across:
            rows, uncut = chosen.tile[2], chosen.warp_tile[side]
        span = math.gcd(uncut * size, 128)
        box = (span // size, rows // chosen.cluster[1 - side])
        return tensor_map(address, size, (storage.columns, storage.rows), storage.pitch, box)


def _of_device(name: str) -> int:
    attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(_call("cuDeviceGetAttribute", attribute, _call("cuDeviceGet", 0)))


def _call(function: str, *arguments: Any) -> Any:
    status, *results = getattr(driver, function)(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{function}: {status.name}")
    return results[0] if results else None
