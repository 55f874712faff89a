"""What says too much about a log's label stops the run until it is declared, whatever its name."""

import re

import numpy as np
import pandas as pd
import pytest

from ctr_infer.data import DataOptions, load_dataset
from ctr_infer.errors import InputError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def load(tmp_path_factory):
    def load(data, earlier=None, **options):
        folder = tmp_path_factory.mktemp("prepared")
        return load_dataset(DataOptions(data, **options), folder, seed=0, earlier=earlier)

    return load


def impressions(rng, rows=4000, items=100, rates=None):
    item = rng.integers(items, size=rows)
    click = rng.random(rows) < (0.15 + 0.1 * (item % 2) if rates is None else rates[item])
    times = 1_700_000_000 + np.sort(rng.integers(14 * 86400, size=rows))
    users = rng.integers(rows // 20, size=rows)
    return pd.DataFrame({"user_id": users, "item_id": item, "ts": times, "click": click * 1})


def watched(rng, log, gap=1.5):
    return rng.lognormal(1 + gap * log.click, 1).round(1)


def counted(log, key, name, how="mean"):
    return log.groupby(key).click.agg(how).round(4).rename(name).reset_index()


def asked(load, data, **options):
    """The columns that the refusal's flags name."""
    with pytest.raises(InputError) as refusal:
        load(data, **options)
    return re.search("--known-before '(.*?)'", str(refusal.value))[1].split(",")


def features(dataset):
    return {each.column.name for each in dataset.schema.inputs() if each.group != "history"}


FORMS = {
    "completion_rate": watched,
    "播放时长": lambda rng, log: watched(rng, log, 0.8),
    "seconds_on_site": watched,
    "restzeit": lambda rng, log: watched(rng, log, -1.5),
    "z": lambda rng, log: rng.normal(1.5 * log.click).round(2),
    "abstand": lambda rng, log: rng.normal(0, 1 + 3 * log.click).round(2),
    "dauer": lambda rng, log: np.where(watched(rng, log) > 6, "lang", "kurz"),
    "gefällt": lambda rng, log: 1 * (rng.random(len(log)) < 0.004 + 0.15 * log.click),
    "übrig": lambda rng, log: (10 - watched(rng, log).clip(0, 10)).round().astype(int),
}


@pytest.mark.parametrize("rows", [2000, 12_000])
def test_one_message_lists_every_telling_column_and_its_flags_settle_it(load, rng, rows):
    log = impressions(rng, rows, items=rows // 4)
    log = log.assign(**{name: make(rng, log) for name, make in FORMS.items()})
    files = {"items": counted(log, "item_id", "q"), "users": counted(log, "user_id", "n", "sum")}
    names = asked(load, log, **files)
    assert names == [*FORMS, "q", "n"]
    assert features(load(log, **files, ignore=names)) == {"user_id", "item_id", "ts"}
    assert features(load(log, **files, known_before=names)) >= set(names)


@pytest.mark.parametrize("name", ["position", "Platz"])
def test_a_position_a_price_and_a_device_are_not_asked_about(load, rng, name):
    log = impressions(rng).assign(**{name: rng.integers(1, 11, 4000)})
    log["click"] = 1 * (rng.random(4000) < 0.7 / log[name])
    device = np.where(watched(rng, log) > 6, "tv", "pc")
    log = log.assign(price=watched(rng, log, -1), device=device)
    assert features(load(log)) >= {name, "price", "device"}


@pytest.mark.parametrize("rows", [250, 4000])
def test_chance_is_not_asked_about(load, rng, rows):
    noise = {f"v{size}": rng.integers(size, size=rows) for size in range(2, 200, 12)}
    noise |= {f"{name}_word": [f"w{x}" for x in values] for name, values in noise.items()}
    log = impressions(rng, rows).assign(**noise)
    items = pd.DataFrame(rng.random((100, 20))).add_prefix("a").assign(item_id=range(100))
    assert features(load(log, items=items)) >= {"v14", "v14_word", "a0"}


def test_a_plain_table_keeps_its_strong_columns(load, rng):
    log = impressions(rng)
    assert features(load(log[["click"]].assign(income=watched(rng, log)))) == {"income"}


COUNTS = {
    "rate": lambda hits, rows: hits / rows,
    "smoothed": lambda hits, rows: ((hits + 1) / (rows + 5)).round(3),
    "logged": lambda hits, _: np.log1p(hits),
    "rank": lambda hits, rows: (hits / rows).rank(method="min", ascending=False),
    "percent": lambda hits, rows: (100 * hits / rows).map("{:.0f}%".format),
}


@pytest.mark.parametrize(("items", "share"), [(60, 1), (1300, 1), (1300, 0.85), (8000, 1)])
def test_an_attribute_that_was_counted_from_the_labels_is_asked_about(load, rng, items, share):
    log = impressions(rng, items=items)
    clicks = log.groupby("item_id").click
    table = pd.DataFrame({name: of(clicks.sum(), clicks.size()) for name, of in COUNTS.items()})
    assert asked(load, log[: int(share * len(log))], items=table.reset_index()) == list(COUNTS)


def test_it_is_asked_about_when_it_was_joined_to_the_log(load, rng):
    log = impressions(rng, items=1000)
    assert asked(load, log.merge(counted(log, "item_id", "q"))) == ["q"]


@pytest.mark.parametrize("items", [60, 1300])
def test_a_true_rate_and_last_months_are_honest_however_strong(load, rng, items):
    rates = rng.beta(0.5, 1.5, items)
    log, before = (impressions(rng, items=items, rates=rates) for _ in range(2))
    table = counted(before, "item_id", "item_ctr").assign(quality=lambda x: rates[x.item_id])
    assert features(load(log, items=table)) >= {"item_ctr", "quality"}


def test_users_whose_every_page_has_one_click_keep_their_attributes(load, rng):
    log = impressions(rng, 800).loc[lambda x: x.index.repeat(5)].reset_index(drop=True)
    log = log.assign(item_id=rng.integers(100, size=4000), click=1 * (log.index % 5 == 0))
    users = log.groupby("user_id").size().rename("visits").reset_index()
    users["age"] = rng.integers(18, 80, len(users))
    assert features(load(log, users=users)) >= {"visits", "age"}


def test_a_later_log_is_checked_alike_and_what_was_declared_carries_over(load, rng):
    log = impressions(rng, items=1000)
    honest = (
        log.assign(x=rng.random(len(log))),
        counted(impressions(rng, items=1000), "item_id", "q"),
    )
    leaky, items = log.assign(x=watched(rng, log)), counted(log, "item_id", "q")
    earlier = load(honest[0], items=honest[1]).encoding
    assert asked(load, leaky, items=items, earlier=earlier) == ["x", "q"]

    first = load(leaky, items=items, known_before=["X", "q"])
    told = first.options.known_before
    assert sorted(told) == ["q", "x"]
    assert features(load(leaky, first.encoding, items=items, known_before=told)) >= {"q", "x"}
