"""Finds the best items of the whole catalogue for one user, from raw ids."""

from collections.abc import Collection
from numbers import Integral
from pathlib import Path

import numpy as np

from ctr_infer.errors import InputError
from ctr_infer.runtime.index import ITEM_ROWS, open_index
from ctr_infer.runtime.request import Values
from ctr_infer.runtime.served import Served
from ctr_infer.schema import FIRST_ID, Group, Task


class Retriever(Served):
    """A retrieval bundle, ready to serve. It is opened as a `Ranker` is."""

    task = Task.RETRIEVAL

    def __init__(
        self,
        bundle: str | Path,
        *,
        threads: int | None = 1,
        fused: bool = True,
        device: str = "cpu",
    ) -> None:
        super().__init__(bundle, threads=threads, fused=fused, device=device)
        self._index = open_index(self.bundle.folder, self.bundle.manifest["index"])
        self._rows = np.load(self.bundle.folder / ITEM_ROWS)
        self.inputs = self.bundle.inputs

    def top(
        self,
        *,
        history: Values | None = None,
        user: Values | None = None,
        context: Values | None = None,
        k: int = 10,
        keep_seen: bool = False,
    ) -> tuple[list[str], np.ndarray]:
        """The ids of the `k` best items, and their float32 scores, best first.

        The arguments are `Ranker.score`'s. Items of the history, however long it is, are left out
        unless `keep_seen`. Fewer than `k` come back only if the catalogue has no more.
        """
        check_count("k", k)
        encoding, schema = self.bundle.encoding, self.bundle.schema
        past = self._requests.by_column(Group.HISTORY, history)
        items = past.get(schema.item, ())
        if schema.past_times and isinstance(items, Collection) and schema.item in past:
            past.setdefault(schema.past_times.column.name, [None] * len(items))
        inputs = self._requests.encode(user, None if history is None else past, {}, context)
        (vector,) = self.score_encoded(inputs)

        seen = np.unique(encoding.item_rows(() if keep_seen else items))
        positions, scores = self._index.search(vector, min(k + len(seen), len(self._rows)))
        rows = self._rows[positions]
        kept = np.flatnonzero(~np.isin(rows, seen, assume_unique=True, kind="sort"))[:k]
        return encoding.catalogue.rows.ids.take(rows[kept] - FIRST_ID), scores[kept]


def check_count(name: str, count: object) -> None:
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 1:
        raise InputError(f"{name} must be a whole number, 1 or more, not {count!r}")
