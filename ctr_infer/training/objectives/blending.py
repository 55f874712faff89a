"""A ranker's lists for held-out events, and the blend of its parts that orders them best."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ctr_infer.data import NextItems, Rows, Split
from ctr_infer.data.batches.ragged import Requests
from ctr_infer.evaluation.counting import commonest
from ctr_infer.evaluation.ranks import NOTHING, Ranks, best_first
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.sequence.blend import Blend
from ctr_infer.training.objectives.catalogue import best_unseen, catalogue_vectors, item_columns
from ctr_infer.training.objectives.lists import ask

SHORTLIST = 100  # of the retriever's best new items, and where users repeat as many of their own
MAX_QUERIES = 3000
PRIOR = 10  # how many held-out events it takes to move a weight
NEWTON_STEPS = 8


@dataclass(frozen=True)
class Shortlists:
    items: np.ndarray  # [Q, S] rows of the catalogue, or NOTHING
    terms: Tensor  # [Q, S, *]: what `Blend` weighs
    targets: np.ndarray  # [Q]
    catalogue: int
    repeats: float

    @classmethod
    @torch.no_grad()
    def of(cls, model: Any, split: Split, device: torch.device) -> Self:
        queries, encoding = NextItems(Requests(split.samples)), split.samples.store.encoding
        vectors = catalogue_vectors(model.eval().retriever, encoding, device)
        terms: list[Tensor] = []

        def shortlists(rows: Rows, seen: list[np.ndarray]) -> dict[str, np.ndarray]:
            batch = Batch.from_inputs(rows.inputs, device)
            best = best_unseen(model.retriever(batch), vectors, seen, SHORTLIST)
            if split.schema.repeats:
                best = np.hstack([best, list(map(_commonest, seen))])
            model(replace(batch, candidate=item_columns(encoding, best.clip(min=0), device)))
            return {"items": best, "terms": terms.pop().numpy(force=True)}

        with model.blend.register_forward_pre_hook(lambda _, x: terms.append(Blend.terms(*x))):
            found = ask(queries, shortlists, MAX_QUERIES)
        items, weighed = found.arrays["items"], torch.as_tensor(found.arrays["terms"])
        return cls(items, weighed, found.targets, len(vectors), found.repeats)

    def tune(self, model: Any, log_items: float) -> None:
        """A logistic regression on whether each item is the next, held near the plain weights."""
        is_listed = self.items != NOTHING
        x = self.terms[is_listed].double()
        y = torch.as_tensor(self.items == self.targets[:, None])[is_listed].double()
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
        return Ranks(best_first(self.items, logits), self.targets, self.catalogue, self.repeats)


def _commonest(past: np.ndarray) -> np.ndarray:
    items = commonest(past)[:SHORTLIST]
    return np.pad(items, (0, SHORTLIST - len(items)), constant_values=NOTHING)
