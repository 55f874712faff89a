"""Further histories, and events from before the log."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ctr_infer.errors import InputError
from ctr_infer.schema import NO_TIME, Kind, Role

ROWS, NOON = 200, 1_700_000_000


def samples(**lengths):
    rng = np.random.default_rng(0)
    columns = {"label": rng.integers(2, size=ROWS), "item_id": rng.integers(1, 21, size=ROWS)}
    for name, (least, most) in lengths.items():
        sizes = rng.integers(least, most + 1, size=ROWS)
        columns[name] = [rng.integers(1, 21, size=size).tolist() for size in sizes]
    return columns


def as_text(columns, separator="|"):
    frame = pd.DataFrame(columns)
    frame = frame.map(lambda x: separator.join(map(str, x)) if isinstance(x, list) else x)
    return frame.to_csv(index=False)


def seen(dataset, rows_of, name):
    return sorted(list(map(int, row[name])) for row in rows_of(dataset))


@pytest.mark.parametrize("write_out", [pa.table, as_text, lambda x: as_text(x, " ")])
@pytest.mark.parametrize(
    ("main", "further"),
    [("click_history", "purchase_history"), ("hist_item_id", "buy_seq"), ("item_seq", "cart")],
)
def test_each_history_keeps_its_newest_events(load, rows_of, write_out, main, further):
    columns = samples(**{further: (0, 6), main: (3, 12)})
    dataset = load(write_out(columns), max_history=4)
    (column,) = dataset.schema.further_histories
    assert (column.name, column.role) == (further, Role.USER)
    assert seen(dataset, rows_of, f"user.{further}") == sorted(x[-4:] for x in columns[further])
    assert seen(dataset, rows_of, "history.item_id") == sorted(x[-4:] for x in columns[main])


def test_two_histories_padded_to_one_length_are_still_two(load, rows_of):
    columns = samples(hist_item_id=(1, 8), purchase_history=(1, 3))
    lists = {k: [x + [0] * (8 - len(x)) for x in columns[k]] for k in list(columns)[2:]}
    dataset = load(pa.table(columns | lists), max_history=4)
    assert seen(dataset, rows_of, "user.purchase_history") == sorted(columns["purchase_history"])
    again = load(pa.table(columns | lists), max_history=4, schema=dataset.schema_toml())
    assert set(again.schema.columns) == set(dataset.schema.columns)


def test_a_list_of_other_things_and_another_length_is_a_list(load):
    columns = samples(hist_item_id=(4, 8), search_history=(1, 3))
    columns["search_history"] = [[f"q{n}" for n in each] for each in columns["search_history"]]
    kinds = {each.name: each.kind for each in load(pa.table(columns)).schema.columns}
    assert kinds == {"item_id": Kind.CATEGORY, "search_history": Kind.LIST}


def test_an_item_that_only_a_further_history_has_gets_a_row(load):
    columns = samples(hist_item_id=(4, 8), bought=(1, 3))
    columns["bought"] = [[*each, 99] for each in columns["bought"]]
    assert "99" in load(pa.table(columns)).encoding.item_vocabulary.ids


def test_a_further_history_that_ends_with_the_answer_is_refused(load):
    columns = samples(hist_item_id=(5, 9), bought=(1, 3))
    for own, label, item in zip(
        columns["bought"], columns["label"], columns["item_id"], strict=True
    ):
        own.extend([item] * label)
    with pytest.raises(InputError, match="'bought' ends with its own row's"):
        load(pa.table(columns))


def items_of(user):
    return [1 + (user + 3 * step) % 40 for step in range(5)]


USERS = range(30)
LOG = [["user", "item", "time"]]
LOG += [[u, item, NOON + 99 * step + u] for u in USERS for step, item in enumerate(items_of(u))]
BEFORE = {u: [1 + (u + 20) % 40, 77, 1 + (u + 25) % 40] for u in USERS}


def test_a_users_lists_are_further_histories_of_a_log(load, rows_of):
    dataset = load(LOG, users=pa.table({"user": USERS, "liked": BEFORE.values()}))
    for row in rows_of(dataset, "train"):
        assert row["user.liked"] == list(map(str, BEFORE[int(row["user.user"])]))
    afterwards = pa.table({"user": USERS, "liked": [[77, *items_of(u)] for u in USERS]})
    with pytest.raises(InputError, match="'liked' holds the items of its user's rows"):
        load(LOG, users=afterwards)


EVENTS = [[u, x, NOON - 500 + step] for u in USERS for step, x in enumerate(BEFORE[u])]
EARLIER = {
    "events": [LOG[0], *EVENTS[::-1], ["stranger", 5, NOON - 9]],
    "no time": [["user_id", "item"], *(each[:2] for each in EVENTS)],
    "lists": pa.table({"user": USERS, "like_seq": [[77]] * 30, "watch_seq": [*BEFORE.values()]}),
    "item's name": pa.table({"user": USERS, "item": [*BEFORE.values()]}),
    "padded": as_text({"user": USERS, "hist_item": [[*x, 0, 0] for x in BEFORE.values()]}),
}


@pytest.mark.parametrize("form", EARLIER)
def test_earlier_events_begin_each_history_and_are_never_samples(load, rows_of, form):
    plain, dataset = load(LOG), load(LOG, history=EARLIER[form])
    assert [len(x.train) + len(x.valid) + len(x.test) for x in (plain, dataset)] == [300, 300]
    rows = rows_of(dataset, "train")
    assert "77" not in {row["candidate.item"] for row in rows}
    for row in rows:
        user = int(row["user.user"])
        step = (row["context.time"] - NOON) // 99
        assert list(map(int, row["history.item"])) == BEFORE[user] + items_of(user)[:step]
        assert row["history.time"][0] == (NOON - 500 if form == "events" else NO_TIME)


def test_only_earlier_positives_are_history(load, rows_of):
    log = [[*LOG[0], "label"], *([*row, n % 2] for n, row in enumerate(LOG[1:]))]
    dataset = load(log, history=[log[0], *([*row, int(row[1] == 77)] for row in EVENTS)])
    assert {row["history.item"][0] for row in rows_of(dataset)} == {"77"}


def test_events_that_overlap_the_log_are_not_counted_twice(load, rows_of):
    both, alone = (load(LOG, history=LOG[:count] + EVENTS) for count in (None, 1))
    assert rows_of(both, "train") == rows_of(alone, "train")
    assert any("not before their user's first row: 150." in note for note in both.notes)


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (LOG, "no event of a user .* from before"),
        ([row[:2] for row in LOG], "holds each user's last item"),
        ([["user", "item"], *([u, f"sku{u}"] for u in USERS)], "has ids such as 'sku"),
        ([["user", "age"], [1, 30]], "neither events, in 'item', nor a list"),
        ([["user", "hist"], [1, "2|3"], [1, "4|5"]], "has two lists"),
    ],
)
def test_a_history_that_cannot_come_before_the_log_is_refused(load, history, message):
    with pytest.raises(InputError, match=message):
        load(LOG, history=history)


def test_samples_have_no_log_to_go_before(load):
    with pytest.raises(InputError, match="--history goes before a log"):
        load(pa.table(samples(hist_item_id=(1, 4))), history=LOG)
