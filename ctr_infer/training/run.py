"""A finished run's folder: what is in it, and how it becomes a model again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from ctr_infer.data.prepare.trained_rows import TrainedRows
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.models import model_class
from ctr_infer.models.model import Model
from ctr_infer.schema import Schema
from ctr_infer.storage.arrays import Arrays, load_arrays
from ctr_infer.storage.manifest import RUN, Manifest
from ctr_infer.storage.weight_upgrades import upgrade_weights
from ctr_infer.training.weights import Tensors, copy_tensors, state_of

WEIGHTS = "weights.safetensors"
VALIDATION_SAMPLE = "validation_sample"
TRAINED_ROWS = "trained_rows.json"
METRICS = "metrics.json"
SCHEMA = "schema.toml"
CONFIG = "config.toml"
PLOT = "training.png"
REPORTS = (METRICS, SCHEMA, CONFIG, PLOT)  # for people, who may edit or delete them


@dataclass(frozen=True)
class Run:
    """A trained model, from `train` or `load_run`. `metrics` holds what metrics.json does."""

    folder: Path
    manifest: Manifest
    model: Model  # on the CPU, in evaluation mode
    encoding: Encoding

    @property
    def metrics(self) -> dict[str, Any]:
        return self.manifest["metrics"]

    def validation_sample(self) -> list[Arrays]:
        """A few batches of real validation rows, as the model's graph would take them."""
        return [inputs for inputs, _, _ in self.validation_rows()]

    def validation_rows(self) -> list[tuple[Arrays, np.ndarray, np.ndarray]]:
        """The same batches, each with its labels and weights `[U, N]`."""
        batches = load_arrays(self.folder / VALIDATION_SAMPLE).values()
        return [(each, each.pop("labels"), each.pop("weights")) for each in batches]


def load_run(folder: str | Path) -> Run:
    """Opens a run. A model of your own has to be registered first, as it was for training."""
    folder = Path(folder)
    manifest = RUN.open(folder)
    schema = Schema.from_dict(manifest["schema"])
    cls = model_class(manifest["model"])
    with torch.random.fork_rng([]):  # initial weights are random, and about to be replaced
        model = cls(schema, cls.Settings.parse(manifest["settings"]))
    try:
        copy_tensors(stored_weights(folder, manifest, model), state_of(model))
    except ValueError as error:
        raise misfit(folder, manifest) from error
    return Run(folder, manifest, model.eval(), Encoding.load(folder, schema))


def trained_rows(folder: Path) -> TrainedRows:
    return TrainedRows.from_json((folder / TRAINED_ROWS).read_bytes())


def stored_weights(folder: Path, manifest: Manifest, model: Model) -> Tensors:
    """Under the names that `model` has today. They are mapped into memory, not read."""
    arrays = {name: each.numpy() for name, each in load_file(folder / WEIGHTS).items()}
    layers = model.named_modules()
    embeddings = {path: each.columns for path, each in layers if isinstance(each, FieldEmbedding)}
    arrays = upgrade_weights(manifest["format_version"], arrays, embeddings)
    return {name: torch.from_numpy(each) for name, each in arrays.items()}


def misfit(folder: Path, manifest: Manifest) -> InputError:
    return InputError(
        f"{folder / WEIGHTS} does not fit {manifest['model']} as it is now defined; "
        f"load it with the code that trained it (ctr-infer {manifest['ctr_infer']})"
    )
