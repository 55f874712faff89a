"""Histories, splits and negatives of logs, against plain loops over the rows."""

from collections import Counter

import numpy as np
import pytest

from ctr_infer.errors import InputError

EPOCH = 1_700_000_000
PARTS = ("train", "valid", "test")


def random_log(seed, count=240):
    """(user, item, time, serial, label), out of order and with many equal times."""
    rng = np.random.default_rng(seed)
    draws = rng.integers([6, 60, 40, 2], size=(count, 4)).tolist()
    return [(f"u{u}", f"i{i}", EPOCH + t, n, y) for n, (u, i, t, y) in enumerate(draws)]


def load_log(load, log, labelled=False, **options):
    """Each row's serial number comes back as its weight, and in histories."""
    header = ["user_id", "item_id", "timestamp", "serial", "label"][: 4 + labelled]
    schema = """[columns]
    timestamp = { role = "context", kind = "time" }
    serial = { role = "history", kind = "number" }"""
    files = {
        name: [header, *(row[: len(header)] for row in rows)]
        for name, rows in {"data": log, **options}.items()
        if name in ("data", "valid", "test")
    }
    return load(**{**options, **files}, schema=schema, weight="serial")


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("split", ["time", "last", "random"])
def test_a_history_is_the_newest_earlier_positives(load, rows_of, split, labelled):
    log = random_log(seed=len(split))
    dataset = load_log(load, log, labelled, split=split, max_history=7, delay="0s")
    rows = {
        int(row["weight"]): (PARTS.index(part), row)
        for part in PARTS
        for row in rows_of(dataset, part)
        if labelled or row["label"]
    }
    assert sorted(rows) == list(range(len(log)))
    in_order = sorted(log, key=lambda event: event[2])  # stable: ties keep file order
    for user, _, time, serial, label in log:
        part, row = rows[serial]
        earlier = [
            n
            for u, _, t, n, y in in_order
            if u == user and t < time and (y or not labelled) and rows[n][0] <= part
        ]
        assert row["history.serial"] == earlier[-7:]
        assert row["history.timestamp"] == [log[n][2] for n in earlier[-7:]]
        assert row["label"] == (label if labelled else 1)
        assert {rows[n][0] for u, _, t, n, _ in log if (u, t) == (user, time)} == {part}


def times_by_part(dataset, rows_of):
    return [[row["context.timestamp"] for row in rows_of(dataset, part)] for part in PARTS]


def test_a_clock_splits_by_time(load, rows_of):
    train, valid, test = times_by_part(load_log(load, random_log(0)), rows_of)
    assert max(train) < min(valid) <= max(valid) < min(test)
    assert len(valid) == pytest.approx(48, abs=8)
    assert len(test) == pytest.approx(48, abs=8)


def test_a_busy_day_does_not_swallow_the_training_rows(load, rows_of):
    days = [0] * 10 + [1] * 74 + [2] * 8 + [3] * 8
    log = [(f"u{n % 5}", f"i{n % 9}", EPOCH + day, n) for n, day in enumerate(days)]
    parts = times_by_part(load_log(load, log), rows_of)
    assert [len(times) // 2 for times in parts] == [84, 8, 8]


def test_an_order_splits_by_last_events_and_never_sorts_as_text(load, rows_of):
    rows = [["long", f"i{n % 3}", n] for n in (100, 9, 10, 2, 30)]
    rows += [["once", "i0", 1], ["twice", "i1", 1], ["twice", "i2", 2]]
    dataset = load([["user_id", "item_id", "position"], *rows])
    assert dataset.schema.clock is None
    held_out = [
        (row["user.user_id"], row["history.item_id"], row["candidate.item_id"])
        for row in rows_of(dataset, "valid", "test")[::2]
    ]
    assert held_out == [
        ("long", ["i2", "i0", "i1"], "i0"),
        ("long", ["i2", "i0", "i1", "i0"], "i1"),
        ("twice", ["i1"], "i2"),
    ]


def test_later_files_see_earlier_ones_but_not_the_reverse(load, rows_of):
    train = [("u", "a", EPOCH + 1, 0), ("u", "b", EPOCH + 3, 1)]
    valid, test = [("u", "a", EPOCH + 2, 2)], [("u", "b", EPOCH + 4, 3)]
    rows = rows_of(load_log(load, train, valid=valid, test=test))[::2]
    assert [row["history.serial"] for row in rows] == [[], [0], [0], [0, 2, 1]]


def test_only_the_parts_without_a_file_are_carved(load):
    log, later = random_log(0), [("u1", "i1", EPOCH + 99, 0)]
    with_test, with_valid = load_log(load, log, test=later), load_log(load, log, valid=later)
    assert len(with_test.test) == 2
    assert len(with_test.valid) == pytest.approx(48, abs=8)
    assert (len(with_valid.train), len(with_valid.valid), with_valid.test) == (480, 2, None)


def test_a_log_that_cannot_be_split_says_so(load):
    with pytest.raises(InputError, match="leaves nothing for validation"):
        load_log(load, [("u", "a", EPOCH, 0), ("u", "b", EPOCH, 1)])


def test_refit_trains_on_every_row_and_learns_every_id(load, rows_of, tmp_path):
    log = [*random_log(0), ("late", "new", EPOCH + 99, 240)]
    dataset = load_log(load, log)
    before = rows_of(dataset)
    assert "new" not in dataset.encoding.vocabularies["item_id"].ids
    refit = dataset.refit(tmp_path / "refit")
    assert (len(refit.train), len(refit.valid), refit.test) == (2 * len(log), 0, None)
    assert list(refit.valid.batches(8)) == []
    assert set(refit.encoding.vocabularies["item_id"].ids) == {row[1] for row in log}
    assert rows_of(dataset) == before


def test_held_out_negatives_may_be_unknown_as_positives_may(load, rows_of):
    log = [(f"u{n % 40}", f"i{n if n >= 320 else n % 50}", EPOCH + n, n) for n in range(400)]
    negatives = rows_of(load_log(load, log), "test")[1::2]
    assert 0.3 < np.mean([row["candidate.item_id"] == "?" for row in negatives]) < 0.9


def test_popularity_counts_training_positives(load, rows_of):
    dataset = load_log(load, random_log(2), labelled=True)
    counts = Counter(row["candidate.item_id"] for row in rows_of(dataset, "train") if row["label"])
    ids = [*dataset.encoding.vocabularies["item_id"].ids, "unseen"]
    popularity = dataset.items.counts[dataset.encoding.item_rows(ids)]
    assert popularity.tolist() == [counts[item] for item in ids]
