"""Further histories, such as purchases beside clicks: lists of items, oldest first."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Columns
from ctr_infer.layers.inputs.ids import CategoryEmbedding, mean_of_members
from ctr_infer.layers.table import Table, or_unknown, tables_of
from ctr_infer.ops.masking import masked_softmax
from ctr_infer.schema import PADDING, Column

MATCHES = 2  # fields that `matches` gives for each history


class HistoryEmbedding(nn.Module):
    """The mean of each history's items, in the table of `shared` that has the item column.

    A model that has no such table gets one for its histories.
    """

    def __init__(self, columns: Sequence[Column], width: int, shared: nn.Module | None) -> None:
        super().__init__()
        self.columns, self.size = columns, columns[0].size
        found = list(_places(tables_of(shared) if shared else (), columns[0].ids_of))
        self.own = None if found else CategoryEmbedding(columns[:1], width)
        # In a tuple, so that a table of another layer's is saved and exported only there.
        self._place: tuple[Table, int] = (self.own, 0) if self.own else found[0]

    def _lookup(self, indices: Tensor) -> Tensor:
        table, first = self._place
        return table.lookup(or_unknown(indices, self.size - 1) + first)

    def forward(self, values: Columns) -> Tensor:
        histories = [values[column.name] for column in self.columns]  # [..., L]
        means = [mean_of_members(self._lookup(ids), ids != PADDING) for ids in histories]
        return torch.stack(means, histories[0].dim() - 1)

    def matches(self, user: Columns, queries: Tensor) -> Tensor:
        """`[U, N, *]`: the candidates' vectors times each history's mean and most alike events."""
        products = []
        for column in self.columns:
            ids = user[column.name]  # [U, L]
            events, is_event = self._lookup(ids), ids != PADDING
            attention = masked_softmax(queries @ events.mT, is_event.unsqueeze(1))
            pooled = mean_of_members(events, is_event).unsqueeze(1), attention @ events
            products += [queries * each for each in pooled]
        return torch.cat(products, 2)


def _places(tables: Iterable[Table], name: str) -> Iterable[tuple[Table, int]]:
    """Each table that has the column, with the column's first row in it."""
    for table in tables:
        names = [each.name for each in table.columns]
        if name in names:
            yield table, sum(each.size for each in table.columns[: names.index(name)])
