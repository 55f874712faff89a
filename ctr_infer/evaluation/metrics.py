"""How good a set of predictions is. A row of weight `w` counts as `w` rows throughout."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ctr_infer.evaluation.ranks import Ranks

Metrics = dict[str, Any]
ROWS_AT_ONCE = 1 << 18

SPLIT_TITLES = {"valid": "validation", "test": "test"}
METRIC_TITLES = {
    "auc": "AUC",
    "gauc": "per-user AUC",
    "logloss": "log loss",
    "hr@10": "HR@10",
    "ndcg@10": "NDCG@10",
    "hr@50": "HR@50",
    "ndcg@50": "NDCG@50",
    "coverage@10": "coverage@10",
}
ROW_METRICS, LIST_METRICS = tuple(METRIC_TITLES)[:3], tuple(METRIC_TITLES)[3:]
REPORT_TITLES = METRIC_TITLES | {
    "precision@10": "precision@10",
    "new_precision@10": "precision@10 of new items",
    "predicted_rate": "predicted",
    "observed_rate": "observed",
}

MODEL = "model"  # among the ways of counting, what they are set beside
POPULAR, OWN, SIMILAR, RATE = "recent_popularity", "own_items", "item_to_item", "item_rate"
COUNTING_TITLES = {
    POPULAR: "recent popularity",
    OWN: "own items",
    SIMILAR: "item-to-item",
    RATE: "item's rate",
}


@dataclass(frozen=True)
class Predictions:
    """One entry per labelled row. There may be many millions, so most work goes piece by piece."""

    logits: np.ndarray
    labels: np.ndarray  # 0 or 1
    weights: np.ndarray
    users: np.ndarray  # numbered from 0

    DTYPES: ClassVar[tuple[Any, ...]] = np.float32, bool, np.float32, np.uint32  # the least

    def metrics(self) -> Metrics:
        return self.aucs() | {"logloss": self.log_loss()} | self.rates()

    def aucs(self) -> Metrics:
        """What can be said of scores that only give an order."""
        return {"auc": self.auc(), "gauc": self.per_user_auc()}

    def rates(self) -> Metrics:
        """The mean probability, and the share of positives."""
        totals = np.zeros(2)
        for piece in self._pieces():
            pair = np.exp(-np.logaddexp(0, -piece.logits.astype(np.float64))), piece.labels
            totals += [(each * piece.weights).sum(dtype=float) for each in pair]
        predicted, observed = (totals / self.weights.sum(dtype=float)).tolist()
        return {"predicted_rate": predicted, "observed_rate": observed}

    def auc(self) -> float | None:
        """The chance that a positive outscores a negative; `None` unless there are both."""
        return replace(self, users=np.broadcast_to(0, self.users.shape)).per_user_auc()

    def per_user_auc(self) -> float | None:
        """The mean AUC of the users who have both labels, each weighed by their rows."""
        keys, before = self._negatives()
        users = np.arange(int(self.users.max(initial=0)) + 2, dtype=np.uint64)
        in_earlier_users = before[keys.searchsorted(users << 32)]
        negatives = np.diff(in_earlier_users)
        positives, wins = np.zeros((2, len(negatives)))
        for piece in self._pieces():
            piece = piece._only(piece.labels > 0)
            own = piece._keys()
            order = own.argsort()  # searches that go in order stay in the cache
            piece, own = piece._only(order), own[order]
            below, up_to = (before[keys.searchsorted(own, side)] for side in ("left", "right"))
            beaten = (below + up_to) / 2 - in_earlier_users[piece.users]  # a tie is half a win
            np.add.at(wins, piece.users, piece.weights * beaten)
            np.add.at(positives, piece.users, piece.weights.astype(np.float64))
        if not (both := (pairs := positives * negatives) > 0).any():
            return None
        return float(np.average(wins[both] / pairs[both], weights=(positives + negatives)[both]))

    def log_loss(self) -> float:
        total = 0.0
        for piece in self._pieces():
            against = np.where(piece.labels > 0, -piece.logits, piece.logits).astype(np.float64)
            total += (np.logaddexp(0, against) * piece.weights).sum()
        return float(total / self.weights.sum(dtype=float))

    def calibration(self, bins: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """The mean probability and the share of positives, in equal bins from low to high."""
        rows = self.logits.argsort(kind="stable")
        rows = rows[(self.weights > 0)[rows]]
        means = []
        for part in map(self._only, np.array_split(rows, min(bins, len(rows)))):
            pairs = np.stack([np.exp(-np.logaddexp(0, -part.logits)), part.labels], dtype=float)
            means.append(np.average(pairs, 1, part.weights))
        predicted, observed = np.transpose(means)
        return predicted, observed

    def _negatives(self) -> tuple[np.ndarray, np.ndarray]:
        """Their keys in order `[K]`, and the weight before each, and then of all, `[K + 1]`."""
        keys = np.concatenate([piece._keys()[piece.labels == 0] for piece in self._pieces()])
        weights = self.weights[self.labels == 0][keys.argsort()]
        keys.sort()
        before = np.zeros(len(keys) + 1)
        before[1:] = weights
        return keys, before.cumsum(out=before)

    def _keys(self) -> np.ndarray:
        """Integers that sort by user and then by logit, so that one sort serves every user."""
        bits = (self.logits.astype(np.float32) + 0).view(np.uint32)  # -0.0 + 0 is 0.0
        return self.users.astype(np.uint64) << 32 | np.where(bits >> 31, ~bits, bits | 1 << 31)

    def _pieces(self) -> Iterator[Self]:
        for start in range(0, len(self.logits), ROWS_AT_ONCE):
            yield self._only(slice(start, start + ROWS_AT_ONCE))

    def _only(self, rows: slice | np.ndarray) -> Self:
        return type(self)(
            self.logits[rows], self.labels[rows], self.weights[rows], self.users[rows]
        )


class Outcomes(dict[str, Predictions]):
    """The predictions of each label, by its name."""

    lists: Ranks | None = None  # the model's, on a log without labels

    @property
    def first(self) -> Predictions:
        return next(iter(self.values()))

    def metrics(self, measure: Callable[[Predictions], Metrics] = Predictions.metrics) -> Metrics:
        """The first label's. Where there are several, `labels` has each one's."""
        each = {label: measure(predictions) for label, predictions in self.items()}
        first = next(iter(each.values())) | (self.lists.metrics() if self.lists else {})
        return first | ({"labels": each} if len(each) > 1 else {})
