"""Categories and lists of them. The columns of one layer share a table, one after another."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Columns, stacked
from ctr_infer.layers.table import Table, or_unknown, random_vectors
from ctr_infer.schema import PADDING, Column


class CategoryRows(nn.Module):
    """Columns `[...]` as rows `[..., C]` of the shared table, so that one lookup serves all."""

    last: Tensor
    offset: Tensor

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        sizes = torch.tensor([column.size for column in columns])
        self.columns, self.count = columns, int(sizes.sum())
        self.register_buffer("last", sizes - 1, persistent=False)
        self.register_buffer("offset", sizes.cumsum(0) - sizes, persistent=False)

    def forward(self, values: Columns) -> Tensor:
        return or_unknown(stacked(values, self.columns), self.last) + self.offset


class CategoryEmbedding(Table):
    """A row for each id. Any index outside its column's rows means "unknown"."""

    def __init__(self, columns: Sequence[Column], width: int) -> None:
        super().__init__(random_vectors(sum(each.size for each in columns), width), columns)
        self.rows = CategoryRows(columns)

    def forward(self, values: Columns) -> Tensor:
        return self.lookup(self.rows(values))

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
