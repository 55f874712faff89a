"""The dense layers from one side's fields to its vector."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ctr_infer.layers.dropout import Dropout


class Tower(nn.Sequential):
    """From parts `[..., *]`, side by side, through `widths[1:]`. The last layer is linear."""

    def __init__(
        self, widths: Sequence[int], activation: Callable[[], nn.Module], dropout: float
    ) -> None:
        super().__init__()
        for inputs, outputs in pairwise(widths[:-1]):
            self.extend([nn.Linear(inputs, outputs), activation(), Dropout(dropout)])
        self.append(nn.Linear(widths[-2], widths[-1]))

    def forward(self, parts: Sequence[Tensor]) -> Tensor:  # type: ignore[override]
        return super().forward(torch.cat(list(parts), parts[0].dim() - 1))
