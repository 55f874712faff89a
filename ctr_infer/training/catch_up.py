"""How long a validated model goes on training, once the held-out rows have joined the rest.

The new rows are seen about half as often as the old ones were. Some of the old come with them,
but not so many that a model which was stopped early would now overfit on them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

MOST_WORK = 0.4  # as a share of the training so far
LEAST_OLD_SHARE = 0.05
SLOWDOWN = 0.5  # of the learning rate


@dataclass(frozen=True)
class CatchUp:
    epochs: int
    old_share: float  # of a usual epoch, which each has besides all the new rows

    @classmethod
    def plan(cls, work: Sequence[int], new: int, usual: int) -> Self:
        """After `Trainer.work_done`. A `usual` epoch has the `new` rows too."""
        best, trained, before = work
        best, budget = max(1, best), MOST_WORK * trained * before
        epochs = max(1, min(math.ceil(best / 2), int(budget / max(1, 2 * new))))
        affordable = (budget / epochs - new) / usual
        return cls(epochs, max(LEAST_OLD_SHARE, min(1, best / 3 / epochs, affordable)))
