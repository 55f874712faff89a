"""What a team would try for lists before a neural model. Each learns from the training log."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from lightgbm import Dataset, train
from scipy import sparse

from benchmarks.scoreboard.lists import CLOCK, ITEM, USER, Case, Scorer, one_list_each

DAY = 86400
TIES = 1e-6  # small enough to order only what is otherwise equal
NEIGHBOURS = 5  # events of one user are related up to this far apart
EASE_PENALTY = 500
HALF_LIVES = 14 * DAY, 90 * DAY, np.inf
HORIZON = 30 * DAY
BOOSTING = {
    "objective": "binary",
    "learning_rate": 0.05,
    "min_data_in_leaf": 200,
    "num_threads": 1,
    "verbosity": -1,
}


def popular(log: pd.DataFrame, items: pd.Index) -> Scorer:
    """In the last 14 days, where there is a clock. Scores are under 1."""
    recent = log[log[CLOCK] > log[CLOCK].max() - 14 * DAY] if CLOCK in log else log
    counts = np.bincount(items.get_indexer(recent[ITEM]), minlength=len(items))
    return lambda cases: np.tile(counts / (counts.max() + 1), (len(cases), 1))


def own_items(log: pd.DataFrame, items: pd.Index) -> Scorer:
    """The user's commonest, the later of equals first, and then what is popular."""
    fallback = popular(log, items)

    def weights(case: Case) -> np.ndarray:
        return 1 - TIES * _steps_back(case)

    return lambda cases: _counts(cases, items, weights) + TIES * fallback(cases)


def item_to_item(log: pd.DataFrame, items: pd.Index) -> Scorer:
    """What users had close to this user's items, of which the newest count most."""
    rows = log.sort_values(USER, kind="stable")
    user, item = pd.factorize(rows[USER])[0], items.get_indexer(rows[ITEM])
    near = sparse.csr_array((len(items), len(items)))
    for gap in range(1, NEIGHBOURS + 1):
        first = np.flatnonzero(user[:-gap] == user[gap:])
        pairs = item[first], item[first + gap]
        near += sparse.csr_array((np.full(len(first), 1 / gap), pairs), near.shape)
    discount = sparse.diags_array(np.bincount(item) ** -0.25)
    near, fallback = discount @ (near + near.T) @ discount, popular(log, items)

    def weights(case: Case) -> np.ndarray:
        return 1 / (1 + _steps_back(case))

    return lambda cases: _counts(cases, items, weights) @ near + TIES * fallback(cases)


def ease(log: pd.DataFrame, items: pd.Index) -> Scorer:
    """Steck, 2019."""
    had = _had(log, items)
    inverse = np.linalg.inv((had.T @ had).toarray() + EASE_PENALTY * np.eye(len(items)))
    weights = np.eye(len(items)) - inverse / np.diag(inverse)
    return lambda cases: _counts(cases, items, _ones).sign() @ weights


def boosted(log: pd.DataFrame, items: pd.Index) -> Scorer:
    """LightGBM on decayed counts and item similarity, taught by the log's own last 30 days."""
    is_older = log[CLOCK] < log[CLOCK].max() - HORIZON
    older = log[is_older]
    lessons = one_list_each(older, log[~is_older])
    known = pd.Index(older[ITEM].unique(), dtype=object)
    truth = np.concatenate([known.isin(case.wanted) for case in lessons])
    model = train(BOOSTING, Dataset(_pair_features(older, known)(lessons), truth), 200)
    features = _pair_features(log, items)
    return lambda cases: model.predict(features(cases), num_threads=1).reshape(len(cases), -1)


def _pair_features(log: pd.DataFrame, items: pd.Index) -> Callable[[Sequence[Case]], np.ndarray]:
    """Gives `[cases * items, features]`, as things stand where `log` ends."""
    end, item = log[CLOCK].max(), items.get_indexer(log[ITEM])

    def decayed(times: np.ndarray, half_life: float) -> np.ndarray:
        return 0.5 ** ((end - times) / half_life)

    popularity = [np.bincount(item, decayed(log[CLOCK], each)) for each in HALF_LIVES[:2]]
    had = _had(log, items)
    had = had @ sparse.diags_array(had.sum(0) ** -0.5)
    cosines = (had.T @ had).toarray()
    np.fill_diagonal(cosines, 0)

    def features(cases: Sequence[Case]) -> np.ndarray:
        _, lately, ever = own = [
            _counts(cases, items, lambda case, life=life: decayed(case.history[CLOCK], life))
            for life in HALF_LIVES
        ]
        similar = lately @ cosines / lately.sum(1)[:, None]
        columns = *(each.toarray() for each in own), similar, *popularity, ever.sum(1)[:, None]
        return np.stack(np.broadcast_arrays(*columns), -1, dtype=np.float32).reshape(
            -1, len(columns)
        )

    return features


def _counts(
    cases: Sequence[Case], items: pd.Index, weights: Callable[[Case], np.ndarray]
) -> sparse.csr_array:
    """`[cases, items]`: the sum of the weights of each history's events."""
    item = items.get_indexer(np.concatenate([case.history[ITEM] for case in cases]))
    row = np.repeat(np.arange(len(cases)), [len(case.history[ITEM]) for case in cases])
    values, known = np.concatenate([weights(case) for case in cases]), item >= 0
    return sparse.csr_array((values[known], (row[known], item[known])), (len(cases), len(items)))


def _had(log: pd.DataFrame, items: pd.Index) -> sparse.csr_array:
    """`[users, items]`, of ones."""
    places = pd.factorize(log[USER])[0], items.get_indexer(log[ITEM])
    return sparse.csr_array((np.ones(len(log)), places)).sign()


def _steps_back(case: Case) -> np.ndarray:
    return np.arange(len(case.history[ITEM]))[::-1]


def _ones(case: Case) -> np.ndarray:
    return np.ones(len(case.history[ITEM]))
