"""torch-rechub's DIN and DIEN, at our models' sizes and on our encoded rows."""

import contextlib
import io
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch.utils.data import DataLoader
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models.ranking import DIEN, DIN
from torch_rechub.trainers import CTRTrainer
from torch_rechub.utils.data import TorchDataset

from ctr_infer.bench.stock import as_rows
from ctr_infer.data import Dataset, Split
from ctr_infer.schema import HISTORY_LENGTH, Role, Schema
from ctr_infer.storage.arrays import Arrays


def make_model(name: str, schema: Schema, width: int = 18) -> torch.nn.Module:
    """It insists on a profile feature. That is a constant here, as the user's id lowers its AUC."""
    items = schema.with_role(Role.ITEM)

    def sequences(prefix: str) -> list[SequenceFeature]:
        return [
            SequenceFeature(f"{prefix}.{c.name}", c.size, width, "concat", c.name, padding_idx=0)
            for c in items
        ]

    profile = [SparseFeature("profile", 1, width)]
    targets = [SparseFeature(c.name, c.size, width, padding_idx=0) for c in items]
    head = {"dims": [200, 80]}
    if name == "din":
        return DIN(profile, sequences("history"), targets, head, {"dims": [36]})
    return DIEN(profile, sequences("history"), sequences("noise"), targets, head)


def features(
    inputs: Arrays, schema: Schema, noise: Mapping[str, np.ndarray] | None = None
) -> Arrays:
    """Our graph's inputs as its rows. Without `noise`, the history stands in for it."""
    rows = as_rows(inputs)
    result = {"profile": np.zeros_like(rows[HISTORY_LENGTH])}
    for name in (column.name for column in schema.with_role(Role.ITEM)):
        history = rows[f"history.{name}"]
        history = history * (np.arange(history.shape[1]) < rows[HISTORY_LENGTH][:, None])
        negatives = history if noise is None else noise[name].reshape(history.shape) * (history > 0)
        result |= {
            name: rows[f"candidate.{name}"][:, 0],
            f"history.{name}": history,
            f"noise.{name}": negatives,
        }
    return result


def loader(dataset: Dataset, split: Split, batch_size: int, *, shuffle: bool) -> DataLoader:
    (rows,) = split.batches(len(split))
    steps = rows.inputs[f"history.{dataset.schema.item}"].shape[1]
    noise = dataset.sample_items(len(split) * steps, np.random.default_rng(0))
    samples = TorchDataset(features(rows.inputs, dataset.schema, noise), rows.labels.ravel())
    return DataLoader(samples, batch_size, shuffle)


def make_trainer(model: torch.nn.Module) -> CTRTrainer:
    """Its own trainer, with its own defaults: Adam at 1e-3."""
    return CTRTrainer(model, loss_mode=isinstance(model, DIN))


@contextlib.contextmanager
def no_progress_bars() -> Iterator[None]:
    with contextlib.redirect_stderr(io.StringIO()):
        yield


def auc_at_best_epoch(name: str, dataset: Dataset, seed: int, patience: int) -> dict[str, float]:
    """Trains until `patience` epochs in a row bring no better validation AUC."""
    torch.manual_seed(seed)
    trainer = make_trainer(make_model(name, dataset.schema))
    assert dataset.test is not None
    train = loader(dataset, dataset.train, 256, shuffle=True)
    valid, test = (
        loader(dataset, each, 2048, shuffle=False) for each in (dataset.valid, dataset.test)
    )
    best, waited = {"valid": 0.0}, 0
    with no_progress_bars():
        while waited < patience:
            trainer.train_one_epoch(train)
            auc, waited = trainer.evaluate(trainer.model, valid), waited + 1
            if auc > best["valid"]:
                best, waited = {"valid": auc, "test": trainer.evaluate(trainer.model, test)}, 0
    return best
