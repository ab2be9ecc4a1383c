"""Runs PyTorch in the device's CUDA stream: captures a graph, times it, and frees the memory."""

import gc
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import psutil
import torch

from fleet.workers.refusals import Skipped

TORCH_DEVICE = "cuda"

# Before a capture, the optimiser must have created its state and the libraries their plans.
_WARM_UP_STEPS = 2


def versions() -> str:
    return f"torch {torch.__version__} cudnn {torch.backends.cudnn.version()}"


def libraries() -> list[tuple[str, int]]:
    """Return the names and sizes of the driver and the libraries that this process has loaded for PyTorch."""
    loaded = {Path(mapped.path) for mapped in psutil.Process().memory_maps()}
    own = (path for path in loaded if path.name.startswith(("libcuda.", "libcublas", "libtorch_cuda.")))
    return sorted((path.name, path.stat().st_size) for path in own if path.exists())


class TorchStream:
    """Limits PyTorch to `room_bytes`. With unified memory, it could otherwise take all of the host's."""

    def __init__(self, address: int, room_bytes: int, total_bytes: int) -> None:
        if not torch.cuda.is_available():
            raise Skipped(
                f"PyTorch {torch.__version__} cannot use this GPU. Install a build for the driver's CUDA"
            )
        torch.cuda.set_per_process_memory_fraction(room_bytes / total_bytes)
        self._stream = torch.cuda.ExternalStream(address)
        self._graph = torch.cuda.CUDAGraph()

    def current(self) -> AbstractContextManager[None]:
        """Make this stream the current one. `record`, `replay` and all work with tensors need that."""
        context: AbstractContextManager[None] = torch.cuda.stream(self._stream)
        return context

    def record(self, step: Callable[[], object]) -> None:
        """Capture the step as one graph. With single launches, the rate would depend on the host's CPU."""
        for _ in range(_WARM_UP_STEPS):
            step()
        with torch.cuda.graph(self._graph, stream=self._stream):
            step()

    def replay(self) -> Callable[[], float | None]:
        """Queue the step. Return a function that gives its seconds, or None until it has finished."""
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        self._graph.replay()
        end.record()
        return lambda: start.elapsed_time(end) / 1e3 if end.query() else None

    def release(self) -> None:
        """Return all memory that no tensor holds to the driver."""
        self._stream.synchronize()
        del self._graph
        gc.collect()  # modules and optimisers are in reference cycles
        torch._C._cuda_clearCublasWorkspaces()  # each workspace can pin a large block of memory
        torch.cuda.empty_cache()
