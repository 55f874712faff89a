"""Dense layers over several parts, of which some are the same for every candidate."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from torch import Tensor, nn
from torch.nn import functional

from ctr_infer.layers.dropout import Dropout
from ctr_infer.layers.inputs.groups import total
from ctr_infer.layers.normalization import BatchNorm, Dice


class PReLU(nn.PReLU):
    """A slope for each unit of the last axis."""

    def forward(self, x: Tensor) -> Tensor:
        return x.relu() + self.weight * x.clamp(max=0)


ACTIVATIONS: dict[str, Callable[[int], nn.Module]] = {
    "dice": Dice,
    "prelu": PReLU,
    "relu": lambda _: nn.ReLU(),
    "leaky": lambda _: nn.LeakyReLU(),
    "sigmoid": lambda _: nn.Sigmoid(),
}


class SplitLinear(nn.Linear):
    """A dense layer on parts `[U, 1 or N, ...]` as if side by side, with no part repeated.

    Batch norm comes before the first `normalized` parts. Outside training it is folded in.
    """

    def __init__(
        self, parts: Sequence[int], outputs: int, *, bias: bool = True, normalized: int = 0
    ) -> None:
        super().__init__(sum(parts), outputs, bias)
        self.spans = list(pairwise([0, *accumulate(parts)]))
        self.norms = nn.ModuleList(BatchNorm(width) for width in parts[:normalized])
        for start, stop in self.spans[:normalized]:  # as a layer of its own would start
            nn.init.kaiming_uniform_(self.weight[:, start:stop], a=5**0.5)

    def forward(self, parts: Sequence[Tensor]) -> Tensor:  # type: ignore[override]
        flat = [part.flatten(2) if part.dim() > 3 else part for part in parts]
        weights = [self.weight[:, start:stop] for start, stop in self.spans]
        bias: Tensor = self.bias
        for i, norm in enumerate(self.norms):
            if self.training:
                flat[i] = norm(flat[i])
            else:
                scale, shift = norm.running()  # type: ignore[operator]
                weights[i], bias = weights[i] * scale, functional.linear(shift, weights[i], bias)
        biases = [bias, *[None] * len(flat[1:])]
        return total(functional.linear(*each) for each in zip(flat, weights, biases, strict=True))


class MLP(nn.Module):
    """From parts with `parts` values each, through `widths`, to `[U, N, widths[-1]]`.

    `normalized` is the first layer's, and `bias` the last's.
    """

    def __init__(
        self,
        parts: Sequence[int],
        widths: Sequence[int],
        activation: str = "relu",
        *,
        dropout: float = 0,
        normalized: int = 0,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.layers = nn.Sequential(SplitLinear(parts, widths[0], normalized=normalized))
        for number, (inputs, outputs) in enumerate(pairwise(widths), 2):
            dense = nn.Linear(inputs, outputs, bias or number < len(widths))
            self.layers.extend([ACTIVATIONS[activation](inputs), Dropout(dropout), dense])

    def forward(self, parts: Sequence[Tensor]) -> Tensor:
        return self.layers(parts)


class Head(MLP):
    """An MLP whose last width is 1, and which so gives logits `[U, N]`."""

    def forward(self, parts: Sequence[Tensor]) -> Tensor:
        return super().forward(parts).squeeze(2)
