"""Dense layers over several parts, of which some are the same for every candidate."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from torch import Tensor, nn
from torch.nn import functional

from ctr_infer.layers.dropout import Dropout
from ctr_infer.layers.inputs.groups import total


class SplitLinear(nn.Linear):
    """A dense layer on parts `[U, 1 or N, ...]` as if side by side, with no part repeated."""

    def __init__(self, widths: Sequence[int], outputs: int, bias: bool = True) -> None:
        super().__init__(sum(widths), outputs, bias)
        self.spans = list(pairwise([0, *accumulate(widths)]))

    def forward(self, parts: Sequence[Tensor]) -> Tensor:  # type: ignore[override]
        return total(
            functional.linear(part.flatten(2), self.weight[:, a:b], None if a else self.bias)
            for part, (a, b) in zip(parts, self.spans, strict=True)
        )


class MLP(nn.Module):
    """ReLU layers from parts `[U, 1 or N, ...]`, with `widths` values each, to `[U, N]`."""

    def __init__(self, widths: Sequence[int], hidden: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(SplitLinear(widths, hidden[0]))
        for inputs, outputs in pairwise(hidden):
            self.layers.extend([nn.ReLU(), Dropout(dropout), nn.Linear(inputs, outputs)])
        self.layers.extend([nn.ReLU(), Dropout(dropout), nn.Linear(hidden[-1], 1, bias=False)])

    def forward(self, parts: Sequence[Tensor]) -> Tensor:
        return self.layers(parts).squeeze(2)
