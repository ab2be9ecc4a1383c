"""One GPU's memory, kernels and stream, for the workloads. No call blocks unless it says so."""

import ctypes
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cupy
import numpy as np
import psutil
from cuda.bindings import driver
from cupy.cuda import runtime
from numpy.typing import DTypeLike, NDArray

from fleet.records.inventory import GpuInfo
from fleet.records.steps import NcclRoute
from fleet.workers.backend import NoMemory, NotApplicable, Skipped
from fleet.workers.cuda import compiler
from fleet.workers.cuda.memory import MIB, Argument, Buffer, on_numa_node
from fleet.workers.cuda.nccl import Communicator
from fleet.workers.cuda.nvcomp import Codec
from fleet.workers.cuda.tensor_map import tensor_map
from fleet.workers.nvml.processes import other_processes
from fleet.workers.sysfs import numa_memory_bytes

if TYPE_CHECKING:
    from fleet.workers.cuda.cublaslt import Extent, Matmul
    from fleet.workers.cuda.cusparselt import SparseMatmul

_OUT_OF_MEMORY, _UNAVAILABLE, _ALREADY_ENABLED = 2, 46, 704  # of cudaError_t

_SHARE_OF_HOST_MEMORY = 0.5  # that a load may take where the GPU has no other: filling it freezes a GB10
_DROP_CACHES = "Empty it with: sync; echo 3 > /proc/sys/vm/drop_caches"  # driver 550 cannot, on a GH200


@dataclass(frozen=True, slots=True)
class Kernel:
    function: Any
    stream: Any
    build: str  # "sm_90a 3fa9c1d2"

    def __call__(self, blocks: int, threads: int, *arguments: Argument) -> None:
        values = tuple(map(_value, arguments))
        self.function((blocks, 1, 1), (threads, 1, 1), values, stream=self.stream)


