"""Counting baselines from stored rows. A large log is sampled, which bounds time and memory."""

from dataclasses import replace

import numpy as np

from ctr_infer.data.batches.samples import Samples
from ctr_infer.evaluation.counting import Counting, item_rates
from ctr_infer.evaluation.ranks import NOTHING

MOST_EVENTS = 1 << 20
MOST_PAIRS = 1 << 22
AGES = (1, 2, 3, 4, 5, 7, 10, 15, 22, 33, 50, 75)  # of the past events paired with each event


def evenly(count: int, most: int) -> np.ndarray:
    """Up to `most` of `range(count)`, evenly spaced."""
    return np.arange(kept := min(count, most)) * count // max(1, kept)


def count(positives: Samples, labelled: np.ndarray | None, times: np.ndarray | None) -> Counting:
    """`labelled` are rows of the same store, of both classes. Its rows' `times` make it recent."""
    store, chosen = positives.store, evenly(len(positives), MOST_EVENTS)
    schema, size = store.encoding.schema, len(store.encoding.catalogue.rows)
    rows, earlier = positives.rows[chosen], None
    if schema.has_history:
        events = positives.stop[chosen, None] - AGES[: MOST_PAIRS // max(1, len(chosen))]
        items = positives.past.item_rows[positives.past_rows(events.clip(min=0))]
        earlier = np.where(events >= positives.start[chosen, None], items, NOTHING)
    when = None if times is None else times[rows]
    counting = Counting.of(size, store.item_rows[rows], when, earlier)
    if labelled is None:
        return counting
    rows = labelled[evenly(len(labelled), MOST_PAIRS)]
    items, weights = store.item_rows[rows], store.facts["weight"][rows]
    rates = {
        label: item_rates(size, items, store.facts[fact][rows], weights)
        for label, fact in schema.label_facts.items()
    }
    return replace(counting, rates=rates)
