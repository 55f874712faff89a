"""The scoreboard's rows: how each data set is cut, and what it is judged by."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd

from benchmarks.scoreboard import labelled_baselines as labelled
from benchmarks.scoreboard import list_baselines as listed
from benchmarks.scoreboard.labelled import LabelledTask
from benchmarks.scoreboard.lists import (
    CLOCK,
    ITEM,
    USER,
    Case,
    ListTask,
    next_events,
    one_list_each,
)
from benchmarks.scoreboard.task import Task

COUNTING = {"popular": listed.popular, "item-to-item": listed.item_to_item}
OWN_ITEMS = {"own items": listed.own_items}
EASE = {"EASE": listed.ease}
NEXT_EVENT = "hr@10", "ndcg@10"
IDS = {USER: str, ITEM: str}


class Row(NamedTuple):
    """Its name is that of its folder."""

    task: Callable[[Path, int], Task]  # given the folder, and one in how many users to keep
    quick: int | None = None  # that number in the quick form, if the row is part of it


def table(folder: Path, _: int, label: str, key: str, numbers: str, time: str = "") -> Task:
    """The last fifth is judged. `numbers` matches the columns that are quantities."""
    rows = pd.read_csv(folder / "train.csv", dtype=str).drop(columns=key)
    baselines = {
        "logistic regression": labelled.logistic_regression,
        "LightGBM": partial(labelled.boosted_table, numbers=numbers),
    }
    rows = _in_order(rows, time) if time else rows
    return LabelledTask(rows, len(rows) * 4 // 5, [label], ["deepfm"], baselines, is_log=False)


def kuairand(folder: Path, one_in: int) -> Task:
    """The newest tenth is judged. Repeated rows are dropped."""
    rows = pd.read_parquet(folder / "impressions.parquet").drop_duplicates()
    rows = _in_order(_some_users(rows, one_in), "time_ms")
    labels = ["is_click", "long_view", "is_like"]
    outcomes = rows.drop(columns=labels).filter(regex="^is_(?!rand)|^play_time|stay_time$")
    return LabelledTask(
        rows,
        len(rows) * 9 // 10,
        labels,
        ["deepfm", "dien"],
        {"item's rate": labelled.item_rate, "LightGBM, running rates": labelled.boosted_rates},
        names={"user": USER, "item": "video_id", "time": "time_ms"},
        attributes={"users": folder / "users.parquet", "items": folder / "items.csv"},
        outcomes=list(outcomes),
    )


def news(folder: Path, _: int) -> Task:
    """One week is trained on, and the next is judged."""
    weeks = [pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "later")]
    baselines = {
        "LightGBM": partial(labelled.boosted_news, live=False),
        "LightGBM, live counts": partial(labelled.boosted_news, live=True),
    }
    return LabelledTask(
        pd.concat(weeks, ignore_index=True),
        len(weeks[0]),
        ["click"],
        ["dien"],
        baselines,
        names={"user": USER, "item": ITEM, "time": CLOCK},
        attributes={"items": folder / "items.parquet"},
        request="request_id",
    )


def shop_log(folder: Path, one_in: int) -> pd.DataFrame:
    """Known customers' purchases of products."""
    rows = pd.read_parquet(folder / "events.parquet").dropna(subset="CustomerID")
    rows = rows[(rows.Quantity > 0) & rows.StockCode.str.match(r"\d")]
    seconds = rows.InvoiceDate.dt.as_unit("s").astype(int)
    log = pd.DataFrame({USER: rows.CustomerID.astype(int), ITEM: rows.StockCode, CLOCK: seconds})
    return _in_order(_some_users(log.astype(IDS), one_in), CLOCK)


def shop(folder: Path, one_in: int) -> Task:
    """Each customer gets one list for the last 30 days."""
    log = shop_log(folder, one_in)
    is_later = log[CLOCK] >= pd.Timestamp("2011-11-10").timestamp()
    cases = one_list_each(earlier := log[~is_later], log[is_later])
    baselines = COUNTING | OWN_ITEMS | EASE | {"LightGBM": listed.boosted}
    return ListTask(earlier, cases, ["precision@10", "new precision@10"], baselines, repeats=True)


def films(folder: Path, _: int) -> Task:
    """One list for each user who came back."""
    earlier, later = (pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "later"))
    return ListTask(earlier, one_list_each(earlier, later), ["new precision@10"], COUNTING | EASE)


def movietweetings(folder: Path, one_in: int) -> Task:
    """Each event of the newest tenth is looked for."""
    log = _in_order(_some_users(pd.read_csv(folder / "events.csv", dtype=IDS), one_in), CLOCK)
    is_later = log[CLOCK] >= log[CLOCK].quantile(0.9)
    return ListTask(log[~is_later], next_events(log, log[is_later], CLOCK), NEXT_EVENT, COUNTING)


def beauty(folder: Path, one_in: int) -> Task:
    """Each user's last event is looked for."""
    log = _some_users(pd.read_csv(folder / "events.csv", dtype=IDS), one_in)
    return _last_events(_in_order(log, "position"), "position", 1)


def movielens(folder: Path, _: int) -> Task:
    """Each user's last five ratings are looked for, though others' later ones are trained on."""
    log = pd.read_csv(folder / "ratings.csv").rename(columns={"userId": USER, "movieId": ITEM})
    return _last_events(_in_order(log.astype(IDS), CLOCK), CLOCK, 5)


def published(folder: Path, _: int, metrics: Sequence[str], repeats: bool) -> Task:
    """A paper's own split: `train.parquet`, and `cases.json` with each history and its answers."""
    earlier = _in_order(pd.read_parquet(folder / "train.parquet").astype(IDS), "position")
    cases = [
        Case(None, {ITEM: np.array([*map(str, history)], object)}, None, {*map(str, wanted)})
        for history, wanted in json.loads((folder / "cases.json").read_text())
    ]
    return ListTask(earlier, cases, metrics, COUNTING | (OWN_ITEMS if repeats else {}), repeats)


def _last_events(log: pd.DataFrame, time: str, count: int) -> Task:
    is_later = log.groupby(USER).cumcount(ascending=False) < count
    return ListTask(log[~is_later], next_events(log, log[is_later], time), NEXT_EVENT, COUNTING)


def _in_order(rows: pd.DataFrame, time: str) -> pd.DataFrame:
    return rows.sort_values(time, kind="stable", ignore_index=True)


def _some_users(log: pd.DataFrame, one_in: int) -> pd.DataFrame:
    kept = [user for user in log[USER].unique() if crc32(str(user).encode()) % one_in == 0]
    return log[log[USER].isin(kept)]


ROWS = {
    "criteo": Row(partial(table, label="Label", key="Id", numbers="^I")),
    "avazu": Row(partial(table, label="click", key="id", numbers="^hour$", time="hour"), quick=1),
    "porto-seguro": Row(partial(table, label="target", key="id", numbers="(?<!_cat)$"), quick=1),
    "kuairand": Row(kuairand, quick=4),
    "online-retail": Row(shop, quick=8),
    "movietweetings": Row(movietweetings, quick=4),
    "amazon-beauty": Row(beauty, quick=6),
    "movielens-small": Row(movielens),
    "ml-1m": Row(partial(published, metrics=NEXT_EVENT, repeats=False)),
    "diginetica": Row(partial(published, metrics=["hr@20", "mrr@20"], repeats=True)),
    "tafeng": Row(partial(published, metrics=["recall@10"], repeats=True)),
    "films": Row(films),
    "news": Row(news),
}
