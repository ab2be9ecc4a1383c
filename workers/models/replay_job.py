"""`replay` as a job for the launch loop. One repeat is a few steps of training from the same weights."""

import hashlib
import os
from collections.abc import Callable

import torch
from torch import Tensor

from fleet.records.results import join_checksums
from fleet.workers.backend import Summary
from fleet.workers.cuda.job import Device
from fleet.workers.models import stream
from fleet.workers.models.cases import Gpt, ModelCase
from fleet.workers.models.job import TorchJob
from fleet.workers.models.replay import STEPS, Training, deterministic

# One wrong repeat differs from two others. With fewer comparisons that would pass for most of them.
_LEAST_COMPARISONS = 6

# Variables with these beginnings can choose other kernels, and so other bits.
_SETTINGS = ("CUBLAS", "CUDNN", "NVIDIA_TF32", "TORCH", "PYTORCH", "DISABLE_ADDMM", "CUDA_MPS_ACTIVE")


class Replay(TorchJob):
    """Compares each repeat with the one before, so a lasting change counts once, unlike a library's noise."""

    def __init__(
        self, device: Device, case: ModelCase, training: Callable[[Gpt, int, str], Training] = Training
    ) -> None:
        self._make_training, self.work, self._comparisons = training, STEPS * case.samples, 0
        self.training: Training | None = None
        self._latest = self._firsts = torch.zeros(())
        super().__init__(device, case)

    def _record(self) -> None:
        assert isinstance(self._case.shape, Gpt)
        with deterministic():
            self.training = self._make_training(self._case.shape, self._case.batch, stream.TORCH_DEVICE)
            self._stream.record(self.training.step)
        self._latest = self._repeat()
        self._firsts = torch.zeros_like(self._latest)  # how often each tensor was the first to differ
        self._names = [f"{name} in step {step + 1}" for step in range(STEPS) for name in self.training.names]
        first = (hashlib.sha256(str(bits).encode()).hexdigest()[:6] for bits in self._latest.tolist())
        self._checksums = dict(zip(self._names, first, strict=True))

    def enqueue(self, repeats: int) -> None:
        with self._stream.current():
            for _ in range(repeats):
                found = self._repeat()
                differs = found != self._latest
                self._firsts += differs & (differs.cumsum(0) == 1)
                self._latest = found
        self._comparisons += repeats

    def finish(self) -> Summary:
        self.enqueue(max(0, _LEAST_COMPARISONS - self._comparisons))
        with self._stream.current():
            counts = dict(zip(self._names, self._firsts.tolist(), strict=True))
        differed, first = sum(counts.values()), next((name for name, count in counts.items() if count), None)
        detail = (
            f"{differed} of {self._comparisons} repeats differed from the one before, "
            f"and the first tensor to differ was {first}"
        )
        checksum, parts = join_checksums(self._checksums)
        return Summary(
            mismatches=differed,
            mismatch_detail=detail if differed else None,
            doubt=detail if 2 * differed > self._comparisons else None,
            checksum=checksum,
            checksum_parts=parts,
            kernel=self._software(),
        )

    def _software(self) -> str:
        """Return all but the GPU's model that decides the bits. Only GPUs with the same are compared."""
        settings = sorted(item for item in os.environ.items() if item[0].startswith(_SETTINGS))
        digest = hashlib.sha256(repr((settings, stream.libraries())).encode()).hexdigest()[:8]
        return f"{stream.versions()} on {self._device.sm_count} SMs, libraries and settings {digest}"

    def _repeat(self) -> Tensor:
        assert self.training
        return self.training.repeat(self._stream.replay)

    def _forget(self) -> None:
        self.training, self._latest, self._firsts = None, torch.zeros(()), torch.zeros(())
