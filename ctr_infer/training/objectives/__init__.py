"""What differs between ranking and retrieval: the rows, the loss and the metrics."""

import torch

from ctr_infer.data import Dataset
from ctr_infer.models import Model, RankingModel, RetrievalModel
from ctr_infer.models.sequence.model import SequenceModel
from ctr_infer.training.objectives.objective import Objective
from ctr_infer.training.objectives.ranking import Ranking
from ctr_infer.training.objectives.retrieval import Retrieval
from ctr_infer.training.objectives.shortlist import Shortlist

__all__ = ["Objective", "objective_of"]


def objective_of(model: Model, dataset: Dataset, device: torch.device) -> Objective:
    if isinstance(model, RetrievalModel):
        return Retrieval(model, dataset, device)
    if isinstance(model, SequenceModel) and model.retriever:
        return Shortlist(model, dataset, device)
    assert isinstance(model, RankingModel)
    return Ranking(model, dataset, device)
