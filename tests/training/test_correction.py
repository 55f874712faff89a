"""The weights and shift that turn a model's logits into true probabilities."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit

from ctr_infer import DataOptions, TrainingOptions, train
from ctr_infer.layers.correction import Correction
from ctr_infer.training.objectives.correcting import fit_correction, shift_towards


def drawn(count, scale=1, shift=0, kept=1, seed=0):
    """Only a share of the negatives is `kept`, and they weigh more for it."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(-1, 2, count)
    labels = rng.random(count) < expit(scale * logits + shift)
    rows = labels | (rng.random(count) < kept)
    weights = np.where(labels, 1, 1 / kept)
    return logits[rows, None], labels[rows], weights[rows]


def scale_and_shift(rows):
    (scale,), shift = fit_correction(*rows)
    return scale, shift


@pytest.mark.parametrize("kept", [1, 0.2])
def test_the_true_line_is_found(kept):
    assert scale_and_shift(drawn(50_000, 0.5, -1, kept)) == pytest.approx((0.5, -1), abs=0.05)


def test_a_few_rows_mostly_leave_true_logits_alone():
    lines = [scale_and_shift(drawn(100, seed=seed)) for seed in range(40)]
    assert lines.count((1, 0)) > 20


def test_the_order_of_scores_is_never_reversed():
    assert scale_and_shift(drawn(2000, scale=-1))[0] > 0


def test_several_terms_get_their_true_weights():
    rng = np.random.default_rng(0)
    terms = rng.normal(size=(50_000, 3))
    labels = rng.random(50_000) < expit(terms @ [0.4, 1.3, -0.5] + 0.7 - 2)
    weight, shift = fit_correction(terms, labels, np.ones(50_000), plain=[1, 1, 0], offset=-2)
    assert [*weight, shift] == pytest.approx([0.4, 1.3, -0.5, 0.7], abs=0.05)


def test_a_shift_restores_the_mean_that_a_scale_has_moved():
    logits, _, weights = (each.ravel() for each in drawn(1000, kept=0.2))
    shift = shift_towards(0.5 * logits, expit(logits), weights)
    assert weights @ expit(0.5 * logits + shift) == pytest.approx(weights @ expit(logits), 1e-5)


def test_a_funnel_stays_one():
    layer = Correction(2, is_funnel=True)
    layer.shift.copy_(torch.tensor([1, 5]))
    assert layer([torch.ones(1), torch.zeros(1)]) == [2, 2]


@pytest.mark.parametrize("name", ["lr", "din"])
def test_scores_follow_the_validation_rows_but_training_is_untouched(name, tmp_path):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.integers(40, size=(4000, 2)), columns=["user_id", "item_id"])
    log["timestamp"] = 1_700_000_000 + 60 * log.index
    log["click"] = rng.random(4000) < np.where(log.index < 2000, 0.5, 0.1)
    data, options = DataOptions(log[:2000], valid=log[2000:]), TrainingOptions(epochs=1, threads=1)
    run = train(name, tmp_path / "run", data, options=options)
    assert run.metrics["valid"]["predicted_rate"] == pytest.approx(0.1, abs=0.03)
    logits = torch.zeros(1, 1)
    assert run.model.by_label(logits)["click"] < -0.5
    assert run.model.train().by_label(logits)["click"] == 0
