"""A retriever, alone and with a ranker after it, judged on what users went on to have."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.scoreboard.task import Figures, Result, ship, timed
from ctr_infer import Ranker, Recommender, Retriever

USER, ITEM, CLOCK = "user_id", "item_id", "timestamp"
CASES_AT_ONCE = 256


class Case(NamedTuple):
    user: str | None
    history: Mapping[str, np.ndarray]  # by column, oldest first
    time: int | None
    wanted: Set[str]


Scorer = Callable[[Sequence[Case]], np.ndarray]  # gives `[cases, items]`
Lister = Callable[[Sequence[Case], int, bool], list[Sequence[str]]]  # given `k` and `only_new`


@dataclass
class ListTask:
    earlier: pd.DataFrame  # the training log, oldest first. Ids are text, and a clock is seconds
    cases: Sequence[Case]
    metrics: Sequence[str]  # as "hr@10"; "new precision@10" leaves out what a user has had
    baselines: Mapping[str, Callable[[pd.DataFrame, pd.Index], Scorer]]
    repeats: bool = False  # whether baselines offer a user's own items; a bundle decides itself

    def baseline_results(self) -> Iterator[Result]:
        items = pd.Index(self.earlier[ITEM].unique(), dtype=object)
        for name, baseline in self.baselines.items():
            scorer, seconds = timed(baseline, self.earlier, items)
            yield Result(name, seconds, self.figures(partial(self._best, scorer, items)))

    def model_results(self, seed: int, scratch: Path) -> Iterator[Result]:
        """The time beside the pair is the ranker's alone."""
        self.earlier.to_parquet(log := scratch / "earlier.parquet", index=False)
        bundle, seconds = timed(ship, "sdm", {"data": log}, seed, scratch)
        retriever = Retriever(bundle)
        yield Result("sdm", seconds, self.figures(partial(self._served, retriever)))
        bundle, seconds = timed(ship, "dien", {"data": log}, seed, scratch)
        both = Recommender(retriever, Ranker(bundle))
        yield Result("sdm, then dien", seconds, self.figures(partial(self._served, both)))

    def figures(self, lister: Lister) -> Figures:
        found, figures = {}, {}
        for metric in self.metrics:
            name, length = metric.removeprefix("new ").split("@")
            asked = k, only_new = int(length), metric.startswith("new ")
            if asked not in found:
                cases = list(_wanting_new(self.cases)) if only_new else self.cases
                parts = batched(cases, CASES_AT_ONCE)
                found[asked] = cases, [each for part in parts for each in lister(part, k, only_new)]
            pairs = zip(*found[asked], strict=True)
            figures[metric] = np.mean([measure(name, ids, case.wanted, k) for case, ids in pairs])
        return figures

    def _served(
        self, server: Retriever | Recommender, cases: Sequence[Case], k: int, only_new: bool
    ) -> list[Sequence[str]]:
        requests = [self._request(case) for case in cases]
        keep_seen = False if only_new else None
        return [ids for ids, _ in server.top_many(requests, k=k, keep_seen=keep_seen)]

    def _request(self, case: Case) -> dict[str, Any]:
        context = {CLOCK: case.time} if CLOCK in self.earlier else {}
        return {"user": {USER: case.user}, "history": dict(case.history), "context": context}

    def _best(
        self, scorer: Scorer, items: pd.Index, cases: Sequence[Case], k: int, only_new: bool
    ) -> list[Sequence[str]]:
        lists = []
        for case, scores in zip(cases, np.array(scorer(cases), float), strict=True):
            if only_new or not self.repeats:
                had = items.get_indexer(case.history[ITEM])
                scores[had[had >= 0]] = -np.inf
            best = np.argpartition(-scores, k)[:k]
            lists.append(items[best[np.argsort(-scores[best], kind="stable")]].tolist())
        return lists


def measure(name: str, ids: Sequence[str], wanted: Set[str], k: int) -> float:
    """Of one list, which has at most `k` ids."""
    ranks = np.array([rank for rank, each in enumerate(ids, 1) if each in wanted])
    if not len(ranks):
        return 0.0
    ideal = np.arange(min(k, len(wanted))) + 1
    return {
        "hr": 1.0,
        "precision": len(ranks) / k,
        "recall": len(ranks) / len(wanted),
        "mrr": 1 / ranks[0],
        "ndcg": np.sum(1 / np.log2(ranks + 1)) / np.sum(1 / np.log2(ideal + 1)),
    }[name]


def one_list_each(earlier: pd.DataFrame, later: pd.DataFrame) -> list[Case]:
    """For each user of both, where `earlier` ends. All that they have in `later` is wanted."""
    histories, now = _histories(earlier), int(earlier[CLOCK].max()) + 1
    return [
        Case(user, histories[user], now, set(items))
        for user, items in later.groupby(USER)[ITEM]
        if user in histories
    ]


def next_events(log: pd.DataFrame, later: pd.DataFrame, time: str) -> list[Case]:
    """For each of the `later` rows of `log`, with its user's strictly earlier events."""
    histories, cases = _histories(log), []
    for user, item, now in later[[USER, ITEM, time]].itertuples(index=False):
        length = np.searchsorted(histories[user][time], now)
        history = {name: values[:length] for name, values in histories[user].items()}
        cases.append(Case(user, history, now, {item}))
    return cases


def _histories(log: pd.DataFrame) -> dict[str, dict[str, np.ndarray]]:
    columns = {name: log[name].to_numpy() for name in log if name != USER}
    return {
        user: {name: values[rows] for name, values in columns.items()}
        for user, rows in log.groupby(USER).indices.items()
    }


def _wanting_new(cases: Sequence[Case]) -> Iterator[Case]:
    for case in cases:
        if wanted := case.wanted - set(case.history[ITEM]):
            yield case._replace(wanted=wanted)
