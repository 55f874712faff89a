"""How popular each item had lately been, at a few dozen times through the training rows.

A row is given the newest figures from before it. They are a little stale, as a bundle's are.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ctr_infer.data.arrays import chunks
from ctr_infer.data.batches.samples import Samples
from ctr_infer.schema import FIRST_ID, POPULARITY_CODES, POPULARITY_HALF_LIVES

PERIODS = 64
MOST_COUNTS = 1 << 24  # of items and periods, so a large catalogue has fewer periods
_SAMPLE = 10_000


@dataclass(frozen=True)
class Trends:
    edges: np.ndarray  # [P], rising. The last is just after the newest training row
    codes: np.ndarray  # int16 [P, items, half-lives], of the events before each edge

    @classmethod
    def of(cls, positives: Samples, earlier: Self | None = None) -> Self:
        """`earlier` is where the last run's figures stopped. They carry on from there."""
        store, schema = positives.store, positives.store.encoding.schema
        items = len(store.encoding.item_vocabulary)
        start, newest = positives.period()
        shares = np.linspace(0, 1, np.clip(MOST_COUNTS // items, 4, PERIODS), endpoint=False)
        edges = np.union1d(_quantiles(positives, shares), [start, newest + 1])
        if earlier:
            edges = np.union1d(edges, earlier.edges)
        rates = np.log(2) / (schema.trend_span * np.array(POPULARITY_HALF_LIVES))

        counts = np.zeros((len(edges), items, len(rates)), np.float32)
        for chunk in chunks(len(positives), len(rates)):
            when, ids = positives.times(chunk), store.gather(schema.item, positives.rows[chunk])
            after = edges.searchsorted(when, "right")
            np.add.at(counts, (after, ids), np.exp((when - edges[after])[:, None] * rates))
        counts[:, :FIRST_ID] = 0
        for period, edge in enumerate(edges):
            if period:
                counts[period] += counts[period - 1] * np.exp((edges[period - 1] - edge) * rates)
            if earlier and edge == earlier.edges[-1]:  # the two logs may have the same events
                carried = np.expm1(earlier.codes[-1] / POPULARITY_CODES)
                counts[period] = np.maximum(counts[period], carried)
        codes = np.log1p(counts, out=counts)
        codes *= POPULARITY_CODES
        return cls(edges, codes.round(out=codes).astype(np.int16))

    def periods(self, times: np.ndarray) -> np.ndarray:
        return (self.edges.searchsorted(times, "right") - 1).clip(min=0)

    def at(self, times: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The codes `[U, N, half-lives]` of item indices `[U, N]`, for rows at `times` `[U]`."""
        return self.codes[self.periods(times)[:, None], items]


def time_span(positives: Samples) -> int:
    """The seconds that they cover, whatever a few stray times say."""
    return max(1, int(np.ptp(_quantiles(positives, np.array([0.05, 0.95]))) / 0.9))


def _quantiles(positives: Samples, shares: np.ndarray) -> np.ndarray:
    sample = positives.times(slice(None, None, -(-len(positives) // _SAMPLE)))
    return np.quantile(sample, shares, method="lower")
