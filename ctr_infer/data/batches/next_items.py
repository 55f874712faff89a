"""A split as retrieval sees it: positives only, each the next item of the user's history."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ctr_infer.data.arrays import chunks
from ctr_infer.data.batches.ragged import Requests
from ctr_infer.data.batches.samples import Samples
from ctr_infer.data.batches.split import HIDE_EVERY, Rows, Split
from ctr_infer.schema import UNKNOWN, Group


class NextItems(Split):
    """With a `horizon` above 1, a row's item is any of its user's next so many events."""

    def __init__(self, samples: Samples, horizon: int = 1) -> None:
        super().__init__(Requests(samples))
        self._horizon = horizon

    def item_frequencies(self) -> np.ndarray:
        """How often an epoch has each row of the catalogue as a target."""
        store = self.samples.store
        counts = np.zeros(len(store.encoding.catalogue.rows))
        for chunk in chunks(len(self.samples)):
            np.add.at(counts, store.item_rows[self.samples.rows[chunk]], 1.0)
        return counts

    def period(self, clock: str) -> tuple[int, int]:
        """The oldest and the newest time."""
        store, rows = self.samples.store, self.samples.rows
        times = (store.gather(clock, rows[chunk]) for chunk in chunks(len(rows)))
        oldest, newest = zip(*((each.min(), each.max()) for each in times), strict=True)
        return int(min(oldest)), int(max(newest))

    def queries(self, rows: int, most: int) -> Iterator[tuple[Rows, list[np.ndarray]]]:
        """Batches of at most `most` evenly spaced rows in all, each with the catalogue rows of
        its history: all that the data set has, however little of that a model reads.
        """
        samples = self.samples
        count = min(most, len(samples))
        for start in range(0, count, rows):
            chosen = np.arange(start, min(start + rows, count)) * len(samples) // count
            spans = zip(samples.start[chosen], samples.stop[chosen], strict=True)
            seen = [samples.past.item_rows[samples.past_rows(np.arange(a, b))] for a, b in spans]
            yield self._rows(chosen, np.random.default_rng(0)), seen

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
