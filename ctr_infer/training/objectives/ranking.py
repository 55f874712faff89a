"""Ranking: a logistic loss on each labelled row, judged by AUC."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from ctr_infer.data import Dataset, Rows, Split
from ctr_infer.errors import InputError
from ctr_infer.evaluation import predictions
from ctr_infer.evaluation.metrics import MODEL, SPLIT_TITLES, Metrics
from ctr_infer.evaluation.predictions import BATCH_ROWS, Outcomes, Predictions
from ctr_infer.evaluation.queries import Queries, Scorer
from ctr_infer.layers.batch import Batch, Columns
from ctr_infer.layers.correction import Correction
from ctr_infer.models import RankingModel
from ctr_infer.models.ranking import Losses
from ctr_infer.schema import Group, input_names
from ctr_infer.storage.arrays import Arrays
from ctr_infer.training import process_group
from ctr_infer.training.objectives.correcting import fit_correction, shift_towards
from ctr_infer.training.objectives.objective import Objective, check_finite, log_loss

MOST_CORRECTED = 1 << 19  # validation rows, which is ample for two numbers
RATE_BATCHES = 64  # enough to tell a rate of 1% to within a twenty-fifth


class Ranking(Objective):
    headline = "auc"
    most_lists = 3000

    def __init__(self, model: RankingModel, dataset: Dataset, device: torch.device) -> None:
        super().__init__(model, dataset, device)
        own = dataset.splits_for(input_names(model.inputs))
        given = dict(zip(("train", "valid", "test"), own, strict=True))
        splits = {name: split for name, split in given.items() if split is not None}
        self.scores = "probability"
        if model.scores_expected_weight:
            splits = {
                name: replace(split, weighs_negatives=False) for name, split in splits.items()
            }
            self.scores = "expected weight"
        if dataset.sampled_negatives:
            self.scores = "ranking"
        self.train, self.held_out = splits.pop("train"), splits

    def check_held_out(self) -> None:
        for name, split in self.held_out.items():
            _check_both_labels(split, SPLIT_TITLES[name])

    def initialise(self, model: RankingModel) -> None:
        model.start_from_each(self.train.log_odds())

    def adapt(self, model: RankingModel) -> None:
        """It has learnt the click rate."""

    def losses(self, model: RankingModel, rows: Rows, rng: np.random.Generator) -> Losses:
        batch = self._batch(rows).without_skips(self.dataset.schema.skips)
        logits, own = model.training_step(batch, partial(self._sample_items, rng=rng))
        return {
            f"log loss of {label}": log_loss(
                each, self._tensor(rows.targets[label]), self._weights(rows, label)
            )
            for label, each in model.by_label(logits).items()
        } | own

    def _batch(self, rows: Rows) -> Batch:
        batch = Batch.from_inputs(rows.inputs, self.device)
        if not self.trends:
            return batch
        items = rows.inputs[f"{Group.CANDIDATE}.{self.dataset.schema.item}"]
        return self.with_trends(batch, rows.times, items)

    def _sample_items(self, count: int, rng: np.random.Generator) -> Columns:
        items = self.dataset.sample_items(count, rng)
        return {column: self._tensor(values) for column, values in items.items()}

    def evaluate(self, model: RankingModel, split: Split) -> Outcomes:
        outcomes = predict(model, split, self.device)
        check_finite(
            sum(x.logits.sum(dtype=float) for x in outcomes.values()), "a validation score"
        )
        return outcomes

    def validate(self, model: RankingModel) -> Outcomes:
        """Fits the correction to the plain predictions, and returns the corrected ones."""
        if not (layer := model.part(Correction)):
            return self.evaluate(model, self.held_out["valid"])
        layer.reset()
        outcomes = self.evaluate(model, self.held_out["valid"])
        for i, each in enumerate(outcomes.values()):
            count, rng = len(each.logits), np.random.default_rng(0)
            some = each.only(rng.choice(count, min(count, MOST_CORRECTED), replace=False))
            weight, layer.shift[i] = fit_correction(some.logits[:, None], some.labels, some.weights)
            layer.weight[i] = weight.item()
        corrected = layer([torch.tensor(x.logits, device=self.device) for x in outcomes.values()])
        return Outcomes(
            (label, replace(each, logits=logits.numpy(force=True)))
            for (label, each), logits in zip(outcomes.items(), corrected, strict=True)
        )

    def keep_mean_scores(self, model: RankingModel) -> None:
        """The weights have learnt the rate that the validated shift stood in for, so the shift
        is set to leave their mean score as it is.
        """
        if (layer := model.part(Correction)) and layer.has_one_term:
            scales = layer.weight[:, 0].tolist()
            layer.reset()
            for i, (scale, x) in enumerate(
                zip(scales, self._trained_on(model).values(), strict=True)
            ):
                shift = shift_towards(scale * x.logits, expit(x.logits), x.weights)
                layer.weight[i], layer.shift[i] = scale, shift

    def rates(self, model: RankingModel) -> Metrics:
        found = self._trained_on(model) if self.scores == "probability" else Outcomes()
        return {
            label: {key: x.value for key, x in own.rates().items()} for label, own in found.items()
        }

    @torch.no_grad()
    def _trained_on(self, model: RankingModel) -> Outcomes:
        """A sample of the training rows, which see items as they were then. Every row counts
        alike, whichever an epoch favoured.
        """
        batches = self.train.batches(BATCH_ROWS)
        pieces: dict[str, list[np.ndarray]] = {label: [] for label in model.schema.outputs}
        for rows in batches[:: -(-len(batches) // RATE_BATCHES)]:
            for label, logits in model.by_label(model.eval()(self._batch(rows))).items():
                fields = logits.numpy(force=True), rows.targets[label], rows.weights
                pieces[label].append(np.array(fields, float).reshape(3, -1))
        columns = {label: np.hstack(own) for label, own in pieces.items()}
        return Outcomes(
            (label, Predictions(logits, labels, weights, np.zeros(len(labels), int)))
            for label, (logits, labels, weights) in columns.items()
        )


def scorer_of(model: Any, device: torch.device) -> Scorer:
    wanted = model.schema.inputs()

    @torch.no_grad()
    def logits(queries: Queries) -> Arrays:
        found = model.by_label(model(Batch.from_inputs(queries.inputs(wanted), device)))
        return {label: each.numpy(force=True) for label, each in found.items()}

    model.eval()
    return logits


def predict(model: RankingModel, split: Split, device: torch.device) -> Outcomes:
    """The processes share out the batches, and each gets all the predictions."""
    scorers = {MODEL: scorer_of(model, device)}
    return predictions.predict(scorers, split, process_group.share, process_group.gather)[MODEL]


def _check_both_labels(split: Split, name: str) -> None:
    seen: set[float] = set()
    for rows in split.batches(BATCH_ROWS):
        seen.update(np.unique(rows.labels[rows.weights > 0]))
        if len(seen) > 1:
            return
    found = f"every {name} row has label {seen.pop():g}" if seen else f"there is no {name} row"
    raise InputError(f"{found}; give more rows, so that both labels occur")
