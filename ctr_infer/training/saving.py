"""Writes the files of a run."""

import json
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ctr_infer.config import Config, config_text
from ctr_infer.data import DataOptions
from ctr_infer.data.options import FILES
from ctr_infer.data.read.schema_file import schema_table
from ctr_infer.data.read.sources import expand
from ctr_infer.models import Model
from ctr_infer.schema import Schema, input_names
from ctr_infer.storage.arrays import Arrays, save_arrays
from ctr_infer.storage.manifest import RUN
from ctr_infer.training import process_group, run
from ctr_infer.training.checkpoints.identity import Identity
from ctr_infer.training.objectives import Objective
from ctr_infer.training.weights import save_tensors, state_of

SAMPLE_BATCHES, SAMPLE_ROWS = 16, 128

Log = list[dict[str, str]]  # the path and the sha256 of each of its files


def save(
    folder: Path,
    model: Model,
    objective: Objective,
    config: Config,
    notes: dict[str, Any],
    identity: Identity,
    ancestors_logs: list[Log],
) -> None:
    """`notes` have the `metrics`, and the `recipe` that they came from."""
    metrics, dataset, options = notes["metrics"], objective.dataset, config.options
    tables, sources = _tables(config, dataset.schema), _sources(config.data, identity)
    save_tensors(folder / run.WEIGHTS, state_of(model))
    dataset.encoding.save(folder)
    save_arrays(folder / run.VALIDATION_SAMPLE, _validation_sample(model, objective, options.seed))
    (folder / run.TRAINED_ROWS).write_text(dataset.trained_rows.to_json(), "ascii")
    (folder / run.SCHEMA).write_text(dataset.schema_toml(), encoding="utf-8")
    (folder / run.CONFIG).write_text(config_text(tables), "utf-8", "replace")
    (folder / run.METRICS).write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")
    # Only the earlier run's name, since a bundle takes this further than a path should go.
    origin = {"init_from": options.init_from and Path(options.init_from).resolve().name}
    logs = [*map(sources.get, ("test", "valid", "data")), *ancestors_logs, sources.get("history")]
    description = {
        "ctr_infer": version("ctr-infer"),
        "model": config.model,
        "task": model.task,
        "settings": config.settings,
        "training": vars(options) | notes["recipe"] | origin | {"processes": process_group.size()},
        "config": tables,
        "sources": sources,
        "logs": [log for i, log in enumerate(logs) if log and log not in logs[:i]],
        "identity": identity,
        "synthetic": dataset.synthetic,
        "scores": objective.scores,
        "schema": dataset.schema.to_dict(),
        "metrics": metrics,
    }
    RUN.seal(folder, description, editable=run.REPORTS)


def _tables(config: Config, schema: Schema) -> dict[str, Any]:
    """What config.toml holds."""
    data, usual, options = config.data, vars(DataOptions()), config.options
    said = {key: each for key, each in vars(data).items() if each not in (usual[key], [])}
    training = asdict(options) | {"init_from": options.init_from and _absolute(options.init_from)}
    del training["resume"]
    return {
        "model": config.model,
        "data": said | {name: _absolute(said[name]) for name in FILES if name in said},
        "settings": config.settings,
        "training": training,
        "schema": schema_table(schema),
    }


def _sources(data: DataOptions, identity: Identity) -> dict[str, Log]:
    """By the flag that named them."""
    return {
        name: [
            {"path": _absolute(origin), "sha256": digest}
            for origin, digest in zip(expand(given), identity[f"files.{name}"], strict=False)
        ]
        for name in FILES
        if (given := getattr(data, name)) is not None
    }


def _absolute(origin: object) -> str:
    """A table in memory has only a name."""
    is_path = isinstance(origin, str | Path)
    return str(Path(str(origin)).expanduser().absolute() if is_path else origin)


def _validation_sample(model: Model, objective: Objective, seed: int) -> dict[str, Arrays]:
    """Real rows on which to check an export, long after the data has gone."""
    split = objective.held_out["valid"] or objective.dataset.train  # a refit holds nothing out
    return {
        f"{index:02}": {name: rows.inputs[name] for name in input_names(model.inputs)}
        | {"labels": rows.labels, "weights": rows.weights}
        for index, rows in enumerate(split.batches(SAMPLE_ROWS, seed)[:SAMPLE_BATCHES])
    }
