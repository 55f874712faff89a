"""Three ways to weigh the fields of one row, `[U, N, F, D]`, by each other."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ctr_infer.errors import InputError
from ctr_infer.layers.mlp import fused_layer


class AttentionPooling(nn.Module):
    """AFM's mean of vectors under `softmax(h . relu(W x + b))`, `[U, N, D]`."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.score = nn.Sequential(
            nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, 1, bias=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        """Each vector meets its matrix as a row, for which onnxruntime has a short path."""
        dense, _, output = self.score
        assert isinstance(dense, nn.Linear)
        assert isinstance(output, nn.Linear)
        units = fused_layer([(x.flatten(1, 2), dense.weight)], dense.bias, "relu", [])
        # Repeated here, since onnxruntime 1.24 cannot broadcast it over no candidates.
        scores = output.weight.expand(*x.shape[:2], 1, -1) @ units.unflatten(1, x.shape[1:3]).mT
        return (scores.softmax(3) @ x).squeeze(2)


class SelfAttention(nn.Module):
    """AutoInt's interacting layer: unscaled multi-head attention, a residual and a ReLU."""

    def __init__(self, inputs: int, outputs: int, heads: int) -> None:
        super().__init__()
        if outputs % heads:
            raise InputError(f"{heads} heads cannot share a width of {outputs}. Change either.")
        self.heads = heads
        self.query, self.key, self.value, self.residual = (
            nn.Linear(inputs, outputs, bias=False) for _ in range(4)
        )

    def forward(self, x: Tensor) -> Tensor:
        """A head at a time, which spares every transposition."""
        attended = []
        weights = (each.weight.chunk(self.heads) for each in (self.query, self.key, self.value))
        for own in zip(*weights, strict=True):
            q, k, v = (functional.linear(x, weight) for weight in own)
            attended.append((q @ k.transpose(2, 3)).softmax(3) @ v)
        return (torch.cat(attended, 3) + self.residual(x)).relu()


class SqueezeExcitation(nn.Module):
    """FiBiNET's SENET: each field is scaled by a small net on all the fields' means."""

    def __init__(self, fields: int, reduction: int) -> None:
        super().__init__()
        hidden = max(1, fields // reduction)
        self.excite = nn.Sequential(
            nn.Linear(fields, hidden, bias=False),
            nn.ReLU(),
            nn.Linear(hidden, fields, bias=False),
            nn.ReLU(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.excite(x.mean(3)).unsqueeze(3)
