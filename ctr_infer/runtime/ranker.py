"""Scores candidates for one user, from raw ids."""

from pathlib import Path

import numpy as np

from ctr_infer.runtime.bundle import Bundle
from ctr_infer.runtime.request import RequestEncoder, Values
from ctr_infer.runtime.session import open_session, scorer


class Ranker:
    """A bundle, ready to serve. Any number of threads may share one.

    `threads` is how many work on each call; `None` means every core. With `fused=False` the
    graph runs on standard operators, and the kernel library is not loaded. `device` is `cpu`,
    `cuda` or `cuda:N`; a GPU that cannot be used is an error.
    """

    def __init__(
        self,
        bundle: str | Path,
        *,
        threads: int | None = 1,
        fused: bool = True,
        device: str = "cpu",
    ) -> None:
        self.bundle = Bundle(bundle)
        fused = fused and self.bundle.fused
        self.session = open_session(
            self.bundle.model_path, threads=threads, fused=fused, device=device
        )
        self.score_encoded = scorer(self.session)
        self._requests = RequestEncoder(self.bundle.encoding, self.bundle.input_names)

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
