"""Scores candidates for one user, from raw ids."""

from functools import cached_property

import numpy as np

from ctr_infer.runtime.bundle_runner import BundleRunner
from ctr_infer.runtime.graph import joined
from ctr_infer.runtime.request import Values
from ctr_infer.schema import Task


class Ranker(BundleRunner):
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
        scores = self.scores(candidates=candidates, history=history, user=user, context=context)
        return next(iter(scores.values()))

    def scores(
        self,
        *,
        candidates: Values,
        history: Values | None = None,
        user: Values | None = None,
        context: Values | None = None,
    ) -> dict[str, np.ndarray]:
        """As `score`, for every label that the model predicts, by the label's name."""
        slices = self._requests.encode_slices(user, history, candidates, context)
        outputs = joined([self.run_encoded(inputs) for inputs in slices], axis=1)
        return {label: outputs[name][0] for label, name in self.labels.items()}

    @cached_property
    def labels(self) -> dict[str, str]:
        """Those that the model predicts, each with the name of its output."""
        bundle = self.bundle
        return {label: n for label, n in bundle.schema.outputs.items() if n in bundle.outputs}
