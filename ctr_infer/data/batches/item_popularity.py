"""How popular each item had lately been, at a few dozen times through the training rows.

A row is given the newest figures from before it. They are a little stale, as a bundle's are.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ctr_infer.data.arrays import chunks
from ctr_infer.data.batches.impressions import tallies
from ctr_infer.data.batches.samples import Samples
from ctr_infer.schema import FIRST_ID, POPULARITY_CODES, POPULARITY_HALF_LIVES, RATE_HALF_LIFE

PERIODS = 64
MOST_COUNTS = 1 << 24  # of items and periods, so a large catalogue has fewer periods
_SAMPLE = 10_000


@dataclass(frozen=True)
class Trends:
    edges: np.ndarray  # [P], rising. The last is just after the newest training row
    codes: np.ndarray  # int16 [P, items, counts], of the events before each edge

    @classmethod
    def of(cls, rows: Samples, earlier: Self | None = None, *, has_rates: bool = False) -> Self:
        """`earlier` is where the last run's figures stopped. They carry on from there.

        The `rows` are positives, counted at each half-life. If it `has_rates` they are all the
        impressions, and further counts follow: of those, and of each label.
        """
        store, schema = rows.store, rows.store.encoding.schema
        items = len(store.encoding.item_vocabulary)
        start, newest = rows.period()
        shares = np.linspace(0, 1, np.clip(MOST_COUNTS // items, 4, PERIODS), endpoint=False)
        edges = np.union1d(_quantiles(rows, shares), [start, newest + 1])
        if earlier:
            edges = np.union1d(edges, earlier.edges)
        half_lives = POPULARITY_HALF_LIVES + (RATE_HALF_LIFE,) * (1 + len(schema.rates)) * has_rates
        rates = np.log(2) / (schema.trend_span * np.array(half_lives))
        delays = np.full(len(rates), schema.delay)
        if has_rates:
            slow = dict(schema.slow_outcomes)
            delays[-len(schema.labels) :] = [
                slow.get(x.column, schema.delay) for x in schema.labels
            ]

        counts = np.zeros((len(edges), items, len(rates)), np.float32)
        for chunk in chunks(len(rows), len(rates)):
            when, ids = rows.times(chunk), store.gather(schema.item, rows.rows[chunk])
            amounts = np.ones((len(when), len(rates)))
            if has_rates:
                own = tallies(rows, chunk)
                amounts = np.hstack([own[:, [1] * len(POPULARITY_HALF_LIVES)], own])
            for delay in np.unique(delays):
                after = edges.searchsorted(when + delay, "right")
                is_counted = (after < len(edges))[:, None] & (delays == delay)
                after = after.clip(max=len(edges) - 1)
                decayed = amounts * np.exp((when - edges[after])[:, None] * rates)
                np.add.at(counts, (after, ids), decayed * is_counted)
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
        """The codes `[U, N, counts]` of item indices `[U, N]`, for rows at `times` `[U]`."""
        return self.codes[self.periods(times)[:, None], items]


def time_span(positives: Samples) -> int:
    """The seconds that they cover, whatever a few stray times say."""
    return max(1, int(np.ptp(_quantiles(positives, np.array([0.05, 0.95]))) / 0.9))


def _quantiles(positives: Samples, shares: np.ndarray) -> np.ndarray:
    sample = positives.times(slice(None, None, -(-len(positives) // _SAMPLE)))
    return np.quantile(sample, shares, method="lower")
