"""A split as retrieval sees it: positives only, each the next item of the user's history."""

from dataclasses import replace

import numpy as np

from ctr_infer.data.batches.ragged import Requests
from ctr_infer.data.batches.split import HIDE_EVERY, Rows, Split
from ctr_infer.schema import UNKNOWN, Group


class NextItems(Split):
    """With a `horizon` above 1, a row's item is any of its user's next so many events.

    That needs requests of width 1.
    """

    def __init__(self, requests: Requests, horizon: int = 1, longest: int | None = None) -> None:
        super().__init__(requests, longest=longest)
        self._horizon = horizon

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
