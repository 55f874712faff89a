"""What counting achieves with no model. It knows the training rows and a request's history.

Items are rows of a catalogue. A `past` is one user's items, oldest first.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ctr_infer.evaluation.metrics import OWN, POPULAR, RATE, SIMILAR
from ctr_infer.evaluation.ranks import DEPTH, NOTHING
from ctr_infer.schema import FIRST_ID

HALF_LIVES = (np.inf, 1 / 4, 1 / 16, 1 / 64)  # as shares of the events
TRIAL = 0.05  # the newest share of the events, on which a half-life is chosen
NEIGHBOURS = 100  # that an item keeps
REMEMBERED = 50  # of a user's newest events, whose neighbours vote
PRIOR_ROWS = 20  # how many rows it takes to move an item's rate halfway from the mean

_NONE = np.zeros(0, np.int64)

Pasts = Sequence[np.ndarray]


@dataclass(frozen=True)
class Counting:
    popularity: np.ndarray  # [items], from 0 to 1
    neighbours: csr_array | None  # [items, items]; None where rows have no history
    rates: dict[str, np.ndarray] = field(default_factory=dict)  # [items] for each label

    @classmethod
    def of(
        cls, size: int, items: np.ndarray, times: np.ndarray | None, earlier: np.ndarray | None
    ) -> Self:
        """From events `[E]`, each with some `earlier` items of its user `[E, K]`, or NOTHING."""
        ordered = items if times is None else items[times.argsort(kind="stable")]
        counts = _decayed(size, ordered, np.inf if times is None else _half_life(size, ordered))
        neighbours = None if earlier is None else _neighbours(size, items, earlier)
        return cls(counts / (counts.max(initial=0) or 1), neighbours)

    def scores(self, pasts: Pasts, candidates: np.ndarray, label: str) -> dict[str, np.ndarray]:
        """`[U, N]` for each way of counting. Popularity settles the others' ties."""
        popular = self.popularity[candidates]
        scores = {POPULAR: popular}
        if self.neighbours is not None:
            users = np.arange(len(pasts)).repeat(candidates.shape[1])
            own, votes = (
                each[users, candidates.ravel()].reshape(candidates.shape)
                for each in (self._own(pasts), self._votes(pasts))
            )
            scores |= {OWN: own + popular / 2, SIMILAR: votes + 1e-9 * popular}
        return scores | ({RATE: self.rates[label][candidates]} if self.rates else {})

    def lists(self, pasts: Pasts, *, keep_seen: bool) -> dict[str, np.ndarray]:
        """`[U, DEPTH]` for each way of counting, best first. Popular items fill a short list."""
        barred = [_NONE] * len(pasts) if keep_seen else pasts
        firsts = {POPULAR: [_NONE] * len(pasts)}
        if self.neighbours is not None:
            firsts |= {OWN: list(map(commonest, pasts))} if keep_seen else {}
            firsts[SIMILAR] = self._most_voted(pasts, barred)
        return {name: self._filled(each, barred) for name, each in firsts.items()}

    def _own(self, pasts: Pasts, most: int | None = None, decay: float = 0) -> csr_array:
        """`[U, items]`: each user's newest events, weighed by a power of their age."""
        newest = [past[::-1][:most] for past in pasts]
        lengths, items = np.array([len(each) for each in newest]), np.concatenate(newest)
        ages = np.arange(len(items)) - (lengths.cumsum() - lengths).repeat(lengths)
        weights = (1.0 + ages) ** -decay * (items >= FIRST_ID)
        places = np.arange(len(pasts)).repeat(lengths), items
        return csr_array((weights, places), (len(pasts), len(self.popularity)), np.float32)

    def _votes(self, pasts: Pasts) -> csr_array:
        return self._own(pasts, REMEMBERED, decay=1) @ self.neighbours

    def _most_voted(self, pasts: Pasts, barred: Pasts) -> list[np.ndarray]:
        votes, lists = self._votes(pasts), []
        items, counts = (np.split(x, votes.indptr[1:-1]) for x in (votes.indices, -votes.data))
        for own, against, unwanted in zip(items, counts, barred, strict=True):
            enough = DEPTH + len(unwanted)
            best = against.argpartition(enough)[:enough] if enough < len(own) else slice(None)
            lists.append(own[best][against[best].argsort()])
        return lists

    def _filled(self, firsts: Pasts, barred: Pasts) -> np.ndarray:
        lists = np.full((len(firsts), DEPTH), NOTHING)
        is_out = np.arange(len(self.popularity)) < FIRST_ID
        for row, first, unwanted in zip(lists, firsts, barred, strict=True):
            is_out[unwanted] = True
            first = first[~is_out[first]][:DEPTH]
            is_out[first] = True
            popular = self._by_popularity[: DEPTH + len(unwanted)]
            items = np.append(first, popular[~is_out[popular]])[:DEPTH]
            row[: len(items)] = items
            is_out[unwanted], is_out[first] = unwanted < FIRST_ID, False
        return lists

    @cached_property
    def _by_popularity(self) -> np.ndarray:
        return np.argsort(-self.popularity, kind="stable")[: np.count_nonzero(self.popularity)]


