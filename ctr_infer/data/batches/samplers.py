"""Ways to draw the negatives that a log without labels lacks. Items are rows of the catalogue."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from ctr_infer.data.arrays import ArrayFile, chunks, search, span


@dataclass(frozen=True)
class Positives:
    """What negatives are drawn for."""

    users: np.ndarray  # [U]
    items: np.ndarray  # [U, N]
    times: np.ndarray | None = None  # [U], if only items that existed then may be drawn


class Sampler(Protocol):
    def draw(self, positives: Positives, count: int, rng: np.random.Generator) -> np.ndarray:
        """`[U, count]`, or `[1, *]` that the whole batch shares."""


class ByFrequency:
    """Draws for the whole batch, in proportion to `frequencies`."""

    def __init__(self, frequencies: np.ndarray) -> None:
        self.chances = frequencies / frequencies.sum()
        self._totals = self.chances.cumsum()

    def draw(self, positives: Positives, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._totals.searchsorted(rng.random((1, count)) * self._totals[-1], "right")


class InBatch(ByFrequency):
    """The batch's own positives, which come by the `frequencies` of positives."""

    def draw(self, positives: Positives, count: int, rng: np.random.Generator) -> np.ndarray:
        return positives.items.reshape(1, -1)


@dataclass(frozen=True)
class AnyOther:
    """Draws uniformly from the items of `pool` but the positive, for logs in which users repeat.

    Were a user's own items left out there, having been seen before would give a positive away.
    Every sampler takes exactly one random number for each negative, so that a batch can find its
    place in the stream.
    """

    pool: np.ndarray  # rows of the catalogue, in the order in which they first appeared
    births: np.ndarray | None  # by row of the catalogue: when that was

    @cached_property
    def _rising_births(self) -> np.ndarray:
        return np.zeros(0) if self.births is None else self.births[self.pool]

    def draw(self, positives: Positives, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._others(positives, rng.random((len(positives.users), count)))

    def _others(self, positives: Positives, shares: np.ndarray) -> np.ndarray:
        low, high = self._ranges(positives)
        low, high = np.where(high - low > 1, [low, high], [[[0]], [[len(self.pool)]]])
        drawn = self.pool[low + (shares * (high - low - 1)).astype(np.int64)]
        return np.where(drawn == positives.items[:, :1], self.pool[high - 1], drawn)

    def _ranges(self, positives: Positives) -> tuple[np.ndarray, np.ndarray]:
        """The places `[U, 1]` between which the pool has the items that existed then.

        An item's first event is set against other items with no past, or having none would
        give it away.
        """
        low = np.zeros((len(positives.users), 1), np.int64)
        if self.births is None or positives.times is None:
            return low, low + len(self.pool)
        times = positives.times[:, None]
        born = self._rising_births.searchsorted(times)
        is_first = self.births[positives.items[:, :1]] >= times
        return np.where(is_first, born, 0), np.where(is_first, len(self.pool), born)


@dataclass(frozen=True)
class NewToUser(AnyOther):
    """Draws uniformly from the items that a user lacks, with no draw rejected.

    Below, an item is its place in the pool. If a user owns the sorted items `o[0], o[1], ...`,
    then `o[j] - j` others lie below `o[j]`. So the r-th of the others is `r` plus the number of
    `j` with `o[j] - j <= r`: one binary search.
    """

    owned: np.ndarray  # `user * len(pool) + o[j]`, sorted
    skips: np.ndarray  # the same less `j`

    @classmethod
    def of(
        cls,
        arrays: ArrayFile,
        name: str,
        pool: np.ndarray,
        births: np.ndarray | None,
        owned: Iterable[tuple[np.ndarray, np.ndarray]],
    ) -> Self:
        """`owned` has chunks of users, in rising order, with their catalogue rows."""
        keys = arrays.keep(f"{name}/owned", _keys(owned, pool))
        skips = (
            keys[c] - span(c) + search(keys, keys[c] - keys[c] % len(pool))
            for c in chunks(len(keys))
        )
        return cls(pool, births, keys, arrays.keep(f"{name}/skips", skips))

    def draw(self, positives: Positives, count: int, rng: np.random.Generator) -> np.ndarray:
        """A user who owns every item gets any but the positive."""
        shares = rng.random((len(positives.users), count))
        base = positives.users[:, None] * len(self.pool)
        first = self.owned.searchsorted(base)
        low, high = (x + first - self.owned.searchsorted(base + x) for x in self._ranges(positives))
        whole = len(self.pool) + first - self.owned.searchsorted(base + len(self.pool))
        low, high = np.where(high > low, [low, high], [0 * low, whole])  # in ranks of the others
        ranks = low + (shares * (high - low)).astype(np.int64)
        places = ranks + self.skips.searchsorted(base + ranks, "right") - first
        drawn = self.pool.take(places, mode="clip")
        return drawn if whole.all() else np.where(whole, drawn, self._others(positives, shares))


def _keys(owned: Iterable[tuple[np.ndarray, np.ndarray]], pool: np.ndarray) -> Iterator[np.ndarray]:
    size, pending = len(pool), np.zeros(0, np.int64)
    place = np.full(pool.max() + 2, -1)  # of each row of the catalogue, and of all beyond
    place[pool] = np.arange(size)
    for users, rows in owned:
        items = place.take(rows, mode="clip")
        pairs = np.sort(np.append(pending, (users * size + items)[items >= 0]))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]  # np.unique hashes, which is far slower
        # The last user may go on in the next chunk.
        whole, pending = np.split(
            pairs, pairs.searchsorted(users[-1:] * size) if len(users) else [0]
        )
        yield whole
    yield pending
