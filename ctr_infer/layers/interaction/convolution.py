"""Convolutions that run across the fields of a row, `[U, N, F, D]`."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

TIE = 1e-3


def k_max_pool(x: Tensor, k: int) -> Tensor:
    """The `k` largest values along the last axis, in the order in which they came.

    Which of two equal values is kept decides where all the values between them land, so a last
    bit of rounding, which differs among runtimes, would move the score. Values within TIE of each
    other at the cut therefore share their place, which makes the result continuous.
    """
    axis = x.dim() - 1
    if k >= x.shape[axis]:
        return x
    values = x.detach()
    cut = values.topk(k + 1, axis).values[..., k - 1 :].sum(axis, keepdim=True) / 2
    kept = ((values - cut) / TIE + 0.5).clamp(0, 1)  # 0 or 1, but for ties
    start = kept.cumsum(axis) - kept
    place = start.floor()
    here = torch.minimum(kept, place + 1 - start)  # the rest of it falls in the next place
    slot = place.long().clamp(0, k)
    pooled = x.new_zeros(*x.shape[:axis], k + 2).scatter_add(axis, slot, x * here)
    return pooled.scatter_add(axis, slot + 1, x * (kept - here))[..., :k]


class FlexiblePooledConvolutions(nn.Module):
    """CCPM's layers: a wide convolution of each of `D` apart, k-max pooling and tanh.

    Of `n` fields, layer `i` of `l` keeps `(1 - (i / l)^(l - i)) n` values, and the last keeps 3.
    Returns `[U, N, outputs]`.
    """

    def __init__(self, fields: int, width: int, maps: Sequence[int], kernel: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Conv1d(width * before, width * after, kernel, padding=kernel - 1, groups=width)
            for before, after in pairwise([1, *maps])
        )
        depth, length = len(maps), fields
        self.keep = []
        for i in range(1, depth + 1):
            k = int((1 - (i / depth) ** (depth - i)) * fields) if i < depth else 3
            length = min(max(k, 3), length + kernel - 1)
            self.keep.append(length)
        self.outputs = width * maps[-1] * length

    def forward(self, fields: Tensor) -> Tensor:
        # One added row, because onnxruntime 1.24 aborts the process on a TopK of none.
        x = functional.pad(fields.flatten(0, 1), (0, 0, 0, 0, 0, 1)).transpose(1, 2)
        for layer, k in zip(self.layers, self.keep, strict=True):
            x = k_max_pool(layer(x), k).tanh()
        return x[:-1].flatten(1).unflatten(0, fields.shape[:2])


class FeatureGeneration(nn.Module):
    """FGCNN's layers: convolution, max pooling over two fields, and a dense recombination.

    Each layer recombines its maps into `new_maps` fields for every pooled position. Returns them
    all, `[U, N, count, D]`.
    """

    def __init__(
        self, fields: int, width: int, maps: Sequence[int], new_maps: int, kernel: int
    ) -> None:
        super().__init__()
        self.convolutions, self.recombinations, self.count = nn.ModuleList(), nn.ModuleList(), 0
        for before, after in pairwise([1, *maps]):
            fields = math.ceil(fields / 2)
            self.convolutions.append(nn.Conv2d(before, after, (kernel, 1), padding="same"))
            self.recombinations.append(nn.Linear(after * fields * width, new_maps * fields * width))
            self.count += new_maps * fields

    def forward(self, fields: Tensor) -> Tensor:
        x, new = fields.flatten(0, 1).unsqueeze(1), []
        for convolve, recombine in zip(self.convolutions, self.recombinations, strict=True):
            x = functional.max_pool2d(convolve(x), (2, 1), ceil_mode=True).tanh()
            new.append(recombine(x.flatten(1)).tanh())
        return torch.cat(new, 1).view(*fields.shape[:2], self.count, fields.shape[3])
