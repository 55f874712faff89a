"""Logs as trackers write them give the rows of their tidy twins."""

import numpy as np
import pandas as pd
import pytest

from ctr_infer import InputError

START = 1_700_000_000


def impressions(rows=3000, users=100, items=200, rate=0.2):
    rng = np.random.default_rng(0)
    times = START + np.sort(rng.choice(14 * 86_400, rows, replace=False))
    columns = {"user_id": rng.integers(users, size=rows), "item_id": rng.integers(items, size=rows)}
    return pd.DataFrame(columns | {"timestamp": times, "click": (rng.random(rows) < rate) * 1})


def in_order(*frames):
    return pd.concat(frames).sort_values("timestamp", kind="stable", ignore_index=True)


@pytest.fixture
def seen(load, rows_of):
    """What each row is and knows."""

    def seen(frame, **options):
        dataset = load(frame, **options)
        keys = "user", "context.timestamp", "candidate.item_id", "history.item_id", "label"
        return sorted(tuple(str(row.get(key)) for key in keys) for row in rows_of(dataset)), dataset

    return seen


def two_rows(twin, latest=30):
    clicks = twin[twin.click == 1]
    later = clicks.timestamp + np.random.default_rng(1).integers(1, latest, len(clicks))
    both = twin.assign(what="shown"), clicks.assign(what="tap", timestamp=later)
    return in_order(*both).drop(columns="click")


@pytest.mark.parametrize("latest", [2, 3600])
def test_a_click_in_a_row_of_its_own_is_its_impressions_outcome(seen, latest):
    twin = impressions(items=5000)
    rows, dataset = seen(two_rows(twin, latest), label="what=tap")
    assert rows == seen(twin)[0]
    assert f"so {twin.click.sum():,} rows were folded" in " ".join(dataset.notes)


def test_folding_keeps_an_item_that_was_skipped_and_later_clicked(seen):
    twin = impressions(users=20, items=30)
    assert seen(two_rows(twin), label="what=tap")[0] == seen(twin)[0]


@pytest.mark.parametrize("rate", [0.02, 0.3])
def test_a_log_that_only_shows_items_again_keeps_every_row(seen, rate):
    log = impressions(users=20, items=5, rate=rate)
    assert len(seen(log)[0]) == len(log)


def test_later_outcomes_and_their_columns_are_folded_too(load):
    twin = impressions(items=5000)
    log = two_rows(twin)
    bought = log[log.what == "tap"][::2]
    log = in_order(log, bought.assign(what="buy", timestamp=bought.timestamp + 9, paid=5.5))
    dataset = load(log, label=["tap:what=tap|buy", "buy:what=buy"], split="random")
    parts = dataset.train, dataset.valid, dataset.test
    batches = [rows for each in parts for rows in each.batches(10**6)]
    totals = [sum(x.targets[name][x.mask].sum() for x in batches) for name in ("tap", "buy")]
    assert totals == [twin.click.sum(), len(bought)]
    assert "candidate.paid" not in batches[0].inputs
    with pytest.raises(InputError, match="take the later ones too"):
        load(log, label=["tap:what=tap", "buy:what=buy"])


@pytest.mark.parametrize(("name", "said"), [("request_id", None), ("seite", "seite")])
def test_the_rows_of_a_request_are_one_moment_whatever_their_clocks_say(seen, name, said):
    pages = impressions(600)
    twin = pages.loc[pages.index.repeat(5)].reset_index(drop=True)
    twin["item_id"] += twin.index % 5
    twin["click"] = (twin.index % 7 == 0) * 1
    given = twin.assign(timestamp=twin.timestamp + 40 * (twin.index % 5), **{name: twin.index // 5})
    assert seen(given, request=said)[0] == seen(twin)[0]


def test_an_id_that_is_used_again_on_other_days_is_no_request(load):
    log = impressions()
    assert load(log.assign(request_id=log.index % 3)).schema.request is None


@pytest.mark.parametrize(("said", "delay"), [((), 60), ("0s", 0), ("2h", 7200)])
def test_a_row_knows_nothing_from_the_delay_before_it(load, rows_of, said, delay):
    log = impressions(900, users=4, items=40)
    log["timestamp"] = START + (log.timestamp - START) // 6000 * 60
    rows = rows_of(load(log, delay=said, max_history=1000))
    times = sorted((row["context.timestamp"], row["history.timestamp"]) for row in rows)
    clicks = log[log.click == 1]
    assert times == sorted(
        (
            now,
            clicks.timestamp[(clicks.user_id == user) & (clicks.timestamp < now - delay)].tolist(),
        )
        for user, now in zip(log.user_id, log.timestamp, strict=True)
    )


def test_a_slow_outcome_is_missing_until_its_own_delay_has_passed(load, rows_of):
    log = impressions(users=10, rate=0.5)
    log["buy"] = log.click * (log.index % 3 == 0)
    ages = {True: [], False: []}
    for row in rows_of(load(log, label=["click", "buy"], delay="buy=2d")):
        for then, value in zip(row["history.timestamp"], row["history.buy"], strict=True):
            ages[value in (None, "?")].append(row["context.timestamp"] - then)
    assert 60 < min(ages[True]) < max(ages[True]) <= 2 * 86_400 < min(ages[False])


def test_an_items_counts_wait_for_the_delay_too(load):
    log = impressions(items=3, rate=0.5)
    trends = load(log, delay="3d").items.trends(has_rates=True)
    is_early = trends.edges <= log.timestamp.min() + 3 * 86_400
    assert not trends.codes[is_early].any()
    assert trends.codes[~is_early][1].any()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"delay": "soon"}, "Write 90s"),
        ({"delay": "buy=1d"}, "The labels and outcomes are click"),
        ({"delay": "1h", "time": ""}, "with a clock"),
        ({"request": "page"}, "has no column 'page'"),
    ],
)
def test_a_mistaken_flag_is_named(load, options, named):
    with pytest.raises(InputError, match=named):
        load(impressions(), **options)


