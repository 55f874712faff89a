"""Fits a model's `Correction`: a logistic regression that is held near the plain weights."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

PRIOR = 10  # how many rows' worth of evidence it takes to move a weight
SCALES = np.array([0.1, 2])  # of the first term: positive, so that the order of the scores stays


def fit_correction(
    terms: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    plain: Sequence[float] = (1,),
    offset: float = 0,
) -> tuple[np.ndarray, float]:
    """The weights of `terms` `[rows, T]`, and the shift. The odds are those of logits + `offset`.

    As much of the change is believed as chance cannot explain, so a few validation rows leave
    alone what many training rows have taught.
    """
    x, start = np.column_stack([terms, np.ones(len(terms))]), np.append(plain, 0.0)
    labels, weights, logits = labels.astype(float), weights.astype(float), x @ start + offset
    if not (weights @ labels and weights @ (1 - labels)):
        return start[:-1], 0
    # What one row weighs, going by the rows that the fit depends on: those that are got wrong.
    surprises = weights * (expit(logits) - labels) ** 2 + 1e-300
    weights /= np.average(weights, weights=surprises)

    change, belief = _regress(x, logits, labels, weights)
    if (first := np.clip(change[0], *(SCALES - start[0]))) != change[0]:
        others, _ = _regress(x[:, 1:], logits + first * x[:, 0], labels, weights)
        change = np.append(first, others)
    fitted = start + belief * change
    return fitted[:-1], fitted[-1]


def shift_towards(logits: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> float:
    """What to add to the logits, so that their mean probability is that of the `chances`."""
    change, _ = _regress(np.ones((len(logits), 1)), logits, chances, weights, prior=0)
    return change.item()


def _regress(
    x: np.ndarray, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, prior: float = PRIOR
) -> tuple[np.ndarray, float]:
    """How much of each column to add to the logits, and the share of the gain beyond chance."""

    def loss_and_slope(change: np.ndarray) -> tuple[float, np.ndarray]:
        moved = logits + x @ change
        loss = weights @ (np.logaddexp(0, moved) - labels * moved) + prior / 2 * change @ change
        return loss, (weights * (expit(moved) - labels)) @ x + prior * change

    def curvature(change: np.ndarray) -> np.ndarray:
        chances = expit(logits + x @ change)
        return (x.T * (weights * chances * (1 - chances))) @ x + prior * np.eye(len(change))

    none = np.zeros(x.shape[1])
    enough = {"gtol": 1e-7 * weights.sum(), "initial_trust_radius": 2}
    best = minimize(
        loss_and_slope, none, jac=True, hess=curvature, method="trust-exact", options=enough
    )
    # Noise alone gains half a unit of log-likelihood for each number that is free to move.
    noise = (len(none) - prior * np.linalg.pinv(best.hess).trace()) / 2
    gain = loss_and_slope(none)[0] - best.fun
    return best.x, 1 - noise / gain if gain > noise else 0
