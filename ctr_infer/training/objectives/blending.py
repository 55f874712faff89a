"""A ranker's lists for held-out events, and the blend of its parts that orders them best."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ctr_infer.data.batches.samples import Samples
from ctr_infer.evaluation.baselines import commonest
from ctr_infer.evaluation.lists import NOTHING, Ranks, about, ask, best_first, padded, ranks_of
from ctr_infer.evaluation.queries import Queries
from ctr_infer.layers.sequence.blend import Blend
from ctr_infer.training.objectives.catalogue import catalogue_vectors, lister_of
from ctr_infer.training.objectives.ranking import scorer_of

SHORTLIST = 100  # of the retriever's best new items, and where users repeat as many of their own
PRIOR = 10  # how many held-out events it takes to move a weight
NEWTON_STEPS = 8


@dataclass(frozen=True)
class Shortlists:
    found: Ranks  # whose lists `[Q, S]` are in no order yet
    terms: Tensor  # [Q, S, *]: what `Blend` weighs

    @classmethod
    def of(cls, model: Any, samples: Samples, chosen: np.ndarray, device: torch.device) -> Self:
        vectors = catalogue_vectors(model.eval().retriever, samples.store.encoding, device)
        new = lister_of(model.retriever, vectors, keep_seen=False, depth=SHORTLIST)
        score, seen = scorer_of(model, device), list[Tensor]()

        @lru_cache(1)
        def shortlists(queries: Queries) -> np.ndarray:
            if not model.schema.repeats:
                return new(queries)
            return np.hstack([new(queries), padded(list(map(commonest, queries.pasts)), SHORTLIST)])

        def terms(queries: Queries) -> np.ndarray:
            score(about(queries, shortlists(queries)))
            return seen.pop().numpy(force=True)

        with model.blend.register_forward_pre_hook(lambda _, x: seen.append(Blend.terms(*x))):
            found = ask({"items": shortlists, "terms": terms}, samples, chosen)
        weighed = torch.as_tensor(found.pop("terms"))
        return cls(ranks_of(found, samples, chosen, len(vectors))["items"], weighed)

    def tune(self, model: Any, log_items: float) -> None:
        """A logistic regression on whether each item is the next, held near the plain weights."""
        is_listed = self.found.lists != NOTHING
        x = self.terms[is_listed].double()
        y = torch.as_tensor(self.found.lists == self.found.targets[:, None])[is_listed].double()
        weight = plain = Blend.plain(x.shape[1]).double()

        def cost(w: Tensor) -> Tensor:
            logits = x @ w - log_items
            fit = (torch.nn.functional.softplus(logits) - y * logits).sum()
            return fit + PRIOR / 2 * (w - plain).square().sum()

        for _ in range(NEWTON_STEPS):
            chances = (x @ weight - log_items).sigmoid()
            slope = x.T @ (chances - y) + PRIOR * (weight - plain)
            curvature = (x.T * chances * (1 - chances)) @ x + PRIOR * torch.eye(len(weight))
            step = torch.linalg.solve(curvature, slope)
            weight = min(
                (weight - size * step for size in (1, 0.3, 0)), key=lambda w: cost(w).item()
            )
        model.blend.weight.copy_(weight)

    def ranks(self, model: Any) -> Ranks:
        logits = (self.terms @ model.blend.weight.cpu()).numpy()
        return replace(self.found, lists=best_first(self.found.lists, logits))
