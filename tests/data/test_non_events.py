"""Returns are not purchases, nobody is not a user, and padding is not an item."""

import numpy as np
import pandas as pd
import pytest

from ctr_infer.data import read_for_scoring

COUNT = 600
RNG = np.random.default_rng(0)
USER, ITEM = RNG.integers(1, 60, size=(2, COUNT))
LOG = pd.DataFrame({"user_id": USER, "item_id": ITEM, "ts": 1_700_000_000 + np.arange(COUNT)})
SOME = RNG.random(COUNT) < 0.3


def text(frame):
    return frame.to_csv(index=False)


@pytest.fixture
def history_of(write, tmp_path, decode):
    def history_of(encoding, user, log):
        rows, names = (
            write(f"user_id,item_id\n{user},9\n"),
            ["candidate.item_id", "history.item_id"],
        )
        read = read_for_scoring(rows, encoding, names, tmp_path, history=write(log, "past.csv"))
        return decode(encoding, next(read.batches(9))[0])[0]["history.item_id"]

    return history_of


def test_returns_are_not_purchases(load, rows_of, history_of):
    log = LOG.assign(OrderQty=RNG.integers(1, 9, COUNT) * np.where(SOME, -1, 1))
    dataset = load(text(log))
    assert rows_of(dataset) == rows_of(load(text(log[~SOME])))
    assert f"Dropped {SOME.sum()} rows with a negative 'OrderQty'" in "".join(dataset.notes)
    assert rows_of(load(text(log), schema=dataset.schema_toml())) == rows_of(dataset)
    past = "user_id,item_id,ts,OrderQty\n1,3,1700000000,2\n1,4,1700000001,-1\n"
    assert history_of(dataset.encoding, 1, past) == ["3"]
    assert len(load(text(log), schema='quantity = ""')._store) == COUNT


def test_other_negative_numbers_are_no_returns(load):
    log = LOG.assign(margin=RNG.normal(1, 1, COUNT), qty=np.where(SOME, -1, 2), stock_qty=ITEM - 9)
    assert len(load(text(log), missing=["-1"])._store) == COUNT


@pytest.mark.parametrize("marker", ["NA", "NULL", "-1", "0", "anonymous"])
def test_a_user_id_that_stands_for_nobody_is_as_an_empty_cell(load, rows_of, history_of, marker):
    given, empty = (
        text(LOG.assign(user_id=np.where(SOME, x, USER.astype(str)))) for x in (marker, "")
    )
    dataset = load(given)
    assert rows_of(dataset) == rows_of(load(empty))
    assert rows_of(load(given, schema=dataset.schema_toml())) == rows_of(dataset)
    assert history_of(dataset.encoding, marker, given) == []


def test_a_table_keeps_nobodys_rows_apart(load, tmp_path):
    dataset = load(text(pd.DataFrame({"user": np.where(SOME, -1, USER), "y": ITEM % 2, "x": ITEM})))
    assert "-1" not in dataset.encoding.vocabularies["user"].ids
    for each in (dataset, dataset.refit(tmp_path)):
        assert len(set(each._store.facts["user"])) == SOME.sum() + len(set(USER[~SOME]))


def test_a_user_called_na_and_the_keenest_user_0_are_users(load):
    users = np.where(
        RNG.random(COUNT) < 0.02, "NA", (RNG.zipf(1.5, COUNT) % 50 - 1).clip(0).astype(str)
    )
    users = np.where(users == "0", RNG.choice(["0", "1"], COUNT, p=[0.7, 0.3]), users)
    assert len(load(text(LOG.assign(user_id=users)))._store) == COUNT


@pytest.mark.parametrize("side", [1, -1])
def test_item_0_may_be_the_padding_too(load, rows_of, side):
    pasts = [RNG.integers(1, 20, RNG.integers(1, 4)).tolist() for _ in range(COUNT)]
    samples = pd.DataFrame({"label": SOME.astype(int), "user_id": USER, "item_id": ITEM % 20})
    halves = ([past, [0] * (8 - len(past))][::side] for past in pasts)
    padded = load(text(samples.assign(history=[a + b for a, b in halves])), max_history=5)
    assert rows_of(padded) == rows_of(load(text(samples.assign(history=pasts)), max_history=5))
    assert "0" in padded.encoding.vocabularies["item_id"].ids


def test_item_0_in_lists_that_are_all_full_is_an_event(load, rows_of):
    pasts = RNG.integers(4, size=(COUNT, 3)).tolist()
    samples = pd.DataFrame({"label": SOME.astype(int), "item_id": ITEM % 4, "history": pasts})
    rows = rows_of(load(text(samples), valid=text(samples)), "train")
    assert [list(map(int, row["history.item_id"])) for row in rows] == pasts
