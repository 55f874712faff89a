"""What the training loop asks of a task."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ctr_infer.data import Dataset, Rows, Split
from ctr_infer.data.arrays import evenly
from ctr_infer.data.batches.item_popularity import Trends
from ctr_infer.errors import InputError
from ctr_infer.evaluation.lists import Ranks
from ctr_infer.evaluation.metrics import Metrics
from ctr_infer.evaluation.predictions import Outcomes
from ctr_infer.layers.batch import Batch, on_device
from ctr_infer.layers.inputs.counts import Popularity
from ctr_infer.models import Model
from ctr_infer.models.ranking import Losses
from ctr_infer.models.recipe import Recipe
from ctr_infer.schema import NO_TIME

Outcome = Outcomes | Ranks  # what a model made of held-out rows


class Objective(ABC):
    """A task, for one model and data set. Methods take the model, or an average of its weights."""

    headline: ClassVar[str]  # the metric by which people compare models
    most_lists: ClassVar[int]  # held-out events, before each of which a list is made
    train: Split
    held_out: dict[str, Any]  # the splits "valid" and, if there is one, "test"
    scores: str  # what they mean, for the manifest

    def __init__(self, model: Any, dataset: Dataset, device: torch.device) -> None:
        self.dataset, self.device = dataset, device
        self.recipe: Recipe = model.recipe
        self.trends = None
        if stored := _popularities(model)[:1]:
            until, codes = (x.numpy(force=True)[None] for x in (stored[0].until, stored[0].codes))
            earlier = None if until == NO_TIME else Trends(until, codes)
            self.trends = dataset.items.trends(earlier, has_rates=stored[0].has_rates)

    def freeze_trends(self, model: Model) -> None:
        """Held-out rows, and then a bundle, see each item as it was where training ends."""
        for each in _popularities(model):
            assert self.trends
            each.codes.copy_(torch.as_tensor(self.trends.codes[-1]))
            each.until.fill_(self.trends.edges[-1])

    def with_trends(self, batch: Batch, times: np.ndarray | None, items: np.ndarray) -> Batch:
        """A training row sees its candidates, of item indices `[U, N]`, as they were then."""
        if not self.trends or times is None:
            return batch
        popularity = Popularity.features(self._tensor(self.trends.at(times, items)))
        return replace(batch, known={**batch.known, "popularity": popularity})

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

    def validate(self, model: Any) -> Outcome:
        """After an epoch. A task may first tune on the validation rows what training cannot."""
        return self.evaluate(model, self.held_out["valid"])

    def keep_mean_scores(self, model: Any) -> None:
        """After training on the held-out rows too, mends what `validate` had tuned on them."""
        return

    def rates(self, model: Any) -> Metrics:
        """By label, the mean score and the true rate on the rows that it has just trained on."""
        return {}

    def listed(self, split: Split) -> np.ndarray:
        """The samples of a held-out split that lists are judged by."""
        return evenly(len(split.samples), self.most_lists)

    def _weights(self, rows: Rows, label: str | None = None) -> Tensor:
        """They make a sum over rows a mean, in balance with a model's own loss in any unit.

        A batch's own mean weight would discount its heaviest rows.
        """
        label = label or next(iter(rows.targets))
        mean = self._mean_weights[label] or 1
        return self._tensor(rows.label_weights[label] / np.float32(mean * rows.size))

    @cached_property
    def _mean_weights(self) -> dict[str, float]:
        return self.train.mean_weights()

    def _tensor(self, array: np.ndarray) -> Tensor:
        return on_device(array, self.device)


def _popularities(model: Model) -> list[Popularity]:
    return [each for each in model.modules() if isinstance(each, Popularity)]


def log_loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum over rows."""
    return binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")


def check_finite(value: float, what: str) -> None:
    if not math.isfinite(value):
        raise InputError(f"{what} became {value}, so training stopped; try a lower --learning-rate")
