"""The README's two exports, judged on rows that were removed from the file before export.

Bundles are kept under build/benchmarks/lists. Arguments, if any, name the logs.
"""

import sys
from collections.abc import Callable

import pandas

from benchmarks.report import RESULTS, print_markdown, real_data
from ctr_infer import DataOptions, evaluate, train_and_export

Log = tuple[pandas.DataFrame, pandas.Series]  # its rows, and which of them to remove


def shop() -> Log:
    """Purchases of products by known customers. The last 30 days are removed."""
    rows = pandas.read_parquet(real_data() / "online-retail/events.parquet").dropna(
        subset="CustomerID"
    )
    rows = rows[(rows.Quantity > 0) & rows.StockCode.str.match(r"\d")]
    names = {"CustomerID": "user_id", "StockCode": "item_id", "InvoiceDate": "timestamp"}
    log = rows[list(names)].rename(columns=names).astype({"user_id": int})
    return log, log.timestamp >= "2011-11-10"


def last_events(file: str, user: str, time: str, count: int) -> Log:
    log = pandas.read_csv(real_data() / file).sort_values(time, kind="stable")
    return log, log.groupby(user).cumcount(ascending=False) < count


def newest_tenth(file: str) -> Log:
    log = pandas.read_csv(real_data() / file)
    return log, log.timestamp >= log.timestamp.quantile(0.9)


LOGS: dict[str, Callable[[], Log]] = {
    "online-retail": shop,
    "amazon-beauty": lambda: last_events("amazon-beauty/events.csv", "user_id", "position", 1),
    "movietweetings": lambda: newest_tenth("movietweetings/events.csv"),
    "movielens-small": lambda: last_events("movielens-small/ratings.csv", "userId", "timestamp", 5),
}
FIGURES = ("next_event", "hr@10"), ("one_list", "precision@10"), ("one_list", "new_precision@10")


def judge(name: str) -> None:
    log, removed = LOGS[name]()
    earlier, later, folder = log[~removed], log[removed], RESULTS / "lists" / name
    for model in "sdm", "dien":
        if not (folder / model).exists():
            train_and_export(model, folder / model, DataOptions(earlier))
    report = evaluate(
        folder / "sdm", later, history=earlier, rank_with=folder / "dien", sample=25_000
    )
    parts = {part: report[part]["slices"]["all"]["figures"] for part, _ in FIGURES}
    print_markdown(
        [name, *(metric for _, metric in FIGURES)],
        (
            [source, *(cell(parts[part][source], metric) for part, metric in FIGURES)]
            for source in parts["next_event"]
        ),
    )


def cell(figures: dict[str, dict[str, float]], metric: str) -> str:
    return f"{figures[metric]['value']:.4f}" if metric in figures else ""


if __name__ == "__main__":
    for each in sys.argv[1:] or LOGS:
        judge(each)
