"""Dense layers over several parts, of which some are the same for every candidate."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ctr_infer.layers.dropout import Dropout
from ctr_infer.layers.inputs.groups import total
from ctr_infer.layers.normalization import BatchNorm, Dice
from ctr_infer.ops.activation import Activation
from ctr_infer.ops.dense import dense

Term = tuple[Tensor, Tensor]  # a part, and its columns of a dense layer's weight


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
        return affine(*self.terms(parts))

    def terms(self, parts: Sequence[Tensor]) -> tuple[list[Term], Tensor]:
        """Each part with its weight, and the bias."""
        flat = [part.flatten(2) if part.dim() > 3 else part for part in parts]
        weights = [self.weight[:, start:stop] for start, stop in self.spans]
        bias: Tensor = self.bias
        for i, norm in enumerate(self.norms):
            if self.training:
                flat[i] = norm(flat[i])
            else:
                scale, shift = norm.running()  # type: ignore[operator]
                weights[i], bias = weights[i] * scale, functional.linear(shift, weights[i], bias)
        return list(zip(flat, weights, strict=True)), bias


def affine(terms: Sequence[Term], bias: Tensor) -> Tensor:
    return total(functional.linear(*term, None if i else bias) for i, term in enumerate(terms))


def fused_layer(
    terms: Sequence[Term], bias: Tensor, activation: Activation, vectors: Sequence[Tensor]
) -> Tensor:
    """`activation(affine(terms, bias))` as one node, with the user's share in its offset."""
    if terms[0][0].dim() == 2:
        with_axis = [(part.unsqueeze(1), weight) for part, weight in terms]
        return fused_layer(with_axis, bias, activation, vectors).squeeze(1)
    # The number of candidates is symbolic, and so no `int`.
    shared = [term for term in terms if isinstance(n := term[0].shape[1], int) and n == 1]
    own = [term for term in terms if not any(term is each for each in shared)] or [shared.pop()]
    x, weight = (torch.cat(each, each[0].dim() - 1) for each in zip(*own, strict=True))
    offset = affine(shared, bias) if shared else bias.view(1, 1, -1)
    return dense(x, offset, [weight, *vectors], activation)


def _as_operator(activation: nn.Module, width: int) -> tuple[Activation, list[Tensor]]:
    if isinstance(activation, Dice):
        return "dice", [activation.alpha, *activation.norm.running()]
    if isinstance(activation, nn.LeakyReLU):
        return "prelu", [torch.full((width,), activation.negative_slope)]
    if isinstance(activation, PReLU):
        return "prelu", [activation.weight]
    return "sigmoid" if isinstance(activation, nn.Sigmoid) else "relu", []


class MLP(nn.Module):
    """From parts with `parts` values each, through `widths`, to `[U, N, widths[-1]]`.

    `normalized` is the first layer's, and `bias` the last's. In a graph, each hidden layer is one
    node.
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
            linear = nn.Linear(inputs, outputs, bias or number < len(widths))
            self.layers.extend([ACTIVATIONS[activation](inputs), Dropout(dropout), linear])

    def forward(self, parts: Sequence[Tensor]) -> Tensor:
        if not torch.onnx.is_in_onnx_export():
            return self.layers(parts)
        first, *rest = self.layers
        assert isinstance(first, SplitLinear)
        terms, bias = first.terms(parts)
        for activation, linear in zip(rest[::3], rest[2::3], strict=True):
            assert isinstance(linear, nn.Linear)
            units = fused_layer(terms, bias, *_as_operator(activation, len(bias)))
            terms, bias = [(units, linear.weight)], linear.bias
        return affine(terms, bias)


class Head(MLP):
    """An MLP whose last width is 1, and which so gives logits `[U, N]`."""

    def forward(self, parts: Sequence[Tensor]) -> Tensor:
        return super().forward(parts).squeeze(2)
