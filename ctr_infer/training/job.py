"""From files to a run: prepare the data, fit a model, measure it, and write it all down."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ctr_infer.data import DataOptions, Dataset, prepare
from ctr_infer.models import model_class, parse_settings
from ctr_infer.models.ranking import RankingModel
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.schema import HISTORY_LENGTH
from ctr_infer.storage.arrays import Arrays, save_arrays
from ctr_infer.storage.manifest import RUN
from ctr_infer.storage.staging import staged
from ctr_infer.training import run
from ctr_infer.training.device import find_device, repeatable
from ctr_infer.training.evaluation import check_both_labels, popularity_metrics, predict
from ctr_infer.training.loop import Trainer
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
        dataset = _prepare(data, stage.scratch / "data", options.seed, reporter)
        trainer = Trainer(cls(dataset.schema, parsed), dataset, options, reporter)
        metrics = _fit_and_measure(trainer, model, stage.folder / run.PLOT)
        if options.refit:
            reporter.begin("Reading the data to refit")
            everything = dataset.refit(stage.scratch / "refit")
            trainer = Trainer(cls(everything.schema, parsed), everything, options, reporter)
            for number in range(1, metrics["best_epoch"] + 1):
                trainer.train_epoch(f"Refit, epoch {number} of {metrics['best_epoch']}")
        _save(stage.folder, trainer, model, metrics)
    return run.load_run(out)


def _prepare(data: DataOptions, scratch: Path, seed: int, reporter: Reporter) -> Dataset:
    reporter.begin("Reading the data")
    dataset = prepare(data, scratch, seed=seed)
    reporter.schema(dataset.schema)
    for note in dataset.notes:
        reporter.note(note)
    check_both_labels(dataset.valid, "validation")
    if dataset.test is not None:
        check_both_labels(dataset.test, "test")
    return dataset


def _fit_and_measure(trainer: Trainer, name: str, plot: Path) -> dict[str, Any]:
    """What `metrics.json` holds."""
    best, epochs = trainer.fit()
    trainer.reporter.begin("Evaluating")
    dataset = trainer.dataset
    splits = {"valid": dataset.valid} | ({} if dataset.test is None else {"test": dataset.test})
    predictions = {key: predict(trainer.model, splits[key], trainer.device) for key in splits}
    popularity = {key: popularity_metrics(dataset, splits[key]) for key in splits}
    title = f"{name}, on a synthetic log" if dataset.synthetic else name
    draw_training(plot, title, epochs, best, popularity["valid"]["auc"] or 0, predictions["valid"])
    return {
        **{key: predictions[key].metrics() for key in splits},
        "popularity": popularity,
        "samples_per_second": len(dataset.train) * len(epochs) / sum(e.seconds for e in epochs),
        "best_epoch": best.number,
        "epochs": [asdict(epoch) for epoch in epochs],
    }


def _save(folder: Path, trainer: Trainer, name: str, metrics: dict[str, Any]) -> None:
    model, dataset = trainer.model, trainer.dataset
    run.save_weights(model, folder)
    dataset.encoding.save(folder)
    save_arrays(folder / run.VALIDATION_SAMPLE, _validation_sample(model, dataset, trainer.rng))
    (folder / run.SCHEMA).write_text(dataset.schema_toml(), encoding="utf-8")
    (folder / run.METRICS).write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")
    description = {
        "ctr_infer": version("ctr-infer"),
        "model": name,
        "settings": asdict(model.settings),
        "training": asdict(trainer.options),
        "synthetic": dataset.synthetic,
        "scores": "ranking" if dataset.sampled_negatives else "probability",
        "schema": dataset.schema.to_dict(),
        "metrics": metrics,
    }
    RUN.seal(folder, description, editable=run.REPORTS)


def _validation_sample(
    model: RankingModel, dataset: Dataset, rng: np.random.Generator
) -> dict[str, Arrays]:
    """Real rows on which to check an export, long after the data has gone."""
    names = [each.name for each in model.inputs] + [HISTORY_LENGTH]
    split = dataset.valid or dataset.train  # a refit holds nothing out
    batches = islice(split.batches(SAMPLE_ROWS, rng), SAMPLE_BATCHES)
    return {
        f"{index:02}": {name: rows.inputs[name] for name in names}
        for index, rows in enumerate(batches)
    }
