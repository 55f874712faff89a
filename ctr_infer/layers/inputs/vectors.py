"""Vectors that come with the data, such as the embedding of an item's text or picture."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Columns
from ctr_infer.layers.table import random_vectors
from ctr_infer.schema import Column

FARTHEST = 8  # standard deviations from the mean


class VectorEmbedding(nn.Module):
    def __init__(self, columns: Sequence[Column], width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(_Projection(each, width) for each in columns)

    def forward(self, values: Columns) -> Tensor:
        fields = [project(values) for project in self.projections]
        return torch.stack(fields, fields[0].dim() - 1)


class _Projection(nn.Module):
    """A linear map of the standardised vector. A missing one has a learnt field of its own."""

    means: Tensor
    gains: Tensor

    def __init__(self, column: Column, width: int) -> None:
        super().__init__()
        self.name, self.length = column.name, column.length
        self.weight, self.missing = random_vectors(self.length, width), random_vectors(1, width)
        means, spreads = column.means or [0.0], column.spreads or [1.0]
        self.register_buffer("means", torch.tensor(means), persistent=False)
        self.register_buffer("gains", 1 / torch.tensor(spreads), persistent=False)

    def forward(self, values: Columns) -> Tensor:
        vectors = values[self.name]  # [..., length]
        known = vectors.abs() < torch.inf
        standard = ((vectors - self.means) * self.gains).where(known, 0).clamp(-FARTHEST, FARTHEST)
        gaps = (~known).to(standard.dtype).sum(vectors.dim() - 1, keepdim=True) / self.length
        # So scaled, a vector is about as long as a one-hot id, and learns about as fast.
        return standard @ (self.weight / self.length**0.5) + gaps * self.missing
