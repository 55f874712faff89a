"""Requests of many sizes share their histories, and each row is still there once."""

import numpy as np
import pytest


@pytest.fixture
def impressions(load):
    rng, rows = np.random.default_rng(0), [["user_id", "item_id", "timestamp", "label"]]
    for request in range(300):
        for item in rng.choice(50, rng.integers(3, 14), replace=False):
            rows.append([request % 20, item, 1_700_000_000 + request, rng.integers(2)])
    return load(rows), len(rows) - 1


def test_uneven_requests_are_grouped_under_a_mask(impressions):
    dataset, count = impressions
    batches = [
        x for split in (dataset.train, dataset.valid, dataset.test) for x in split.batches(99)
    ]
    assert sum(batch.size for batch in batches) == count
    assert sum(len(batch.users) for batch in batches) < count / 3
    assert not any(batch.weights[~batch.mask].any() for batch in batches)
    assert not all(batch.mask.all() for batch in batches)


def test_a_shuffled_epoch_has_each_row_once(impressions):
    train = impressions[0].train

    def rows(seed):
        return sorted(
            (user, time, item, label)
            for x in train.batches(64, seed)
            for user, time, *own in zip(
                x.users, x.inputs["context.timestamp"], x.items, x.labels, x.mask, strict=True
            )
            for item, label, is_real in zip(*own, strict=True)
            if is_real
        )

    assert rows(5) == rows(None)
    assert len(set(rows(5))) == len(train)
