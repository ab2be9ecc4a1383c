"""A few steps of training that can be repeated bit for bit, and a fingerprint of each tensor in them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from fleet.workers.models.cases import Gpt
from fleet.workers.models.gpt import LayerNorm, Projection, Transformer

STEPS = 4
_LEARNING_RATE = 1e-4


@contextmanager
def deterministic() -> Iterator[None]:
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before)


def fingerprint(tensor: Tensor) -> Tensor:
    """Return a sum of the bits, in which every row has an odd factor of its own. Any one flip changes it."""
    rows = tensor.detach().contiguous().view(torch.int64).sum(-1).flatten()
    return (rows * torch.arange(1, 2 * len(rows), 2, device=rows.device)).sum()


class Training:
    """Every GPU gets the same weights and data. `step` does not wait for the GPU, and fits a CUDA graph."""

    def __init__(self, shape: Gpt, batch: int, where: str) -> None:
        torch.manual_seed(0)
        with torch.device(where):
            self.model = Transformer(shape, torch.float32)
            self._batches = torch.randint(shape.vocabulary, (STEPS, batch, shape.context + 1))
        self._tokens = self._batches[0].clone()
        self.first_weights = [weight.detach().clone() for weight in self.model.parameters()]
        self._optimiser = torch.optim.AdamW(
            self.model.parameters(), _LEARNING_RATE, fused=True, capturable=True
        )
        self.names: list[str] = []  # of a step's tensors, in the order in which they are made
        self.fingerprints = torch.zeros(())  # of the latest step's
        self._tensors: dict[str, Tensor] = {}
        for name, module in self.model.named_modules():
            if isinstance(module, Projection | LayerNorm):
                module.register_forward_pre_hook(partial(self._before, name))
                module.register_forward_hook(partial(self._after, name))
        for name, weight in self.model.named_parameters():
            weight.register_hook(partial(self.see, f"the gradient of {name}"))

    def see(self, name: str, tensor: Tensor) -> None:
        """Keep a tensor until the backward pass is over, so that a bit that flips in storage shows too."""
        self._tensors[name] = tensor.detach()

    def step(self) -> None:
        for name, weight in self.model.named_parameters():
            self.see(name, weight)
        logits = self.model(self._tokens[:, :-1]).flatten(0, 1).float()
        losses = nn.functional.cross_entropy(logits, self._tokens[:, 1:].flatten(), reduction="none")
        self.see("the loss", losses)
        losses.mean().backward()
        found = self._take()
        self._optimiser.step()
        self._optimiser.zero_grad()
        for name, weight in self.model.named_parameters():
            self.see(f"{name} after the update", weight)
        found |= self._take()
        self.names, self.fingerprints = list(found), torch.stack(list(found.values()))

    def repeat(self, run_step: Callable[[], object]) -> Tensor:
        """Train from the first weights again. Return the fingerprints of all steps, one after the other."""
        torch._foreach_copy_([weight.detach() for weight in self.model.parameters()], self.first_weights)
        torch._foreach_zero_([part for state in self._optimiser.state.values() for part in state.values()])
        found = []
        for batch in self._batches:
            self._tokens.copy_(batch)
            run_step()
            found.append(self.fingerprints.clone())
        return torch.cat(found)

    def _take(self) -> dict[str, Tensor]:
        tensors, self._tensors = self._tensors, {}
        return {name: fingerprint(tensor) for name, tensor in tensors.items()}

    def _before(self, name: str, module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        # Most products read a norm's output, which has a name already.
        if all(inputs[0].data_ptr() != seen.data_ptr() for seen in self._tensors.values()):
            self._activation(f"the input of {name}", inputs[0])

    def _after(self, name: str, module: nn.Module, inputs: object, output: Tensor) -> None:
        self._activation(f"the output of {name}", output)

    def _activation(self, name: str, tensor: Tensor) -> None:
        self.see(name, tensor)
        tensor.register_hook(partial(self.see, f"the gradient of {name}"))
