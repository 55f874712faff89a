"""Further histories, such as purchases beside clicks: lists of items, oldest first."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Columns
from ctr_infer.layers.inputs.ids import CategoryEmbedding
from ctr_infer.layers.table import or_unknown
from ctr_infer.schema import PADDING, Column

Lookup = Callable[[Tensor], Tensor]
"""From item indices `[...]` to their vectors `[..., width]`."""


class HistoryEmbedding(nn.Module):
    """The mean of each history's items, which `items` looks up in the candidates' own table.

    A model that has no such table to share gets one for its histories.
    """

    def __init__(self, columns: Sequence[Column], width: int, items: Lookup | None) -> None:
        super().__init__()
        self.columns, self._items = columns, items
        self.own = None if items else CategoryEmbedding(columns[:1], width)

    def events(self, values: Columns, column: Column) -> tuple[Tensor, Tensor]:
        """`[..., L, width]`, and `[..., L, 1]` that is 1 for an event and 0 for padding."""
        ids, lookup = values[column.name], self.own.lookup if self.own else self._items
        assert lookup is not None
        vectors = lookup(or_unknown(ids, column.size - 1))
        return vectors, (ids != PADDING).unsqueeze(-1).to(vectors.dtype)

    def forward(self, values: Columns) -> Tensor:
        means = []
        for column in self.columns:
            vectors, mask = self.events(values, column)
            axis = mask.dim() - 2
            means.append((vectors * mask).sum(axis) / mask.sum(axis).clamp(min=1))
        return torch.stack(means, axis)
