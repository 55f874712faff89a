"""Categories and lists of them. The columns of one layer share a table, one after another."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Columns
from ctr_infer.layers.table import Table, or_unknown, random_vectors
from ctr_infer.ops.lookup import lookup, pool_by_age, table_rows
from ctr_infer.schema import PADDING, Column


class CategoryRows(nn.Module):
    """Columns `[...]` as rows `[..., C]` of the shared table, so that one lookup serves all."""

    sizes: Tensor

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        sizes = torch.tensor([column.size for column in columns])
        self.columns, self.count = columns, int(sizes.sum())
        self.register_buffer("sizes", sizes, persistent=False)

    def forward(self, values: Columns) -> Tensor:
        ids, shape = self.by_column(values)
        return table_rows(ids, self.sizes).T.reshape(shape)

    def by_column(self, values: Columns) -> tuple[Tensor, list[int]]:
        """The ids as `[C, *]`, and the shape of their rows."""
        ids = [values[column.name] for column in self.columns]
        return torch.cat(ids).view(len(ids), ids[0].numel()), [*ids[0].shape, len(ids)]


class CategoryEmbedding(Table):
    """A row for each id. Any index outside its column's rows means "unknown"."""

    def __init__(self, columns: Sequence[Column], width: int) -> None:
        super().__init__(random_vectors(sum(each.size for each in columns), width), columns)
        self.rows = CategoryRows(columns)

    def forward(self, values: Columns) -> Tensor:
        width = self.table.shape[1]
        if not torch.onnx.is_in_onnx_export() or width == 1:
            return self.lookup(self.rows(values))
        ids, shape = self.rows.by_column(values)
        return lookup(ids, [self.rows.sizes, self.table]).view(*shape, width)

    def pooled(self, history: Columns, lengths: Tensor, factors: Tensor) -> Tensor:
        """`pool_by_age` of these columns, outside training."""
        ids = torch.stack([history[column.name] for column in self.columns], 1)
        return pool_by_age(ids, lengths, [self.rows.sizes, self.table, factors])

    def _gather(self, rows: Tensor) -> Tensor:
        if self.table.shape[1] == 1:  # onnxruntime copies single numbers far faster this way
            return self.table.flatten().gather(0, rows.flatten()).view(*rows.shape, 1)
        return super()._gather(rows)


class ListEmbedding(CategoryEmbedding):
    """The mean over a list's members, or zero for an empty list."""

    def forward(self, values: Columns) -> Tensor:
        means, offset = [], 0
        for column in self.columns:
            members = values[column.name]  # [..., L]
            axis, mask = members.dim() - 1, (members != PADDING).unsqueeze(-1).to(self.table.dtype)
            vectors = self.lookup(or_unknown(members, column.size - 1) + offset)
            means.append((vectors * mask).sum(axis) / mask.sum(axis).clamp(min=1))
            offset += column.size
        return torch.stack(means, axis)
