"""Fits a model's `Calibration` to its own raw predictions."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import brentq, minimize
from scipy.special import expit

from ctr_infer.evaluation.predictions import Outcomes, Predictions
from ctr_infer.layers.calibration import Calibration

MOST_ROWS = 1 << 19  # ample for two numbers
SCALES = 0.1, 2.0  # always positive, so that the order of the scores stays
CHANCE_GAIN = 1.0  # the log-likelihood that two free numbers gain, on average, from noise alone


def calibrate(layer: Calibration, predict: Callable[[], Outcomes]) -> Outcomes:
    """Returns what `predict` would give afterwards."""
    layer.reset()
    outcomes = predict()
    for i, each in enumerate(outcomes.values()):
        layer.scale[i], layer.shift[i] = scale_and_shift(each)
    raw = {key: torch.tensor(x.logits, device=layer.scale.device) for key, x in outcomes.items()}
    for label, each in layer(raw).items():
        outcomes[label] = replace(outcomes[label], logits=each.numpy(force=True))
    return outcomes


def keep_means(
    layer: Calibration, predict: Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]]
) -> None:
    """Sets each shift so that its scale leaves the mean score as it is without either.

    `predict` gives each batch's logits `[labels, rows]` and weights `[rows]`.
    """
    scales = layer.scale.tolist()
    layer.reset()
    logits, weights = map(np.hstack, zip(*predict(), strict=True))
    for i, (scale, each) in enumerate(zip(scales, logits.astype(float), strict=True)):
        layer.scale[i], layer.shift[i] = scale, _shift_for(scale, each, weights)


def _shift_for(scale: float, logits: np.ndarray, weights: np.ndarray) -> float:
    scores, reach = expit(logits), abs(logits).max() + 1
    return brentq(lambda shift: weights @ (expit(scale * logits + shift) - scores), -reach, reach)


def scale_and_shift(rows: Predictions) -> tuple[float, float]:
    """A logistic regression on the logit, of which as much is believed as chance cannot explain.

    A few validation rows thus leave alone what many training rows have taught.
    """
    count = len(rows.logits)
    some = np.random.default_rng(0).choice(count, MOST_ROWS) if count > MOST_ROWS else slice(None)
    x, y, weights = (each[some].astype(float) for each in (rows.logits, rows.labels, rows.weights))
    if not (weights @ y and weights @ (1 - y)):
        return 1, 0
    weights /= weights.sum()

    def loss_and_slope(line: np.ndarray) -> tuple[float, np.ndarray]:
        logits = line[0] * x + line[1]
        errors = weights * (expit(logits) - y)
        return weights @ (np.logaddexp(0, logits) - y * logits), np.array(
            [errors @ x, errors.sum()]
        )

    plain = np.array([1.0, 0.0])
    best = minimize(loss_and_slope, plain, jac=True, bounds=[SCALES, (None, None)], tol=1e-9)
    # What one row weighs, going by the rows that the fit depends on: those that it gets wrong.
    surprises = weights * (expit(best.x[0] * x + best.x[1]) - y) ** 2
    noise = CHANCE_GAIN * (surprises @ weights) / max(surprises.sum(), 1e-300)
    gain = loss_and_slope(plain)[0] - best.fun
    scale, shift = plain + (best.x - plain) * (1 - noise / gain if gain > noise else 0)
    return scale, shift
