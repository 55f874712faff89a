"""Negatives differ from positives in nothing but the user's taste."""

from collections import Counter

import numpy as np
import pytest

from ctr_infer.data.arrays import ArrayFile
from ctr_infer.data.batches.samplers import AnyOther, NewToUser, Positives

EPOCH = 1_700_000_000
POOL, OWNED = (
    np.array([5, 2, 9, 3, 4, 8, 7, 6]),
    {0: [2, 3, 7, 7, 50], 1: [], 2: [9], 3: range(2, 10)},
)
BIRTHS = np.zeros(10, int)
BIRTHS[POOL] = range(8)


def log_of(events):
    rows = ([user, f"i{item}", EPOCH + 60 * n] for n, (user, item) in enumerate(events))
    return [["user_id", "item_id", "timestamp"], *rows]


def sampler_of(tmp_path, births=None):
    pairs = np.array([(user, item) for user, items in OWNED.items() for item in items])
    chunks = (chunk.T for chunk in np.array_split(pairs, 5))
    return NewToUser.of(ArrayFile(tmp_path / "arrays"), "", POOL, births, chunks)


def check_uniform(sampler, items, times, expected):
    positives = Positives(np.arange(len(items)), np.array(items)[:, None], times)
    for drawn, wanted in zip(
        sampler.draw(positives, 4000, np.random.default_rng(0)), expected, strict=True
    ):
        counts = Counter(drawn.tolist())
        assert set(counts) == wanted
        assert max(counts.values()) < 1.25 * min(counts.values())


def test_negatives_are_uniform_over_the_items_a_user_lacks(tmp_path):
    lacking = [set(POOL) - set(each) for each in ({**OWNED, 3: [5]}).values()]
    check_uniform(sampler_of(tmp_path), [2, 2, 9, 5], None, lacking)


def test_they_existed_at_the_time_unless_the_positive_did_not(tmp_path):
    items, times = [2, 5, 9, 5], np.array([5, 2, 2, 3])
    expected = [{5, 9, 4}, {5, 2}, {3, 4, 8, 7, 6}, {2, 9}]
    check_uniform(sampler_of(tmp_path, BIRTHS), items, times, expected)
    expected = [{5, 9, 3, 4}, {2}, {3, 4, 8, 7, 6}, {2, 9}]
    check_uniform(AnyOther(POOL, BIRTHS), items, times, expected)


@pytest.mark.parametrize("repeats", [False, True])
def test_having_been_seen_does_not_give_a_label_away(load, rows_of, repeats):
    rng = np.random.default_rng(0)
    events = [(user, item) for user in range(150) for item in rng.choice(30, 12, replace=repeats)]
    dataset = load(log_of(events[i] for i in rng.permutation(len(events))), negatives=5)
    assert dataset.schema.repeats == repeats
    rows = rows_of(dataset, "train")
    assert [row["label"] for row in rows[:6]] == [1, 0, 0, 0, 0, 0]
    assert {row["weight"] for row in rows} == {1}
    seen = [
        np.mean([r["candidate.item_id"] in r["history.item_id"] for r in rows if r["label"] == y])
        for y in (0, 1)
    ]
    assert seen == (pytest.approx([seen[1]] * 2, abs=0.02) if repeats else [0, 0])


def test_histories_grow_only_where_users_repeat_and_have_long_ones(load):
    rng = np.random.default_rng(0)
    loyal = log_of((n % 3, rng.integers(40)) for n in range(1500))
    assert (load(loyal).schema.max_history, load(loyal).schema.window) == (400, 100)
    for dataset in load(loyal, max_history=100), load(log_of((n % 3, n) for n in range(1500))):
        assert (dataset.schema.max_history, dataset.schema.window) == (100, None)
