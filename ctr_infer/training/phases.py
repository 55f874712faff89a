"""The phases of a run: fitting, measuring, and learning the rows that were held out for that.

The newest rows say the most about tomorrow, so by default the validated model goes on to learn
them. That can harm a model that was about to overfit. So it is first tried with half of the
validation rows and judged on the other half, and it is skipped if it is clearly worse there.
"""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from ctr_infer.config import Config, TrainingOptions
from ctr_infer.data import Dataset
from ctr_infer.data.prepare.partition import HeldOut
from ctr_infer.errors import InputError
from ctr_infer.layers.correction import Correction
from ctr_infer.layers.inputs.counts import Popularity
from ctr_infer.models import model_class
from ctr_infer.models.model import Model
from ctr_infer.reporter import Reporter
from ctr_infer.training import process_group, report, run, verdicts
from ctr_infer.training.checkpoints.checkpointer import Checkpointer, DiskCheckpointer
from ctr_infer.training.device import find_device
from ctr_infer.training.loop import Trainer
from ctr_infer.training.objectives import Objective, objective_of
from ctr_infer.training.warm_start import PreviousRun, grow_into
from ctr_infer.training.weights import state_of

Fitted = tuple[Model, Objective]


def trainers(
    model: Model,
    dataset: Dataset,
    options: TrainingOptions,
    reporter: Reporter,
    checkpointer: Checkpointer | None = None,
    finished: int = 0,
) -> Iterator[Trainer]:
    """What is left to fit, in order: any pre-training, which has its own recipe, and the model."""
    stages = [(model, options)]
    if not options.init_from and (first := model.pretraining()):
        epochs = options.overrule(model.recipe, demo=dataset.synthetic).epochs
        own = replace(options, epochs=epochs, patience=None, batch_size=None, learning_rate=None)
        stages.insert(0, (first, own))
    for each, own in stages[finished:]:
        yield Trainer(each, dataset, own, reporter, checkpointer, whole=model)


