"""Asks for a list before each held-out event, and sees where its item stands."""

from collections.abc import Callable

import numpy as np

from ctr_infer.data import NextItems, Rows
from ctr_infer.evaluation.ranks import Ranks

BATCH_ROWS = 256

Lister = Callable[[Rows, list[np.ndarray]], np.ndarray]
"""From some rows and all their users' past items to catalogue rows `[U, DEPTH]`, best first."""


def judge_lists(split: NextItems, best: Lister, catalogue: int, most: int) -> Ranks:
    """Of `most` rows at most. A target that the model does not know is a miss."""
    lists, targets, repeats = [], [], []
    for rows, seen in split.queries(BATCH_ROWS, most):
        asked = split.are_asked(rows, seen)
        lists.append(best(rows, seen)[asked])
        targets.append(rows.items[asked, 0])
        repeats.append(split.are_repeats(rows, seen))
    share = float(np.concatenate(repeats).mean())
    return Ranks(np.concatenate(lists), np.concatenate(targets), catalogue, share)
