"""Working in chunks and blocks changes nothing, and input past a limit is refused."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ctr_infer.data import DataOptions, arrays, read_for_scoring
from ctr_infer.data.batches import shuffle
from ctr_infer.data.batches.shuffle import Shuffle
from ctr_infer.errors import InputError
from ctr_infer.limits import (
    MAX_COLUMNS,
    MAX_FIELD_BYTES,
    MAX_HISTORY,
    MAX_LINE_BYTES,
    MAX_LIST_LENGTH,
)
from ctr_infer.schema import input_names

DRAWS = np.random.default_rng(0).integers([6, 30, 25, 2], size=(120, 4)).tolist()
EVENTS = [["user_id", "item_id", "position"], *([f"u{u}", f"i{i}", t] for u, i, t, _ in DRAWS)]
IMPRESSIONS = [
    ["user_id", "item_id", "timestamp", "tags", "label"],
    *([f"u{u}", f"i{i}", 1_700_000_000 + t, f"a{i % 3}|b{t % 2}", y] for u, i, t, y in DRAWS),
]
SAMPLES = [
    ["hist_item_id", "item_id", "label"],
    *(
        ["|".join(f"i{u * 9 + n}" for n in range(step)), f"i{u * 9 + step if y else 9 * step}", y]
        for u in range(12)
        for step in range(1, 5)
        for y in (1, 0)
    ),
]


@pytest.mark.parametrize("rows", [EVENTS, IMPRESSIONS, SAMPLES])
def test_the_size_of_a_chunk_changes_no_batch(load, write, tmp_path, monkeypatch, rows):
    def everything():
        dataset = load(rows, cache="", max_history=6)
        positives = dataset.next_items(horizon=2)
        splits = (dataset.train, dataset.valid, dataset.test, *positives)
        log = write(rows, "scored.csv")
        names = input_names(dataset.schema.inputs())
        history = None if rows is SAMPLES else log
        scored = read_for_scoring(log, dataset.encoding, names, tmp_path, history=history)
        return (
            [vars(batch) for split in splits for batch in split.batches(32, 0)],
            [*scored.batches(32), scored.notes, dataset.notes],
            np.round([*dataset.train.log_odds(), *dataset.items.counts], 9),
        )

    whole = everything()
    monkeypatch.setattr(arrays, "CHUNK", 17)
    np.testing.assert_equal(everything(), whole)


@pytest.mark.parametrize("count", [1, 64, 65, 1001])
def test_a_shuffle_in_blocks_has_every_sample_once_however_it_is_read(monkeypatch, count):
    monkeypatch.setattr(shuffle, "STRIP", 4)
    monkeypatch.setattr(shuffle, "BLOCK", 64)
    whole, order = Shuffle(count, 0).between(0, count), Shuffle(count, 0)
    assert sorted(whole) == list(range(count))
    for start in reversed(range(0, count, 7)):
        np.testing.assert_array_equal(
            order.between(start, min(start + 7, count)), whole[start:][:7]
        )


def test_every_stretch_of_a_shuffle_draws_on_the_whole_log(monkeypatch):
    monkeypatch.setattr(shuffle, "STRIP", 4)
    monkeypatch.setattr(shuffle, "BLOCK", 1000)
    first, other = (Shuffle(10_000, seed).between(0, 10_000) for seed in (0, 1))
    assert all(len(set(stretch // 1000)) == 10 for stretch in first.reshape(-1, 200))
    assert np.mean(np.abs(np.diff(first)) < 4) < 0.02
    assert len(set(first[:1000]) & set(other[:1000])) < 250


def test_samples_that_fit_one_block_are_shuffled_fully():
    expected = np.random.default_rng(5).permutation(5000)
    np.testing.assert_array_equal(Shuffle(5000, 5).between(0, 5000), expected)


def test_a_numbers_quantiles_are_exact(load):
    values = np.random.default_rng(0).normal(size=50).round(2)
    rows = [["label", "x"], *([n % 2, value] for n, value in enumerate(values))]
    (column,) = load(rows, valid=rows).schema.columns
    assert column.quantiles == pytest.approx(np.quantile(values, np.linspace(0, 1, 17)))


@pytest.mark.parametrize(
    ("size", "cell", "message"),
    [
        (
            MAX_FIELD_BYTES + 1,
            "x",
            "line 4, column 'tags': 'xx.* over the limit of 4,194,304 bytes",
        ),
        (MAX_LINE_BYTES, "x", "line 4 is over the limit of 16,777,216 bytes"),
        (
            MAX_LIST_LENGTH,
            "x|",
            "'tags': the list x, x, x, ... is over the limit of 10,000 members",
        ),
    ],
)
def test_a_cell_past_a_limit_is_refused(load, size, cell, message):
    rows = [*IMPRESSIONS[:3], ["u0", "i0", 1_700_000_000, cell * size, 1], *IMPRESSIONS[3:]]
    with pytest.raises(InputError, match=message):
        load(rows)


def test_too_many_columns_are_refused(load, tmp_path):
    names = [f"c{i}" for i in range(MAX_COLUMNS + 1)]
    pq.write_table(pa.table(dict.fromkeys(names, pa.array([1]))), tmp_path / "wide.parquet")
    for data in ([names, [1] * len(names)], tmp_path / "wide.parquet"):
        with pytest.raises(InputError, match=r"has 1,001 columns\. The limit is 1,000"):
            load(data)


@pytest.mark.parametrize(
    ("option", "value"), [("max_history", MAX_HISTORY + 1), ("memory", 0), ("memory", np.nan)]
)
def test_an_option_past_its_limit_is_named(option, value):
    with pytest.raises(InputError, match=f"--{option.replace('_', '-')} is"):
        DataOptions(**{option: value})
