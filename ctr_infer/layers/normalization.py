"""Batch normalisation over the last axis, and the Dice activation that is built on it."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class BatchNorm(nn.Module):
    """Standardises each unit. It has no scale or shift of its own: the next layer supplies them."""

    mean: Tensor
    variance: Tensor
    EPSILON = 1e-5

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def running(self) -> tuple[Tensor, Tensor]:
        """The scale and shift that stand for this layer outside training."""
        scale = (self.variance + self.EPSILON).rsqrt()
        return scale, -self.mean * scale

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.numel() > x.shape[-1]:  # one row has no spread to learn from
            rows = x.flatten(0, -2)
            return functional.batch_norm(
                rows, self.mean, self.variance, training=True, eps=self.EPSILON
            ).view_as(x)
        scale, shift = self.running()
        return x * scale + shift


class Dice(nn.Module):
    """`p x + (1 - p) alpha x`, where `p = sigmoid(batchnorm(x))` (Zhou et al., 2018)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = BatchNorm(width)
        self.alpha = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        # With an integer 1, torch 2.11 fails to export this.
        return x * torch.addcmul(self.alpha, self.norm(x).sigmoid(), 1.0 - self.alpha)
