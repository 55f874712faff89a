"""Scores candidates for one user, from raw ids."""

import numpy as np

from ctr_infer.runtime.request import Values
from ctr_infer.runtime.served import Served
from ctr_infer.schema import Task


class Ranker(Served):
    """Opens a ranking bundle's folder, to score one user's candidates at a time."""

    task = Task.RANKING

    def score(
        self,
        *,
        candidates: Values,
        history: Values | None = None,
        user: Values | None = None,
        context: Values | None = None,
    ) -> np.ndarray:
        """float32 `[N]`, in the candidates' order.

        `candidates` and `history` (oldest first) map columns to lists of values; attributes
        that are left out come from the catalogue. `user` and `context` map columns to single
        values. What the model does not use may be left out.
        """
        inputs = self._requests.encode(user, history, candidates, context)
        return self.score_encoded(inputs)[0]
