"""The dense layers from one side's fields to its vector."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ctr_infer.layers.dropout import Dropout
from ctr_infer.layers.inputs.groups import total


def sum_of_fields(fields: Tensor, width: int) -> Tensor:
    """`[..., F * width]` to `[..., width]`.

    Added to a layer's output, it starts a user off near their own items, which a dense layer on
    its own takes many epochs to learn.
    """
    return total(fields.split(width, fields.dim() - 1))


class Tower(nn.Module):
    """From fields `[..., widths[0]]`, and `extras` more values, to `[..., widths[-1]]`."""

    def __init__(
        self,
        widths: Sequence[int],
        activation: Callable[[], nn.Module],
        dropout: float,
        *,
        residual: bool,
        extras: int = 0,
    ) -> None:
        super().__init__()
        self.width, self.residual = widths[-1], residual
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise([widths[0] + extras, *widths[1:-1]]):
            self.layers.extend([nn.Linear(inputs, outputs), activation(), Dropout(dropout)])
        self.layers.append(nn.Linear(widths[-2], widths[-1]))

    def forward(self, fields: Tensor, *extras: Tensor) -> Tensor:
        vectors = self.layers(torch.cat([fields, *extras], fields.dim() - 1))
        return vectors + sum_of_fields(fields, self.width) if self.residual else vectors
