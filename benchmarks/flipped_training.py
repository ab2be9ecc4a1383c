"""The training of `replay`, with a way to flip one bit of any tensor from inside its CUDA graph."""

import random

import torch
from torch import Tensor

from fleet.workers.models.replay import Training


class FlippedTraining(Training):
    def __init__(self, *arguments) -> None:
        super().__init__(*arguments)
        self._flips: dict[str, tuple[Tensor, int]] = {}  # by tensor: a byte's place and mask, and its bytes

    def see(self, name: str, tensor: Tensor) -> None:
        data = tensor.data.view(-1).view(torch.uint8)  # `data`, so that autograd does not notice
        if name not in self._flips:
            self._flips[name] = torch.zeros(2, dtype=torch.int64, device=data.device), len(data)
        flip, _ = self._flips[name]
        torch.use_deterministic_algorithms(False)  # which would sort the indices, though there is only one
        data.scatter_(0, flip[:1], data.gather(0, flip[:1]) ^ flip[1:].to(torch.uint8))
        torch.use_deterministic_algorithms(True)
        flip.zero_()
        super().see(name, tensor)

    def flip_once(self, name: str, rng: random.Random) -> None:
        """Flip a random bit when the tensor is next made."""
        flip, size = self._flips[name]
        flip.copy_(torch.tensor([rng.randrange(size), 1 << rng.randrange(8)]))
