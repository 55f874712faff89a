"""Retrieval on amazon-beauty: each user's last event, among all the items they have not had.

Finished runs are kept until the code changes. Arguments, if any, name the parts to run.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from benchmarks.report import RESULTS, beauty_log, print_markdown
from ctr_infer import TrainingOptions, train_and_export
from ctr_infer.data import load_dataset
from ctr_infer.evaluation.metrics import METRIC_TITLES, Metrics

FOLDER = RESULTS / "retrieval"
OURS = "sdm", "youtube-dnn", "two-tower"
METRICS = "hr@10", "ndcg@10", "hr@50", "ndcg@50", "coverage@10"
TEMPERATURES = 0.05, 0.2  # of torch-rechub's cosines; validation chooses


def kept(name: str, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    path = FOLDER / f"{name}.json"
    if not path.exists():
        start = time.process_time()
        measured = measure()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measured | {"cpu_seconds": time.process_time() - start}))
    return json.loads(path.read_text())


def ours(model: str) -> dict[str, Any]:
    """Leaves the bundle in FOLDER."""
    options = TrainingOptions(threads=1, device="cpu")
    export = partial(train_and_export, model, FOLDER / model, beauty_log(), overwrite=True)
    return kept(model, lambda: export(options=options).manifest["metrics"])


def theirs(model: str) -> dict[str, Any]:
    from benchmarks.retrieval.rechub import at_best_epoch

    with TemporaryDirectory() as scratch:
        dataset = load_dataset(beauty_log(), Path(scratch), seed=0)
        runs = [
            kept(f"rechub-{model}-{each}", partial(at_best_epoch, model, dataset, each))
            for each in TEMPERATURES
        ]
    return max(runs, key=lambda run: run["valid"]["ndcg@50"])


def figures(metrics: Metrics) -> list[str]:
    return [f"{metrics[key]:.4f}" for key in METRICS]


def print_runs(runs: dict[str, dict[str, Any]], popularity: Metrics | None = None) -> None:
    rows = [
        [name, *figures(run["test"]), f"{run['cpu_seconds']:.0f}"] for name, run in runs.items()
    ]
    rows += [["popularity", *figures(popularity), ""]] if popularity else []
    print_markdown(["Model", *(METRIC_TITLES[key] for key in METRICS), "CPU seconds"], rows)


def models() -> None:
    runs = {model: ours(model) for model in OURS}
    print_runs(runs, runs["sdm"]["popularity"]["test"])


def rechub() -> None:
    print_runs({f"torch-rechub {model}": theirs(model) for model in ("youtube-dnn", "dssm")})


PARTS = {each.__name__: each for each in (models, rechub)}

if __name__ == "__main__":
    torch.set_num_threads(1)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
