"""A hint that a refusal gives is right when it is followed."""

import re

import numpy as np
import pandas as pd
import pytest

from ctr_infer.errors import InputError

ROWS = 900


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def events(rng):
    users, items = rng.integers(60, size=ROWS), rng.integers(200, size=ROWS)
    times = 1_700_000_000 + 997 * np.arange(ROWS)
    return pd.DataFrame({"user_id": users, "item_id": items, "timestamp": times})


@pytest.fixture
def orders(events, rng):
    status = rng.choice(["paid", "voided", "refunded"], ROWS, p=[0.8, 0.1, 0.1])
    return events.drop(columns="item_id").assign(order=range(ROWS), status=status)[:300]


@pytest.fixture
def lines(rng):
    order = np.arange(300).repeat(rng.integers(1, 4, 300))
    return pd.DataFrame({"order": order, "item_id": np.arange(len(order)) * 7 % 50})


def hinted(load, pattern, data, **options):
    """What the refusal has in the pattern's groups."""
    with pytest.raises(InputError, match=pattern) as refusal:
        load(data, **options)
    return re.search(pattern, str(refusal.value)).groups()


def count(dataset):
    return len(dataset._store)


@pytest.mark.parametrize(
    ("shallow", "deep", "share"),
    [("click", "purchase", 0.6), ("click", "order", 0.1), ("view", "click", 0.6)],
)
def test_of_two_deeds_in_one_column_the_deeper_is_the_positive(load, events, shallow, deep, share):
    log = events.assign(type=np.where(events.index % 10 < 10 * share, deep, shallow))
    (label,) = hinted(load, "as with --label '(.*?)'", log)
    assert load(log, label=label)._store.facts["label"].sum() == share * ROWS


def exported(orders, lines, fields):
    whole = orders.merge(lines)
    return whole.assign(**{x: whole[x].mask(whole.order.duplicated()) for x in fields})


def test_an_order_export_is_filled_in_and_then_keeps_its_paid_lines(load, orders, lines):
    export = exported(orders.assign(total=orders.order % 37 + 0.5), lines, ["status", "total"])
    fields, key = hinted(load, "has (.*) only in the first row of each '(.*?)'", export)
    names = re.findall("'(.*?)'", fields)
    export[names] = export.groupby(key)[names].ffill()
    assert export.equals(orders.assign(total=orders.order % 37 + 0.5).merge(lines))
    (where,) = hinted(load, "--label ''.* --where '(.*?)'", export)
    assert count(load(export, label="", where=where)) == (export.status == "paid").sum()


def attributes(dataset, name):
    return dataset.encoding.items({"item_id": list(range(200))}, [name])[name].tolist()


@pytest.mark.parametrize("more", [{}, {"updated": 1_600_000_000_000 + np.arange(400)}])
def test_properties_in_long_form_are_pivoted(load, events, more):
    wide = pd.DataFrame({"item_id": range(200)})
    wide = wide.assign(brand=[f"b{x % 9}" for x in range(200)], colour=["red", "blue"] * 100)
    long = wide.melt("item_id", var_name="merkmal", value_name="wert").assign(**more)
    names, values = hinted(load, "If '(.*?)' names a property and '(.*?)'", events, items=long)
    pivoted = long.pivot(index="item_id", columns=names, values=values).reset_index()
    found, expected = load(events, items=pivoted), load(events, items=wide)
    for name in ("brand", "colour"):
        assert attributes(found, name) == attributes(expected, name)


def test_tags_in_rows_of_their_own_are_joined(load, events):
    tags = pd.DataFrame([(x, f"t{x % k}{k}") for x in range(200) for k in (3, 4)])
    tags.columns = ["item_id", "tag"]
    name, bar = hinted(load, "all its '(.*?)' joined by (.)", events, items=tags)
    dataset = load(events, items=tags.groupby("item_id")[name].agg(bar.join).reset_index())
    assert (
        attributes(dataset, name)[5] == dataset.encoding.encode(name, [["t23", "t14"]])[0].tolist()
    )


def test_lines_that_are_given_as_an_orders_attributes_are_joined(load, orders, lines):
    orders = orders.drop(columns="status")
    (key,) = hinted(load, "join them on '(.*?)'", orders, item="order", items=lines)
    assert count(load(orders.merge(lines, on=key))) == len(lines)


@pytest.mark.parametrize("flag", ["items", "users"])
def test_orders_and_their_lines_in_two_files_are_joined(load, orders, lines, flag):
    orders = orders.drop(columns="status")
    data, other = (orders, lines) if flag == "items" else (lines, orders)
    (key,) = hinted(load, "join them on '(.*?)'", data, **{flag: other})
    assert count(load(data.merge(other, on=key))) == len(lines)


@pytest.mark.parametrize(
    ("fields", "label"), [(["status"], "status=paid"), (["user_id", "timestamp"], "")]
)
def test_a_key_or_label_on_an_orders_first_line_is_filled_in(load, orders, lines, fields, label):
    export = exported(orders, lines, fields)
    (key,) = hinted(load, "only in the first row of each '(.*?)'", export, label=label)
    export[fields] = export.groupby(key)[fields].ffill()
    assert export[fields].notna().all(axis=None)
    assert count(load(export, label=label)) == len(lines)


def test_a_positive_before_its_blank_negatives_is_no_order(load, events):
    pages = events.assign(user_id=events.index // 5, hit=np.where(events.index % 5, None, "y"))
    assert load(pages, label="hit=y")._store.facts["label"].sum() == ROWS / 5


@pytest.mark.parametrize(
    ("keys", "label", "names"),
    [
        (["item_id"], "klicks", ["klicks", "anzeigen"]),
        (["user_id", "item_id", "timestamp"], "clicks", ["clicks", "views"]),
        (["user_id", "item_id", "timestamp"], None, ["clicks", "impressions"]),
    ],
)
def test_counts_in_each_row_become_weighted_rows(load, events, rng, keys, label, names):
    shown = rng.integers(1, 30, ROWS)
    rows = events[keys].assign(**dict(zip(names, [rng.binomial(shown, 0.1), shown], strict=True)))
    hits, total = hinted(load, "'([^']*)' seems to count .* row's '(.*?)'", rows, label=label)
    weights = enumerate([rows[total] - rows[hits], rows[hits]])
    weighted = pd.concat(rows[keys].assign(y=y, n=n) for y, n in weights).query("n > 0")
    facts = load(weighted, label="y", weight="n")._store.facts
    assert facts["weight"].sum() == shown.sum()
    assert (facts["weight"] * facts["label"]).sum() == rows[names[0]].sum()
