"""Time and memory to prepare a log of 5 and of 50 million events, and to train on it. Linux only.

python -m benchmarks.large_log [--events 5 50] [--steps 2000] [--model dien] [--validate]
"""

import argparse
import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.report import print_markdown
from ctr_infer import DataOptions, TrainingOptions
from ctr_infer.data import load_dataset
from ctr_infer.models import MODELS
from ctr_infer.reporter import Reporter
from ctr_infer.training.loop import Trainer

LOGS = Path("build/large_log")
EVENTS_PER_USER, EVENTS_PER_ITEM, CATEGORIES = 25, 50, 1000
START, SECONDS = 1_704_067_200, 90 * 86_400


def event_log(events: int) -> Path:
    """A CSV in time order. Half of a user's events are in their own category, and popularity
    falls steeply within each.
    """
    path = LOGS / f"events-{events}.csv"
    if not path.exists():
        LOGS.mkdir(parents=True, exist_ok=True)
        draft, per_category = path.with_suffix(".partial"), events // EVENTS_PER_ITEM // CATEGORIES
        with duckdb.connect() as db:
            db.execute("SET enable_progress_bar = false")
            db.execute(f"""
                COPY (
                    SELECT user_id, rank * {CATEGORIES} + category_id AS item_id, category_id,
                        {START} + i * {SECONDS} // {events} AS timestamp
                    FROM (
                        SELECT i, hash(4 * i) % {events // EVENTS_PER_USER} AS user_id,
                            if(hash(4 * i + 1) % 2, user_id, hash(4 * i + 2)) % {CATEGORIES}
                                AS category_id,
                            floor({per_category} * (hash(4 * i + 3) / 2 ** 64) ** 3)::INT AS rank
                        FROM range({events}) events(i))
                ) TO '{draft}' (FORMAT csv)""")
        draft.rename(path)
    return path


def own_memory() -> float:
    """In GB, without mapped files."""
    (kilobytes,) = re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e9


@contextmanager
def measured(events: int, stage: str, rows: list[list[object]]) -> Iterator[None]:
    peak, is_over = own_memory(), threading.Event()

    def watch() -> None:
        nonlocal peak
        while not is_over.wait(0.02):
            peak = max(peak, own_memory())

    threading.Thread(target=watch, daemon=True).start()
    start, cpu = time.perf_counter(), time.process_time()
    yield
    is_over.set()
    seconds = [time.perf_counter() - start, time.process_time() - cpu]
    rows.append([f"{events:,}", stage, *(round(each, 1) for each in seconds), f"{peak:.2f}"])


class Interrupter(Reporter):
    def __init__(self, steps: int) -> None:
        self.left = steps

    def advance(self, rows: int) -> None:
        self.left -= rows > 0
        if self.left == 0:
            raise InterruptedError


def measure(log: Path, events: int, arguments: argparse.Namespace) -> list[list[object]]:
    """With default options, but for a cache that starts empty."""
    rows: list[list[object]] = []
    with TemporaryDirectory(dir=LOGS) as work:
        options = DataOptions(log, cache=work)
        with measured(events, "Prepare", rows):
            load_dataset(options, Path(work), seed=0)
        with measured(events, "Reuse", rows):
            dataset = load_dataset(options, Path(work), seed=0)
        with measured(events, f"Train {arguments.model}, {arguments.steps:,} steps", rows):
            model = MODELS[arguments.model](dataset.schema, MODELS[arguments.model].Settings())
            reporter = Interrupter(arguments.steps)
            trainer = Trainer(model, dataset, TrainingOptions(device="cpu"), reporter)
            with suppress(InterruptedError):
                trainer.train_epoch("")
        if arguments.validate:
            with measured(events, f"Validate on {len(dataset.valid):,} rows", rows):
                auc = trainer.objective.evaluate(model, dataset.valid).metrics()["auc"]
            rows[-1][1] = f"{rows[-1][1]}: AUC {auc:.3f}"
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=float, nargs="+", default=[5, 50], help="in millions")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--model", choices=MODELS, default="dien")
    parser.add_argument("--validate", action="store_true")
    arguments = parser.parse_args()

    results = []
    for events in (round(millions * 10**6) for millions in arguments.events):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # each with a heap of its own
            results.append(fresh.submit(measure, event_log(events), events, arguments).result())
    header = ["Events", "Stage", "Seconds", "CPU seconds", "Peak own memory, GB"]
    print_markdown(header, (row for rows in results for row in rows))
    first, last = (float(str(rows[0][2])) for rows in (results[0], results[-1]))
    print(f"Preparing the last log took {last / first:.1f} times as long as the first.")


if __name__ == "__main__":
    main()
