"""How sure a figure is, found by resampling users: one user's rows are not independent."""

from collections.abc import Callable, Iterable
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
    resample: Callable[[], np.ndarray]  # gives [RESAMPLES], only when an interval is wanted

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.value - other.value, lambda: self.resample() - other.resample())

    @property
    def figure(self) -> float | None:
        return None if np.isnan(self.value) else self.value

    def to_dict(self) -> dict[str, float | None]:
        resampled, low, high = self.resample(), None, None
        if len(finite := resampled[np.isfinite(resampled)]):
            low, high = np.quantile(finite, [0.5 - CONFIDENCE / 2, 0.5 + CONFIDENCE / 2]).tolist()
        return {"value": self.figure, "low": low, "high": high}


def mean(values: np.ndarray, weights: np.ndarray, users: np.ndarray) -> Estimate:
    """The weighted mean over rows, whose `users` are numbered."""
    return mean_of_pieces([(values, weights, users)])


def mean_of_pieces(pieces: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> Estimate:
    """As `mean`, of rows that come some at a time."""
    totals = np.zeros((2, GROUPS))
    for values, weights, users in pieces:
        groups = (users % GROUPS).astype(np.intp)
        totals += [np.bincount(groups, x, GROUPS) for x in (values * weights, weights)]
    is_enough = np.count_nonzero(totals[1]) >= FEWEST_USERS

    @np.errstate(invalid="ignore")
    def ratio(draws: np.ndarray) -> np.ndarray:
        return np.divide(*(totals @ draws))

    value = float(ratio(np.ones(GROUPS)))
    return Estimate(value, lambda: ratio(_draws()) if is_enough else np.full(RESAMPLES, np.nan))


@cache
def _draws() -> np.ndarray:
    """`[GROUPS, RESAMPLES]`: how often each is drawn."""
    return np.random.default_rng(0).poisson(size=(GROUPS, RESAMPLES)).astype(float)
