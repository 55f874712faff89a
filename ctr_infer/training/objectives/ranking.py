"""Ranking: a logistic loss on each labelled row, judged by AUC."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from ctr_infer.data import Dataset, Rows, Split
from ctr_infer.errors import InputError
from ctr_infer.evaluation.metrics import SPLIT_TITLES, Metrics, Predictions
from ctr_infer.layers.batch import Batch, Columns
from ctr_infer.models import RankingModel
from ctr_infer.models.ranking import Losses
from ctr_infer.schema import Group
from ctr_infer.storage.arrays import Arrays
from ctr_infer.training import process_group
from ctr_infer.training.objectives.objective import Objective, check_finite

BATCH_ROWS = 1024


class Ranking(Objective):
    headline = "auc"

    def __init__(self, model: RankingModel, dataset: Dataset, device: torch.device) -> None:
        super().__init__(model, dataset, device)
        given = {"train": dataset.train, "valid": dataset.valid, "test": dataset.test}
        splits = {name: split for name, split in given.items() if split is not None}
        self.scores = "probability"
        if model.scores_expected_weight:
            splits = {name: split.weighing_only_positives() for name, split in splits.items()}
            self.scores = "expected weight"
        if dataset.sampled_negatives:
            self.scores = "ranking"
        self.train, self.held_out = splits.pop("train"), splits
        # Keeps the balance with a model's own loss, whatever the weights' unit. A batch's own mean
        # would discount its heaviest rows.
        self._mean_weight = self.train.mean_weight() or 1

    def check_held_out(self) -> None:
        for name, split in self.held_out.items():
            _check_both_labels(split, SPLIT_TITLES[name])

    def initialise(self, model: RankingModel) -> None:
        model.start_from(self.train.log_odds())

    def adapt(self, model: RankingModel) -> None:
        """It has learnt the click rate."""

    def losses(self, model: RankingModel, rows: Rows, rng: np.random.Generator) -> Losses:
        def sample_items(count: int) -> Columns:
            items = self.dataset.sample_items(count, rng)
            return {column: self._tensor(values) for column, values in items.items()}

        batch = Batch.from_inputs(rows.inputs, self.device)
        labels, weights = self._tensor(rows.labels), self._tensor(rows.weights)
        logits, own = model.training_step(batch, sample_items)
        (first,) = model.by_label(logits).values()
        loss = binary_cross_entropy_with_logits(first, labels, weights)
        return {"log loss": loss / self._mean_weight} | own

    def evaluate(self, model: RankingModel, split: Split) -> Predictions:
        predictions = predict(model, split, self.device)
        check_finite(predictions.logits.sum(dtype=float), "a validation score")
        return predictions

    def popularity(self, split: Split) -> Metrics:
        items = f"{Group.CANDIDATE}.{self.dataset.schema.item}"
        predictions = _collect(split, lambda inputs: self.dataset.popularity(inputs[items]))
        return {"auc": predictions.auc(), "gauc": predictions.per_user_auc()}


@torch.no_grad()
def predict(model: RankingModel, split: Split, device: torch.device) -> Predictions:
    model.eval()
    return _collect(split, lambda inputs: model(Batch.from_inputs(inputs, device)).cpu().numpy())


def _check_both_labels(split: Split, name: str) -> None:
    seen: set[float] = set()
    for rows in split.batches(BATCH_ROWS):
        seen.update(np.unique(rows.labels[rows.weights > 0]))
        if len(seen) > 1:
            return
    found = f"every {name} row has label {seen.pop():g}" if seen else f"there is no {name} row"
    raise InputError(f"{found}; give more rows, so that both labels occur")


def _collect(split: Split, logits_of: Callable[[Arrays], np.ndarray]) -> Predictions:
    """The team shares out the batches, and each process gets all the predictions."""
    fields = [bytearray() for _ in Predictions.DTYPES]  # which grow in place
    for rows in process_group.share(split.batches(BATCH_ROWS)):
        values = logits_of(rows.inputs), rows.labels, rows.weights, rows.users[:, None]
        for field, each, dtype in zip(fields, values, Predictions.DTYPES, strict=True):
            field += np.broadcast_to(each, rows.labels.shape).astype(dtype).tobytes()
    whole = (b"".join(process_group.gather(fields.pop(0))) for _ in Predictions.DTYPES)
    return Predictions(*map(np.frombuffer, whole, Predictions.DTYPES))
