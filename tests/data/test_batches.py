"""What a trainer is promised, on the synthetic log."""

import csv
from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from ctr_infer.data import DataOptions, load_dataset, write_synthetic_log
from ctr_infer.errors import InputError
from ctr_infer.schema import HISTORY_LENGTH, NO_TIME, PADDING, UNKNOWN


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return load_dataset(DataOptions(), tmp_path_factory.mktemp("data"), seed=0)


def joined(batches, name):
    return np.concatenate([batch.inputs[name] for batch in batches])


def epoch(dataset, seed):
    return list(dataset.train.batches(256, seed))


def test_batches_have_the_graphs_names_types_and_shapes(dataset):
    batches = epoch(dataset, 0)
    assert sum(batch.labels.size for batch in batches) == len(dataset.train)
    for batch in batches[:5]:
        steps = batch.inputs[HISTORY_LENGTH].max()
        shapes = {"history": (128, steps), "candidate": (128, 2)}
        assert set(batch.inputs) == {HISTORY_LENGTH, *(i.name for i in dataset.schema.inputs())}
        for name, array in batch.inputs.items():
            assert array.shape == shapes.get(name.partition(".")[0], (128,))
            assert (array.dtype, array.flags.c_contiguous, array.flags.writeable) == (
                np.int64,
                1,
                1,
            )
        assert batch.labels.dtype == batch.weights.dtype == np.float32


def test_histories_are_padded_on_the_right_even_with_ids_hidden(dataset):
    for batch in epoch(dataset, 0)[:20]:
        items, times = batch.inputs["history.item_id"], batch.inputs["history.timestamp"]
        padding = np.arange(items.shape[1]) >= batch.inputs[HISTORY_LENGTH][:, None]
        np.testing.assert_array_equal(items == PADDING, padding)
        np.testing.assert_array_equal(times == NO_TIME, padding)


def test_training_hides_a_few_ids_whatever_their_label(dataset):
    hidden = joined(epoch(dataset, 0), "candidate.item_id") == UNKNOWN
    assert hidden.mean(axis=0) == pytest.approx([0.01, 0.01], abs=0.002)
    assert UNKNOWN not in joined(dataset.train.batches(256), "candidate.item_id")


def test_an_epoch_is_a_seeded_shuffle_of_every_row(dataset):
    first, again, other = (joined(epoch(dataset, s), "context.timestamp") for s in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert (first != other).mean() > 0.99
    in_order = joined(dataset.train.batches(256), "context.timestamp")
    np.testing.assert_array_equal(np.sort(first), np.sort(in_order))


def test_each_epoch_draws_new_negatives(dataset):
    def negatives(batches):
        return joined(batches, "candidate.item_id")[
            joined(batches, "context.timestamp").argsort(), 1
        ]

    assert (negatives(epoch(dataset, 0)) != negatives(epoch(dataset, 1))).mean() > 0.95


def test_evaluation_is_the_same_at_any_batch_size(dataset):
    large, small = (joined(dataset.valid.batches(n), "candidate.item_id") for n in (4096, 7))
    np.testing.assert_array_equal(large, small)


def test_sampled_items_carry_their_own_attributes(dataset):
    items = dataset.sample_items(300, np.random.default_rng(0))
    batches = list(dataset.train.batches(4096))
    positives = (joined(batches, f"candidate.{name}")[:, 0] for name in ("item_id", "category_id"))
    pairs = set(zip(items["item_id"], items["category_id"], strict=True))
    assert len(pairs) > 200
    assert pairs <= set(zip(*positives, strict=True))


def test_recent_history_predicts_the_synthetic_log_better_than_popularity(dataset):
    (batch,) = dataset.test.batches(10**6)
    inputs, labels = batch.inputs, batch.labels.ravel()
    last = inputs["history.category_id"][np.arange(len(batch.users)), inputs[HISTORY_LENGTH] - 1]
    popularity = dataset.items.counts[batch.items]
    with_history = 1e6 * (inputs["candidate.category_id"] == last[:, None]) + popularity
    baseline = roc_auc_score(labels, popularity.ravel())
    assert roc_auc_score(labels, with_history.ravel()) > baseline + 0.15


def test_the_synthetic_log_is_seeded_and_has_sessions(dataset, tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        write_synthetic_log(tmp_path / name, seed=seed)
    a, b, c = ((tmp_path / name).read_text() for name in "abc")
    assert a == b != c
    rows = list(csv.DictReader(a.splitlines()))
    assert list(rows[0]) == ["user_id", "item_id", "category_id", "timestamp"]
    ((user, count),) = Counter(row["user_id"] for row in rows).most_common(1)
    gaps = np.diff([int(row["timestamp"]) for row in rows if row["user_id"] == user])
    assert count > 100
    assert np.median(gaps) < 300 < 86400 < gaps.max()
    assert dataset.synthetic
    assert UNKNOWN not in dataset.encoding.encode("item_id", ["7", "9", "31", "5", "11"])
    assert UNKNOWN not in dataset.encoding.encode("user_id", ["42"])


@pytest.mark.parametrize(
    ("option", "value"), [("split", "half"), ("max_history", 0), ("negatives", 0), ("valid", "v")]
)
def test_an_impossible_option_is_named(option, value):
    with pytest.raises(InputError, match=f"--{option.replace('_', '-')}"):
        DataOptions(**{option: value})
