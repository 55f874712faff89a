"""How long a validated model goes on training, once the held-out rows have joined the rest.

The new rows are seen about half as often as the old ones were. As many of the old come with
them, and more as far as the model has gained from seeing rows again. One that was at its best
after a single epoch would overfit on them.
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
        wanted = max(new / usual, (best - 1) / 3 / epochs)
        return cls(epochs, min(1, wanted, max(LEAST_OLD_SHARE, affordable)) or LEAST_OLD_SHARE)
