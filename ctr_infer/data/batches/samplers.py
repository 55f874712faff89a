"""Ways to draw the negatives that a log without labels lacks. Items are rows of the catalogue."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from ctr_infer.data.arrays import ArrayFile, chunks, span


class Sampler(Protocol):
    def draw(
        self, users: np.ndarray, positives: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """`[U, count]` for `[U]` users and their positives, or `[1, *]` that they all share."""


class ByFrequency:
    """Draws for the whole batch, in proportion to `frequencies`."""

    def __init__(self, frequencies: np.ndarray) -> None:
        self.chances = frequencies / frequencies.sum()
        self._totals = self.chances.cumsum()

    def draw(
        self, users: np.ndarray, positives: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        return self._totals.searchsorted(rng.random((1, count)) * self._totals[-1], "right")


class InBatch(ByFrequency):
    """The batch's own positives, which come by the `frequencies` of positives."""

    def draw(
        self, users: np.ndarray, positives: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        return positives[None]


@dataclass(frozen=True)
class NewToUser:
    """Draws uniformly from the items of `pool` that a user lacks, with no draw rejected.

    Below, an item is its place in the pool.
    If a user owns the sorted items `o[0], o[1], ...`, then `o[j] - j` others lie below `o[j]`. So
    the r-th of the others is `r` plus the number of `j` with `o[j] - j <= r`: one binary search.
    """

    pool: np.ndarray  # sorted rows of the catalogue
    keys: np.ndarray  # `user * len(pool) + o[j] - j`, sorted
    first: np.ndarray  # where each user's keys begin, and where one more user's would

    @classmethod
    def of(
        cls,
        arrays: ArrayFile,
        name: str,
        pool: np.ndarray,
        users: int,
        owned: Iterable[tuple[np.ndarray, np.ndarray]],
    ) -> Self:
        """`owned` has chunks of users, rising and below `users`, with their catalogue rows."""
        keys = arrays.keep(f"{name}/owned", _keys(owned, pool))
        first = (keys.searchsorted(span(chunk) * len(pool)) for chunk in chunks(users + 1))
        return cls(pool, keys, arrays.keep(f"{name}/owners", first))

    def draw(
        self, users: np.ndarray, positives: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """A user who owns every item gets any but the positive."""
        users, size = users[:, None], len(self.pool)
        first = self.first[users]
        others = size - (self.first[users + 1] - first)
        # Exactly one draw for each negative, so that a batch can find its place in the stream.
        shares = rng.random((len(users), count))
        ranks = (shares * np.where(others, others, size - 1)).astype(np.int64)
        skipped = self.keys.searchsorted(users * size + ranks, "right") - first
        if not others.all():
            skipped = np.where(others, skipped, self.pool[ranks] >= positives[:, None])
        return self.pool[ranks + skipped]


def _keys(owned: Iterable[tuple[np.ndarray, np.ndarray]], pool: np.ndarray) -> Iterator[np.ndarray]:
    size, pending = len(pool), np.zeros(0, np.int64)
    place = np.full(pool[-1] + 2, -1)  # of each row of the catalogue, and of all beyond
    place[pool] = np.arange(size)

    def shifted(pairs: np.ndarray) -> np.ndarray:
        return pairs - (np.arange(len(pairs)) - pairs.searchsorted(pairs - pairs % size))

    for users, rows in owned:
        items = place.take(rows, mode="clip")
        pairs = np.sort(np.append(pending, (users * size + items)[items >= 0]))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]  # np.unique hashes, which is far slower
        # The last user may go on in the next chunk.
        whole, pending = np.split(
            pairs, pairs.searchsorted(users[-1:] * size) if len(users) else [0]
        )
        yield shifted(whole)
    yield shifted(pending)