@pytest.mark.parametrize("seconds", [0, 1, 300])
def test_impressions_that_were_sent_twice_count_once(seen, seconds):
    twin = impressions(items=5000)
    again = twin.sample(frac=0.3, random_state=0)
    rows, dataset = seen(in_order(twin, again.assign(timestamp=again.timestamp + seconds)))
    assert rows == seen(twin)[0]
    assert f"Dropped {len(again)} rows" in " ".join(dataset.notes)


def test_one_event_that_was_logged_many_times_counts_once(load):
    log = impressions().drop(columns="click")
    assert len(load(in_order(log, log.iloc[[5] * 400])).train) == len(load(log).train)


def table(columns, values, rows=3000):
    rng = np.random.default_rng(0)
    cells = {f"f{k}_id": rng.integers(values, size=rows) for k in range(columns)}
    return pd.DataFrame(cells | {"click": (rng.random(rows) < 0.3) * 1})


def contents(split):
    (rows,) = split.batches(10**6)
    cells = [each.ravel() for name, each in rows.inputs.items() if name.startswith("candidate")]
    return list(zip(*cells, strict=True))


def test_a_tables_copies_stay_on_one_side_or_with_an_id_are_dropped(load):
    twin = table(5, 60)
    dataset = load(pd.concat([twin, twin]).sample(frac=1, random_state=0, ignore_index=True))
    assert len(dataset.train) + len(dataset.valid) + len(dataset.test) == 2 * len(twin)
    assert not set(contents(dataset.train)) & {*contents(dataset.valid), *contents(dataset.test)}
    twin["id"] = [f"e{n}" for n in twin.index]
    assert len(load(pd.concat([twin, twin])).train) == len(load(twin).train)


@pytest.mark.parametrize("is_certain", [False, True])
def test_rows_that_are_equal_by_chance_are_split_as_any_others(load, is_certain):
    log = table(2, 20)
    dataset = load(log.assign(click=log.f0_id % 2) if is_certain else log)
    assert "copies" not in " ".join(dataset.notes)
    assert len(set(contents(dataset.test)) - set(contents(dataset.train))) < 10


def clicks(dataset, label):
    parts = dataset.train, dataset.valid, dataset.test
    return sum(x.targets[label][x.mask].sum() for each in parts for x in each.batches(10**6))


def test_retries_do_not_prevent_folding(load):
    twin = impressions(items=5000)
    log, again = two_rows(twin, 600), twin.sample(frac=0.3, random_state=0).drop(columns="click")
    log = in_order(log, again.assign(what="shown", timestamp=again.timestamp + 2))
    assert load(log, label="what=tap").schema.folds


def test_replays_are_not_folded_into_old_skips(load):
    log = impressions(6000, users=40, items=8, rate=0.1)
    again = log[log.click == 1].sample(frac=0.6, random_state=0)
    dataset = load(in_order(log, again.assign(timestamp=again.timestamp + 200)))
    assert not dataset.schema.folds


def test_a_later_step_is_no_retry_of_its_click(load):
    log = impressions(items=5000)
    log = log.assign(what=log.pop("click").map({0: "shown", 1: "tap"}))
    bought = log[log.what == "tap"][::2]
    log = in_order(log, bought.assign(what="buy", timestamp=bought.timestamp + 30))
    assert clicks(load(log, label=["tap:what=tap|buy", "buy:what=buy"]), "buy") == len(bought)


def test_outcomes_that_come_days_later_are_not_known_after_a_minute(load):
    log = two_rows(impressions(items=5000), latest=200_000)
    assert 170_000 < load(log, label="what=tap").schema.delay < 200_000


def test_a_placeholder_among_request_ids_moves_no_row(seen):
    log = impressions()
    given = log.assign(request_id=np.where(log.user_id == 3, "none", "r" + log.index.astype(str)))
    assert seen(given, request="request_id")[0] == seen(log)[0]


def test_counts_that_training_never_saw_are_not_served(load):
    log = impressions(items=3, rate=0.5).assign(buy=lambda x: x.click * (x.index % 2))
    codes = load(log, label=["click", "buy"], delay="buy=30d").items.trends(has_rates=True).codes
    assert (codes[-1, :, -2].any(), codes[:, :, -1].any()) == (True, False)
