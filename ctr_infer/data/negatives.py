"""Draws items that a user does not have, uniformly, and with no draw rejected."""

import numpy as np

from ctr_infer.schema import FIRST_ID


class NegativeSampler:
    """Draws from the first `pool` items of the catalogue.

    If a user owns the sorted items `o[0], o[1], ...`, then `o[j] - j` others lie below `o[j]`. So
    the r-th of the others is `r` plus the number of `j` with `o[j] - j <= r`: one binary search.
    """

    def __init__(self, users: np.ndarray, item_rows: np.ndarray, pool: int) -> None:
        self._pool = pool
        items = item_rows - FIRST_ID
        pairs = np.sort((users * pool + items)[items < pool])
        owned = pairs[np.diff(pairs, prepend=-1) > 0]  # np.unique hashes, which is far slower
        counts = np.bincount(owned // pool, minlength=users.max(initial=0) + 1)
        self._first = np.cumsum(counts) - counts
        self._others = pool - counts
        self._keys = owned - (np.arange(len(owned)) - self._first[owned // pool])

    def draw(
        self, users: np.ndarray, positives: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Catalogue rows `[U, count]`. A user who owns every item gets any but the positive."""
        users, others = users[:, None], self._others[users, None]
        # Exactly one draw for each negative, so that a batch can find its place in the stream.
        shares = rng.random((len(users), count))
        ranks = (shares * np.where(others, others, self._pool - 1)).astype(np.int64)
        owned_below = self._keys.searchsorted(users * self._pool + ranks, "right")
        skipped = np.where(
            others, owned_below - self._first[users], ranks >= positives[:, None] - FIRST_ID
        )
        return FIRST_ID + ranks + skipped
