"""How good a set of recommendations is: where each user's next item stands in their list."""

from dataclasses import dataclass

import numpy as np

CUTOFFS = (10, 50)
DEPTH = max(CUTOFFS)
NOTHING = -1  # ends the list of a user who has nearly every item


def best_first(items: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The best DEPTH of each user's `items` `[U, N]`, of which some may be NOTHING."""
    order = np.where(items == NOTHING, np.inf, -scores).argsort(1, kind="stable")
    return np.take_along_axis(items, order[:, :DEPTH], 1)


@dataclass(frozen=True)
class Ranks:
    lists: np.ndarray  # [S, DEPTH] items, the best first
    targets: np.ndarray  # [S]
    catalogue: int  # how many items could have been recommended
    repeats: float = 0.0  # the share of rows whose user had the item already

    def hit_rates(self) -> np.ndarray:
        """`[DEPTH]`: the share of targets among the first 1, 2, ... items."""
        return (self.lists == self.targets[:, None]).mean(0).cumsum()

    def metrics(self) -> dict[str, float]:
        hits = self.hit_rates()
        gains = (np.diff(hits, prepend=0) / np.log2(np.arange(DEPTH) + 2)).cumsum()
        metrics: dict[str, float] = {}
        for k in CUTOFFS:
            metrics |= {f"hr@{k}": float(hits[k - 1]), f"ndcg@{k}": float(gains[k - 1])}
        shown = np.setdiff1d(self.lists[:, : CUTOFFS[0]], [NOTHING])
        return metrics | {
            f"coverage@{CUTOFFS[0]}": len(shown) / self.catalogue,
            "repeats": self.repeats,
        }
