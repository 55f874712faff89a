"""Which events an epoch trains on, when the task is to predict each user's next one."""

import numpy as np

LEAST_SHARE = 0.2  # of all events, or long histories would hardly be learnt from


class RecentEvents:
    """Takes a user's `k`-th newest moment with chance `1 / k`.

    An order says nothing of how old an event is, except how many came after it. Older events
    favour items that have since gone out of fashion, and still reach the model as history.
    """

    def __init__(self, users: np.ndarray, moments: np.ndarray) -> None:
        """Both are sorted, and a user's moments are consecutive numbers."""
        newest = moments[np.searchsorted(users, users, "right") - 1]
        chances = 1 / (newest - moments + 1)
        shortfall = max(0, LEAST_SHARE - chances.mean())
        self._totals = np.minimum(chances + shortfall, 1).cumsum()

    def __len__(self) -> int:
        return int(self._totals[-1])

    def chances(self) -> np.ndarray:
        return np.diff(self._totals, prepend=0)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Shuffled. Marks one apart along the summed chances hit no event twice."""
        marks = rng.permutation(len(self)) + rng.random()
        return np.searchsorted(self._totals, marks, "right")
