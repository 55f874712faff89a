"""Dropout with a quarter of the random numbers."""

import torch
from torch import Tensor, nn

_LEVELS = 2**16


class Dropout(nn.Module):
    """`torch.nn.Dropout`, deciding four values by each 64-bit draw.

    On a CPU, drawing a number for every value costs more than the recurrent layers do.
    """

    def __init__(self, share: float) -> None:
        super().__init__()
        self.dropped_levels = int(share * _LEVELS)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.dropped_levels:
            return x
        draws = x.new_empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        levels = draws.view(torch.int16)[: x.numel()].view(x.shape).float()
        kept = levels.ge_(self.dropped_levels - _LEVELS // 2)
        return x * kept.mul_(_LEVELS / (_LEVELS - self.dropped_levels)).to(x.dtype)
