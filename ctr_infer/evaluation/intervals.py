"""How sure a figure is, found by resampling users: one user's rows are not independent."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

CONFIDENCE = 0.95
RESAMPLES = 1000
GROUPS = 4096  # more users than this are resampled some at a time, which bounds the work
FEWEST_USERS = 10  # for an interval


@dataclass(frozen=True)
class Estimate:
    """All estimates share their resamples, so a difference has a paired interval."""

    value: float  # NaN if the rows have none
    resampled: np.ndarray  # [RESAMPLES]

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.value - other.value, self.resampled - other.resampled)

    def to_dict(self) -> dict[str, float | None]:
        low = high = None
        if len(resampled := self.resampled[np.isfinite(self.resampled)]):
            low, high = np.quantile(
                resampled, [0.5 - CONFIDENCE / 2, 0.5 + CONFIDENCE / 2]
            ).tolist()
        return {"value": None if np.isnan(self.value) else self.value, "low": low, "high": high}


def mean(values: np.ndarray, weights: np.ndarray, users: np.ndarray) -> Estimate:
    """The weighted mean over rows, whose `users` are numbered."""
    weights = weights.astype(float)
    totals = np.stack([np.bincount(users % GROUPS, x, GROUPS) for x in (values * weights, weights)])
    with np.errstate(invalid="ignore"):
        value, resampled = np.divide(*totals.sum(1)), np.divide(*(totals @ _draws()))
    is_enough = np.count_nonzero(totals[1]) >= FEWEST_USERS
    return Estimate(float(value), resampled if is_enough else resampled * np.nan)


def auc(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, users: np.ndarray) -> Estimate:
    """Each row keeps its place among the other class (DeLong et al., 1988), so one sort serves."""
    distinct, places = np.unique(scores, return_inverse=True)

    def above(own: np.ndarray) -> Estimate:
        others = np.bincount(places, weights * ~own, len(distinct))
        beaten = (others.cumsum() - others / 2) / (others.sum() or np.nan)  # a tie is half a win
        return mean(beaten[places], weights * own, users)

    positives, negatives = above(labels), above(~labels)
    shift = negatives.value - negatives.resampled
    return Estimate(positives.value, (positives.resampled + shift).clip(0, 1))


@cache
def _draws() -> np.ndarray:
    """`[GROUPS, RESAMPLES]`: how often each is drawn."""
    return np.random.default_rng(0).poisson(size=(GROUPS, RESAMPLES)).astype(float)
