"""What an event is, and which came first, in logs as shops and analytics tools write them."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ctr_infer import InputError
from ctr_infer.data import load_dataset, read_for_scoring
from ctr_infer.data.read.formats.toml import toml_text
from ctr_infer.data.read.schema_file import schema_table
from ctr_infer.data.requests.eval_data import read_eval_data
from ctr_infer.data.requests.queries import read_queries
from ctr_infer.data.requests.reading import Files
from ctr_infer.encoding import Encoding
from ctr_infer.schema import Group

MIDNIGHT, DAY = 1_699_920_000, 86_400
USERS, STEPS = 60, 8
INPUTS = ["candidate.item_id", "history.item_id"]


def events():
    """Each user has one session, on one of twenty days."""
    rng = np.random.default_rng(0)
    user, step = np.divmod(np.arange(USERS * STEPS), STEPS)
    items = np.concatenate([rng.choice(40, STEPS, replace=False) for _ in range(USERS)])
    times = MIDNIGHT + DAY * (user % 20) + 601 * step + 7 * user
    log = pd.DataFrame({"user_id": user + 100, "item_id": [f"s{x}" for x in items], "ts": times})
    return in_order(log)


def in_order(*frames):
    return pd.concat(frames).sort_values("ts", kind="stable", ignore_index=True)


def dates(log, form="%Y-%m-%d"):
    return pd.to_datetime(log.ts, unit="s").dt.strftime(form)


LOG = events()
BY_DATE = LOG.assign(ts=dates(LOG))
# Baskets of one to three items.
BASKETS = LOG.assign(
    ts=LOG.groupby(
        ["user_id", (LOG.groupby("user_id").cumcount() + LOG.user_id % 3) // 3]
    ).ts.transform("min")
).pipe(in_order)
NESTED = BASKETS.groupby(["ts", "user_id"], as_index=False).item_id.agg(list)


@pytest.fixture
def seen(rows_of):
    """Each positive's user, item and history."""

    def seen(dataset):
        item, user = dataset.schema.item, dataset.schema.user
        keys = f"user.{user}", f"candidate.{item}", f"history.{item}"
        rows = rows_of(dataset)
        return sorted(tuple(row[key] for key in keys) for row in rows if row["label"])

    return seen


@pytest.fixture
def histories(tmp_path_factory, decode):
    """Those of the rows to be scored."""

    def histories(encoding, rows, past):
        folder = tmp_path_factory.mktemp("scored")
        read = read_for_scoring(pd.DataFrame(rows), encoding, INPUTS, folder, history=past)
        return [row["history.item_id"] for row in decode(encoding, next(read.batches(99))[0])]

    return histories


@pytest.fixture
def judged(tmp_path_factory):
    def judged(dataset, rows, past):
        encoding, folder = dataset.encoding, tmp_path_factory.mktemp("judged")
        inputs = [each for each in encoding.schema.inputs() if each.name in INPUTS]
        return read_eval_data(Files(rows, past), encoding, inputs, None, folder)

    return judged


def items_of(user, log=LOG):
    return log[log.user_id == user].item_id.tolist()


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("write_list", [list, str, "|".join, ",".join, " ".join])
def test_a_basket_in_one_row_is_its_items(load, seen, write_list):
    given = NESTED.assign(item_id=NESTED.item_id.map(write_list))
    assert seen(load(given)) == seen(load(BASKETS))


def test_a_session_in_one_row_is_its_events(load, seen, write):
    rows = [
        {"session": user, "events": [{"aid": x.item_id, "at": x.ts, "kind": "view"} for x in own]}
        for user in range(100, 100 + USERS)
        if (own := list(LOG[LOG.user_id == user].itertuples()))
    ]
    rows[0]["events"].append({"aid": "s1", "at": MIDNIGHT, "kind": "bot"})
    path = write(json_lines(rows), "log.jsonl")
    given = load(
        path, user="session", item="events.aid", time="events.at", where="events.kind!=bot"
    )
    assert seen(given) == seen(load(LOG))


