"""Asks for a list before each event, and sees where the event's item stands in it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ctr_infer.data.batches.samples import Samples
from ctr_infer.evaluation.intervals import Estimate, mean
from ctr_infer.evaluation.metrics import Metrics
from ctr_infer.evaluation.queries import Lister, Queries, Scorer
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.schema import FIRST_ID, UNKNOWN
from ctr_infer.storage.arrays import Arrays

CUTOFFS = (10, 50)
DEPTH = max(CUTOFFS)
NOTHING = -1  # ends the list of a user who has nearly every item
USERS_AT_ONCE = 64


def discounts(places: int) -> np.ndarray:
    """What NDCG gives for a hit at each place."""
    return 1 / np.log2(np.arange(places) + 2)


@dataclass(frozen=True)
class Ranks:
    """Every event counts, so an item that a list may not hold, or has never seen, is a miss."""

    lists: np.ndarray  # [S, DEPTH] items, the best first
    targets: np.ndarray  # [S]
    users: np.ndarray  # [S], numbered
    catalogue: int  # how many items could have been recommended
    repeats: float = 0.0  # the share of events whose user had the item already

    def only(self, events: np.ndarray) -> "Ranks":
        lists, targets, users = (x[events] for x in (self.lists, self.targets, self.users))
        return replace(self, lists=lists, targets=targets, users=users)

    def estimates(self) -> dict[str, Estimate]:
        hits, ones = self.lists == self.targets[:, None], np.ones(len(self.targets))
        return {
            f"{metric}@{k}": mean(hits[:, :k] @ worth, ones, self.users)
            for k in CUTOFFS
            for metric, worth in (("hr", np.ones(k)), ("ndcg", discounts(k)))
        }

    def metrics(self) -> Metrics:
        shown = np.setdiff1d(self.lists[:, : CUTOFFS[0]], [NOTHING])
        return {key: each.figure for key, each in self.estimates().items()} | {
            f"coverage@{CUTOFFS[0]}": len(shown) / self.catalogue,
            "repeats": self.repeats,
        }

    def hit_rates(self) -> np.ndarray:
        """`[DEPTH]`: the share of targets among the first 1, 2, ... items."""
        return (self.lists == self.targets[:, None]).mean(0).cumsum()


def ask(
    listers: Mapping[str, Lister],
    samples: Samples,
    chosen: np.ndarray,
    reporter: Reporter = SILENT,
    at_once: int = USERS_AT_ONCE,
) -> Arrays:
    """Each one's answers for the `chosen` samples. Histories of like length go together, so
    that little is padding.
    """
    order = (samples.stop[chosen] - samples.start[chosen]).argsort(kind="stable")
    answers: Arrays = {}
    for some in np.split(order, range(at_once, len(order), at_once)):
        queries = Queries(samples, chosen[some, None])
        for name, lister in listers.items():
            found = lister(queries)
            if name not in answers:
                answers[name] = np.empty((len(chosen), *found.shape[1:]), found.dtype)
            answers[name][some] = found
        reporter.advance(len(some))
    return answers


def ranks_of(
    lists: Arrays, samples: Samples, chosen: np.ndarray, catalogue: int | None = None
) -> dict[str, Ranks]:
    """From what `ask` gave. By default, the whole catalogue could have been recommended."""
    store, rows = samples.store, samples.rows[chosen]
    targets, users = store.item_rows[rows], store.facts["user"][rows]
    pasts = map(samples.past_items, chosen.tolist())
    repeats = float(np.mean([item in past for item, past in zip(targets, pasts, strict=True)]))
    catalogue = catalogue or len(store.encoding.catalogue.rows) - FIRST_ID
    return {name: Ranks(each, targets, users, catalogue, repeats) for name, each in lists.items()}


def reranked(shortlister: Lister, scorer: Scorer) -> Lister:
    """Puts each shortlist in the order of the first label's scores."""

    def lister(queries: Queries) -> np.ndarray:
        items = shortlister(queries)
        first, *_ = scorer(about(queries, items)).values()
        return best_first(items, first)

    return lister


def about(queries: Queries, shortlists: np.ndarray) -> Queries:
    """The same requests, with these as their candidates."""
    return replace(queries, candidates=np.where(shortlists == NOTHING, UNKNOWN, shortlists))


def best_first(items: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The best DEPTH of each user's `items` `[U, N]`, of which some may be NOTHING."""
    order = np.where(items == NOTHING, np.inf, -scores).argsort(1, kind="stable")
    return np.take_along_axis(items, order[:, :DEPTH], 1)


def padded(lists: list[np.ndarray], width: int) -> np.ndarray:
    """`[U, width]`, with NOTHING after a short list."""
    table = np.full((len(lists), width), NOTHING)
    for row, items in zip(table, lists, strict=True):
        row[: len(items)] = items[:width]
    return table
