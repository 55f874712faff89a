"""The training loop, and when to stop it."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ctr_infer.config import TrainingOptions
from ctr_infer.data import Dataset, Rows
from ctr_infer.evaluation.metrics import METRIC_TITLES, Metrics
from ctr_infer.models.model import Model
from ctr_infer.reporter import Reporter
from ctr_infer.training import process_group, verdicts
from ctr_infer.training.catch_up import SLOWDOWN, CatchUp
from ctr_infer.training.checkpoints.checkpointer import Checkpointer, Progress
from ctr_infer.training.device import find_device, keep_freed_memory, random_state, set_random_state
from ctr_infer.training.objectives import Objective, objective_of
from ctr_infer.training.objectives.objective import Outcome, check_finite
from ctr_infer.training.optim.optimiser import Optimiser
from ctr_infer.training.weights import Tensors, state_of

SYNC_STEPS = 64  # how often the losses are read, and the processes ask if a checkpoint is due


@dataclass(frozen=True)
class Epoch:
    number: int  # from 1; 0 is an earlier run's model, before any step
    train_logloss: float | None  # without the model's own loss, so comparable with validation
    seconds: float  # of training, batching included
    valid: Metrics = field(default_factory=dict)  # a refit has none


@dataclass
class _EpochProgress:
    """How far the epoch under way has come."""

    seed: int  # of its batches
    steps: int = 0
    loss: float = 0.0  # summed over the rows of this process
    seconds: float = 0.0

    def take_in(self, unread: list[tuple[Tensor, int]]) -> None:
        """Empties the list. This waits for a GPU, and must come before any checkpoint."""
        losses = torch.stack([each for each, _ in unread]).tolist()
        for (loss, log_loss), (_, rows) in zip(losses, unread, strict=True):
            check_finite(loss, "the training loss")
            self.loss += log_loss * rows
        unread.clear()


class Trainer:
    """One model, one optimiser and one stream of batches, which the processes share out.

    Where `model` only pre-trains a part of `whole`, checkpoints hold both. A model that has been
    `validated`, as `work_done` describes, catches up with the rows that were held out.
    """

    def __init__(
        self,
        model: Model,
        dataset: Dataset,
        options: TrainingOptions,
        reporter: Reporter,
        checkpointer: Checkpointer | None = None,
        whole: Model | None = None,
        validated: Sequence[int] = (),
    ) -> None:
        keep_freed_memory()
        self.device = find_device(options.device)
        self.model, self._whole = model.to(self.device), (whole or model).to(self.device)
        self.dataset, self.options, self.reporter = dataset, options, reporter
        process_group.broadcast_from_rank_zero(state_of(model).values())
        self.objective = objective = objective_of(model, dataset, self.device)
        continues = bool(options.init_from or validated)
        (objective.adapt if continues else objective.initialise)(model)
        usual = objective.recipe.scaled_to(len(objective.train))
        chosen = options.overrule(usual, demo=dataset.synthetic)
        self.recipe = chosen.warmed_in_time(len(objective.train))
        if validated:
            new = len(objective.train.catching_up(0))
            plan = CatchUp.plan(validated, new, len(objective.train))
            objective.train = objective.train.catching_up(plan.old_share)
            self.recipe = replace(self.recipe.slowed(SLOWDOWN), epochs=plan.epochs)
        self._steps_per_epoch = len(objective.train) / self.recipe.batch_size
        self.optimiser = Optimiser(model, self.recipe, self._steps_per_epoch, continues)
        self._losses = process_group.averaging_gradients(
            partial(_losses, self.objective, model), self.optimiser.dense
        )
        self.rng = np.random.default_rng([options.seed, process_group.rank()])
        if not process_group.is_rank_zero():
            torch.manual_seed(self.rng.integers(2**63))  # for dropout of its own
        self.epochs: list[Epoch] = []
        self._place: _EpochProgress | None = None
        self._checkpointer = checkpointer or Checkpointer()
        if progress := self._checkpointer.restore(self._state()):
            self._carry_on(progress)

    def fit(self) -> tuple[Epoch, list[Epoch]]:
        """Trains until validation stops improving, and leaves the model as it was at its best.

        Returns that epoch, and all of them.
        """
        if self.options.init_from and not self.epochs:
            split = self.objective.held_out["valid"]
            outcome = self.objective.evaluate(self.optimiser.kept, split)
            self._record(Epoch(0, None, 0, self._report("As it was:", outcome)))
            if "auc" in self.best.valid and not self.dataset.sampled_negatives:
                verdicts.refuse_reversed_labels(self.best.valid, len(split))
        while self._trained < self.recipe.epochs and not self._has_stalled():
            self._record(self._validated_epoch(self._trained + 1))
            self._checkpoint_if_due()
        self._checkpointer.load_best(state_of(self.model))
        return self.best, self.epochs

    def work_done(self) -> list[int]:
        """The best epoch, the last, and the rows of each."""
        return [self.best.number, self._trained, len(self.objective.train)]

    def refit(self, epochs: int, title: str) -> None:
        """Trains for that many epochs, with nothing held out."""
        for number in range(self._trained + 1, epochs + 1):
            loss, seconds = self.train_epoch(f"{title}, epoch {number} of {epochs}")
            self.epochs.append(Epoch(number, loss, seconds))
            self._checkpoint_if_due()
        self.model.load_state_dict(self.optimiser.kept.state_dict())

    def train_epoch(self, title: str) -> tuple[float, float]:
        """One pass over the training rows, or the rest of one: their mean log loss, and seconds."""
        rows, processes = len(self.objective.train), process_group.size()
        place = self._place or _EpochProgress(
            process_group.from_rank_zero(int(self.rng.integers(2**63)))
        )
        self._place, start = place, time.perf_counter() - place.seconds
        batches = self.objective.train.batches(-(-self.recipe.batch_size // processes), place.seed)
        own, steps = process_group.share(batches), -(-len(batches) // processes)
        self.reporter.begin(title, rows)
        self.reporter.advance(rows * place.steps // steps)
        for model in (self.model.train(), self.optimiser.kept):
            self.objective.freeze_trends(model)
        unread: list[tuple[Tensor, int]] = []  # each step's losses, and its own rows
        with self.optimiser.epoch():
            while place.steps < steps:
                # A process that has run out of batches must still take part in the step.
                is_own = place.steps < len(own)
                batch = own[place.steps] if is_own else batches[0]
                unread.append((self.step(batch, counts=is_own), batch.size * is_own))
                place.steps += 1
                if place.steps % SYNC_STEPS == 0 or place.steps == steps:
                    place.take_in(unread)
                self.reporter.advance(batch.size * processes)
                if place.steps % SYNC_STEPS == 0:
                    place.seconds = time.perf_counter() - start
                    self._share_statistics()
                    self._checkpoint_if_due()
        self._share_statistics()
        self._place = None
        return sum(process_group.gather(place.loss)) / rows, time.perf_counter() - start

    def step(self, rows: Rows, *, counts: bool = True) -> Tensor:
        """Within `optimiser.epoch()`. Returns the rows' whole loss and their log loss, `[2]`."""
        loss, log_loss = self._losses(rows, self.rng)
        (loss if counts else loss * 0).backward()
        self.optimiser.step()
        return torch.stack([loss.detach(), log_loss])

    def _share_statistics(self) -> None:
        """Gradients keep the processes' parameters equal, but not their running statistics."""
        for model in (self.model, self.optimiser.kept):
            process_group.broadcast_from_rank_zero(
                each for each in model.buffers() if each.is_floating_point()
            )

    @property
    def best(self) -> Epoch:
        return max((x for x in self.epochs if not x.number or self.is_credible(x)), key=self._merit)

    def is_credible(self, epoch: Epoch) -> bool:
        """On a day of noise some epoch seems the best, and must not replace an earlier run."""
        if not self.options.init_from:
            return True
        split = self.objective.held_out["valid"]
        if "auc" in epoch.valid:
            return verdicts.ranks_above_chance(epoch.valid, len(split))
        events, items = self.objective.listed(split), self.dataset.encoding.catalogue.rows
        return verdicts.lists_above_chance(epoch.valid, len(events), len(items))

    @property
    def _trained(self) -> int:
        return self.epochs[-1].number if self.epochs else 0

    def _merit(self, epoch: Epoch) -> float:
        return verdicts.merit(epoch.valid, self.recipe)

    def _has_stalled(self) -> bool:
        merits, recipe = list(map(self._merit, self.epochs)), self.recipe
        earlier = merits[: -recipe.patience]
        if not earlier or self._trained * self._steps_per_epoch < recipe.least_steps:
            return False
        return max(merits) - max(earlier) <= recipe.least_gain

    def _validated_epoch(self, number: int) -> Epoch:
        loss, seconds = self.train_epoch(f"Epoch {number}")
        outcome = self.objective.validate(self.optimiser.kept)
        valid = self._report(f"Epoch {number}: log loss {loss:.4f},", outcome)
        return Epoch(number, loss, seconds, valid)

    def _report(self, lead: str, outcome: Outcome) -> Metrics:
        # Rank zero's figures, so that all agree on when to stop.
        valid = process_group.from_rank_zero(
            outcome.metrics() if process_group.is_rank_zero() else {}
        )
        headline = self.objective.headline
        self.reporter.milestone(
            f"{lead} validation {METRIC_TITLES[headline]} {valid[headline]:.4f}"
        )
        return valid

    def _record(self, epoch: Epoch) -> None:
        self.epochs.append(epoch)
        if self.best is epoch:
            self._checkpointer.keep_best(state_of(self.optimiser.kept))

    def _state(self) -> Tensors:
        weights = state_of(self._whole, self.model, self.optimiser.kept)
        return weights | {f"optimiser.{key}": each for key, each in self.optimiser.state().items()}

    def _checkpoint_if_due(self) -> None:
        if self._checkpointer.is_due(between_epochs=self._place is None):
            own = {
                "place": self._place and asdict(self._place),
                "numpy": self.rng.bit_generator.state,
                "torch": random_state(self.device),
            }
            progress = {
                "epochs": list(map(asdict, self.epochs)),
                "processes": process_group.gather(own),
            }
            self._checkpointer.save(self._state(), progress)

    def _carry_on(self, progress: Progress) -> None:
        own = progress["processes"][process_group.rank()]
        self.epochs = [Epoch(**each) for each in progress["epochs"]]
        self._place = own["place"] and _EpochProgress(**own["place"])
        self.rng.bit_generator.state = own["numpy"]
        set_random_state(own["torch"], self.device)


def _losses(
    objective: Objective, model: Model, rows: Rows, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """What is minimised, and the log loss alone."""
    log_loss, *others = objective.losses(model, rows, rng).values()
    return sum(others, log_loss), log_loss.detach()
