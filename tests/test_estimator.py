"""`CTRClassifier` as scikit-learn's tools and its users drive it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score

from ctr_infer import CTRClassifier, InputError, Ranker, estimator

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "shelf": pd.Categorical(RNG.integers(4, size=900)),
        "label": RNG.choice(["red", "blue"], 900),  # a feature, whatever its name
        "price": np.where(RNG.random(900) < 0.1, np.nan, RNG.normal(size=900)),
    },
    index=RNG.permutation(900),
)
Y = pd.Series(np.where((X["shelf"].astype(int) % 2 == 0) ^ (X["label"] == "red"), "yes", "no"))
QUICK = {"epochs": 4, "batch_size": 64, "learning_rate": 0.02, "threads": 1}


@pytest.fixture(autouse=True)
def _no_plot(monkeypatch):
    monkeypatch.setattr("ctr_infer.training.report.draw_training", lambda plot, *_: plot.touch())


def test_a_grid_search_finds_the_model_that_sees_the_interaction():
    search = GridSearchCV(CTRClassifier(**QUICK), {"model": ["lr", "fm"]}, cv=2, scoring="roc_auc")
    linear, factorised = search.fit(X, Y).cv_results_["mean_test_score"]
    assert linear < 0.6 < 0.95 < factorised
    assert (search.predict(X) == Y).mean() > 0.95


def test_a_clone_cross_validates_on_a_matrix():
    classifier = CTRClassifier("deepfm", settings={"hidden": (16,)}, **QUICK | {"epochs": 10})
    assert clone(classifier).get_params() == classifier.get_params()
    matrix = np.random.default_rng(0).normal(size=(600, 2))
    assert cross_val_score(clone(classifier), matrix, matrix.prod(1) > 0, cv=2).min() > 0.85


def test_it_scores_every_row_alike_when_pickled_and_when_exported(tmp_path):
    classifier = CTRClassifier(user_columns=["shelf"], **QUICK).fit(X, Y)
    kinds = {each.name: each.kind for each in classifier.encoding_.schema.columns}
    assert kinds == {"shelf": "category", "label": "category", "price": "number"}
    assert classifier.classes_.tolist() == ["no", "yes"]
    assert roc_auc_score(Y, classifier.predict_proba(X)[:, 1]) > 0.95

    rows = {"price": [None, 0.5, None], "label": [None, "red", "new"], "shelf": [None, 2, 2]}
    chances = classifier.predict_proba(pd.DataFrame(rows))
    np.testing.assert_allclose(chances.sum(1), [1, 1, 1])
    ranker = Ranker(pickle.loads(pickle.dumps(classifier)).export(tmp_path / "bundle").folder)
    candidates = {name: rows[name][1:] for name in ("price", "label")}
    scores = ranker.score(user={"shelf": 2}, candidates=candidates)
    np.testing.assert_allclose(scores, chances[1:, 1], atol=1e-5)
    with pytest.raises(InputError, match="no column 'price'"):
        classifier.predict(X[["shelf", "label"]])


def test_weights_move_the_chances_and_an_ignored_column_is_a_warning():
    weights = np.where(Y == "yes", 3, 1)
    with pytest.warns(UserWarning, match="Ignored column 'n': it numbers the rows"):
        classifier = CTRClassifier("lr", **QUICK).fit(X.assign(n=range(900)), Y, weights)
    share = np.average(Y == "yes", weights=weights)
    assert classifier.predict_proba(X)[:, 1].mean() == pytest.approx(share, abs=0.03)


def test_misuse_is_named():
    with pytest.raises(NotFittedError):
        CTRClassifier().predict(X)
    with pytest.raises(InputError, match="two classes, but has 4"):
        CTRClassifier().fit(X, X["shelf"])
    with pytest.raises(InputError, match="Column 'mixed' of X must be of one type"):
        CTRClassifier().fit(X.assign(mixed=[1, "a"] * 450), Y)


def test_plain_cells_are_encoded_as_a_file_of_them_is(monkeypatch):
    tags = [[n % 5, n % 3][: n % 3] for n in range(900)]
    frame = X.assign(
        tags=tags,
        words=["|".join(f"w{each}" for each in row) for row in tags],
        is_new=np.arange(900) % 7 == 0,
        size=np.float32(np.where(np.arange(900) % 4, np.arange(900) % 31 / 3, -9.9)),
    )
    classifier = CTRClassifier("fm", missing=["-9.9"], user_columns=["shelf"], **QUICK)
    classifier.fit(pl.from_pandas(frame.astype({"shelf": str})), Y)
    rows = frame[:40].assign(label=[" red ", "", None, "new"] * 10, shelf=[2.0, np.nan] * 20)
    with monkeypatch.context() as patch:
        patch.delattr(estimator, "read_for_scoring")
        tables = (
            rows,
            pl.from_pandas(rows.astype({"label": "category"})),
            rows.rename(columns=str.upper),
        )
        quick = [classifier.decision_function(each) for each in tables]
        assert classifier.predict_proba(rows[:0]).shape == (0, 2)
    parsed = classifier.decision_function(rows.assign(price=rows["price"].map("${}".format)))
    np.testing.assert_allclose(quick, [parsed] * 3, atol=1e-6)
