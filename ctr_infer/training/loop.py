"""The training loop, and when to stop it."""

import copy
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctr_infer.data import Dataset, Rows
from ctr_infer.models.model import Model, Recipe
from ctr_infer.reporter import Reporter
from ctr_infer.training.device import find_device
from ctr_infer.training.metrics import METRIC_TITLES, Metrics
from ctr_infer.training.options import TrainingOptions
from ctr_infer.training.tasks import objective_of
from ctr_infer.training.tasks.objective import check_finite


@dataclass(frozen=True)
class Epoch:
    number: int  # from 1
    train_logloss: float  # without the model's own extra loss, so comparable with validation
    seconds: float  # of training, batching included
    valid: Metrics


class Trainer:
    """One model, one optimiser and one stream of batches."""

    def __init__(
        self, model: Model, dataset: Dataset, options: TrainingOptions, reporter: Reporter
    ) -> None:
        self.device = find_device(options.device)
        self.model = model.to(self.device)
        self.dataset, self.options, self.reporter = dataset, options, reporter
        self.objective = objective_of(model, dataset, self.device)
        self.objective.initialise(model)
        usual = model.recipe.scaled_to(len(self.objective.train))
        self.recipe = recipe = options.overrule(usual, demo=dataset.synthetic)
        self._steps_per_epoch = len(self.objective.train) / recipe.batch_size
        self.optimiser = _optimiser(model, recipe, self._steps_per_epoch)
        # What is validated and kept: the model itself, or a moving average of its weights.
        self._kept = copy.deepcopy(model) if recipe.averaging else model
        self._averaged = _learnt(self._kept), _learnt(model)
        self._steps = 0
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
        self.reporter.begin(title, len(self.objective.train))
        self.model.train()
        total, seed = 0.0, int(self.rng.integers(2**63))
        for rows in self.objective.train.batches(self.recipe.batch_size, seed):
            total += self._step(rows) * rows.labels.size
            self.reporter.advance(rows.labels.size)
        return total / len(self.objective.train)

    def _merit(self, epoch: Epoch) -> float:
        value = epoch.valid[self.recipe.best_by] or 0
        return -value if self.recipe.best_by == "logloss" else value

    def _validated_epoch(self, number: int) -> Epoch:
        start = time.perf_counter()
        loss = self.train_epoch(f"Epoch {number}")
        seconds = time.perf_counter() - start
        valid = self.objective.evaluate(self._kept, self.objective.held_out["valid"]).metrics()
        headline = self.objective.headline
        self.reporter.milestone(
            f"Epoch {number}: log loss {loss:.4f}, "
            f"validation {METRIC_TITLES[headline]} {valid[headline]:.4f}"
        )
        return Epoch(number, loss, seconds, valid)

    def _step(self, rows: Rows) -> float:
        log_loss, own_loss = self.objective.losses(self.model, rows, self.rng)
        loss = log_loss + own_loss
        check_finite(loss.item(), "the training loss")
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


def _learnt(model: Model) -> list[Tensor]:
    """Parameters, and running statistics."""
    return [each for each in (*model.parameters(), *model.buffers()) if each.is_floating_point()]


def _optimiser(model: Model, recipe: Recipe, steps_per_epoch: float) -> torch.optim.AdamW:
    """AdamW, which leaves undecayed a lone number such as the bias that holds the click rate."""
    decay = recipe.weight_decay
    if recipe.most_decay_per_epoch is not None:
        decay = min(decay, recipe.most_decay_per_epoch / (recipe.learning_rate * steps_per_epoch))
    groups: list[dict[str, Any]] = [
        {"params": [each for each in model.parameters() if each.dim()]},
        {"params": [each for each in model.parameters() if not each.dim()], "weight_decay": 0},
    ]
    return torch.optim.AdamW(groups, recipe.learning_rate, weight_decay=decay, fused=True)
