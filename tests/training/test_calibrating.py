"""The scale and shift that turn a table model's logits into true probabilities."""

import numpy as np
import pytest
import torch
from scipy.special import expit

from ctr_infer.evaluation.predictions import Predictions
from ctr_infer.layers.calibration import Calibration
from ctr_infer.training.objectives.calibrating import scale_and_shift


def drawn(count, scale=1, shift=0, kept=1, seed=0):
    """Only a share of the negatives is `kept`, and they weigh more for it."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(-1, 2, count)
    labels = rng.random(count) < expit(scale * logits + shift)
    rows = labels | (rng.random(count) < kept)
    weights = np.where(labels, 1, 1 / kept)
    return Predictions(logits[rows], labels[rows], weights[rows], np.zeros(rows.sum()))


@pytest.mark.parametrize("kept", [1, 0.2])
def test_the_true_line_is_found(kept):
    assert scale_and_shift(drawn(50_000, 0.5, -1, kept)) == pytest.approx((0.5, -1), abs=0.05)


def test_a_few_rows_mostly_leave_true_logits_alone():
    lines = [scale_and_shift(drawn(100, seed=seed)) for seed in range(40)]
    assert lines.count((1, 0)) > 20


def test_the_order_of_scores_is_never_reversed():
    assert scale_and_shift(drawn(2000, scale=-1))[0] > 0


def test_a_funnel_stays_one_and_training_is_untouched():
    layer, logits = Calibration(2, is_funnel=True), {"a": torch.ones(1), "b": torch.zeros(1)}
    layer.shift.copy_(torch.tensor([1, 5]))
    assert layer.train()(logits) == {"a": 1, "b": 0}
    assert layer.eval()(logits) == {"a": 2, "b": 2}
