"""From files to a run: prepare the data, fit a model, measure it, and write it all down."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory

from ctr_infer.config import TrainingOptions
from ctr_infer.data import DataOptions, Dataset, load_dataset
from ctr_infer.data.prepare.job import without_pipes
from ctr_infer.errors import InputError
from ctr_infer.layers.correction import Correction
from ctr_infer.layers.inputs.counts import Popularity
from ctr_infer.models import model_class
from ctr_infer.models.model import Model
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.schema import Schema
from ctr_infer.storage.manifest import MANIFEST, RUN
from ctr_infer.storage.staging import Stage, check_replaceable, staged
from ctr_infer.training import process_group, report, run, saving
from ctr_infer.training.checkpoints.checkpointer import Checkpointer, DiskCheckpointer
from ctr_infer.training.checkpoints.identity import Identity, differences, identify, identify_data
from ctr_infer.training.device import find_device, repeatable
from ctr_infer.training.loop import Trainer
from ctr_infer.training.warm_start import EarlierRun, grow_into
from ctr_infer.training.weights import state_of


def train(
    model: str,
    out: str | Path,
    data: DataOptions | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    options: TrainingOptions | None = None,
    overwrite: bool = False,
    reporter: Reporter = SILENT,
    checkpoints: Path | None = None,
) -> run.Run:
    """Trains the registered `model` and keeps its best epoch in the folder `out`.

    Without `data` it trains on the synthetic log. `settings` are the model's own. A caller with
    more to do before the work is safe gives `checkpoints` a folder, and deletes it afterwards.
    """
    job = Job(model, Path(out), settings or {}, options or TrainingOptions(), overwrite, reporter)
    job.run(data or DataOptions(), checkpoints)
    return run.load_run(out)


def trainers(
    model: Model,
    dataset: Dataset,
    options: TrainingOptions,
    reporter: Reporter,
    checkpointer: Checkpointer | None = None,
    finished: int = 0,
) -> Iterator[Trainer]:
    """What is left to fit, in order: any pre-training, and then the model."""
    first = None if options.init_from else model.pretraining()
    for each in [*filter(None, [first]), model][finished:]:
        yield Trainer(each, dataset, options, reporter, checkpointer, whole=model)


def read(
    data: DataOptions,
    scratch: Path,
    seed: int,
    reporter: Reporter,
    earlier: EarlierRun | None = None,
) -> Dataset:
    """Prepares the data, and reports how it was understood."""
    reporter.begin("Reading the data")
    known = earlier.knowledge() if earlier else {}
    if process_group.size() > 1:  # one prepares for its machine, in a cache that ends with the run
        shared = process_group.of_local_rank_zero(scratch / "cache")
        data = replace(data, cache=data.cache or shared)
    dataset = process_group.local_rank_zero_first(
        partial(load_dataset, data, scratch / "data", seed=seed, **known)
    )
    reporter.schema(dataset.schema)
    for note in dataset.notes:
        reporter.note(note)
    return dataset


@contextmanager
def rank_zero_stage(out: Path, *, overwrite: bool, synthetic: bool) -> Iterator[Stage]:
    """Every process gets a stage, but only rank zero's becomes the run."""
    if process_group.is_rank_zero():
        with staged(out, RUN, overwrite=overwrite, synthetic=synthetic) as stage:
            yield stage
    else:
        with TemporaryDirectory() as folder:
            yield Stage(Path(folder, "new"), Path(folder))


