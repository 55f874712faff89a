"""What the quality benchmarks share."""

import sys

import torch

from ctr_infer import TrainingOptions
from ctr_infer.data import Dataset
from ctr_infer.models import MODELS
from ctr_infer.models.tabular.model import TabularModel
from ctr_infer.reporter import SILENT
from ctr_infer.training.device import repeatable
from ctr_infer.training.objectives.ranking import predict
from ctr_infer.training.phases import trainers

CPU = torch.device("cpu")


def chosen_models() -> list[str]:
    """Those named on the command line, or else every feature-interaction model."""
    return sys.argv[1:] or [name for name in MODELS if issubclass(MODELS[name], TabularModel)]


def held_out_auc(name: str, dataset: Dataset) -> dict[str, float]:
    """Trains a model as `ctr-train` does with no options, but writes no run."""
    with repeatable(seed=0, threads=1, device=CPU):
        cls = MODELS[name]
        model = cls(dataset.schema, cls.Settings.parse(cls.defaults_for(dataset.schema)))
        for trainer in trainers(model, dataset, TrainingOptions(), SILENT):
            trainer.fit()
        splits = {"valid": dataset.valid, "test": dataset.test}
        return {
            key: predict(model, rows, CPU).first.auc().figure or 0
            for key, rows in splits.items()
            if rows
        }
