"""Ranking: a logistic loss on each labelled row, judged by AUC."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ctr_infer.data import Dataset, Rows, Split
from ctr_infer.errors import InputError
from ctr_infer.evaluation import predictions
from ctr_infer.evaluation.metrics import MODEL, SPLIT_TITLES, Metrics
from ctr_infer.evaluation.predictions import BATCH_ROWS, Outcomes
from ctr_infer.evaluation.queries import Queries, Scorer
from ctr_infer.layers.batch import Batch, Columns
from ctr_infer.layers.calibration import Calibration
from ctr_infer.models import RankingModel
from ctr_infer.models.ranking import Losses
from ctr_infer.schema import Group, input_names
from ctr_infer.storage.arrays import Arrays
from ctr_infer.training import process_group
from ctr_infer.training.objectives.calibrating import calibrate, keep_means
from ctr_infer.training.objectives.objective import Objective, check_finite, log_loss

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
        evaluate = partial(self.evaluate, model, self.held_out["valid"])
        layer = _calibration(model)
        return calibrate(layer, evaluate) if layer else evaluate()

    @torch.no_grad()
    def settle(self, model: RankingModel) -> None:
        """The weights have learnt the rate that the validated shift stood in for."""
        if layer := _calibration(model):
            keep_means(layer, partial(self._some_logits, model))

    def _some_logits(self, model: RankingModel) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows in self._some_rows():
            logits = model.by_label(model.eval()(self._batch(rows))).values()
            yield torch.stack(list(logits)).flatten(1).numpy(force=True), rows.weights.ravel()

    def _some_rows(self) -> Sequence[Rows]:
        batches = self.train.batches(BATCH_ROWS)
        return batches[:: -(-len(batches) // RATE_BATCHES)]

    @torch.no_grad()
    def rates(self, model: RankingModel) -> Metrics:
        """Every row counts alike, whichever an epoch favoured, and sees items as they were."""
        if self.scores != "probability":
            return {}
        totals = np.zeros((len(model.outputs), 3))
        for rows in self._some_rows():
            for total, (label, x) in zip(
                totals, model.eval().scores(self._batch(rows)).items(), strict=True
            ):
                each = x.cpu().numpy(), rows.targets[label], 1
                total += [(rows.weights * values).sum(dtype=float) for values in each]
        return {
            label: {"predicted_rate": predicted / weight, "observed_rate": observed / weight}
            for label, (predicted, observed, weight) in zip(
                model.schema.outputs, totals.tolist(), strict=True
            )
        }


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


def _calibration(model: RankingModel) -> Calibration | None:
    return next((each for each in model.children() if isinstance(each, Calibration)), None)


def _check_both_labels(split: Split, name: str) -> None:
    seen: set[float] = set()
    for rows in split.batches(BATCH_ROWS):
        seen.update(np.unique(rows.labels[rows.weights > 0]))
        if len(seen) > 1:
            return
    found = f"every {name} row has label {seen.pop():g}" if seen else f"there is no {name} row"
    raise InputError(f"{found}; give more rows, so that both labels occur")
