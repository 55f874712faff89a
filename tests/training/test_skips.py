"""A ranker of an impression log learns from what its users skipped, and from running rates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from ctr_infer import DataOptions, Ranker, TrainingOptions, evaluate, export_run, score_file, train
from ctr_infer.data import load_dataset
from ctr_infer.evaluation.predictions import Predictions
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.counts import Popularity
from ctr_infer.layers.inputs.rates import PRIOR, UserRates
from ctr_infer.models import MODELS
from ctr_infer.runtime.request import RequestEncoder
from ctr_infer.schema import Column, Kind, Role, input_names

ROWS, TRAINING = 5000, 4000


@pytest.fixture(scope="module")
def log():
    """Each user clicks at a rate of their own, and nothing else matters."""
    rng = np.random.default_rng(0)
    user = (np.arange(ROWS) + rng.integers(300, size=ROWS)) // 15  # users come and go
    click = rng.random(ROWS) < rng.beta(1, 2, 400)[user]
    return pd.DataFrame(
        {
            "user_id": [f"u{each}" for each in user],
            "item_id": [f"i{each}" for each in rng.integers(30, size=ROWS)],
            "timestamp": 1_700_000_000 + 60 * np.arange(ROWS),
            "click": click,
            "like": (click & (rng.random(ROWS) < 0.3)).astype(int),
        }
    )


@pytest.fixture(scope="module")
def run(log, tmp_path_factory):
    data = DataOptions(log[:TRAINING], log[TRAINING:], label=["click", "like"], delay="0s")
    options, settings = TrainingOptions(epochs=3, threads=1), {"embedding_dim": 4}
    return train("dien", tmp_path_factory.mktemp("run"), data, settings=settings, options=options)


@pytest.fixture(scope="module")
def ranker(run, tmp_path_factory):
    return Ranker(export_run(run, tmp_path_factory.mktemp("bundle")).folder)


def scored(ranker, rows, history, tmp_path):
    score_file(ranker.bundle.folder, rows, tmp_path / "scores.csv", history=history)
    scores = pd.read_csv(tmp_path / "scores.csv")["score"].to_numpy()
    logits, ones = np.log(scores / (1 - scores)), np.ones(len(rows), int)
    return Predictions(logits, rows.click.to_numpy(), ones, ones).metrics()


def test_a_scored_log_has_the_histories_of_training(run, ranker, log, tmp_path):
    found = scored(ranker, log[TRAINING:], log, tmp_path)
    clicks = log.groupby("user_id").click
    running = (clicks.cumsum() - log.click + 1) / (clicks.cumcount() + 3)  # the best that can be
    assert found["auc"] > roc_auc_score(log.click[TRAINING:], running[TRAINING:]) - 0.03
    for key in ("auc", "logloss", "predicted_rate"):
        assert found[key] == pytest.approx(run.metrics["valid"][key], abs=1e-4)


def test_a_judged_log_has_them_too(run, ranker, log):
    found = evaluate(ranker.bundle.folder, log[TRAINING:], history=log[:TRAINING])
    (figures, *_) = found["labels"]["click"]["slices"]["all"]["figures"].values()
    assert figures["logloss"]["value"] == pytest.approx(run.metrics["valid"]["logloss"], abs=1e-4)


@pytest.mark.parametrize("dropped", [["click", "like"], ["click"], []])
def test_a_history_of_only_positives_stays_calibrated(ranker, log, dropped, tmp_path):
    found = scored(ranker, log, log[log.click].drop(columns=dropped), tmp_path)
    assert found["predicted_rate"] == pytest.approx(found["observed_rate"], rel=0.1)


def test_skips_lower_a_score_and_unsaid_outcomes_are_not_clicks(ranker):
    def score(count, **outcomes):
        history = {"item_id": [f"i{each}" for each in range(count)], **outcomes}
        return ranker.score(history=history, candidates={"item_id": ["i20"]})[0]

    skipper, clicker = score(15, click=[True] * 3 + [False] * 12), score(3, click=[True] * 3)
    assert skipper < clicker - 0.15
    assert score(3) < clicker - 0.05
    assert score(15, click=[1] * 3 + [0] * 12) == skipper


def test_a_graph_of_positives_is_not_given_a_requests_skips(run):
    encoder = RequestEncoder(run.encoding, ["history.item_id"])
    kept = encoder.events({"item_id": ["i1", "i2", "i3"], "Click": [True, False, None]})
    assert kept["item_id"] == ["i1", "i3"]


def test_a_users_rate_counts_only_the_impressions_whose_outcome_is_known(run):
    schema, nan = run.model.schema, np.nan
    inputs = {
        "history.item_id": [[2, 3, 4, 3, 3]],
        "history.click": run.encoding.encode("click", [None, 0, 1, 0, 0])[None],
        "history.like": [[1, 0, 1, nan, 0]],
        "history_length": [4],
        "candidate.item_id": [[3, 4]],
    }
    features = UserRates(schema)(Batch.from_inputs(inputs))[0]
    for place, (rate, shown) in enumerate(zip(schema.rates, (3, 2), strict=True), 1):
        smoothed, usual = torch.tensor([(1 + PRIOR * rate.mean) / (shown + PRIOR), rate.mean])
        torch.testing.assert_close(features[0, place], smoothed.logit() - usual.logit())
    assert features[:, -1].expm1().tolist() == pytest.approx([2, 0])


def test_an_items_rate_is_true_though_negatives_were_thinned(log, tmp_path):
    kept = log[log.click | (log.index % 4 == 0)]
    data = DataOptions(kept, label=["click", "like"], negative_rate=0.25)
    dataset = load_dataset(data, tmp_path, seed=0)
    codes = torch.as_tensor(dataset.items.trends(has_rates=True).codes[-1, :, Popularity.width :])
    shown, *hits = Popularity.counts(Popularity.features(codes)).sum(0)
    assert [each / shown for each in hits] == pytest.approx(log[data.label].mean(), rel=0.1)
    assert not dataset.schema.has_skips


@pytest.mark.parametrize(
    ("label", "yes", "no", "has_skips"),
    [
        ("event=click", "click", "view", True),
        ("event>3", 4, 3, True),
        ("event<=0", 0, 2.5, True),
        ("event", 1, -1, True),
        ("event>=4", 5, None, False),  # an empty cell is what a positive with no outcome has
    ],
)
def test_any_label_tells_a_historys_skips(log, label, yes, no, has_skips, tmp_path):
    rows = log[:600].assign(event=[yes if each else no for each in log.click[:600]])
    dataset = load_dataset(
        DataOptions(rows, label=label, ignore=["click", "like"]), tmp_path, seed=0
    )
    schema = dataset.schema
    assert schema.has_skips == has_skips
    whole, plain = (
        Batch.from_inputs(split.batches(600)[0].inputs)
        for split in (dataset.splits_for(input_names(schema.inputs()))[0], dataset.train)
    )
    assert (whole.history_length.sum() > plain.history_length.sum()) == has_skips
    positives = whole.without_skips(schema.skips)
    for row, length in enumerate(plain.history_length):
        assert positives.history_length[row] == length
        own, expected = (each.history["item_id"][row, :length] for each in (positives, plain))
        assert own.tolist() == expected.tolist()


def test_an_item_of_many_columns_gets_narrower_fields(run):
    schema, din = run.model.schema, MODELS["din"]
    more = tuple(Column(f"c{each}", Role.ITEM, Kind.NUMBER) for each in range(8))
    wide = replace(schema, columns=schema.columns + more)
    assert [din.defaults_for(each)["embedding_dim"] for each in (wide, schema)] == [6, 18]
    assert din.defaults_for(replace(wide, rates=())) == {}
