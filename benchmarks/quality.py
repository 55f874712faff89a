"""The DIEN paper's ladder of models on amazon-beauty, beside torch-rechub, three seeds each.

Finished runs are kept until the code changes, so an interrupted comparison carries on.
Arguments, if any, name the rows to run. `search` alone compares `search=16` with the full DIEN on
four logs, and a number after it says with how many seeds.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks import rechub
from benchmarks.report import RESULTS, beauty_log, beauty_samples, print_markdown, real_data
from ctr_infer import DataOptions, TrainingOptions, train
from ctr_infer.data import load_dataset

SEEDS = 0, 1, 2
Result = dict[str, float]


def ours(
    model: str,
    settings: dict[str, str],
    seed: int,
    scratch: Path,
    data: Callable[[], DataOptions] = beauty_samples,
) -> Result:
    options = TrainingOptions(seed=seed, threads=1, device="cpu")
    run = train(model, scratch / "run", data(), settings=settings, options=options)
    return {split: run.manifest["metrics"][split]["auc"] for split in ("valid", "test")}


def theirs(model: str, patience: int, seed: int, scratch: Path) -> Result:
    return rechub.auc_at_best_epoch(
        model, load_dataset(beauty_samples(), scratch, seed=seed), seed, patience
    )


LADDER: dict[str, Callable[[int, Path], Result]] = {
    "base": partial(ours, "base", {}),
    "din": partial(ours, "din", {}),
    **{
        cell + suffix: partial(ours, "dien", {"cell": cell, "auxiliary": auxiliary})
        for suffix, auxiliary in (("", "none"), ("+auxiliary", "softmax"))
        for cell in ("gru", "aigru", "agru", "augru")
    },
    "dien-from-log": partial(ours, "dien", {}, data=beauty_log),
    "rechub-din": partial(theirs, "din", 3),
    "rechub-dien": partial(theirs, "dien", 1),
}


def log(name: str, file: str, **options: str) -> Callable[[], DataOptions]:
    return lambda: DataOptions(data=real_data() / name / file, **options)  # type: ignore[arg-type]


LOGS = {
    "amazon-beauty": beauty_log,
    "online-retail": log(
        "online-retail", "events.parquet", user="CustomerID", item="StockCode", time="InvoiceDate"
    ),
    "movielens-small": log("movielens-small", "ratings.csv"),
    "kuairand": log(
        "kuairand", "impressions.parquet", item="video_id", time="time_ms", label="is_click"
    ),
}
SEARCHES = {
    f"{name}-search-{search}": partial(ours, "dien", {"search": str(search)}, data=data)
    for name, data in LOGS.items()
    for search in (0, 16)
}


def result(name: str, seed: int) -> Result:
    path = RESULTS / "quality" / f"{name}-{seed}.json"
    if not path.exists():
        start = time.process_time()
        with TemporaryDirectory() as scratch:
            measured = (LADDER | SEARCHES)[name](seed, Path(scratch))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measured | {"seconds": time.process_time() - start}))
    return json.loads(path.read_text())


def row(name: str) -> list[str]:
    runs = [result(name, seed) for seed in SEEDS]
    valid, test, seconds = (
        np.array([run[key] for run in runs]) for key in ("valid", "test", "seconds")
    )
    return [
        name,
        f"{valid.mean():.4f}",
        f"{test.mean():.4f} ± {test.std(ddof=1):.4f}",
        f"{seconds.max():.0f}",
    ]


def search_row(name: str, seeds: int) -> list[str]:
    full, searched = (
        np.mean([result(f"{name}-search-{search}", seed)["test"] for seed in range(seeds)])
        for search in (0, 16)
    )
    return [name, f"{full:.4f}", f"{searched:.4f}", f"{searched - full:+.4f}"]


def main(names: list[str]) -> None:
    if names[:1] == ["search"]:
        seeds = int(names[1]) if names[1:] else len(SEEDS)
        header = ["Test AUC", "Full history", "`search=16`", "Difference"]
        return print_markdown(header, (search_row(name, seeds) for name in LOGS))
    header = ["Model", "Validation AUC", "Test AUC", "Longest run, CPU seconds"]
    return print_markdown(header, map(row, names or LADDER))


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(sys.argv[1:])
