"""One model for several outcomes, and true rates from a log that kept few of its negatives."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from variety import SCHEMA, SEQUENCE_MODELS, TABLE_MODELS, make

from ctr_infer import DataOptions, InputError, TrainingOptions, export_run, score_file, train
from ctr_infer.layers.batch import Batch
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.schema import Label, Layout

QUICK = TrainingOptions(epochs=10, threads=1, batch_size=512, learning_rate=0.02, refit=False)
CLICK, BUY = np.array([0.25, 0.3, 0.6, 0.8]), np.array([0.5, 0.1, 0.4, 0.05])  # given a click
WITHOUT_MLP = "lr", "fm", "afm", "plm"


@pytest.fixture(scope="module")
def funnel():
    rng = np.random.default_rng(0)
    shop = rng.integers(4, size=20_000)
    click = rng.random(len(shop)) < CLICK[shop]
    buy = click & (rng.random(len(shop)) < BUY[shop])
    return pd.DataFrame({"shop": [f"s{each}" for each in shop], "click": click, "buy": buy})


@torch.no_grad()
def scores(run):
    shops = run.encoding.encode("shop", [f"s{each}" for each in range(4)])
    found = run.model.scores(Batch.from_inputs({"candidate.shop": shops[None]}))
    return [each[0].numpy() for each in found.values()]


@pytest.mark.parametrize("tasks", ["shared", "mmoe", "esmm"])
@pytest.mark.parametrize("name", SEQUENCE_MODELS + TABLE_MODELS)
def test_each_label_starts_from_its_own_rate_or_the_model_says_why_not(name, tasks):
    labels = tuple(Label(each, each) for each in "abc")
    schema = replace(SCHEMA, layout=Layout.IMPRESSIONS, labels=labels)
    batch = Batch.from_inputs(random_inputs(schema.inputs(), 3, 5, 4, np.random.default_rng(0)))
    if name in WITHOUT_MLP or (name, tasks) == ("youtube-ranker", "esmm"):
        settings = {} if name in WITHOUT_MLP else {"tasks": tasks}
        with pytest.raises(InputError, match=r"predicts one label|esmm needs"):
            make(name, schema, **settings).scores(batch)
        return
    model, log_odds = make(name, schema, tasks=tasks), [-1.0, -2.0, -5.0]
    for each in model.parameters():
        each.data.zero_()
    model.start_from_each(log_odds)
    logits = torch.stack([*model.by_label(model(batch)).values()])
    torch.testing.assert_close(logits, torch.tensor(log_odds)[:, None, None].expand_as(logits))


def test_esmm_recovers_a_funnels_rates_and_every_output_is_scored(funnel, tmp_path):
    data = DataOptions(funnel, label=["click", "buy"])
    run = train("fnn", tmp_path / "run", data, settings={"tasks": "esmm"}, options=QUICK)
    export_run(run, tmp_path / "bundle")
    shops = pd.DataFrame({"shop": [f"s{each}" for each in range(4)]})
    score_file(tmp_path / "bundle", shops, tmp_path / "scores.csv", keep=["shop"])
    scored = pd.read_csv(tmp_path / "scores.csv")
    assert list(scored) == ["shop", "score", "score.buy"]
    np.testing.assert_allclose(scored["score"], CLICK, atol=0.03)
    np.testing.assert_allclose(scored["score.buy"], CLICK * BUY, atol=0.02)
    np.testing.assert_allclose(scored["score.buy"] / scored["score"], BUY, atol=0.06)


def test_a_weight_that_is_an_amount_leaves_later_labels_probabilities(funnel, tmp_path):
    data = DataOptions(funnel.assign(seconds=9.0), label=["click", "buy"], weight="seconds")
    seconds, buy = scores(train("youtube-ranker", tmp_path / "run", data, options=QUICK))
    np.testing.assert_allclose(seconds, 9 * CLICK / (1 - CLICK), rtol=0.2)
    np.testing.assert_allclose(buy, CLICK * BUY, atol=0.03)


def test_a_tenth_of_the_negatives_gives_the_true_rates(funnel, tmp_path):
    kept = funnel[funnel.click | (funnel.index % 10 == 0)]
    data = DataOptions(kept, label=["click", "buy"], negative_rate=0.1)
    run = train("deepfm", tmp_path / "run", data, options=replace(QUICK, refit=None))
    for label, shipped in zip(data.label, scores(run), strict=True):
        truth = pytest.approx(funnel[label].mean(), rel=0.1)
        assert shipped.mean() == truth
        assert run.metrics["valid"]["labels"][label]["predicted_rate"] == truth
        reported = run.metrics["refit"]["labels"][label]
        assert reported["observed_rate"] == truth
        assert reported["predicted_rate"] == pytest.approx(shipped.mean(), rel=0.03)


@pytest.mark.parametrize("rate", [0, 10, float("nan")])
def test_a_negative_rate_is_a_share(rate):
    with pytest.raises(InputError, match="share of negatives"):
        DataOptions(negative_rate=rate)
