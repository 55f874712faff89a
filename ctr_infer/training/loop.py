"""The training loop, and when to stop it."""

import copy
import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ctr_infer.data import Dataset, Rows
from ctr_infer.errors import InputError
from ctr_infer.layers.batch import Batch, Columns
from ctr_infer.models.ranking import RankingModel, Recipe
from ctr_infer.reporter import Reporter
from ctr_infer.training.device import find_device
from ctr_infer.training.evaluation import predict
from ctr_infer.training.metrics import Metrics
from ctr_infer.training.options import TrainingOptions


@dataclass(frozen=True)
class Epoch:
    number: int  # from 1
    train_logloss: float  # without the model's own extra loss, so comparable with validation
    seconds: float  # of training, batching included
    valid: Metrics


class Trainer:
    """One model, one optimiser and one stream of batches."""

    def __init__(
        self, model: RankingModel, dataset: Dataset, options: TrainingOptions, reporter: Reporter
    ) -> None:
        self.device = find_device(options.device)
        self.model = model.to(self.device)
        self.dataset, self.options, self.reporter = dataset, options, reporter
        usual = model.recipe.scaled_to(len(dataset.train))
        self.recipe = recipe = options.overrule(usual, demo=dataset.synthetic)
        self._steps_per_epoch = len(dataset.train) / recipe.batch_size
        self.optimiser = _optimiser(model, recipe, self._steps_per_epoch)
        # What is validated and kept: the model itself, or a moving average of its weights.
        self._kept = copy.deepcopy(model) if recipe.averaging else model
        self._averaged = _learnt(self._kept), _learnt(model)
        self._steps = 0
        # Keeps the balance with a model's own loss, whatever the weights' unit. A batch's own mean
        # would discount its heaviest rows.
        self._mean_weight = dataset.train.mean_weight() or 1
        self.rng = np.random.default_rng(options.seed)

    def fit(self) -> tuple[Epoch, list[Epoch]]:
        """Trains until validation stops improving, and leaves the model as it was at its best.

        Returns that epoch, and all of them.
        """
        epochs: list[Epoch] = []
        for number in range(1, self.recipe.epochs + 1):
            epochs.append(self._validated_epoch(number))
            best = max(epochs, key=self._merit)
            if best.number == number:
                best_weights = copy.deepcopy(self._kept.state_dict())
            earlier = [self._merit(each) for each in epochs[: -self.recipe.patience]]
            has_stalled = earlier and self._merit(best) - max(earlier) <= self.recipe.least_gain
            if has_stalled and number * self._steps_per_epoch >= self.recipe.least_steps:
                break
        self.model.load_state_dict(best_weights)
        return best, epochs

    def refit(self, epochs: int) -> None:
        """Trains for that many epochs, with nothing held out."""
        for number in range(1, epochs + 1):
            self.train_epoch(f"Refit, epoch {number} of {epochs}")
        self.model.load_state_dict(self._kept.state_dict())

    def train_epoch(self, title: str) -> float:
        """One pass over the training rows. Returns their mean log loss."""
        self.reporter.begin(title, len(self.dataset.train))
        self.model.train()
        total = 0.0
        for rows in self.dataset.train.batches(self.recipe.batch_size, self.rng):
            total += self._step(rows) * rows.labels.size
            self.reporter.advance(rows.labels.size)
        return total / len(self.dataset.train)

    def _merit(self, epoch: Epoch) -> float:
        value = epoch.valid[self.recipe.best_by] or 0
        return value if self.recipe.best_by == "auc" else -value

    def _validated_epoch(self, number: int) -> Epoch:
        start = time.perf_counter()
        loss = self.train_epoch(f"Epoch {number}")
        seconds = time.perf_counter() - start
        predictions = predict(self._kept, self.dataset.valid, self.device)
        _check_finite(predictions.logits.sum(), "a validation score")
        valid = predictions.metrics()
        self.reporter.milestone(
            f"Epoch {number}: log loss {loss:.4f}, validation AUC {valid['auc']:.4f}"
        )
        return Epoch(number, loss, seconds, valid)

    def _step(self, rows: Rows) -> float:
        batch = Batch.from_inputs(rows.inputs, self.device)
        labels, weights = self._tensor(rows.labels), self._tensor(rows.weights)
        logits, own_loss = self.model.training_step(batch, self._sample_items)
        log_loss = binary_cross_entropy_with_logits(logits, labels, weights) / self._mean_weight
        loss = log_loss + own_loss
        _check_finite(loss.item(), "the training loss")
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        if self.recipe.averaging:
            self._average()
        return log_loss.item()

    @torch.no_grad()
    def _average(self) -> None:
        """The window grows from one step, so that the random start is soon forgotten."""
        self._steps += 1
        full = self.recipe.averaging * self._steps_per_epoch
        share = 1 / max(1, min(full, self._steps / 4))
        torch._foreach_lerp_(*self._averaged, share)

    def _sample_items(self, count: int) -> Columns:
        items = self.dataset.sample_items(count, self.rng)
        return {column: self._tensor(values) for column, values in items.items()}

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)


def _learnt(model: RankingModel) -> list[Tensor]:
    """Parameters, and running statistics."""
    return [each for each in (*model.parameters(), *model.buffers()) if each.is_floating_point()]


def _optimiser(model: RankingModel, recipe: Recipe, steps_per_epoch: float) -> torch.optim.AdamW:
    """AdamW, which leaves undecayed a lone number such as the bias that holds the click rate."""
    decay = recipe.weight_decay
    if recipe.most_decay_per_epoch is not None:
        decay = min(decay, recipe.most_decay_per_epoch / (recipe.learning_rate * steps_per_epoch))
    groups: list[dict[str, Any]] = [
        {"params": [each for each in model.parameters() if each.dim()]},
        {"params": [each for each in model.parameters() if not each.dim()], "weight_decay": 0},
    ]
    return torch.optim.AdamW(groups, recipe.learning_rate, weight_decay=decay, fused=True)


def _check_finite(value: float, what: str) -> None:
    if not math.isfinite(value):
        raise InputError(f"{what} became {value}, so training stopped; try a lower --learning-rate")
