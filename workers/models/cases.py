"""The models' shapes, and the samples, arithmetic and memory of one step of each."""

from dataclasses import dataclass
from typing import Literal

from fleet.records.steps import Params
from fleet.workers.refusals import NotApplicable, Skipped

Kind = Literal["training", "prefill", "decode"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ResNet:
    """He et al. 2015, with the stride in the 3x3 convolution (known as v1.5)."""

    blocks: tuple[int, ...] = (3, 4, 6, 3)
    width: int = 64
    side: int = 224
    classes: int = 1000

    def bottlenecks(self) -> list[tuple[int, int, int]]:
        """Return each block's input channels, inner channels and stride. It outputs four times the inner."""
        found, entering = [], self.width
        for stage, count in enumerate(self.blocks):
            for block in range(count):
                found.append((entering, self.width << stage, 2 if stage and not block else 1))
                entering = 4 * self.width << stage
        return found

    def layers(self) -> list[tuple[int, int, int]]:
        """Return the inputs per output, the channels and the map's side of each layer with weights."""
        found, side = [(3 * 7 * 7, self.width, self.side // 2)], self.side // 4
        for entering, inner, stride in self.bottlenecks():
            found.append((entering, inner, side))
            side //= stride
            found += [(9 * inner, inner, side), (inner, 4 * inner, side)]
            if entering != 4 * inner:
                found.append((entering, 4 * inner, side))
        return [*found, (found[-1][1], self.classes, 1)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Gpt:
    layers: int
    width: int
    heads: int
    context: int  # tokens in a sequence
    vocabulary: int = 50_304  # GPT-2's, rounded up to a multiple of 128

    @property
    def block_weights(self) -> int:
        return 12 * self.layers * self.width**2

    @property
    def head_weights(self) -> int:
        return self.vocabulary * self.width

    @property
    def cached_values(self) -> int:
        """The number of cached keys and values of one sequence."""
        return 2 * self.layers * self.context * self.width


# The depths and widths of GPT-3 XL and GPT-3 6.7B, with heads of 128.
GPT_1_3B = Gpt(layers=24, width=2048, heads=16, context=2048)
GPT_6_7B = Gpt(layers=32, width=4096, heads=32, context=512)

# `replay` has the blocks of GPT_1_3B, but so few that it fits into 16 GB beside copies of all its tensors.
REPLAYED = Gpt(layers=4, width=2048, heads=16, context=1024, vocabulary=8192)

# By workload: the shape, what is done with it, and the default batch.
MODELS: dict[str, tuple[ResNet | Gpt, Kind, int]] = {
    "resnet50": (ResNet(), "training", 256),
    "gpt": (GPT_1_3B, "training", 8),
    "prefill": (GPT_6_7B, "prefill", 8),
    "decode": (GPT_6_7B, "decode", 8),
}


@dataclass(frozen=True, slots=True)
class ModelCase:
    shape: ResNet | Gpt
    kind: Kind
    batch: int
    dtype: str

    @classmethod
    def of(cls, workload: str, params: Params) -> "ModelCase":
        shape, kind, batch = MODELS[workload]
        return cls(shape, kind, int(params.get("batch", batch)), str(params["dtype"]))

    @property
    def samples(self) -> int:
        """The images or tokens of one step."""
        if isinstance(self.shape, ResNet) or self.kind == "decode":
            return self.batch
        return self.batch * self.shape.context

    @property
    def cost(self) -> float:
        """The cost of one sample: GB of memory traffic for decode, and TFLOP for the others.

        Only matrix products count. Of causal attention, only the half that is not masked counts.
        """
        shape = self.shape
        if isinstance(shape, ResNet):
            stem, *rest = (inputs * channels * side**2 for inputs, channels, side in shape.layers())
            return 2 * (2 * stem + 3 * sum(rest)) / 1e12  # the images need no gradient
        if self.kind == "decode":
            return self.least_bytes / self.batch / 1e9  # all of it is read once in a step
        blocks = shape.block_weights + shape.cached_values / 2
        if self.kind == "prefill":
            return 2 * (blocks + shape.head_weights / shape.context) / 1e12
        return 6 * (blocks + shape.head_weights) / 1e12

    @property
    def least_bytes(self) -> int:
        """The least memory that the model needs. PyTorch uses somewhat more."""
        shape = self.shape
        if isinstance(shape, ResNet):  # each layer's output, before and after it is normalised
            return self.batch * sum(4 * channels * side**2 for _, channels, side in shape.layers())
        if self.kind == "training":  # FP32 weights, two moments and a BF16 copy; what the backward pass reads
            kept = 2 * 16 * shape.layers * shape.width + 8 * shape.vocabulary
            return 14 * (shape.block_weights + shape.head_weights) + self.samples * kept
        weight_bytes = (1 if self.dtype == "fp8" else 2) * shape.block_weights + 2 * shape.head_weights
        return weight_bytes + 2 * self.batch * shape.cached_values

    def require_room(self, spare_bytes: int, most_bytes: int) -> None:
        """Refuse a model that cannot fit. `most_bytes` is the room that an empty GPU of this size has."""
        if self.least_bytes > spare_bytes:
            why = f"needs {self.least_bytes / 1e9:,.1f} GB or more"
            raise self.too_large(why, even_if_empty=self.least_bytes > most_bytes)

    def too_large(self, why: str, *, even_if_empty: bool) -> NotApplicable | Skipped:
        """Return the refusal. Only memory that something else holds leaves a gap in the results."""
        detail = f"at batch {self.batch} it {why}" + (". Give a smaller `batch`" if self.batch > 1 else "")
        if even_if_empty:
            return NotApplicable(f"the model does not fit into a GPU of this size: {detail}")
        return Skipped(f"the model does not fit into the GPU's free memory: {detail}")
