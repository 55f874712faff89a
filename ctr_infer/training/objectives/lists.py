"""Asks for a list before each held-out event, and sees where its item stands."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ctr_infer.data import NextItems, Rows
from ctr_infer.evaluation.ranks import Ranks

BATCH_ROWS = 256

Lister = Callable[[Rows, list[np.ndarray]], Mapping[str, np.ndarray]]
"""From some rows and all their users' past items to arrays `[U, ...]`, such as lists, by name."""


@dataclass(frozen=True)
class Answers:
    arrays: dict[str, np.ndarray]  # [Q, ...], what a `Lister` gave
    targets: np.ndarray  # [Q]
    repeats: float  # the share of rows whose user had the item already

    def ranks(self, name: str, catalogue: int) -> Ranks:
        """A target that the model does not know is a miss."""
        return Ranks(self.arrays[name], self.targets, catalogue, self.repeats)


def ask(split: NextItems, lister: Lister, most: int) -> Answers:
    """For `most` rows at most, which are the same for every lister."""
    parts, targets, repeats = [], [], []
    for rows, seen in split.queries(BATCH_ROWS, most):
        asked = split.are_asked(rows, seen)
        parts.append({name: each[asked] for name, each in lister(rows, seen).items()})
        targets.append(rows.items[asked, 0])
        repeats.append(split.are_repeats(rows, seen))
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return Answers(arrays, np.concatenate(targets), float(np.concatenate(repeats).mean()))
