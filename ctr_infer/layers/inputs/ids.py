"""Categories and lists of them. The columns of one layer share a table, one after another."""

import math
from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Columns, end_to_end
from ctr_infer.layers.table import Table, or_unknown, random_vectors
from ctr_infer.ops.lookup import lookup, pool_by_age, table_rows
from ctr_infer.schema import PADDING, Column

FEW_IDS = 256  # such as genres, whose whole table is quicker to multiply by than to look up in


class CategoryRows(nn.Module):
    """Columns `[...]` as rows `[..., C]` of the shared table, so that one lookup serves all."""

    sizes: Tensor

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        sizes = torch.tensor([column.size for column in columns])
        self.columns, self.count = columns, int(sizes.sum())
        self.register_buffer("sizes", sizes, persistent=False)

    def forward(self, values: Columns) -> Tensor:
        ids, shape = end_to_end(values, self.columns)
        return table_rows(ids.view(shape[-1], math.prod(shape[:-1])), self.sizes).T.reshape(shape)


class CategoryEmbedding(Table):
    """A row for each id. Any index outside its column's rows means "unknown"."""

    def __init__(self, columns: Sequence[Column], width: int) -> None:
        super().__init__(random_vectors(sum(each.size for each in columns), width), columns)
        self.rows = CategoryRows(columns)

    def forward(self, values: Columns) -> Tensor:
        if not torch.onnx.is_in_onnx_export():
            return self.lookup(self.rows(values))
        ids, shape = end_to_end(values, self.columns)
        return lookup(ids, [self.rows.sizes, self.table]).view(*shape, self.table.shape[1])

    def pooled(self, history: Columns, lengths: Tensor, factors: Tensor) -> Tensor:
        """`pool_by_age` of these columns, outside training."""
        ids, _ = end_to_end(history, self.columns)
        return pool_by_age(ids, lengths, [self.rows.sizes, self.table, factors])

    def _gather(self, rows: Tensor) -> Tensor:
        if self.table.shape[1] == 1 and rows.is_cpu:  # onnxruntime copies these far faster this way
            return self.table.flatten().gather(0, rows.flatten()).view(*rows.shape, 1)
        return super()._gather(rows)


class ListEmbedding(CategoryEmbedding):
    """The mean over a list's members, or zero for an empty list."""

    def forward(self, values: Columns) -> Tensor:
        offsets = accumulate((column.size for column in self.columns), initial=0)
        means = [
            self._mean(values[c.name], c, at) for c, at in zip(self.columns, offsets, strict=False)
        ]
        return torch.stack(means, means[0].dim() - 1)

    def _mean(self, members: Tensor, column: Column, offset: int) -> Tensor:
        """`members` are `[..., L]`, and the column's rows start at `offset`."""
        axis, size = members.dim() - 1, column.size
        rows, is_member = or_unknown(members, size - 1), members != PADDING
        if self.training and self.reads is None and size <= FEW_IDS:  # no vector for each member
            mask = is_member.to(self.table.dtype)
            counts = mask.new_zeros(*members.shape[:-1], size).scatter_add_(axis, rows, mask)
            shares = counts / mask.sum(axis, keepdim=True).clamp(min=1)
            return shares @ self.table[offset : offset + size]
        return mean_of_members(self.lookup(rows + offset), is_member)


def mean_of_members(vectors: Tensor, is_member: Tensor) -> Tensor:
    """`[..., L, D]` and `[..., L]` give `[..., D]`."""
    axis, mask = is_member.dim() - 1, is_member.unsqueeze(-1).to(vectors.dtype)
    return (vectors * mask).sum(axis) / mask.sum(axis).clamp(min=1)
