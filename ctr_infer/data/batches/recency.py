"""Epochs that favour the newest rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from ctr_infer.data.arrays import ArrayFile, chunks, search

LEAST_SHARE = 0.2  # of all events, or long histories would hardly be learnt from


class Epoch(Protocol):
    """Which requests an epoch trains on."""

    def __len__(self) -> int: ...

    def at(self, marks: np.ndarray) -> np.ndarray:
        """The requests at marks that lie one apart, from a random start below 1 up to `len`."""


@dataclass(frozen=True)
class Everything:
    count: int

    def __len__(self) -> int:
        return self.count

    def at(self, marks: np.ndarray) -> np.ndarray:
        return marks.astype(np.int64).clip(max=self.count - 1)


@dataclass(frozen=True)
class CatchingUp:
    """Every one of the `new` requests, and a `share` of a `usual` epoch, lest that be forgotten."""

    new: np.ndarray
    usual: Epoch
    share: float

    def __len__(self) -> int:
        return len(self.new) + int(self.share * len(self.usual))

    def at(self, marks: np.ndarray) -> np.ndarray:
        is_new = marks < len(self.new)
        chosen = np.empty(len(marks), np.int64)
        chosen[is_new] = self.new[marks[is_new].astype(np.int64)]
        chosen[~is_new] = self.usual.at((marks[~is_new] - len(self.new)) / self.share)
        return chosen


@dataclass(frozen=True)
class RecentEvents:
    """Takes a user's `k`-th newest moment with chance `1 / k`.

    An order says nothing of how old an event is, except how many came after it. Older events
    favour items that have since gone out of fashion, and still reach the model as history.
    """

    totals: np.ndarray  # of the chances, up to each event

    @classmethod
    def of(
        cls, arrays: ArrayFile, users: np.ndarray, moments: np.ndarray, rows: np.ndarray
    ) -> Self:
        """Among these `rows` of the other two. All are sorted, and moments are consecutive."""

        def chances() -> Iterator[np.ndarray]:
            for chunk in chunks(len(rows)):
                ends = search(users, users[rows[chunk]], "right")
                newest = moments[rows[search(rows, ends) - 1]]
                yield 1 / (newest - moments[rows[chunk]] + 1)

        def totals() -> Iterator[np.ndarray]:
            shortfall = max(0, LEAST_SHARE - sum(map(np.sum, chances())) / len(rows))
            sums = np.zeros(1)
            for each in chances():
                yield (sums := sums[-1] + np.minimum(each + shortfall, 1).cumsum())

        return cls(arrays.keep("recent", totals(), float))

    def __len__(self) -> int:
        return int(self.totals[-1])

    def at(self, marks: np.ndarray) -> np.ndarray:
        """Marks one apart along the summed chances, and below `len`, hit no event twice."""
        return self.totals.searchsorted(marks, "right")
