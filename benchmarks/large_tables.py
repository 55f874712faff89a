"""A training step with ten million item ids against one with ten thousand, on one thread.

Both logs have ten million events, with items drawn uniformly so that no cache holds a large
table's rows, and histories of 20. Arguments name the models, or `all`. Times are CPU times.
The logs and their prepared data stay under build/benchmarks. A retrieval model needs 7 GB.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import torch
from pyarrow import parquet

from benchmarks.report import RESULTS, print_markdown
from ctr_infer import DataOptions, TrainingOptions
from ctr_infer.data import Dataset, load_dataset
from ctr_infer.models import MODELS
from ctr_infer.reporter import SILENT
from ctr_infer.training.device import repeatable
from ctr_infer.training.loop import Trainer

SIZES = 10_000, 10_000_000
EVENTS, USERS = 10_000_000, 10_000
USUAL = "dien", "din", "base", "wide-deep", "deepfm", "fm", "lr", "youtube-dnn"
TURNS, STEPS = 5, 6
FOLDER = RESULTS / "large-tables"


def log(items: int, events: int) -> Path:
    path = FOLDER / f"{items}-{events}.parquet"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        order, drawn = np.arange(events), np.random.default_rng(0).permutation(events)
        columns = {"user_id": order % USERS, "item_id": drawn % items, "position": order}
        parquet.write_table(pa.table(columns), path)
    return path


def read(items: int, scratch: Path) -> Dataset:
    options = DataOptions(log(items, EVENTS), log(items, USERS), max_history=20, cache=FOLDER)
    dataset = load_dataset(options, scratch, seed=0)
    assert len(dataset.encoding.item_vocabulary.ids) == items
    return dataset


def turns(name: str, dataset: Dataset) -> Iterator[list[float]]:
    """The milliseconds of some steps at a time. The first of each turn only refills the caches."""
    model = MODELS[name](dataset.schema, MODELS[name].Settings())
    trainer = Trainer(model, dataset, TrainingOptions(device="cpu"), SILENT)
    batches = iter(trainer.objective.train.batches(trainer.recipe.batch_size, seed=0))
    with trainer.optimiser.epoch():
        while True:
            times = []
            for _ in range(1 + STEPS):
                rows, start = next(batches), time.process_time()
                trainer.step(rows)
                times.append(1e3 * (time.process_time() - start))
            yield times[1:]


def row(name: str, datasets: list[Dataset]) -> list[str]:
    contenders = [turns(name, dataset) for dataset in datasets]
    times = np.array([[next(each) for each in contenders] for _ in range(TURNS)])
    small, large = np.median(times, (0, 2))
    return [name, f"{small:.2f}", f"{large:.2f}", f"{large / small:.2f}x"]


if __name__ == "__main__":
    names = MODELS if sys.argv[1:] == ["all"] else sys.argv[1:] or USUAL
    with TemporaryDirectory() as scratch, repeatable(0, 1, torch.device("cpu")):
        datasets = [read(items, Path(scratch)) for items in SIZES]
        header = ["One step, ms", *(f"{items:,} items" for items in SIZES), "Ratio"]
        print_markdown(header, (row(name, datasets) for name in names))
