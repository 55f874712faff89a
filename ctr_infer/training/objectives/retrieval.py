"""Retrieval: a softmax over the catalogue, judged by where the user's next item stands in it."""

from collections.abc import Callable

import numpy as np
import torch

from ctr_infer.data import Dataset, NextItems, Rows
from ctr_infer.errors import InputError
from ctr_infer.evaluation.metrics import SPLIT_TITLES, Metrics
from ctr_infer.evaluation.ranks import Ranks
from ctr_infer.layers.batch import Batch
from ctr_infer.models import RetrievalModel
from ctr_infer.models.ranking import Losses
from ctr_infer.schema import FIRST_ID
from ctr_infer.training.objectives.catalogue import best_unseen, catalogue_vectors
from ctr_infer.training.objectives.lists import ask
from ctr_infer.training.objectives.objective import Objective, check_finite, log_loss
from ctr_infer.training.objectives.sampled_softmax import SampledSoftmax

MAX_QUERIES = 50_000  # held-out events, each of which costs a pass over the catalogue


class Retrieval(Objective):
    headline = "hr@10"
    scores = "inner product"

    def __init__(self, model: RetrievalModel, dataset: Dataset, device: torch.device) -> None:
        super().__init__(model, dataset, device)
        schema = dataset.schema
        if len(schema.labels) > 1:
            raise InputError(f"{type(model).__name__} retrieves by one label. Give one --label.")
        self._positives, valid, test = dataset.next_items(model.horizon, schema.window)
        self._is_labelled = model.learns_from_labels and not dataset.sampled_negatives
        self.train = dataset.train if self._is_labelled else self._positives
        self.held_out = {"valid": valid} | ({} if test is None else {"test": test})
        only_new = schema.has_history and not schema.repeats
        self._softmax = SampledSoftmax(
            model, dataset, self._positives, self.trends, only_new=only_new
        )

    def check_held_out(self) -> None:
        for name, split in self.held_out.items():
            queries = split.queries(256, MAX_QUERIES)
            if not any(split.are_asked(*each).any() for each in queries):
                raise InputError(
                    f"no {SPLIT_TITLES[name]} row is a positive with an item that is new to its "
                    "user, so retrieval cannot be judged; give more rows"
                )

    def initialise(self, model: RetrievalModel) -> None:
        if self.dataset.schema.clock:
            model.start_from(*self._positives.samples.period())

    def losses(self, model: RetrievalModel, rows: Rows, rng: np.random.Generator) -> Losses:
        batch = Batch.from_inputs(rows.inputs, self.device)
        weights = self._weights(rows)
        if not self._is_labelled:
            estimate = self._softmax.estimate(model, batch, rows, rng)
            return {"log loss": (estimate.losses * weights).sum()}
        users = model(batch)
        logits = (users.unsqueeze(1) * model.item_vectors(batch.candidate)).sum(2)
        if self.trends:
            logits = logits + self._softmax.trend_logits(model, users, rows, rows.items)
        return {"log loss": log_loss(logits, self._tensor(rows.labels), weights)}

    @torch.no_grad()
    def evaluate(self, model: RetrievalModel, split: NextItems) -> Ranks:
        items = catalogue_vectors(model.eval(), self.dataset.encoding, self.device)
        check_finite(items.sum().item(), "an item's vector")
        return self._ranks(split, items, lambda x: model(Batch.from_inputs(x.inputs, self.device)))

    def popularity(self, split: NextItems) -> Metrics:
        trained = np.arange(FIRST_ID, len(self.dataset.encoding.item_vocabulary))
        counts = self._tensor(self.dataset.popularity(trained)).float().unsqueeze(1)
        return self._ranks(split, counts, lambda x: counts.new_ones(len(x.items), 1)).metrics()

    def _ranks(
        self, split: NextItems, items: torch.Tensor, users: Callable[[Rows], torch.Tensor]
    ) -> Ranks:
        def best(rows: Rows, seen: list[np.ndarray]) -> dict[str, np.ndarray]:
            barred = [each[:0] if split.schema.repeats else each for each in seen]
            return {"best": best_unseen(users(rows), items, barred)}

        return ask(split, best, MAX_QUERIES).ranks("best", len(self._softmax.items))
