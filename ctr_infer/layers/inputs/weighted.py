"""Lists whose members have weights, such as a user's interests."""

import torch
from torch import Tensor

from ctr_infer.columns.weighted import HEAVIEST
from ctr_infer.layers.batch import Columns
from ctr_infer.layers.inputs.ids import CategoryEmbedding
from ctr_infer.layers.table import or_unknown
from ctr_infer.schema import PADDING, UNKNOWN


def indices_of(pairs: Tensor, size: int) -> Tensor:
    """`[..., L, 2]` gives int64 `[..., L]`, within a table of this size."""
    indices = pairs[..., 0]
    return or_unknown(indices.where(indices.abs() < size, UNKNOWN).long(), size - 1)


class WeightedEmbedding(CategoryEmbedding):
    """The weighted mean of a list's members, which grows slowly with the sum of their weights.

    So `a:0.1` differs from `a:0.9`, but a count of a million does not drown the other fields.
    """

    def forward(self, values: Columns) -> Tensor:
        means, offset = [], 0
        for column in self.columns:
            pairs = values[column.name]  # [..., L, 2]
            indices, weights = indices_of(pairs, column.size), pairs[..., 1]
            axis, is_member = indices.dim() - 1, (indices != PADDING) & (weights.abs() <= HEAVIEST)
            weights = weights.where(is_member, 0).unsqueeze(-1)
            total = weights.abs().sum(axis)
            mean = (self.lookup(indices + offset) * weights).sum(axis) / total.where(total > 0, 1)
            means.append(mean * ((total / column.scale).clamp(max=1e9) + 1).log2())
            offset += column.size
        return torch.stack(means, axis)
