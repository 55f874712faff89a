"""Lists whose members have weights, such as a user's interests."""

from torch import Tensor

from ctr_infer.columns.weighted import HEAVIEST
from ctr_infer.layers.inputs.ids import ListEmbedding
from ctr_infer.layers.table import or_unknown
from ctr_infer.schema import PADDING, UNKNOWN, Column


def indices_of(pairs: Tensor, size: int) -> Tensor:
    """`[..., L, 2]` gives int64 `[..., L]`, within a table of this size."""
    indices = pairs[..., 0]
    return or_unknown(indices.where(indices.abs() < size, UNKNOWN).long(), size - 1)


class WeightedEmbedding(ListEmbedding):
    """The weighted mean of a list's members, which grows slowly with the sum of their weights.

    So `a:0.1` differs from `a:0.9`, but a count of a million does not drown the other fields.
    """

    def _mean(self, members: Tensor, column: Column, offset: int) -> Tensor:
        indices, weights = indices_of(members, column.size), members[..., 1]
        axis, is_member = indices.dim() - 1, (indices != PADDING) & (weights.abs() <= HEAVIEST)
        weights = weights.where(is_member, 0).unsqueeze(-1)
        total = weights.abs().sum(axis)
        mean = (self.lookup(indices + offset) * weights).sum(axis) / total.where(total > 0, 1)
        return mean * ((total / column.scale).clamp(max=1e9) + 1).log2()
