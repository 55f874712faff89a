"""From files to a run: prepare the data, fit a model, measure it, and write it all down."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory

import torch

from ctr_infer.config import Config, TrainingOptions
from ctr_infer.data import DataOptions, Dataset, load_dataset
from ctr_infer.data.prepare.job import without_pipes
from ctr_infer.errors import InputError
from ctr_infer.models import model_class
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.schema import Schema
from ctr_infer.storage.manifest import MANIFEST, RUN
from ctr_infer.storage.staging import Stage, check_replaceable, staged
from ctr_infer.training import process_group, run, saving
from ctr_infer.training.checkpoints.checkpointer import DiskCheckpointer
from ctr_infer.training.checkpoints.identity import Identity, differences, identify, identify_data
from ctr_infer.training.device import find_device, repeatable
from ctr_infer.training.phases import Phases
from ctr_infer.training.warm_start import PreviousRun


def train(
    model: str | None = None,
    out: str | Path | None = None,
    data: DataOptions | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    options: TrainingOptions | None = None,
    config: str | Path | None = None,
    overwrite: bool = False,
    reporter: Reporter = SILENT,
    checkpoints: Path | None = None,
) -> run.Run:
    """Trains the registered `model` and keeps it in the folder `out`, by default `MODEL-run`.

    Without `data` it trains on the synthetic log. `settings` are the model's own. What is not
    given is taken from the file `config`, such as a run's config.toml. A caller with more to do
    before the work is safe gives `checkpoints` a folder, and deletes it afterwards.
    """
    job = Job(Config.of(model, data, settings, options, config), out, overwrite, reporter)
    job.run(checkpoints)
    return run.load_run(job.out)


def read(
    data: DataOptions,
    scratch: Path,
    seed: int,
    reporter: Reporter,
    previous: PreviousRun | None = None,
) -> Dataset:
    """Prepares the data, and reports how it was understood."""
    reporter.begin("Reading the data")
    known = previous.knowledge(data, reporter) if previous else {}
    if process_group.size() > 1:  # one prepares for its machine, in a cache that ends with the run
        shared = process_group.of_local_rank_zero(scratch / "cache")
        data = replace(data, cache=data.cache or shared)
    dataset = process_group.local_rank_zero_first(
        partial(load_dataset, data, scratch / "data", seed=seed, **known)
    )
    reporter.schema(dataset.schema)
    for note in dataset.notes:
        reporter.note(note)
    if dataset.schema.has_history:
        reporter.note(_choices(dataset.schema))
    return dataset


def _choices(schema: Schema) -> str:
    """Besides the columns' roles, what a client or a list would notice."""
    events = "impressions" if schema.has_skips else "events"
    lists = "may include" if schema.repeats else "leave out"
    delay = f" from over {schema.delay:,} s ago (see --delay)" * bool(schema.delay)
    return (
        f"A history keeps the newest {schema.max_history:,} {events}{delay}, and lists {lists} a "
        "user's own items. --config and --init-from keep these choices and the columns' roles."
    )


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
        self, config: Config, out: str | Path | None, overwrite: bool, reporter: Reporter
    ) -> None:
        self.config, self.options = config, config.options
        self.out = Path(out or f"{config.model}-run")
        self.overwrite, self.reporter = overwrite, reporter
        self.settings = model_class(config.model).Settings.parse(config.settings)
        self.device = find_device(self.options.device)
        self.previous = PreviousRun(self.options.init_from) if self.options.init_from else None
        if self.previous:
            self.settings = self.previous.settings(config.model, config.settings)

    def run(self, checkpoints: Path | None = None) -> None:
        data = self.config.data
        if self.previous and data.data is None:
            raise InputError("--init-from needs --data: name the new rows to train on")
        data = self.previous.data_options(data) if self.previous else data
        with self.staged(synthetic=data.data is None) as stage:
            data = without_pipes(data, stage.scratch)
            dataset = partial(
                read, data, stage.scratch, self.options.seed, self.reporter, self.previous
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
        identity = identify(self.config.model, self.settings, options, data)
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
                phases = Phases(self.config, dataset, self.previous, checkpoints, self.reporter)
                model, objective = phases.run(stage.scratch)
                options = replace(phases.options, threads=torch.get_num_threads())
            if process_group.is_rank_zero():
                copyfile(folder / run.PLOT, stage.folder / run.PLOT)
                config = Config(self.config.model, dataset.options, asdict(model.settings), options)
                logs = self.previous.manifest["logs"] if self.previous else []
                saving.save(stage.folder, model, objective, config, phases.notes, identity, logs)

    def _is_done(self, identity: Identity) -> bool:
        if (self.out / MANIFEST).exists() and RUN.read(self.out).get("identity") == identity:
            return True
        check_replaceable(self.out, RUN, self.overwrite, synthetic=not identity["files.data"])
        return False
