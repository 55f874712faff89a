"""What the training rows say of each row of the catalogue, for models, samplers and baselines.

Each column is worked out when it is first wanted. Those that only baselines read come from a
sample of a large log, which bounds time and memory.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ctr_infer.data.arrays import chunks, evenly
from ctr_infer.data.batches.item_popularity import Trends
from ctr_infer.data.batches.samples import Samples
from ctr_infer.schema import FIRST_ID, UNKNOWN, Schema

MOST_EVENTS = 1 << 20
MOST_PAIRS = 1 << 22
HALF_LIVES = (np.inf, 1 / 4, 1 / 16, 1 / 64)  # as shares of the events
TRIAL, BEST_SELLERS = 0.05, 50  # a half-life is tried on this newest share, with so many items
AGES = (1, 2, 3, 4, 5, 7, 10, 15, 22, 33, 50, 75)  # of the past events paired with each event
NEIGHBOURS = 100  # that an item keeps
PRIOR_ROWS = 20  # how many rows it takes to move an item's rate halfway from the mean


@dataclass(frozen=True)
class ItemStatistics:
    positives: Samples
    labelled: np.ndarray | None  # rows of the same store, of both classes
    times: np.ndarray | None  # of the store's rows, if the newest say most of what comes next

    @property
    def schema(self) -> Schema:
        return self.positives.store.encoding.schema

    @property
    def size(self) -> int:
        return len(self.positives.store.encoding.catalogue.rows)

    @cached_property
    def counts(self) -> np.ndarray:
        """`[items]`: each one's positives."""
        counts, store, rows = np.zeros(self.size), self.positives.store, self.positives.rows
        for chunk in chunks(len(rows)):
            np.add.at(counts, store.item_rows[rows[chunk]], 1.0)
        return counts

    @cached_property
    def recent(self) -> np.ndarray:
        """`[items]`, from 0 to 1: counts that fade as fast as best foretells the newest events."""
        counts = self.counts
        if self.times is not None:
            rows = self.positives.rows[evenly(len(self.positives), MOST_EVENTS)]
            items = self.positives.store.item_rows[rows[self.times[rows].argsort(kind="stable")]]
            before, after = np.split(items, [int((1 - TRIAL) * len(items))])
            sold = np.bincount(after, minlength=self.size)
            best = max(
                HALF_LIVES,
                key=lambda x: sold[self._faded(before, x).argsort()[-BEST_SELLERS:]].sum(),
            )
            counts = self._faded(items, best)
        counts = counts * (np.arange(self.size) >= FIRST_ID)
        return counts / (counts.max(initial=0) or 1)

    @cached_property
    def rates(self) -> dict[str, np.ndarray]:
        """`[items]` for each label: the share of positives, drawn towards that of all the rows."""
        if self.labelled is None:
            return {}
        store, rows = self.positives.store, self.labelled[evenly(len(self.labelled), MOST_PAIRS)]
        items, weights, rates = store.item_rows[rows], store.facts["weight"][rows], {}
        weights = weights / (weights.mean(dtype=float) or 1)
        shown = np.bincount(items, weights, self.size)
        for label, fact in self.schema.label_facts.items():
            taken = np.bincount(items, weights * store.facts[fact][rows], self.size)
            usual = taken.sum() / (shown.sum() or 1)
            rates[label] = (taken + PRIOR_ROWS * usual) / (shown + PRIOR_ROWS)
        return rates

    @cached_property
    def neighbours(self) -> csr_array:
        """`[items, items]`: how often one user had two close together, less for common items."""
        own = self.positives.only(evenly(len(self.positives), MOST_EVENTS))
        events = own.stop[:, None] - AGES[: MOST_PAIRS // max(1, len(own))]
        earlier = own.past.item_rows[own.past_rows(events.clip(min=0))]
        earlier[events < own.start[:, None]] = UNKNOWN
        later = np.broadcast_to(own.store.item_rows[own.rows, None], earlier.shape)
        is_pair = (earlier >= FIRST_ID) & (later >= FIRST_ID) & (earlier != later)
        places = earlier[is_pair].astype(np.int32), later[is_pair].astype(np.int32)
        pairs = csr_array((np.ones(len(places[0]), np.float32), places), (self.size, self.size))
        pairs = pairs + pairs.T
        totals = pairs.sum(1)
        rows = np.arange(self.size, dtype=np.int32).repeat(np.diff(pairs.indptr))
        # Cosine would favour rare items, whose pairs are mostly chance.
        pairs.data /= np.sqrt(totals[rows]) * totals[pairs.indices] ** 0.25
        order = (rows - pairs.data / (2 * pairs.data.max(initial=1)).astype(float)).argsort()
        pairs.data[order[np.arange(len(rows)) - pairs.indptr[rows] >= NEIGHBOURS]] = 0
        pairs.eliminate_zeros()
        return pairs

    def trends(self, earlier: Trends | None = None, *, has_rates: bool = False) -> Trends:
        """The counts, and any rates, as they stood at a few dozen times: what a model reads."""
        rows = self.positives
        if has_rates and self.labelled is not None:
            rows = replace(rows, rows=self.labelled)  # of which no history is read
        return Trends.of(rows, earlier, has_rates=has_rates)

    def _faded(self, items: np.ndarray, half_life: float) -> np.ndarray:
        weights = 0.5 ** (np.linspace(1, 0, len(items)) / half_life)
        return np.bincount(items, weights * (items >= FIRST_ID), self.size)