class Job:
    """One run to be written. Every process has the same job."""

    def __init__(
        self,
        model: str,
        out: Path,
        settings: Mapping[str, object],
        options: TrainingOptions,
        overwrite: bool,
        reporter: Reporter,
    ) -> None:
        self.model, self.out, self.options = model, out, options
        self.overwrite, self.reporter = overwrite, reporter
        self.settings = model_class(model).Settings.parse(settings)
        self._given = settings
        self.device = find_device(options.device)
        self.earlier = EarlierRun(options.init_from) if options.init_from else None
        if self.earlier:
            self.settings = self.earlier.settings(model, settings)

    def run(self, data: DataOptions, checkpoints: Path | None = None) -> None:
        if self.earlier and data.data is None:
            raise InputError("--init-from needs --data: name the new rows to train on")
        data = self.earlier.data_options(data) if self.earlier else data
        with self.staged(synthetic=data.data is None) as stage:
            data = without_pipes(data, stage.scratch)
            dataset = partial(
                read, data, stage.scratch, self.options.seed, self.reporter, self.earlier
            )
            self.write(stage, identify_data(data), dataset, checkpoints)

    def staged(self, *, synthetic: bool) -> AbstractContextManager[Stage]:
        # A run that was stopped at the very end is there already, which `write` will see.
        overwrite = self.overwrite or self.options.resume
        return rank_zero_stage(self.out, overwrite=overwrite, synthetic=synthetic)

    def write(
        self, stage: Stage, data: Identity, read: Callable[[], Dataset], folder: Path | None = None
    ) -> None:
        """Fills the stage, unless the run to resume has finished. Checkpoints go in `folder`."""
        options = self.options
        identity = identify(self.model, self.settings, options, data)
        for rank, theirs in enumerate(process_group.gather(identity)):
            if changed := differences(identity, theirs):
                raise InputError(
                    f"every process needs the same job, but in number {rank} {changed}"
                )
        folder = folder or stage.checkpoints()
        checkpoints = DiskCheckpointer(folder, identity, options.resume, self.reporter)
        with closing(checkpoints):
            is_done = options.resume and process_group.is_rank_zero() and self._is_done(identity)
            if process_group.from_rank_zero(is_done):
                self.reporter.note(f"{self.out} has finished, so there is nothing to resume.")
                return
            checkpoints.announce()
            dataset = read()
            with repeatable(options.seed, options.threads, self.device):
                trainer = self._fit(dataset, stage.scratch, checkpoints)
            if process_group.is_rank_zero():
                copyfile(folder / run.PLOT, stage.folder / run.PLOT)
                saving.save(stage.folder, trainer, self.model, checkpoints.notes, identity)

    def _is_done(self, identity: Identity) -> bool:
        if (self.out / MANIFEST).exists() and RUN.read(self.out).get("identity") == identity:
            return True
        check_replaceable(self.out, RUN, self.overwrite, synthetic=not identity["files.data"])
        return False

    def _fit(self, dataset: Dataset, scratch: Path, checkpoints: DiskCheckpointer) -> Trainer:
        """Each checkpoint's notes say which of these steps were over before it was taken."""
        notes = checkpoints.notes
        best_epochs = notes.setdefault("best_epochs", [])
        refitted = notes.setdefault("refitted", [])
        if "metrics" not in notes:
            checkpoints.start_clock()
            for trainer in self._trainers(dataset, checkpoints, len(best_epochs)):
                trainer.objective.check_held_out()
                best_epochs.append(trainer.fit()[0].number)
            seconds, plot = checkpoints.seconds, checkpoints.folder / run.PLOT
            notes["metrics"] = report.measure(trainer, self.model, plot) | {"seconds": seconds}
            notes |= {"work": trainer.work_done(), "recipe": asdict(trainer.recipe)}
            refit, has_trained = self.options.refit, trainer.epochs[-1].number > 0
            if not (has_trained and dataset.has_carved_rows if refit is None else refit):
                return trainer
            del trainer  # its tables, before there are new ones
        self.reporter.begin("Adding the held-out rows")
        everything = process_group.local_rank_zero_first(
            lambda: (
                dataset.refit(scratch / "refit") if self.options.refit else dataset.with_carved_rows
            )
        )
        if self.options.refit:
            for trainer in self._trainers(everything, checkpoints, len(refitted)):
                trainer.refit(best_epochs[len(refitted)])
                refitted.append(len(trainer.epochs))
            if process_group.is_rank_zero():  # what only validation rows can teach
                for name in _names_within(trainer.model, Correction):
                    state_of(trainer.model)[name].copy_(checkpoints.best()[name])
        else:
            model = self._validated_model(everything, dataset.schema, checkpoints)
            trainer = Trainer(
                model, everything, self.options, self.reporter, checkpoints, validated=notes["work"]
            )
            trainer.refit(trainer.recipe.epochs)
        if trainer.epochs:
            trainer.objective.settle(trainer.model)
        seconds = sum(each.seconds for each in trainer.epochs)
        notes["metrics"]["refit"] = {"epochs": len(trainer.epochs), "seconds": seconds}
        if rates := trainer.objective.rates(trainer.model):
            notes["metrics"]["refit"]["labels"] = rates
        return trainer

    def _validated_model(
        self, dataset: Dataset, before: Schema, checkpoints: DiskCheckpointer
    ) -> Model:
        """With room for new ids. Items' popularity starts again from where this run began."""
        model = self._new_model(dataset)
        if process_group.is_rank_zero():
            kept = {name: state_of(model)[name] for name in _names_within(model, Popularity)}
            grow_into(model, checkpoints.best() | kept, before)
        return model

    def _new_model(self, dataset: Dataset) -> Model:
        cls, settings = model_class(self.model), self.settings
        if not self.earlier:
            settings = cls.Settings.parse({**cls.defaults_for(dataset.schema), **self._given})
        model = cls(dataset.schema, settings)
        if self.earlier:
            self.earlier.copy_into(model)
        return model

    def _trainers(
        self, dataset: Dataset, checkpointer: Checkpointer, finished: int
    ) -> Iterator[Trainer]:
        model = self._new_model(dataset)
        return trainers(model, dataset, self.options, self.reporter, checkpointer, finished)


def _names_within(model: Model, layer: type) -> list[str]:
    """Of the model's tensors that belong to layers of that type."""
    owners = {name: model.get_submodule(name.rpartition(".")[0]) for name in state_of(model)}
    return [name for name, owner in owners.items() if isinstance(owner, layer)]
