"""What is known about each item."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ctr_infer.encoding.values import FILLER
from ctr_infer.encoding.vocabulary import Vocabulary
from ctr_infer.schema import FIRST_ID, PADDING, UNKNOWN, Kind, Role, Schema


@dataclass(frozen=True)
class Catalogue:
    """Every item column, encoded, with a row per item.

    Rows begin as the item vocabulary does: PADDING, UNKNOWN, the training items. Then come items
    that training never saw, whose index is UNKNOWN but whose attributes are still of use.
    """

    rows: Vocabulary
    columns: Mapping[str, np.ndarray]

    @classmethod
    def blank(cls, schema: Schema, vocabulary: Vocabulary) -> Self:
        """The training items, with every attribute missing."""
        size = len(vocabulary)
        columns = {}
        for column in schema.with_role(Role.ITEM):
            if column.kind == Kind.CATEGORY:
                columns[column.name] = np.arange(size).clip(PADDING, UNKNOWN)
            elif column.kind == Kind.NUMBER:
                columns[column.name] = np.full(size, np.nan, np.float32)
            else:
                shape = (size, 1) if column.kind == Kind.LIST else (size,)
                columns[column.name] = np.full(shape, FILLER[column.kind])
        if schema.item:
            columns[schema.item] = np.arange(size)
        return cls(vocabulary, columns)

    def extended(self, ids: Sequence[str]) -> Self:
        """A copy that also has a row, like UNKNOWN's, for each new one of these ids, in order."""
        known = self.rows.lookup(ids) >= FIRST_ID
        new = dict.fromkeys(text for text, found in zip(ids, known, strict=True) if not found)
        copied = np.append(np.arange(len(self.rows)), np.full(len(new), UNKNOWN))
        rows = Vocabulary([*self.rows.ids, *new]) if new else self.rows
        return type(self)(rows, {name: array[copied] for name, array in self.columns.items()})
