"""Everything that users call, on a small and a large input, on one thread.

    python -m benchmarks.interfaces [RELEASE]

With RELEASE (see benchmarks/released.py), that release then runs the same calls, so this file
imports only what it has too.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas
import pyarrow
import torch

from benchmarks.released import Release
from benchmarks.report import is_table_model, print_markdown, real_data
from ctr_infer import (
    CTRClassifier,
    DataOptions,
    Ranker,
    Retriever,
    TrainingOptions,
    export_run,
    train,
)
from ctr_infer.bench import latency
from ctr_infer.bench.requests import random_request
from ctr_infer.bench.timing import alternate, machine
from ctr_infer.bench.workloads import Workload
from ctr_infer.models import MODELS

CANDIDATES, STEPS, SECONDS = (7, 700), 30, 0.1
COMMANDS = "train", "export", "score", "retrieve", "index", "eval", "serve", "bench"
Timings = Iterator[tuple[str, float]]  # of what, in milliseconds


def criteo() -> Path:
    return real_data() / "criteo/train.csv"


def once(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1e3 * (time.perf_counter() - start)


def median(call: Callable[[Any], object], requests: list[Any]) -> float:
    return alternate({"": latency.serving(call, requests)}, SECONDS)[""].median_ms


def command(name: str, *arguments: object, status: int = 0) -> float:
    """From the start of its process to the end."""
    python = [sys.executable, *["-S"] * sys.flags.no_site, "-m", f"ctr_infer.cli.{name}"]

    def run() -> None:
        done = subprocess.run([*python, *map(str, arguments)], capture_output=True, check=False)
        if done.returncode != status:
            raise RuntimeError(done.stderr.decode())

    return once(run)


def model_timings(model: str, data: DataOptions | None, folder: Path) -> Timings:
    """Leaves a bundle, of one epoch's weights, in `folder`."""
    run = train(model, f"{folder}-run", data, options=TrainingOptions(epochs=1, threads=1))
    yield f"`{model}`, export", once(partial(export_run, run, folder))
    is_ranker = run.manifest["task"] == "ranking"
    served = Ranker(folder, threads=1) if is_ranker else Retriever(folder, threads=1)
    rng = np.random.default_rng(0)
    for count in CANDIDATES:
        encoded = latency.random_requests(served.bundle, Workload("", 1, count, STEPS))
        yield f"`{model}`, graph, {count}", median(partial(served.session.run, None), encoded)
        raw = [random_request(served.bundle, count, STEPS, rng) for _ in encoded]
        yield f"`{model}`, raw ids, {count}", median(partial(ask, served, count), raw)


def ask(served: Ranker | Retriever, count: int, request: dict[str, Any]) -> object:
    if isinstance(served, Ranker):
        return served.score(**request)
    return served.top(
        **{key: each for key, each in request.items() if key != "candidates"}, k=count
    )


def table_timings(folder: Path) -> Timings:
    frame = pandas.read_csv(criteo()).drop(columns="Id")
    labels, ranker = frame.pop("Label"), Ranker(folder / "deepfm", threads=1)
    names = [each.column.name for each in ranker.bundle.inputs]
    tables = [
        pyarrow.Table.from_pandas(frame[names].sample(256, random_state=seed)).select(names)
        for seed in range(latency.REQUESTS)
    ]
    forms = {
        "lists": [table.to_pydict() for table in tables],
        "numpy": [{name: table[name].to_numpy() for name in names} for table in tables],
    }
    for form, requests in forms.items():
        yield f"Criteo, 256 from {form}", median(lambda x: ranker.score(candidates=x), requests)
    classifier = CTRClassifier("deepfm", epochs=1)
    yield "`CTRClassifier.fit`", once(partial(classifier.fit, frame, labels))
    for rows in 1, 1000:
        frames = [frame.sample(rows, random_state=seed) for seed in range(latency.REQUESTS)]
        yield f"`predict_proba`, {rows}", median(classifier.predict_proba, frames)
    for rows in 10, 100_000:
        frame.sample(rows, replace=True, random_state=0).to_csv(folder / "rows.csv", index=False)
        scoring = folder / "deepfm", folder / "rows.csv", "--out", folder / f"scores{rows}.csv"
        yield f"`ctr-score`, {rows:,}", command("score", *scoring)


def command_timings(folder: Path) -> Timings:
    for name in COMMANDS:
        if find_spec(f"ctr_infer.cli.{name}"):
            yield f"`ctr-{name} --help`", command(name, "--help")
    misspelt = "--model", "dien", "--data", folder / "missing.csv"
    yield "`ctr-train`, a misspelt file", command("train", *misspelt, status=1)
    log = pandas.read_csv(real_data() / "amazon-beauty/events.csv")
    last = log.position == log.groupby("user_id").position.transform("max")
    earlier, later, bundle = folder / "earlier.csv", folder / "later.csv", folder / "beauty"
    log[~last].to_csv(earlier, index=False)
    log[last].to_csv(later, index=False)
    training = "--model", "sdm", "--data", earlier, "--epochs", 1, "--out", bundle
    yield "`ctr-export`, an epoch of `sdm`", command("export", *training)
    yield "`ctr-retrieve FILE`", command("retrieve", bundle, earlier, "--out", folder / "lists.csv")
    if find_spec("ctr_infer.cli.eval"):
        judging = "--data", later, "--history", earlier, "--plot", folder / "plot.png"
        yield "`ctr-eval`", command("eval", bundle, *judging)


def timings(is_table: Mapping[str, bool]) -> dict[str, float]:
    torch.set_num_threads(1)
    found: dict[str, float] = {}
    with TemporaryDirectory() as scratch:
        for model, on_criteo in is_table.items():
            data = DataOptions(criteo()) if on_criteo else None
            found.update(model_timings(model, data, Path(scratch) / model))
        found.update(table_timings(Path(scratch)))
        found.update(command_timings(Path(scratch)))
    return found


def main(release: Release | None) -> None:
    print(", ".join(machine().values()), "\n")
    is_table = {name: is_table_model(name) for name in MODELS}
    ours, theirs = timings(is_table), {}
    if release:
        code = f"import benchmarks.interfaces as x; print(x.json.dumps(x.timings({is_table})))"
        theirs = json.loads(release.run(code))

    def row(name: str) -> list[str]:
        if name not in theirs:
            return [name, f"{ours[name]:.4g}", "", ""]
        return [
            name,
            f"{ours[name]:.4g}",
            f"{theirs[name]:.4g}",
            f"{theirs[name] / ours[name]:.2f}x",
        ]

    print_markdown(["Call, candidates or rows", "ms", "Released, ms", "Ratio"], map(row, ours))


if __name__ == "__main__":
    main(Release(Path(sys.argv[1])) if sys.argv[1:] else None)
