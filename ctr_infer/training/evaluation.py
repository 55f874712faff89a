"""Predictions for held-out rows: a model's, and those of the baseline that it has to beat."""

from collections.abc import Callable

import numpy as np
import torch

from ctr_infer.data import Dataset, Split
from ctr_infer.errors import InputError
from ctr_infer.layers.batch import Batch
from ctr_infer.models.ranking import RankingModel
from ctr_infer.schema import Group
from ctr_infer.storage.arrays import Arrays
from ctr_infer.training.metrics import Metrics, Predictions

BATCH_ROWS = 1024


@torch.no_grad()
def predict(model: RankingModel, split: Split, device: torch.device) -> Predictions:
    model.eval()
    return _collect(split, lambda inputs: model(Batch.from_inputs(inputs, device)).cpu().numpy())


def popularity_metrics(dataset: Dataset, split: Split) -> Metrics:
    """What ranking by an item's training positives achieves, with no model at all."""
    items = f"{Group.CANDIDATE}.{dataset.schema.item}"
    predictions = _collect(split, lambda inputs: dataset.popularity(inputs[items]))
    return {"auc": predictions.auc(), "gauc": predictions.per_user_auc()}


def check_both_labels(split: Split, name: str) -> None:
    seen: set[float] = set()
    for rows in split.batches(BATCH_ROWS):
        seen.update(np.unique(rows.labels[rows.weights > 0]))
        if len(seen) > 1:
            return
    found = f"every {name} row has label {seen.pop():g}" if seen else f"there is no {name} row"
    raise InputError(f"{found}; give more rows, so that both labels occur")


def _collect(split: Split, logits_of: Callable[[Arrays], np.ndarray]) -> Predictions:
    batches = [
        np.broadcast_arrays(logits_of(rows.inputs), rows.labels, rows.weights, rows.users[:, None])
        for rows in split.batches(BATCH_ROWS)
    ]
    return Predictions(*(np.concatenate(field, axis=None) for field in zip(*batches, strict=True)))