def merged(lists: Mapping[str, np.ndarray]) -> np.ndarray:
    """`[U, DEPTH or more]`: the items of all of a user's lists, once each, after any NOTHING."""
    items = np.sort(np.hstack(list(lists.values())))
    items[np.diff(items, prepend=NOTHING) == 0] = NOTHING
    return np.sort(items)[:, -max(DEPTH, (items != NOTHING).sum(1).max()) :]


def commonest(past: np.ndarray) -> np.ndarray:
    """A user's distinct items, the latest first among equally common ones."""
    items, latest, counts = np.unique(past[::-1], return_index=True, return_counts=True)
    return items[np.lexsort((latest, -counts))]


def item_rates(size: int, items: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each item's share of positives, drawn towards that of all the rows."""
    weights = weights / (weights.mean(dtype=float) or 1)
    positives, rows = (np.bincount(items, each, size) for each in (weights * labels, weights))
    return (positives + PRIOR_ROWS * positives.sum() / (rows.sum() or 1)) / (rows + PRIOR_ROWS)


def _decayed(size: int, items: np.ndarray, half_life: float) -> np.ndarray:
    counts = np.bincount(items, 0.5 ** (np.linspace(1, 0, len(items)) / half_life), size)
    counts[:FIRST_ID] = 0
    return counts


def _half_life(size: int, items: np.ndarray) -> float:
    """The one whose best sellers would have had most of the newest events."""
    before, after = np.split(items, [int((1 - TRIAL) * len(items))])
    sold = np.bincount(after, minlength=size)
    return max(HALF_LIVES, key=lambda x: sold[_decayed(size, before, x).argsort()[-DEPTH:]].sum())


def _neighbours(size: int, items: np.ndarray, earlier: np.ndarray) -> csr_array:
    """How often one user had two items close together, discounted for common items."""
    later = np.broadcast_to(items[:, None], earlier.shape)
    is_pair = (earlier >= FIRST_ID) & (later >= FIRST_ID) & (earlier != later)
    places = earlier[is_pair].astype(np.int32), later[is_pair].astype(np.int32)
    pairs = csr_array((np.ones(len(places[0]), np.float32), places), (size, size))
    pairs = pairs + pairs.T
    totals, lengths = pairs.sum(1), np.diff(pairs.indptr)
    rows = np.arange(size, dtype=np.int32).repeat(lengths)
    # Cosine would favour rare items, whose pairs are mostly chance.
    pairs.data /= np.sqrt(totals[rows]) * totals[pairs.indices] ** 0.25
    order = (rows - pairs.data / (2 * pairs.data.max(initial=1)).astype(float)).argsort()
    pairs.data[order[np.arange(len(rows)) - pairs.indptr[rows] >= NEIGHBOURS]] = 0
    pairs.eliminate_zeros()
    return pairs