class Device:
    """CUDA's device 0, which must be `gpu`. `release` frees all that a load allocated, but for `pin_kept`."""

    def __init__(self, gpu: GpuInfo, power_w: Callable[[], float | None]) -> None:
        self.gpu, self.power_w = gpu, power_w
        self._uuids = [_uuid(ordinal) for ordinal in range(runtime.getDeviceCount())]
        if self._uuids[0] != gpu.uuid:
            raise RuntimeError(f"CUDA's first device is {self._uuids[0]}, and should be {gpu.uuid}")
        properties = runtime.getDeviceProperties(0)
        self.capability = f"{properties['major']}.{properties['minor']}"
        self.sm_count: int = properties["multiProcessorCount"]
        self.total_bytes: int = properties["totalGlobalMem"]
        self.l2_bytes: int = properties["l2CacheSize"]
        self.shares_host_memory = bool(properties["integrated"])
        # What `spare_bytes` would be if nothing else held any memory.
        self.most_bytes = int(self.total_bytes * (_SHARE_OF_HOST_MEMORY if self.shares_host_memory else 1))
        # Linux manages the memory of a GH200 or GB200 as a NUMA node.
        self._memory_node = _attribute("NUMA_ID") if _attribute("NUMA_CONFIG") else None
        self.slow_fp64: bool = cupy.cuda.Device(0).attributes["SingleToDoublePrecisionPerfRatio"] > 2
        mps = _attribute("MPS_ENABLED")
        self.hidden_sharing = "MPS" if mps else "a vGPU" if gpu.vgpu else None
        self.target = compiler.target_for(self.capability)
        with _allocating("a CUDA context"):
            self.stream = cupy.cuda.Stream(non_blocking=True)
        self.cleanup = ExitStack()
        self._kept: dict[tuple[int, int], Buffer] = {}
        self._modules: dict[str, Any] = {}
        self._side_streams: dict[int, Any] = {}

    def release(self) -> None:
        self.cleanup.close()

    def other_processes(self) -> tuple[str, ...]:
        return other_processes(self._uuids[0])

    def spare_bytes(self) -> int:
        """Return the memory that a load may use. CUDA counts the page cache as taken, but it gives way."""
        if self.shares_host_memory:
            return int(psutil.virtual_memory().available * _SHARE_OF_HOST_MEMORY)
        free: int = runtime.memGetInfo()[0]
        return free if self._memory_node is None else max(free, sum(numa_memory_bytes(self._memory_node)))

    def allocate(self, size: int, ordinal: int = 0) -> Buffer:
        what = f"{size / MIB:,.0f} MiB on {'the peer' if ordinal else 'the GPU'}"
        if self.shares_host_memory and size > self.spare_bytes():
            raise NoMemory(f"{what} would leave the host too little")
        try:
            with _allocating(what), cupy.cuda.Device(ordinal):
                address = runtime.malloc(size)
        except NoMemory:
            if not ordinal and runtime.memGetInfo()[0] < size <= self.spare_bytes():
                raise Skipped(f"the page cache did not make room for {what}. {_DROP_CACHES}") from None
            raise
        self.cleanup.callback(runtime.free, address)
        return Buffer(address, size)

    def pin(self, size: int) -> tuple[Buffer, NDArray[np.uint8]]:
        """Allocate zeroed, pinned host memory on the GPU's NUMA node. Return it as a buffer and an array."""
        address = self._pinned(size)
        self.cleanup.callback(runtime.freeHost, address)
        return Buffer(address, size), np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def pin_kept(self, size: int, number: int) -> Buffer:
        """Return pinned memory that later loads get again under this number, until `unpin_kept`.

        Pinning and freeing a GiB takes most of a second.
        """
        if (size, number) not in self._kept:
            self._kept[size, number] = Buffer(self._pinned(size), size)
        return self._kept[size, number]

    def unpin_kept(self) -> None:
        while self._kept:
            runtime.freeHost(self._kept.popitem()[1].address)

    def _pinned(self, size: int) -> int:
        with _allocating(f"{size / MIB:,.0f} MiB of pinned host memory"), on_numa_node(self.gpu.numa_node):
            address: int = runtime.hostAlloc(size, 0)
            ctypes.memset(address, 0, size)
        return address

    def upload(self, array: NDArray[Any]) -> Buffer:
        """Copy an array to the GPU, and wait for the copy."""
        array = np.ascontiguousarray(array)
        buffer = self.allocate(array.nbytes)
        self.copy(buffer, Buffer(array.ctypes.data, array.nbytes))
        self.wait()
        return buffer

    def download(self, buffer: Buffer, dtype: DTypeLike) -> NDArray[Any]:
        """Wait for all queued work, and return a copy of the buffer."""
        array = np.empty(buffer.size, np.uint8)
        self.wait()
        self.copy(Buffer(array.ctypes.data, buffer.size), buffer)
        self.wait()
        return array.view(dtype)

    def copy(self, target: Buffer, source: Buffer, stream: Any = None) -> None:
        queue = (stream or self.stream).ptr
        runtime.memcpyAsync(target.address, source.address, source.size, runtime.memcpyDefault, queue)

    def fill(self, buffer: Buffer, byte: int) -> None:
        runtime.memsetAsync(buffer.address, byte, buffer.size, self.stream.ptr)

    def kernel(self, source: compiler.Source, name: str) -> Kernel:
        binary = compiler.build(source, self.target)
        if binary.digest not in self._modules:
            module = cupy.cuda.Module()
            module.load(binary.image)
            self._modules[binary.digest] = module
        function = self._modules[binary.digest].get_function(name)
        return Kernel(function, self.stream, f"{binary.target} {binary.digest}")

    def in_own_stream(self, kernel: Kernel) -> tuple[Kernel, Callable[[], None]]:
        """Return the kernel in a stream of its own, and a function that waits for that stream."""
        stream = cupy.cuda.Stream(non_blocking=True)
        return Kernel(kernel.function, stream, kernel.build), stream.synchronize

    def matmul(
        self, dtype: str, a: "Extent", b: "Extent", c: "Extent", across: tuple[bool, bool]
    ) -> "Matmul":
        from fleet.workers.cuda.cublaslt import Matmul  # maps half a gigabyte of library

        return Matmul(self, dtype, a, b, c, across)

    def sparse_matmul(self, dtype: str, size: int, depth: int) -> "SparseMatmul":
        from fleet.workers.cuda.cusparselt import SparseMatmul

        return SparseMatmul(self, dtype, size, depth)

    def row_map(self, buffer: Buffer, row_bytes: int, rows_at_once: int) -> Buffer:
        """Return a tensor map of the buffer as rows of 32-bit words, for bulk copies."""
        shape = row_bytes // 4, buffer.size // row_bytes
        encoded = tensor_map(buffer.address, 4, shape, row_bytes, (shape[0], rows_at_once))
        return self.upload(np.frombuffer(encoded, np.uint8))

    def codec(self, name: str, count: int, chunk_bytes: int) -> Codec:
        return Codec(self, name, count, chunk_bytes, _attribute("MEM_DECOMPRESS_ALGORITHM_MASK"))

    def communicator(self, route: NcclRoute) -> Communicator:
        return Communicator(self, route)

    def record(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Capture work as a CUDA graph and return its launcher, for launches that are faster than Python."""
        self.stream.begin_capture()
        try:
            enqueue()
        finally:
            graph = self.stream.end_capture()
        return lambda: graph.launch(self.stream)

    def fence(self) -> Callable[[], bool]:
        """Return a function that tells whether the work queued so far is done, or raises its error."""
        event = cupy.cuda.Event(disable_timing=True)
        event.record(self.stream)
        return lambda: bool(event.done)

    def wait(self) -> None:
        """Sleep until the queued work is done. By default CUDA would spin on a core."""
        event = cupy.cuda.Event(block=True, disable_timing=True)
        event.record(self.stream)
        event.synchronize()

    def peer(self, peer_uuid: str | None) -> int:
        """Enable peer access in both directions, and return the peer's ordinal."""
        if peer_uuid not in self._uuids:
            raise Skipped(f"CUDA does not show the peer {peer_uuid}")
        ordinal = self._uuids.index(peer_uuid)
        for here, there in ((0, ordinal), (ordinal, 0)) if ordinal else ():
            if not runtime.deviceCanAccessPeer(here, there):
                raise NotApplicable("these two GPUs have no direct path to each other's memory")
            _enable_peer_access(here, there)
            self.cleanup.callback(_disable_peer_access, here, there)
        return ordinal

    @contextmanager
    def side_copies(self, ordinal: int) -> Iterator[Callable[[Buffer, Buffer], None]]:
        """Yield a copy function that runs beside the main stream, on `ordinal`. Later work waits for both."""
        with cupy.cuda.Device(ordinal):
            if ordinal not in self._side_streams:
                self._side_streams[ordinal] = cupy.cuda.Stream(non_blocking=True)
        side = self._side_streams[ordinal]

        def copy(target: Buffer, source: Buffer) -> None:
            with cupy.cuda.Device(ordinal):
                self.copy(target, source, side)

        _chain(self.stream, side)
        yield copy
        _chain(side, self.stream)


def _attribute(name: str) -> int:
    """Return an attribute of the device, or 0 if the driver is too old to know it."""
    attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return driver.cuDeviceGetAttribute(attribute, driver.cuDeviceGet(0)[1])[1] or 0


def _value(argument: Argument) -> np.uint32 | np.uint64:
    if isinstance(argument, np.uint32):
        return argument
    return np.uint64(argument.address if isinstance(argument, Buffer) else argument or 0)


def _chain(first: Any, then: Any) -> None:
    with cupy.cuda.Device(first.device_id):
        event = cupy.cuda.Event(disable_timing=True)
        event.record(first)
    with cupy.cuda.Device(then.device_id):
        then.wait_event(event)


def _enable_peer_access(here: int, there: int) -> None:
    try:
        with cupy.cuda.Device(here):
            runtime.deviceEnablePeerAccess(there)
    except runtime.CUDARuntimeError as error:
        if error.status == _UNAVAILABLE:
            raise Skipped("the peer admits one process only: its compute mode must be 'default'") from error
        if error.status != _ALREADY_ENABLED:  # NCCL may have enabled it already
            raise


def _disable_peer_access(here: int, there: int) -> None:
    with cupy.cuda.Device(here):
        runtime.deviceDisablePeerAccess(there)


def _uuid(ordinal: int) -> str:
    """Ask the driver for the UUID. CuPy's device properties cut its 16 bytes off at the first zero."""
    _, device = driver.cuDeviceGet(ordinal)
    status, found = driver.cuDeviceGetUuid(device)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"CUDA gives no UUID for its device {ordinal}: {status.name}")
    return f"GPU-{uuid.UUID(bytes=bytes(found.bytes))}"


@contextmanager
def _allocating(what: str) -> Iterator[None]:
    try:
        yield
    except runtime.CUDARuntimeError as error:
        if error.status == _OUT_OF_MEMORY:
            raise NoMemory(f"there is no room for {what}") from error
        raise
