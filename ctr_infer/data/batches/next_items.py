"""A split as retrieval sees it: positives only, each the next item of the user's history."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ctr_infer.data.arrays import chunks
from ctr_infer.data.batches.ragged import Requests
from ctr_infer.data.batches.split import HIDE_EVERY, Rows, Split
from ctr_infer.schema import UNKNOWN, Group


class NextItems(Split):
    """With a `horizon` above 1, a row's item is any of its user's next so many events.

    That, and `queries`, need requests of width 1.
    """

    def __init__(self, requests: Requests, horizon: int = 1, longest: int | None = None) -> None:
        super().__init__(requests, longest=longest)
        self._horizon = horizon

    def item_frequencies(self) -> np.ndarray:
        """How often an epoch has each row of the catalogue as a target."""
        store = self.samples.store
        counts = np.zeros(len(store.encoding.catalogue.rows))
        for chunk in chunks(len(self.samples)):
            np.add.at(counts, store.item_rows[self.samples.rows[chunk]], 1.0)
        return counts

    def queries(self, rows: int, most: int) -> Iterator[tuple[Rows, list[np.ndarray]]]:
        """Batches of at most `most` evenly spaced rows in all, each with its `past_items`."""
        count = min(most, len(self.samples))
        for start in range(0, count, rows):
            chosen = np.arange(start, min(start + rows, count)) * len(self.samples) // count
            seen = list(map(self.samples.past_items, chosen.tolist()))
            yield self._rows(chosen, np.random.default_rng(0)), seen

    @staticmethod
    def are_repeats(rows: Rows, seen: list[np.ndarray]) -> np.ndarray:
        return np.array([item in own for item, own in zip(rows.items[:, 0], seen, strict=True)])

    def are_asked(self, rows: Rows, seen: list[np.ndarray]) -> np.ndarray:
        """Where users do not repeat, lists leave their items out, and a stray repeat is no test."""
        return ~self.are_repeats(rows, seen) | self.schema.repeats

    def _rows(self, chosen: np.ndarray, rng: np.random.Generator) -> Rows:
        rows = super()._rows(chosen, rng)
        if self._horizon == 1:
            return rows
        store, own = self.samples.store, self.samples.rows
        ahead = chosen[:, None] + np.arange(self._horizon)  # a log's samples are in LOG_ORDER
        is_same_user = store.facts["user"][own.take(ahead, mode="clip")] == rows.users[:, None]
        later = chosen + rng.integers((is_same_user & (ahead < len(own))).sum(1))
        return replace(rows, items=store.item_rows[own[later], None])

    def _hide_ids(self, inputs: dict[str, np.ndarray], rng: np.random.Generator) -> None:
        """Whole events too, as an item that the catalogue lacks has no attributes either."""
        super()._hide_ids(inputs, rng)
        encoding = self.samples.store.encoding
        if encoding.schema.has_history:
            shape = inputs[f"{Group.HISTORY}.{encoding.schema.item}"].shape
            hidden = rng.random(shape) < 1 / HIDE_EVERY
            hidden[rng.integers(HIDE_EVERY) :: HIDE_EVERY] = True  # and some whole histories
            for name, column in encoding.catalogue.columns.items():
                inputs[f"{Group.HISTORY}.{name}"][hidden] = column[UNKNOWN].flat[0]
