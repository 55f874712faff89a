"""From files to a run: prepare the data, fit a model, measure it, and write it all down."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ctr_infer.data import DataOptions, Dataset, prepare
from ctr_infer.models import Settings, model_class, parse_settings
from ctr_infer.models.model import Model
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.schema import input_names
from ctr_infer.storage.arrays import Arrays, save_arrays
from ctr_infer.storage.manifest import RUN
from ctr_infer.storage.staging import Stage, staged
from ctr_infer.training import run
from ctr_infer.training.device import find_device, repeatable
from ctr_infer.training.loop import Epoch, Trainer
from ctr_infer.training.options import TrainingOptions
from ctr_infer.training.plot import draw_training

SAMPLE_BATCHES, SAMPLE_ROWS = 16, 128


def train(
    model: str,
    out: str | Path,
    data: DataOptions | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    options: TrainingOptions | None = None,
    overwrite: bool = False,
    reporter: Reporter = SILENT,
) -> run.Run:
    """Trains the registered `model` and keeps its best epoch in the folder `out`.

    Without `data` it trains on the synthetic log. `settings` are the model's own.
    """
    data, options = data or DataOptions(), options or TrainingOptions()
    cls = model_class(model)
    parsed = parse_settings(cls, settings or {})
    device = find_device(options.device)
    with (
        staged(Path(out), RUN, overwrite=overwrite, synthetic=data.data is None) as stage,
        repeatable(options.seed, options.threads, device),
    ):
        dataset = read(data, stage.scratch / "data", options.seed, reporter)
        write_run(stage, model, parsed, dataset, options, reporter)
    return run.load_run(out)


def read(data: DataOptions, scratch: Path, seed: int, reporter: Reporter) -> Dataset:
    """Prepares the data, and reports how it was understood."""
    reporter.begin("Reading the data")
    dataset = prepare(data, scratch, seed=seed)
    reporter.schema(dataset.schema)
    for note in dataset.notes:
        reporter.note(note)
    return dataset


def trainers(
    model: Model, dataset: Dataset, options: TrainingOptions, reporter: Reporter
) -> Iterator[Trainer]:
    """What to fit, in order: any pre-training, and then the model."""
    for each in filter(None, (model.pretraining(), model)):
        yield Trainer(each, dataset, options, reporter)


def write_run(
    stage: Stage,
    name: str,
    settings: Settings,
    dataset: Dataset,
    options: TrainingOptions,
    reporter: Reporter,
) -> None:
    """Fits and measures a model, and fills the stage's folder."""
    cls, start, best_epochs = model_class(name), time.perf_counter(), []
    for trainer in trainers(cls(dataset.schema, settings), dataset, options, reporter):
        trainer.objective.check_held_out()
        best, epochs = trainer.fit()
        best_epochs.append(best.number)
    seconds = time.perf_counter() - start
    metrics = _measure(trainer, best, epochs, name, stage.folder / run.PLOT) | {"seconds": seconds}
    if options.refit:
        reporter.begin("Reading the data to refit")
        everything = dataset.refit(stage.scratch / "refit")
        afresh = trainers(cls(everything.schema, settings), everything, options, reporter)
        for trainer, count in zip(afresh, best_epochs, strict=True):
            trainer.refit(count)
    _save(stage.folder, trainer, name, metrics)


def _measure(
    trainer: Trainer, best: Epoch, epochs: list[Epoch], name: str, plot: Path
) -> dict[str, Any]:
    """What `metrics.json` holds."""
    trainer.reporter.begin("Evaluating")
    dataset, objective = trainer.dataset, trainer.objective
    splits, headline = objective.held_out, objective.headline
    outcomes = {key: objective.evaluate(trainer.model, splits[key]) for key in splits}
    popularity = {key: objective.popularity(splits[key]) for key in splits if dataset.schema.item}
    title = f"{name}, on a synthetic log" if dataset.synthetic else name
    baseline = popularity["valid"][headline] if popularity else None
    draw_training(plot, title, epochs, best, headline, baseline, outcomes["valid"])
    return {
        **{key: outcomes[key].metrics() for key in splits},
        "popularity": popularity,
        "parameters": sum(each.numel() for each in trainer.model.parameters()),
        "samples_per_second": len(objective.train) * len(epochs) / sum(e.seconds for e in epochs),
        "best_epoch": best.number,
        "epochs": [asdict(epoch) for epoch in epochs],
    }


def _save(folder: Path, trainer: Trainer, name: str, metrics: dict[str, Any]) -> None:
    model, dataset = trainer.model, trainer.dataset
    run.save_weights(model, folder)
    dataset.encoding.save(folder)
    save_arrays(folder / run.VALIDATION_SAMPLE, _validation_sample(trainer))
    (folder / run.SCHEMA).write_text(dataset.schema_toml(), encoding="utf-8")
    (folder / run.METRICS).write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")
    description = {
        "ctr_infer": version("ctr-infer"),
        "model": name,
        "task": model.task,
        "settings": asdict(model.settings),
        "training": asdict(trainer.options) | asdict(trainer.recipe),
        "synthetic": dataset.synthetic,
        "scores": trainer.objective.scores,
        "schema": dataset.schema.to_dict(),
        "metrics": metrics,
    }
    RUN.seal(folder, description, editable=run.REPORTS)


def _validation_sample(trainer: Trainer) -> dict[str, Arrays]:
    """Real rows on which to check an export, long after the data has gone."""
    names, objective = input_names(trainer.model.inputs), trainer.objective
    split = objective.held_out["valid"] or objective.train  # a refit holds nothing out
    batches = split.batches(SAMPLE_ROWS, trainer.options.seed)[:SAMPLE_BATCHES]
    return {
        f"{index:02}": {name: rows.inputs[name] for name in names}
        | {"labels": rows.labels, "weights": rows.weights}
        for index, rows in enumerate(batches)
    }
