"""What differs between ranking and retrieval: the rows, the loss and the metrics."""

import torch

from ctr_infer.data import Dataset
from ctr_infer.models import Model
from ctr_infer.schema import Task
from ctr_infer.training.objectives.objective import Objective
from ctr_infer.training.objectives.ranking import Ranking
from ctr_infer.training.objectives.retrieval import Retrieval

__all__ = ["Objective", "objective_of"]

_OBJECTIVES: dict[Task, type[Objective]] = {Task.RANKING: Ranking, Task.RETRIEVAL: Retrieval}


def objective_of(model: Model, dataset: Dataset, device: torch.device) -> Objective:
    return _OBJECTIVES[model.task](model, dataset, device)
