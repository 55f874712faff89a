"""What rounding the tables changes, measured on the run's sample of validation rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ctr_infer.evaluation.metrics import Predictions
from ctr_infer.evaluation.ranks import NOTHING
from ctr_infer.export.verify.compare import first_outputs
from ctr_infer.models import Model, RetrievalModel
from ctr_infer.models.probe import evaluating
from ctr_infer.storage.arrays import Arrays
from ctr_infer.training.objectives.catalogue import best_unseen, catalogue_vectors
from ctr_infer.training.run import Run

TOP = 10
MOST_USERS = 1024  # each costs two passes over the catalogue


def rounding_effect(run: Run, rounded: Model) -> dict[str, Any]:
    """Both AUCs; or for retrieval, the share of each user's best items that stay among them."""
    inputs, labels, weights = zip(*run.validation_rows(), strict=True)
    if isinstance(rounded, RetrievalModel):
        before, after = (_best_items(each, run, inputs) for each in (run.model, rounded))
        kept = (before[:, :, None] == after[:, None]).any(2)[before != NOTHING]
        return {"users": len(before), f"overlap@{TOP}": float(kept.mean())}

    truth = np.concatenate(labels, axis=None), np.concatenate(weights, axis=None)
    everyone = np.zeros(len(truth[0]), int)
    exact, auc = (
        Predictions(np.concatenate(first_outputs(each, inputs), axis=None), *truth, everyone).auc()
        for each in (run.model, rounded)
    )
    return {"rows": len(everyone), "fp32_auc": exact, "auc": auc}


def _best_items(model: Model, run: Run, inputs: Sequence[Arrays]) -> np.ndarray:
    assert isinstance(model, RetrievalModel)
    users = torch.from_numpy(np.concatenate(first_outputs(model, inputs))[:MOST_USERS])
    with evaluating(model):
        items = catalogue_vectors(model, run.encoding)
    return best_unseen(users, items, [np.zeros(0, int)] * len(users))[:, :TOP]
