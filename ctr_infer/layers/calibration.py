"""The last step of a table model: a scale and a shift that make its logits true probabilities."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


class Calibration(nn.Module):
    """A model that has learnt pairs of ids is too sure of them, and its training rows cannot tell.

    So each label's `scale` and `shift` are fitted on validation rows, and apply outside training.
    In a funnel, no later label may become likelier than the first.
    """

    scale: Tensor
    shift: Tensor

    def __init__(self, labels: int, *, is_funnel: bool = False) -> None:
        super().__init__()
        self.is_funnel = is_funnel
        self.register_buffer("scale", torch.ones(labels))
        self.register_buffer("shift", torch.zeros(labels))

    def reset(self) -> None:
        """Logits then pass unscaled and unshifted."""
        self.scale.fill_(1)
        self.shift.zero_()

    def forward(self, logits: Mapping[str, Tensor]) -> dict[str, Tensor]:
        if self.training:
            return dict(logits)
        lines = [x * self.scale[i] + self.shift[i] for i, x in enumerate(logits.values())]
        if self.is_funnel:
            lines[1:] = [each.minimum(lines[0]) for each in lines[1:]]
        return dict(zip(logits, lines, strict=True))
