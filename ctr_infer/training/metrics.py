"""How good a set of predictions is. A row of weight `w` counts as `w` rows throughout."""

from dataclasses import dataclass

import numpy as np

Metrics = dict[str, float | None]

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


@dataclass(frozen=True)
class Predictions:
    """One entry per labelled row."""

    logits: np.ndarray
    labels: np.ndarray  # 0 or 1
    weights: np.ndarray
    users: np.ndarray

    def metrics(self) -> Metrics:
        return {"auc": self.auc(), "gauc": self.per_user_auc(), "logloss": self.log_loss()}

    def auc(self) -> float | None:
        """The chance that a positive outscores a negative; `None` unless there are both."""
        return self._auc_within(np.zeros_like(self.users))

    def per_user_auc(self) -> float | None:
        """The mean AUC of the users who have both labels, each weighed by their rows."""
        return self._auc_within(self.users)

    def log_loss(self) -> float:
        against = np.where(self.labels > 0, -self.logits, self.logits).astype(np.float64)
        return float(np.average(np.logaddexp(0, against), weights=self.weights))

    def calibration(self, bins: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """The mean probability and the share of positives, in equal bins from low to high."""
        counted = np.flatnonzero(self.weights)
        rows = counted[np.argsort(self.logits[counted], kind="stable")]
        probabilities = np.exp(-np.logaddexp(0, -self.logits))
        pairs = np.stack([probabilities, self.labels], axis=1)
        parts = np.array_split(rows, min(bins, len(rows)))
        means = np.array([np.average(pairs[part], 0, self.weights[part]) for part in parts])
        return means[:, 0], means[:, 1]

    def _auc_within(self, groups: np.ndarray) -> float | None:
        """Every group's AUC from one sort, since a call per user would outlast the epoch."""
        order = np.lexsort((self.logits, groups))
        groups, logits = groups[order], self.logits[order]
        weights = self.weights[order].astype(np.float64)
        positive = self.labels[order] > 0

        # A tie is a run of equal scores within a group; most have one row.
        starts_group = np.r_[True, groups[1:] != groups[:-1]]
        ties = np.flatnonzero(starts_group | np.r_[True, logits[1:] != logits[:-1]])
        positives = np.add.reduceat(weights * positive, ties)
        negatives = np.add.reduceat(weights * ~positive, ties)
        group = starts_group[ties].cumsum() - 1

        group_positives = np.bincount(group, positives)
        group_negatives = np.bincount(group, negatives)
        in_earlier_groups = group_negatives.cumsum() - group_negatives
        beaten = negatives.cumsum() - negatives / 2 - in_earlier_groups[group]
        wins, pairs = np.bincount(group, positives * beaten), group_positives * group_negatives
        both = pairs > 0
        if not both.any():
            return None
        rows = group_positives + group_negatives
        return float(np.average(wins[both] / pairs[both], weights=rows[both]))
