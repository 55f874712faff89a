"""Three outcomes of short videos from one `dien`, on KuaiRand split 80/10/10 by time.

`python -m benchmarks.outcomes quality [SEED ...]` gives test AUC, of the run and of its bundle.
`alone [SEED ...]` trains a model for each label, and `latency` times three outputs against one.
"""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.report import RESULTS, print_markdown, real_data
from ctr_infer import DataOptions, Ranker, Run, TrainingOptions, export_run, load_run, train
from ctr_infer.bench.requests import random_request
from ctr_infer.bench.timing import alternate
from ctr_infer.schema import Group, Role

LABELS = "is_click", "long_view", "is_like"
FOLDER = RESULTS / "outcomes"


def impressions() -> tuple[pd.DataFrame, int, int]:
    """Without repeated rows; and where validation and test begin."""
    log = pd.read_parquet(real_data() / "kuairand/impressions.parquet").drop_duplicates()
    log = log.sort_values("time_ms", kind="stable", ignore_index=True)
    return log, int(0.8 * len(log)), int(0.9 * len(log))


def trained(labels: Sequence[str], seed: int) -> Run:
    folder, source = FOLDER / f"{'+'.join(labels)}-{seed}", real_data() / "kuairand"
    if folder.exists():
        return load_run(folder)
    log, valid, test = impressions()
    data = DataOptions(
        *(log[:valid], log[valid:test], log[test:], source / "items.csv", source / "users.parquet"),
        item="video_id",
        time="time_ms",
        label=labels,
    )
    return train("dien", folder, data, options=TrainingOptions(seed=seed, refit=False, threads=1))


def exported(run: Run) -> Ranker:
    return Ranker(export_run(run, f"{run.folder}-bundle", overwrite=True).folder)


def requests(ranker: Ranker, *, only_positives: bool) -> Iterator[dict[str, Any]]:
    """One for each test row, with its user's earlier impressions, or just the clicked ids."""
    log, _, test = impressions()
    users = pd.read_parquet(real_data() / "kuairand/users.parquet").set_index("user_id")
    profiles, by_user = users.to_dict("index"), log.groupby("user_id").indices
    cells = {name: log[name].to_numpy() for name in log}
    wanted: dict[Group, list[str]] = {group: [] for group in Group}
    for each in ranker.bundle.inputs:
        if each.column.role != Role.ITEM or each.column.name == "video_id":
            wanted[each.group].append(each.column.name)
    for row in range(test, len(log)):
        past = by_user[user := cells["user_id"][row]]
        past = past[cells["time_ms"][past] < cells["time_ms"][row]]
        history = {name: cells[name][past] for name in wanted[Group.HISTORY]}
        if only_positives:
            history = {"video_id": history["video_id"][history["is_click"] == 1]}
        yield {
            "user": {"user_id": user} | profiles[user],
            "context": {name: cells[name][row] for name in wanted[Group.CONTEXT]},
            "history": history,
            "candidates": {name: cells[name][row : row + 1] for name in wanted[Group.CANDIDATE]},
        }


def quality(seeds: Sequence[int]) -> Iterator[list[str]]:
    log, _, test = impressions()
    yield ["True rate", *(f"{log[label][test:].mean():.4f}" for label in LABELS)]
    for seed in seeds:
        metrics = trained(LABELS, seed).metrics["test"]["labels"].values()
        yield [f"Seed {seed}", *(f"{x['auc']:.4f}, {x['predicted_rate']:.4f}" for x in metrics)]
    ranker = exported(trained(LABELS, seeds[0]))
    for title, only_positives in ("Whole histories", False), ("Only clicked ids", True):
        answers = [ranker.scores(**x) for x in requests(ranker, only_positives=only_positives)]
        scores = {label: np.concatenate([each[label] for each in answers]) for label in LABELS}
        pairs = ((roc_auc_score(log[x][test:], scores[x]), scores[x].mean()) for x in LABELS)
        yield [f"{title}, as requests", *(f"{auc:.4f}, {mean:.4f}" for auc, mean in pairs)]


def alone(seeds: Sequence[int]) -> Iterator[list[str]]:
    for seed in seeds:
        metrics = (trained([label], seed).metrics["test"] for label in LABELS)
        yield [f"Seed {seed}", *(f"{x['auc']:.4f}, {x['predicted_rate']:.4f}" for x in metrics)]


def latency() -> None:
    rankers = {str(n): exported(trained(LABELS[:n], 0)) for n in (1, 3)}
    rng = np.random.default_rng(0)
    asked = [random_request(rankers["3"].bundle, 100, 50, rng) for _ in range(64)]
    contenders = {
        name: lambda i, ranker=ranker: ranker.scores(**asked[i % len(asked)])
        for name, ranker in rankers.items()
    }
    times = alternate(contenders, 5).items()
    rows = ([name, f"{each.median_ms:.3f}", f"{each.p99_ms:.3f}"] for name, each in times)
    print_markdown(["Labels", "Median ms", "p99 ms"], rows)


if __name__ == "__main__":
    task, *numbers = sys.argv[1:] or ["quality"]
    if task == "latency":
        latency()
    else:
        table = {"quality": quality, "alone": alone}[task](list(map(int, numbers)) or [0, 1, 2])
        print_markdown(["Test AUC, mean score", *LABELS], table)
