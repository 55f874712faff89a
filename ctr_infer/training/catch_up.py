"""How long a validated model goes on training, once held-out rows have joined the rest.

The new rows are seen about half as often as the old ones were. Each time as many of the old come
with them, lest those be forgotten. More would overfit a model that was stopped early.
"""

import math
from collections.abc import Sequence

MOST_WORK = 0.4  # as a share of the training so far
SLOWDOWN = 0.5  # of the learning rate


def further_epochs(work: Sequence[int], rows: int) -> int:
    """After `Trainer.work_done`, for epochs of so many `rows`."""
    best, trained, before = work
    return max(1, min(math.ceil(best / 2), int(MOST_WORK * trained * before / max(1, rows))))
