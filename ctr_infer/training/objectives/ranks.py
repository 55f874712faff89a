"""How good a set of recommendations is: where each user's next item stands in their list."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ctr_infer.evaluation.metrics import Metrics

CUTOFFS = (10, 50)
DEPTH = max(CUTOFFS)
NOTHING = -1  # ends the list of a user who has nearly every item
ITEMS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Ranks:
    lists: np.ndarray  # [S, DEPTH] items, the best first
    targets: np.ndarray  # [S]
    catalogue: int  # how many items could have been recommended
    repeats: float = 0.0  # the share of rows left out, because their user had the item already

    def hit_rates(self) -> np.ndarray:
        """`[DEPTH]`: the share of targets among the first 1, 2, ... items."""
        return (self.lists == self.targets[:, None]).mean(0).cumsum()

    def metrics(self) -> Metrics:
        hits = self.hit_rates()
        gains = (np.diff(hits, prepend=0) / np.log2(np.arange(DEPTH) + 2)).cumsum()
        metrics: Metrics = {}
        for k in CUTOFFS:
            metrics |= {f"hr@{k}": float(hits[k - 1]), f"ndcg@{k}": float(gains[k - 1])}
        shown = np.setdiff1d(self.lists[:, : CUTOFFS[0]], [NOTHING])
        return metrics | {
            f"coverage@{CUTOFFS[0]}": len(shown) / self.catalogue,
            "repeats": self.repeats,
        }


def best_unseen(users: Tensor, items: Tensor, seen: list[np.ndarray]) -> np.ndarray:
    """`[U, DEPTH]` indices of `items` by inner product, leaving out each user's `seen` ones."""
    owners = np.repeat(np.arange(len(seen)), [len(each) for each in seen])
    owned = np.concatenate(seen)
    scores = [users.new_full((len(users), DEPTH), -torch.inf)]
    indices = [torch.full_like(scores[0], NOTHING, dtype=torch.int64)]
    for start in range(0, len(items), ITEMS_AT_ONCE):
        block = users @ items[start : start + ITEMS_AT_ONCE].T
        inside = (owned >= start) & (owned < start + block.shape[1])
        block[owners[inside], owned[inside] - start] = -torch.inf
        best = block.topk(min(DEPTH, block.shape[1]), sorted=False)
        scores.append(best.values)
        indices.append(best.indices + start)
    values, places = torch.cat(scores, 1).topk(DEPTH)
    return torch.cat(indices, 1).gather(1, places).where(values > -torch.inf, NOTHING).cpu().numpy()
