"""What the evaluator asks, and the two kinds of thing that answer. Items are catalogue rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctr_infer.data.batches.samples import Samples
from ctr_infer.schema import Input
from ctr_infer.storage.arrays import Arrays


@dataclass(frozen=True, eq=False)
class Queries:
    """`U` requests."""

    samples: Samples
    members: np.ndarray  # [U, N]: the samples of each
    candidates: np.ndarray | None = None  # [U, M], to be scored in place of the samples' own items

    @property
    def items(self) -> np.ndarray:
        """Those to be scored."""
        if self.candidates is not None:
            return self.candidates
        return self.samples.store.item_rows[self.samples.rows[self.members]]

    @cached_property
    def pasts(self) -> list[np.ndarray]:
        """Each user's earlier items, oldest first."""
        return list(map(self.samples.past_items, self.members[:, 0].tolist()))

    def barred(self, keep_seen: bool) -> list[np.ndarray]:
        """The items that each user's list may not hold."""
        return [np.zeros(0, np.int64)] * len(self.members) if keep_seen else self.pasts

    def inputs(self, wanted: Sequence[Input], longest: int | None = None) -> Arrays:
        return self.samples.inputs(wanted, self.members, self.candidates, longest)


Scorer = Callable[[Queries], Arrays]
"""Gives each label's scores for the `items`: logits, or anything that puts them in order."""

Lister = Callable[[Queries], np.ndarray]
"""Gives each user's items `[U, *]`, the best first."""