def test_items_that_come_with_their_prices_are_items(load, seen):
    priced = NESTED.item_id.map(lambda items: [{"sku": x, "price": 1.5} for x in items])
    assert seen(load(NESTED.assign(item_id=priced))) == seen(load(BASKETS))


@pytest.mark.parametrize("form", ["{0}|{1}", "Tale {1}, The {0}", "a {0} b {1}"])
def test_an_id_with_parts_is_one_item(load, form):
    number = LOG.item_id.str[1:].astype(int)
    ids = [form.format(x % 7, x) if x % 4 else f"only{x}" for x in number + 10]
    assert set(load(LOG.assign(item_id=ids)).encoding.catalogue.rows.ids) == set(ids)


def test_a_fault_in_an_unnested_row_names_its_line(load):
    given = NESTED.assign(item_id=NESTED.item_id.map("|".join), ts=NESTED.ts.astype(str))
    given.loc[50, "ts"] = "soon"
    with pytest.raises(InputError, match="line 52, column 'ts'"):
        load(given.to_csv(index=False))


def test_later_files_are_unnested_too(load, seen, histories, judged, tmp_path):
    given = NESTED.assign(item_id=NESTED.item_id.map("|".join))
    dataset, row = load(given), {"user_id": [101], "item_id": ["s1"]}
    assert histories(dataset.encoding, row, given) == [items_of(101)]
    assert histories(load(BASKETS).encoding, row, NESTED) == [items_of(101)]
    with pytest.raises(InputError, match="has several items"):
        histories(dataset.encoding, row | {"item_id": ["s1|s2"]}, given)
    assert len(judged(dataset, given, given[:0]).samples) == len(LOG)

    inputs = [x for x in dataset.schema.inputs() if x.name == "history.item_id"]
    queries = dict(read_queries(Files(given), dataset.encoding, inputs, tmp_path))
    assert queries["101"][Group.HISTORY]["item_id"] == items_of(101)

    def is_early(log):
        return log.ts == log.groupby("user_id").ts.transform("min")

    nested, flat = (load(x[~is_early(x)], history=x[is_early(x)]) for x in (given, BASKETS))
    assert seen(nested) == seen(flat)


def test_a_finer_clock_is_used_in_place_of_a_date(load, seen):
    began = LOG.groupby("user_id").ts.transform("min")
    given = LOG.assign(date=dates(LOG, "%Y%m%d"), began=began, sent=LOG.ts + 3 * DAY)
    given = given.assign(at_ms=LOG.ts * 1000).drop(columns="ts")
    dataset = load(given)
    assert dataset.schema.time == "at_ms"
    assert seen(dataset) == seen(load(LOG))
    assert load(given, time="date", ties="ordered").schema.time == "date"
    with pytest.raises(InputError, match="--ties ordered"):
        load(given.drop(columns="at_ms"))


