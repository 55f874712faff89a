"""What is known about each item."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ctr_infer.columns import codec_of
from ctr_infer.columns.vocabulary import Vocabulary
from ctr_infer.schema import PADDING, UNKNOWN, Kind, Role, Schema


@dataclass(frozen=True)
class Catalogue:
    """Every item column, encoded, with a row per item.

    Rows begin as the item vocabulary does: PADDING, UNKNOWN, the training items. Then come items
    that training never saw, whose index is UNKNOWN but whose attributes are still of use.
    """

    rows: Vocabulary
    columns: dict[str, np.ndarray]

    @classmethod
    def blank(cls, schema: Schema, vocabulary: Vocabulary) -> Self:
        """The training items, with every attribute missing."""
        size = len(vocabulary)
        columns = {}
        for column in schema.with_role(Role.ITEM):
            if column.kind == Kind.CATEGORY:
                columns[column.name] = np.arange(size).clip(PADDING, UNKNOWN)
            else:
                codec = codec_of(column)
                columns[column.name] = np.full((size, *codec.shape(1)), codec.filler, codec.dtype)
        if schema.item:
            columns[schema.item] = np.arange(size)
        return cls(vocabulary, columns)

    def extended(self, ids: Iterable[str]) -> Self:
        """A copy that also has a row, like UNKNOWN's, for each new one of these distinct ids."""
        rows, columns = self.rows.extended(ids), {}
        for name, array in self.columns.items():
            columns[name] = np.empty((len(rows), *array.shape[1:]), array.dtype)
            columns[name][: len(array)], columns[name][len(array) :] = array, array[UNKNOWN]
        return type(self)(rows, columns)