class Phases:
    """Each checkpoint's notes say which of them were over before it was taken."""

    def __init__(
        self,
        config: Config,
        dataset: Dataset,
        previous: PreviousRun | None,
        checkpoints: DiskCheckpointer,
        reporter: Reporter,
    ) -> None:
        self.name, self.options, self.dataset = config.model, config.options, dataset
        self.previous, self.checkpoints, self.reporter = previous, checkpoints, reporter
        self.notes = checkpoints.notes
        cls = model_class(self.name)
        defaults = previous.manifest["settings"] if previous else cls.defaults_for(dataset.schema)
        self.settings = cls.Settings.parse({**defaults, **config.settings})

    def run(self, scratch: Path) -> Fitted:
        fitted = None if "metrics" in self.notes else self._fit()
        self.options = self.options.with_recipe(self.notes["recipe"])
        if self.options.refit is None and self.notes["may_go_on"]:
            del fitted  # its tables, before there are new ones
            return self._go_on()
        if self.options.refit:
            del fitted
            return self._refit(scratch)
        assert fitted  # no checkpoint follows the metrics
        return fitted

    def _fit(self) -> Fitted:
        best_epochs = self.notes.setdefault("best_epochs", [])
        self.checkpoints.start_clock()
        for trainer in self._trainers(self.dataset, len(best_epochs)):
            trainer.objective.check_held_out()
            best_epochs.append(trainer.fit()[0].number)
        seconds, plot = self.checkpoints.seconds, self.checkpoints.folder / run.PLOT
        metrics = report.measure(trainer, self.name, plot) | {"seconds": seconds}
        has_trained = trainer.epochs[-1].number > 0
        is_credible = trainer.is_credible(trainer.best)
        if has_trained and not is_credible:
            metrics["at_chance"] = True
        self.notes |= {
            "metrics": metrics,
            "work": trainer.work_done(),
            "recipe": asdict(trainer.recipe),
            "may_go_on": has_trained and is_credible and self.dataset.has_carved_rows,
        }
        return trainer.model, trainer.objective

    def _go_on(self) -> Fitted:
        metrics = self.notes["metrics"]
        if "trial" not in metrics:
            metrics["trial"] = process_group.from_rank_zero(self._trial())
        if metrics["trial"]["harms"]:
            return self._validated(self.dataset)
        trainer = self._further(self._with_carved_rows(HeldOut.GIVEN))
        trainer.refit(trainer.recipe.epochs, "Held-out rows")
        return self._settled(trainer)

    def _trial(self) -> dict[str, Any]:
        """Where no epoch has beaten an earlier run, more training must show a gain."""
        must_gain = not self.notes["metrics"]["best_epoch"]
        trainer = self._further(dataset := self._with_carved_rows(HeldOut.TRIAL))
        try:
            trainer.objective.check_held_out()
        except InputError:  # too few rows to halve, and so to show any harm
            return {"harms": must_gain}
        if not len(trainer.objective.train.carved_requests()):
            return {"harms": must_gain}
        trainer.refit(trainer.recipe.epochs, "Trial")
        trainer.objective.keep_mean_scores(trainer.model)
        after = trainer.objective.evaluate(trainer.model, trainer.objective.held_out["valid"])
        del trainer
        model, objective = self._validated(dataset)
        before = objective.evaluate(model, objective.held_out["valid"])
        gain = verdicts.gain(after, before, objective.recipe)
        return {"harms": (gain["value" if must_gain else "high"] or 0) < 0, "gain": gain}

    def _further(self, dataset: Dataset) -> Trainer:
        """Items' popularity starts again from where this run began."""
        model = self._new_model(dataset)
        if process_group.is_rank_zero():
            kept = {name: state_of(model)[name] for name in _names_within(model, Popularity)}
            grow_into(model, self.checkpoints.best() | kept, self.dataset.schema)
        work = self.notes["work"]
        return Trainer(
            model, dataset, self.options, self.reporter, self.checkpoints, validated=work
        )

    def _refit(self, scratch: Path) -> Fitted:
        self.reporter.begin("Adding the held-out rows")
        everything = process_group.local_rank_zero_first(
            lambda: self.dataset.refit(scratch / "refit")
        )
        refitted = self.notes.setdefault("refitted", [])
        for trainer in self._trainers(everything, len(refitted)):
            trainer.refit(self.notes["best_epochs"][len(refitted)], "Refit")
            refitted.append(len(trainer.epochs))
        if process_group.is_rank_zero():  # what only validation rows can teach
            for name in _names_within(trainer.model, Correction):
                state_of(trainer.model)[name].copy_(self.checkpoints.best()[name])
        return self._settled(trainer)

    def _settled(self, trainer: Trainer) -> Fitted:
        if trainer.epochs:
            trainer.objective.keep_mean_scores(trainer.model)
        seconds = sum(each.seconds for each in trainer.epochs)
        refit: dict[str, Any] = {"epochs": len(trainer.epochs), "seconds": seconds}
        self.notes["metrics"]["refit"] = refit
        if rates := trainer.objective.rates(trainer.model):
            refit["labels"] = rates
        return trainer.model, trainer.objective

    def _validated(self, dataset: Dataset) -> Fitted:
        """The model whose figures were reported, with room for any new ids."""
        model = self._new_model(dataset).to(self._device)
        if process_group.is_rank_zero():
            grow_into(model, self.checkpoints.best(), self.dataset.schema)
        process_group.broadcast_from_rank_zero(state_of(model).values())
        return model, objective_of(model, dataset, self._device)

    def _with_carved_rows(self, holds_out: HeldOut) -> Dataset:
        self.reporter.begin("Adding the held-out rows")
        return process_group.local_rank_zero_first(lambda: self.dataset.with_carved_rows(holds_out))

    @property
    def _device(self) -> torch.device:
        return find_device(self.options.device)

    def _new_model(self, dataset: Dataset) -> Model:
        model = model_class(self.name)(dataset.schema, self.settings)
        if self.previous:
            self.previous.copy_into(model)
        return model

    def _trainers(self, dataset: Dataset, finished: int) -> Iterator[Trainer]:
        model = self._new_model(dataset)
        return trainers(model, dataset, self.options, self.reporter, self.checkpoints, finished)


def _names_within(model: Model, layer: type) -> list[str]:
    """Of the model's tensors that belong to layers of that type."""
    owners = {name: model.get_submodule(name.rpartition(".")[0]) for name in state_of(model)}
    return [name for name, owner in owners.items() if isinstance(owner, layer)]
