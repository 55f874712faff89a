"""Retrieval: a softmax over the catalogue, judged by where the user's next item stands in it."""

import numpy as np
import torch

from ctr_infer.data import Dataset, NextItems, Rows
from ctr_infer.errors import InputError
from ctr_infer.evaluation.lists import Ranks, ask, ranks_of
from ctr_infer.evaluation.metrics import MODEL, SPLIT_TITLES
from ctr_infer.layers.batch import Batch
from ctr_infer.models import RetrievalModel
from ctr_infer.models.ranking import Losses
from ctr_infer.training.objectives.catalogue import catalogue_vectors, lister_of
from ctr_infer.training.objectives.objective import Objective, check_finite, log_loss
from ctr_infer.training.objectives.sampled_softmax import SampledSoftmax

USERS_AT_ONCE = 256  # who share a pass over the catalogue


class Retrieval(Objective):
    headline = "hr@10"
    most_lists = 50_000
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
        self._softmax = SampledSoftmax(model, dataset, self.trends, only_new=only_new)

    def check_held_out(self) -> None:
        for name, split in self.held_out.items():
            if not len(split.samples):
                raise InputError(
                    f"no {SPLIT_TITLES[name]} row is a positive, so retrieval cannot be judged; "
                    "give more rows"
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
        lister = lister_of(model, items, keep_seen=split.schema.repeats)
        chosen = self.listed(split)
        lists = ask({MODEL: lister}, split.samples, chosen, at_once=USERS_AT_ONCE)
        return ranks_of(lists, split.samples, chosen, len(items))[MODEL]