@pytest.mark.parametrize("clock", [dates(LOG), (LOG.ts - MIDNIGHT) // DAY], ids=["date", "count"])
def test_sessions_with_only_a_day_need_their_ties_ordered(load, clock):
    with pytest.raises(InputError, match=r"histories would be empty.*--ties ordered"):
        load(LOG.assign(ts=clock))


@pytest.mark.parametrize("split", ["time", "last"])
def test_ordered_ties_give_the_histories_of_a_fine_clock(load, seen, split):
    given, twin = load(BY_DATE, ties="ordered", split=split), load(LOG, split=split)
    assert sorted(x[1:] for x in seen(given)) == sorted(x[1:] for x in seen(twin))


def test_ordered_ties_hold_in_impressions_but_not_within_a_request(load, rows_of):
    page = LOG.groupby("user_id").cumcount() // 2
    clicks = np.random.default_rng(0).integers(2, size=len(LOG))
    log = BY_DATE.assign(click=clicks, page=LOG.user_id * 10 + page)
    rows = rows_of(load(log, ties="ordered", request="page"))
    earlier = [
        log.click[(log.user_id == user) & (page < own)].sum()
        for user, own in zip(log.user_id, page, strict=True)
    ]
    assert sorted(len(row["history.item_id"]) for row in rows) == sorted(earlier)


def test_ordered_ties_hold_for_later_files(load, histories, judged):
    dataset = load(BY_DATE, ties="ordered")
    row = {"user_id": [100], "item_id": ["s99"], "ts": BY_DATE.ts[:1]}
    row = {name: [*cells, *cells] for name, cells in row.items()} | {"item_id": ["s99", "s1"]}
    assert histories(dataset.encoding, row, BY_DATE) == [items_of(100)] * 2
    with pytest.raises(InputError, match="each would see its own event"):
        histories(dataset.encoding, BY_DATE, BY_DATE)
    late = BY_DATE[LOG.groupby("user_id").cumcount() >= 6]
    samples = judged(dataset, late, BY_DATE).samples
    assert (samples.stop - samples.start).tolist() == [6, 7] * USERS


def test_users_with_one_basket_are_no_fault_of_the_clock(load):
    at_once = LOG.assign(ts=LOG.groupby("user_id").ts.transform("min") + 61 * LOG.user_id)
    assert len(load(at_once)._store) == len(LOG)
    returns = (LOG.user_id % 3 == 0) * (LOG.groupby("user_id").cumcount() // 4)
    by_day = LOG.assign(ts=LOG.ts + DAY * returns)
    assert len(load(by_day.assign(ts=dates(by_day)))._store) == len(LOG)


@pytest.mark.parametrize("marker", ["(not set)", "(other)", "N/A", "0"])
def test_a_placeholder_is_no_item(load, seen, histories, marker):
    some = LOG.sample(frac=0.3, random_state=0)
    given = in_order(LOG, some.assign(item_id=marker, ts=some.ts + 5))
    dataset = load(given)
    assert seen(dataset) == seen(load(LOG))
    assert histories(dataset.encoding, {"user_id": [101], "item_id": ["s1"]}, given) == [
        items_of(101)
    ]


CLICKS = LOG.drop(columns="ts").assign(click=np.random.default_rng(1).integers(2, size=len(LOG)))


@pytest.mark.parametrize(
    ("log", "name"),
    [
        (CLICKS.sort_values("click", kind="stable"), "click"),
        (CLICKS.sort_values(["user_id", "click"], ascending=False), "click"),
        (CLICKS.sort_values(["user_id", "item_id"]).drop(columns="click"), "item_id"),
        (CLICKS.sort_values("item_id", key=lambda ids: ids.str[::-1]), "item_id"),
    ],
)
def test_a_sorted_file_cannot_give_the_order_of_events(load, judged, log, name):
    with pytest.raises(InputError, match=f"is sorted by '{name}'"):
        load(log)
    with pytest.raises(InputError, match=f"is sorted by '{name}'"):
        judged(load(log.sort_index()), log, log[:0])
    assert len(load(log.assign(ts=LOG.ts))._store) == len(LOG)


def test_ties_that_are_sorted_by_item_are_not_in_order(load):
    log = BY_DATE.assign(item_id=LOG.item_id.str[1:].astype(int)).sort_values(["ts", "item_id"])
    with pytest.raises(InputError, match="is sorted by 'item_id'"):
        load(log, ties="ordered")


def test_a_table_may_be_sorted_and_a_session_may_end_at_its_click(load):
    assert len(load(CLICKS.sort_values("click"), user="")._store) == len(LOG)
    is_last = LOG.groupby("user_id").cumcount() == STEPS - 1
    assert len(load(CLICKS.assign(click=is_last * 1), split="random")._store) == len(LOG)


def with_others(word, name="kind"):
    some = LOG.sample(frac=0.3, random_state=0)
    kinds = np.random.default_rng(0).choice(["view", "cart", "purchase"], len(LOG))
    return in_order(LOG.assign(**{name: kinds}), some.assign(ts=some.ts + 5, **{name: word}))


@pytest.mark.parametrize("where", ["kind!=it's gone", "KIND=view|cart|purchase", "ok", "ok>0"])
def test_where_keeps_the_rows_that_pass(load, seen, where):
    log = with_others("it's gone")
    log["ok"] = (log.kind != "it's gone") * 1
    assert seen(load(log, where=where, label="")) == seen(load(LOG))


def test_an_empty_cell_passes_only_a_test_for_inequality(load):
    log = with_others(None)
    assert len(load(log, where=["kind!=cart", "kind!=view"], label="")._store) == sum(
        ~log.kind.isin(["cart", "view"])
    )
    assert len(load(log, where="kind=cart|view|purchase")._store) == len(LOG)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("knid!=x", "no column 'knid'.*--where"),
        ("kind=veiw", "has 'veiw' in 'kind'"),
        ("kind>view", "--where cannot take"),
        ("ts<5", "No row of .* passes"),
    ],
)
def test_a_mistaken_where_is_named(load, where, message):
    with pytest.raises(InputError, match=message):
        load(with_others("x"), where=where)


def test_where_holds_for_later_files_but_drops_no_row_to_score(load, histories, judged):
    log = with_others("gone")
    dataset = load(log, where="kind!=gone", ignore=["kind"])
    rows = {"user_id": [101, 102], "item_id": ["s1", "s2"], "kind": ["gone", "view"]}
    for past in log, LOG:
        assert histories(dataset.encoding, rows, past) == [items_of(101), items_of(102)]
    assert len(judged(dataset, log, log[:0]).samples) == len(LOG)


@pytest.mark.parametrize("word", ["remove_from_cart", "cartItemDeleted", "unfollow"])
def test_events_that_undo_stop_the_run_with_a_hint_that_works(load, seen, word):
    log = with_others(word, "was")
    with pytest.raises(InputError, match=f"--where 'was!={word}'"):
        load(log)
    assert seen(load(log, where=f"was!={word}")) == seen(load(LOG))
    assert len(load(log, label="")._store) == len(log)


def test_a_deleted_account_undoes_no_event(load):
    log = LOG.assign(status=np.where(LOG.user_id % 2, "deleted", "active"))
    assert len(load(log)._store) == len(LOG)


def test_a_run_that_is_continued_infers_none_of_this_again(load, tmp_path):
    first = load(LOG)
    some = LOG.sample(frac=0.3, random_state=0)
    day = in_order(BASKETS, some.assign(item_id="(not set)"))
    day = day.assign(at_ms=day.ts * 1000, ts=day.ts // DAY * DAY)
    day = day.assign(kind=np.where(day.index % 3, "view", "remove"))
    again = load_dataset(
        replace(first.options, data=day), tmp_path / "a", seed=0, earlier=first.encoding
    )
    assert (again.schema.time, len(again._store)) == ("ts", len(day))


def test_a_configuration_says_whether_rows_hold_lists(load, seen):
    def settled(dataset):
        return toml_text(schema_table(dataset.schema), inline="columns")

    assert seen(load(NESTED, schema=settled(load(NESTED)))) == seen(load(BASKETS))
    joined = NESTED.assign(item_id=NESTED.item_id.map("|".join))
    assert len(load(joined, schema=settled(load(BASKETS)))._store) == len(joined)


def test_an_older_format_takes_a_list_for_one_id(load, histories):
    own = load(BASKETS).encoding
    old = Encoding(replace(own.schema, takes_rows_as_given=True), own.vocabularies, own.catalogue)
    (history,) = histories(old, {"user_id": [101], "item_id": ["s1"]}, NESTED)
    assert len(history) == sum(NESTED.user_id == 101)
    assert "?" in history


@pytest.mark.parametrize(("label", "names_label"), [(None, True), ("", False)])
def test_unusual_keys_are_asked_for_by_their_flags(load, label, names_label):
    log = LOG.rename(columns={"user_id": "visitor", "item_id": "sku"})
    with pytest.raises(InputError, match=r"--user.*--item") as error:
        load(log, label=label)
    assert ("--label" in str(error.value)) == names_label
    assert len(load(log, label=label, user="visitor", item="sku")._store) == len(LOG)


def test_evaluation_reports_unknown_ids(load, judged):
    later = LOG.assign(item_id=LOG.item_id.where(LOG.index % 4 > 0, "new"), ts=LOG.ts + 30 * DAY)
    notes = judged(load(LOG), later, LOG).notes
    assert "Unknown ids: history.item_id 12.5%, candidate.item_id 25.0%." in notes
