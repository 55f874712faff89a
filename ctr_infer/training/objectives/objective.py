"""What the training loop asks of a task."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ctr_infer.data import Dataset, Rows, Split
from ctr_infer.errors import InputError
from ctr_infer.evaluation.metrics import Metrics
from ctr_infer.models.ranking import Losses


class Outcome(Protocol):
    """What a model made of held-out rows."""

    def metrics(self) -> Metrics: ...


class Objective(ABC):
    """A task, for one model and data set. Methods take the model, or an average of its weights."""

    headline: ClassVar[str]  # the metric by which people compare models
    train: Split
    held_out: dict[str, Any]  # the splits "valid" and, if there is one, "test"
    scores: str  # what they mean, for the manifest

    def __init__(self, model: Any, dataset: Dataset, device: torch.device) -> None:
        self.dataset, self.device = dataset, device

    @abstractmethod
    def check_held_out(self) -> None:
        """Refuses rows on which the metrics would mean nothing."""

    @abstractmethod
    def initialise(self, model: Any) -> None:
        """Tells an untrained model what it can use of the training rows as a whole."""

    def adapt(self, model: Any) -> None:
        """The same for a trained model, whose scores must not change."""
        self.initialise(model)

    @abstractmethod
    def losses(self, model: Any, rows: Rows, rng: np.random.Generator) -> Losses:
        """The terms of what is minimised, by name. The first is the task's own log loss."""

    @abstractmethod
    def evaluate(self, model: Any, split: Any) -> Outcome: ...

    @abstractmethod
    def popularity(self, split: Any) -> Metrics:
        """What ranking by an item's training positives achieves, with no model at all."""

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)


def log_loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum over rows."""
    return binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")


def check_finite(value: float, what: str) -> None:
    if not math.isfinite(value):
        raise InputError(f"{what} became {value}, so training stopped; try a lower --learning-rate")
