"""Nothing known only after an impression describes it, and nothing else is taken for such."""

import numpy as np
import pandas as pd
import pytest

from ctr_infer import CTRClassifier
from ctr_infer.data import read_for_scoring
from ctr_infer.errors import InputError

COUNT = 3000
RNG = np.random.default_rng(0)
CLICK = RNG.random(COUNT) < 0.3
USER, ITEM = RNG.integers(60, size=COUNT), RNG.integers(40, size=COUNT)
TABLE = {"label": CLICK.astype(int), "site": RNG.choice(list("abc"), COUNT)}
LAYOUTS = {
    "impressions": {"user_id": USER, "item_id": ITEM, "ts": 1_700_000_000 + np.arange(COUNT)},
    "samples": {"item_id": ITEM, "hist_item_id": [f"{u % 40}|{u // 2}" for u in USER]},
    "table": {},
}


def flag(in_positives, in_negatives):
    return (RNG.random(COUNT) < np.where(CLICK, in_positives, in_negatives)).astype(int)


def skewed(gap):
    """Its AUC is .76 at a gap of 1, .92 at 2, .98 at 2.9 and .998 at 4."""
    return np.exp(RNG.normal(5 + gap * CLICK)).round(1)


OUTCOMES = {
    "play_time_ms": skewed(1),
    "secondsWatched": skewed(0),
    "scroll_depth": skewed(0.3),
    "is_follow": flag(0.004, 0.001),
    "Added To Cart": np.where(flag(0.1, 0.05), "yes", "no"),
    "isliked": flag(0.1, 0.004),
    "is_profile_enter": flag(0.1, 0.02),
    "m1": skewed(4),
    "m2": flag(0.1, 0) * skewed(0),
}
HONEST = {
    "position": (9 - 6 * CLICK + RNG.normal(size=COUNT)).round().clip(1),
    "price": skewed(2.9),
    "device_type": np.where(flag(0.98, 0.02), "phone", RNG.choice(["tv", "pc"], COUNT)),
    "affinity": skewed(2),
    "logit": RNG.normal(2.9 * CLICK).round(3),
    "user_click_count": RNG.poisson(5 + 3 * CLICK),
    "avg_watch_time": skewed(1.5),
    "clicked_before": flag(0.3, 0.05),
    "is_following": flag(0.2, 0.05),
    "share_price": skewed(1),
    "comment_length": RNG.poisson(20 + 3 * CLICK),
    "watch_brand": RNG.choice(list("xyz"), COUNT),
    "is_paid": flag(0.3, 0.3),
    "position_in_feed": skewed(4),
    "seller_rating": skewed(1.4),
    "market_share": skewed(1.4),
    "in_cart": flag(0.2, 0.05),
}
# A log asks about the rest, which say much about its label.
UNASKED = ("position", "price", "device_type", "position_in_feed", "watch_brand", "is_paid")
UNSURE = {"x7": skewed(2.9), "rating": skewed(1.4), "is_paid": flag(0.4, 0.1)}


def text(layout, columns):
    return pd.DataFrame(TABLE | LAYOUTS[layout] | columns).to_csv(index=False)


def own_columns(schema):
    return {each.column.name for each in schema.inputs() if each.group != "history"}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_outcomes_describe_only_past_events_and_honest_features_stay(load, layout):
    told = [name for name in HONEST if name not in UNASKED and layout == "impressions"]
    schema = load(text(layout, OUTCOMES | HONEST), known_before=told).schema
    assert own_columns(schema) & {*OUTCOMES, *HONEST} == set(HONEST)
    assert [each.column for each in schema.findings] == list(OUTCOMES)
    past = [each.name for each in schema.with_role("history")]
    assert past == ([*OUTCOMES, "label"] if layout == "impressions" else [])


@pytest.mark.parametrize("name", UNSURE)
def test_real_doubt_is_refused_with_the_flags_that_settle_it(load, name):
    data = text("table", {name: UNSURE[name]})
    with pytest.raises(InputError, match=f"--ignore '{name}' if so, or --known-before '{name}'"):
        load(data)
    assert own_columns(load(data, ignore=[name]).schema) == {"site"}
    assert own_columns(load(data, known_before=[name.upper()]).schema) == {"site", name}


def test_the_items_own_rating_is_a_feature_and_a_users_verdict_is_none(load):
    data = text("impressions", {"rating": 1 + skewed(0.5).astype(int) % 5, "stars": ITEM % 5})
    roles = {each.name: each.role for each in load(data).schema.columns}
    assert (roles["rating"], roles["stars"]) == ("history", "item")


