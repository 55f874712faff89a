"""Whether users come back to their items, and how much history it takes to count that."""

from dataclasses import replace

import numpy as np

from ctr_infer.data.batches.samples import Samples
from ctr_infer.schema import FIRST_ID, Schema

LEAST_REPEATS = 0.02  # of positives; fewer are taken for slips
LONGEST_COUNTED = 1000  # the most that the default history grows to
_SAMPLE = 2000


def users_repeat(positives: Samples) -> bool:
    chosen = _some(positives)
    items = positives.store.item_rows[positives.rows[chosen]]
    are_repeats = [
        item >= FIRST_ID and item in positives.past_items(sample)
        for sample, item in zip(chosen, items, strict=True)
    ]
    return bool(np.mean(are_repeats) >= LEAST_REPEATS)


def with_room_to_count(schema: Schema, read: Samples) -> Schema:
    """Where a ranker counts repeats or skips, `max_history` follows what it will `read`."""
    chosen = _some(read)
    usual, long = np.quantile(read.stop[chosen] - read.start[chosen], [0.75, 0.9])
    is_counted = schema.repeats or schema.has_skips
    if not (is_counted and schema.layout.is_log and usual > schema.max_history):
        return schema
    grown = min(LONGEST_COUNTED, 100 * int(np.ceil(long / 100)))
    return replace(schema, max_history=grown, window=schema.window or schema.max_history)


def _some(samples: Samples) -> np.ndarray:
    return np.linspace(0, len(samples) - 1, min(len(samples), _SAMPLE)).astype(int)
