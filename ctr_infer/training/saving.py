"""Writes the files of a run."""

import json
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ctr_infer.schema import input_names
from ctr_infer.storage.arrays import Arrays, save_arrays
from ctr_infer.storage.manifest import RUN
from ctr_infer.training import process_group, run
from ctr_infer.training.checkpoints.identity import Identity
from ctr_infer.training.loop import Trainer
from ctr_infer.training.weights import save_tensors, state_of

SAMPLE_BATCHES, SAMPLE_ROWS = 16, 128


def save(
    folder: Path, trainer: Trainer, name: str, notes: dict[str, Any], identity: Identity
) -> None:
    """`notes` have the `metrics`, and the `recipe` that they came from."""
    metrics, recipe = notes["metrics"], notes["recipe"]
    model, dataset, options = trainer.model, trainer.dataset, trainer.options
    save_tensors(folder / run.WEIGHTS, state_of(model))
    dataset.encoding.save(folder)
    save_arrays(folder / run.VALIDATION_SAMPLE, _validation_sample(trainer))
    (folder / run.TRAINED_ROWS).write_text(dataset.trained_rows.to_json(), "ascii")
    (folder / run.SCHEMA).write_text(dataset.schema_toml(), encoding="utf-8")
    (folder / run.METRICS).write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")
    # Only the earlier run's name, since a bundle takes this further than a path should go.
    origin = {"init_from": options.init_from and Path(options.init_from).resolve().name}
    description = {
        "ctr_infer": version("ctr-infer"),
        "model": name,
        "task": model.task,
        "settings": asdict(model.settings),
        "training": asdict(options) | recipe | origin | {"processes": process_group.size()},
        "identity": identity,
        "synthetic": dataset.synthetic,
        "scores": trainer.objective.scores,
        "schema": dataset.schema.to_dict(),
        "metrics": metrics,
    }
    RUN.seal(folder, description, editable=run.REPORTS)


def _validation_sample(trainer: Trainer) -> dict[str, Arrays]:
    """Real rows on which to check an export, long after the data has gone."""
    names, objective = input_names(trainer.model.inputs), trainer.objective
    split = objective.held_out["valid"] or trainer.dataset.train  # a refit holds nothing out
    batches = split.batches(SAMPLE_ROWS, trainer.options.seed)[:SAMPLE_BATCHES]
    return {
        f"{index:02}": {name: rows.inputs[name] for name in names}
        | {"labels": rows.labels, "weights": rows.weights}
        for index, rows in enumerate(batches)
    }
