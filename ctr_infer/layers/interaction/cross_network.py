"""DCN's cross layers on the flattened fields `x_0`, down to their share of the logit."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctr_infer.layers.inputs.groups import Groups, join
from ctr_infer.layers.mlp import SplitLinear


class VectorCross(nn.Module):
    """`x' = x_0 (w . x) + b + x`, and then `w_out . x`, `[U, N]`.

    Every `x` is `a x_0` plus the biases so far, for one number `a`. So only `a` is followed, and
    the fields are read once, for their products with each `w`.
    """

    def __init__(self, widths: Sequence[int], layers: int) -> None:
        super().__init__()
        self.project = SplitLinear(widths, layers + 1, bias=False)  # each `w`, then `w_out`
        self.bias = nn.Parameter(torch.zeros(layers, sum(widths)))

    def forward(self, fields: Groups) -> Tensor:
        first, *inner, out = self.project(fields).unbind(2)  # w . x_0
        *shifts, last = (self.project.weight[1:] * self.bias.cumsum(0)).sum(1)  # w . biases
        a = 1 + first
        for product, shift in zip(inner, shifts, strict=True):
            a = a + a * product + shift
        return a * out + last


class MatrixCross(nn.Module):
    """`x' = x_0 * (W x + b) + x` (Wang et al., 2021), and then `w_out . x`, `[U, N]`."""

    def __init__(self, widths: Sequence[int], layers: int) -> None:
        super().__init__()
        width = sum(widths)
        self.first = SplitLinear(widths, width)
        self.rest = nn.ModuleList(nn.Linear(width, width) for _ in range(layers - 1))
        self.out = nn.Linear(width, 1, bias=False)

    def forward(self, fields: Groups) -> Tensor:
        x_0 = join(fields).flatten(2)
        x = x_0 * self.first(fields) + x_0
        for layer in self.rest:
            x = x_0 * layer(x) + x
        return self.out(x).squeeze(2)
