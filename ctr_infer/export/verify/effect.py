"""What rounding the tables changes, measured on the run's sample of validation rows."""

from typing import Any

import numpy as np
import torch

from ctr_infer.evaluation.lists import NOTHING
from ctr_infer.evaluation.predictions import Predictions
from ctr_infer.export.source import Source
from ctr_infer.export.verify.compare import first_outputs
from ctr_infer.models import Model, RetrievalModel
from ctr_infer.models.probe import evaluating
from ctr_infer.training.objectives.catalogue import best_unseen, catalogue_vectors

TOP = 10
MOST_USERS = 1024  # each costs two passes over the catalogue


def rounding_effect(source: Source, rounded: Model) -> dict[str, Any]:
    """Both AUCs; or for retrieval, the share of each user's best items that stay among them.

    Rows without labels give the most that a score moved.
    """
    if isinstance(rounded, RetrievalModel):
        before, after = (_best_items(each, source) for each in (source.model, rounded))
        kept = (before[:, :, None] == after[:, None]).any(2)[before != NOTHING]
        return {"users": len(before), f"overlap@{TOP}": float(kept.mean())}

    before, after = (
        np.concatenate(first_outputs(each, source.rows), axis=None)
        for each in (source.model, rounded)
    )
    if source.truth is None:
        return {"rows": len(before), "largest_change": float(abs(after - before).max())}
    everyone = np.zeros(len(before), int)
    exact, auc = (
        Predictions(each, *source.truth, everyone).auc().figure for each in (before, after)
    )
    return {"rows": len(everyone), "fp32_auc": exact, "auc": auc}


def _best_items(model: Model, source: Source) -> np.ndarray:
    assert isinstance(model, RetrievalModel)
    users = torch.from_numpy(np.concatenate(first_outputs(model, source.rows))[:MOST_USERS])
    with evaluating(model):
        items = catalogue_vectors(model, source.encoding)
    return best_unseen(users, items, [np.zeros(0, int)] * len(users))[:, :TOP]
