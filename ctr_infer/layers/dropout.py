"""Dropout with a quarter of the random numbers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_LEVELS = 2**16


class Dropout(nn.Module):
    """`torch.nn.Dropout`, deciding four values by each 64-bit draw.

    On a CPU, drawing a number for every value costs more than the recurrent layers do. `share` is
    one number, or one for each place of the last axis.
    """

    least: Tensor
    gain: Tensor

    def __init__(self, share: float | Sequence[float]) -> None:
        super().__init__()
        dropped = (torch.tensor(share, dtype=torch.float64) * _LEVELS).floor().float()
        self.drops = bool(dropped.any())
        self.register_buffer("least", dropped - _LEVELS // 2, persistent=False)
        self.register_buffer("gain", _LEVELS / (_LEVELS - dropped), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.drops):
            return x
        draws = x.new_empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        levels = draws.view(torch.int16)[: x.numel()].view(x.shape).float()
        return x * levels.ge_(self.least).mul_(self.gain).to(x.dtype)