def test_a_column_that_gives_away_only_the_second_label_is_an_outcome(load):
    bought = flag(0.1, 0.1)
    data = text("table", {"bought": bought, "m3": bought * skewed(0)})
    assert load(data, label=["label", "bought"]).schema.ignored == ("m3",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": ["sight"]}, "--ignore cannot take 'sight'. Choose from label, site"),
        ({"ignore": ["site"], "known_before": ["Site"]}, "both name 'site'"),
        ({"known_before": ["label"]}, "--known-before cannot take 'label'"),
        ({"ignore": ["ts"], "time": "ts"}, "--time and --ignore name the same column"),
        ({"label": "", "known_before": ["price"]}, "a sampled negative has no value for it"),
    ],
)
def test_a_flag_that_cannot_be_followed_is_refused(load, options, message):
    with pytest.raises(InputError, match=message):
        load(text("impressions", {"price": skewed(0)}), **options)


def test_ignore_wins_over_a_schema_file_and_over_a_history_list(load):
    data = text("samples", {"price": skewed(0)})
    schema = load(data, schema=load(data).schema_toml(), ignore=["price"]).schema
    assert (schema.ignored, own_columns(schema)) == (("price",), {"item_id", "site"})
    assert load(data, ignore=["hist_item_id"]).schema.layout == "table"


def test_a_history_may_leave_its_outcomes_out(load, write, tmp_path, decode):
    encoding = load(text("impressions", {"dwell": skewed(2)})).encoding
    names = ["candidate.item_id", "history.item_id", "history.dwell"]
    assert np.isnan(encoding.items({"item_id": [3, 4]}, ["dwell"])["dwell"]).tolist() == [True] * 2
    log = write("user_id,item_id,ts\n1,3,1700000000\n1,4,1700000001\n", "past.csv")
    for rows, past in ("item_id,hist_item_id\n7,3|4\n", None), ("user_id,item_id\n1,7\n", log):
        folder = tmp_path / f"scored-{bool(past)}"
        ((inputs, _),) = read_for_scoring(
            write(rows), encoding, names, folder, history=past
        ).batches(9)
        assert list(decode(encoding, inputs)[0].values()) == [["3", "4"], [None, None], "7"]


def test_the_classifier_leaves_outcomes_out_and_takes_the_flags():
    frame = pd.DataFrame({"site": TABLE["site"], "dwell": skewed(1), "x7": UNSURE["x7"]})
    with pytest.raises(InputError, match="--known-before 'x7'"):
        CTRClassifier("lr").fit(frame, CLICK)
    with pytest.warns(UserWarning, match="Ignored column 'dwell'"):
        fitted = CTRClassifier("lr", known_before=["x7"], epochs=1).fit(frame, CLICK)
    assert own_columns(fitted.encoding_.schema) == {"site", "x7"}


@pytest.mark.parametrize(
    ("name", "negative", "positive"),
    [
        ("clicked_ad", "no", "yes"),
        ("z", "N", "Y"),
        ("event_type", "impression", "click"),
        ("what", "shown", "tapped"),
        ("behaviour", "view", "purchase"),
        ("status", "cancelled", "delivered"),
        ("clicked_on", "", "1"),
    ],
)
def test_an_outcome_in_words_is_not_a_log_of_positives(load, name, negative, positive):
    columns = LAYOUTS["impressions"] | {name: np.where(CLICK, positive, negative)}
    data = pd.DataFrame(columns).to_csv(index=False)
    with pytest.raises(InputError, match=f"--label '{name}={positive}', or .* --label ''"):
        load(data)
    assert load(data, label=f"{name}={positive}")._store.facts["label"].sum() == CLICK.sum()


def test_several_kinds_of_deed_are_all_positives(load):
    kinds = {
        "event_type": ["view", "cart", "buy"],
        "payment_type": ["card", "cash"],
        "arm": ["x", "y"],
    }
    columns = LAYOUTS["impressions"] | {k: RNG.choice(v, COUNT) for k, v in kinds.items()}
    assert load(pd.DataFrame(columns).to_csv(index=False)).sampled_negatives


@pytest.mark.parametrize("form", ["{past}|{own}", "{own}|{past}", "[{past}, {own}, -1, -1]"])
def test_a_history_that_holds_its_own_positive_is_refused(load, form):
    def data(is_own):
        owns = np.where(is_own, ITEM, (ITEM + 1) % 40)
        lists = [form.format(past=u % 40, own=own) for u, own in zip(USER, owns, strict=True)]
        return text("samples", {"hist_item_id": lists})

    with pytest.raises(InputError, match=r"'hist_item_id' (ends|begins) with its own row's"):
        load(data(CLICK))
    assert load(data(flag(0.6, 0.1)))


def test_kuairands_outcomes_need_no_flag(load, real_data, tmp_path):
    path = tmp_path / "head.parquet"
    pd.read_parquet(real_data / "kuairand" / "impressions.parquet")[:40_000].to_parquet(path)
    for label in ("is_click", "is_like"):
        schema = load(path, item="video_id", time="time_ms", label=label).schema
        honest = {"user_id", "video_id", "time_ms", "date", "hourmin", "duration_ms", "tab"}
        assert own_columns(schema) == honest
