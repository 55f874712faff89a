"""Vectors, weighted lists, further histories and codes, from a file to every kind of request."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from ctr_infer import (
    CTRClassifier,
    DataOptions,
    InputError,
    Ranker,
    Retriever,
    TrainingOptions,
    export_run,
    reindex,
    retrieve_file,
    score_file,
    train,
)

ROWS, ITEMS, NEW, TASTES = 3000, 120, 40, 4
OPTIONS = TrainingOptions(epochs=8, threads=1)
RNG = np.random.default_rng(0)
CENTRES = RNG.normal(size=(TASTES, 24))
PICTURES = 5 + CENTRES[np.arange(ITEMS + NEW) % TASTES] + RNG.normal(size=(ITEMS + NEW, 24)) / 2
CATALOGUE = pd.DataFrame({"item": range(ITEMS + NEW), "picture": list(PICTURES)})


def liked(taste, count, rng):
    return (taste + TASTES * rng.integers(ITEMS // TASTES, size=count)).tolist()


@pytest.fixture(scope="module")
def samples():
    """Only purchases tell a user's taste. Interests and the tab move every item's chance."""
    rng = np.random.default_rng(1)
    taste, item, tab = (rng.integers(size, size=ROWS) for size in (TASTES, ITEMS, 6))
    keen = rng.random(ROWS).round(2)
    logit = np.where(taste == item % TASTES, 3, -3) + 3 * (keen - 0.5) + 2 * (tab % 2) - 1
    columns = {
        "label": (rng.logistic(size=ROWS) < logit).astype(int),
        "item": item,
        "tab": tab,
        "interests": [f"keen:{each + 0.01:.2f}|idle:{1.01 - each:.2f}" for each in keen],
        "click_history": [rng.integers(ITEMS, size=rng.integers(6, 12)).tolist() for _ in taste],
        "purchases": [liked(each, rng.integers(1, 6), rng) for each in taste],
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def ranker(samples, tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("kinds"), DataOptions(samples, items=CATALOGUE[:ITEMS])
    run = train("base", folder / "run", data, options=OPTIONS)
    return Ranker(export_run(run, folder / "bundle").folder)


def score(ranker, items=(4, 5), history=(), picture=None, **given):
    user = {"purchases": given.get("purchases", [8, 12])}
    own = {"interests": given.get("interests", "keen:1"), "tab": given.get("tab", 1)}
    candidates = {"item": list(items), "picture": picture}
    return ranker.score(user=user, history={"item": history}, candidates=candidates, context=own)


def test_purchases_rank_the_users_own_kind_of_item_first(ranker):
    for taste in range(TASTES):
        scores = score(ranker, range(ITEMS), purchases=liked(taste, 3, RNG))
        assert roc_auc_score(np.arange(ITEMS) % TASTES == taste, scores) > 0.95


def test_a_new_item_is_ranked_by_its_vector(ranker):
    new = np.arange(ITEMS, ITEMS + NEW)
    for taste in range(TASTES):
        bought = liked(taste, 3, RNG)
        assert np.ptp(score(ranker, new, purchases=bought)) < 1e-6
        scores = score(ranker, new, picture=PICTURES[new], purchases=bought)
        assert roc_auc_score(new % TASTES == taste, scores) > 0.95


def test_a_missing_vector_is_the_catalogues_or_else_missing_and_never_zeros(ranker):
    listed, unlisted = score(ranker, [4, "new"], picture=[None, None])
    assert listed == pytest.approx(score(ranker, [4], picture=[PICTURES[4]])[0], abs=1e-6)
    assert abs(unlisted - score(ranker, ["new"], picture=[np.zeros(24)])[0]) > 1e-3


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"picture": [[1, 2], None]}, "'picture': its vectors have 24 numbers"),
        ({"picture": [0.5, 0.5]}, "'picture': 0.5 is not a vector"),
        ({"picture": [["a"] * 24] * 2}, "'picture': 'a' is not a number"),
        ({"picture": [[[1] * 24]] * 2}, "'picture': a vector has one axis"),
        ({"interests": "keen:very"}, "'interests': 'keen' has the weight 'very'"),
        ({"interests": [("keen", 1, 2)]}, "'interests': .* is not a pair"),
    ],
)
def test_a_bad_value_is_refused_by_its_columns_name(ranker, given, message):
    with pytest.raises(InputError, match=message):
        score(ranker, **given)


def test_weights_count_in_whichever_form_they_come(ranker):
    expected = score(ranker, interests="keen:0.9|idle:0.1")
    for form in {"keen": 0.9, "idle": 0.1}, [("keen", 0.9), ["idle", 0.1]], ["keen:.9", "idle:.1"]:
        np.testing.assert_array_equal(score(ranker, interests=form), expected)
    assert (score(ranker, interests={"keen": 0.1, "idle": 0.9}) < expected).all()


def test_a_number_is_read_as_a_code_too(ranker):
    by_tab = np.array([score(ranker, tab=tab).mean() for tab in range(6)])
    assert by_tab[1::2].min() > by_tab[::2].max()


def test_a_further_history_keeps_its_newest_and_may_come_beside_the_main_one(ranker):
    np.testing.assert_array_equal(
        score(ranker, purchases=[1] * 20_000 + [8] * 100), score(ranker, purchases=[8] * 100)
    )
    context, candidates = {"interests": "keen:1", "tab": 1}, {"item": [4, 5]}
    beside = ranker.score(history={"purchases": [8, 12]}, candidates=candidates, context=context)
    np.testing.assert_array_equal(beside, score(ranker))


def test_a_file_scores_as_its_requests_do(ranker, samples, tmp_path):
    rows = samples.head(5)
    score_file(ranker.bundle.folder, rows, tmp_path / "scores.csv")
    expected = [
        score(ranker, [row.pop("item")], row.pop("click_history"), **row)[0]
        for row in rows.to_dict("records")
    ]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scores.csv").score, expected, atol=1e-5)


def test_a_run_continues_with_new_items_and_members(ranker, samples, tmp_path):
    later = samples.tail(400).assign(interests="fresh:0.5|keen:0.5", purchases=[[8, 999]] * 400)
    later["click_history"] = [each[::-1] for each in later.click_history]
    options = TrainingOptions(init_from=ranker.bundle.folder.with_name("run"), epochs=1, threads=1)
    run = train("base", tmp_path / "run", DataOptions(later, items=CATALOGUE), options=options)
    assert "999" in run.encoding.item_vocabulary.ids
    assert run.encoding.vocabularies["interests"].ids[-1] == "fresh"
    np.testing.assert_allclose(
        run.encoding.items({"item": [4]}, ["picture"])["picture"][0], PICTURES[4], 1e-6
    )


def test_a_retriever_finds_new_items_by_their_vectors(samples, tmp_path):
    rows = samples.drop(columns=["tab", "interests"])
    data = DataOptions(rows, items=CATALOGUE[:ITEMS])
    bundle = export_run(train("two-tower", tmp_path / "run", data, options=OPTIONS), tmp_path / "a")
    retriever = Retriever(reindex(bundle.folder, CATALOGUE, tmp_path / "b").folder)
    for taste in range(TASTES):
        history = {"purchases": liked(taste, 4, RNG)}
        ids, _ = retriever.top(history=history, k=8, only=range(ITEMS, ITEMS + NEW))
        assert [int(each) % TASTES for each in ids] == [taste] * 8

    retrieve_file(retriever, rows.head(1), tmp_path / "top.csv", k=5)
    history = {"item": rows.click_history[0], "purchases": rows.purchases[0]}
    found = pd.read_csv(tmp_path / "top.csv", dtype=str).item
    assert list(found) == list(retriever.top(history=history, k=5)[0])


def test_the_estimator_takes_vectors_and_dicts():
    rng = np.random.default_rng(2)
    vectors, shares = rng.normal(size=(1500, 6)), rng.random(1500)
    tags = [{f"t{n % 5}": share, "rest": 1 - share} for n, share in enumerate(shares)]
    frame, labels = pd.DataFrame({"x": list(vectors), "tags": tags}), vectors[:, 0] + 4 * shares > 2
    model = CTRClassifier("fm", threads=1).fit(frame[:1200], labels[:1200])
    assert roc_auc_score(labels[1200:], model.predict_proba(frame[1200:])[:, 1]) > 0.95
