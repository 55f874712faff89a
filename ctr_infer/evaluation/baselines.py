"""What counting achieves with no model. It knows the training rows and a request's history."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np
from scipy.sparse import csr_array

from ctr_infer.data.batches.item_statistics import ItemStatistics
from ctr_infer.evaluation.lists import DEPTH, NOTHING, padded
from ctr_infer.evaluation.metrics import OWN, POPULAR, RATE, RECENT, SIMILAR
from ctr_infer.evaluation.queries import Lister, Queries, Scorer
from ctr_infer.schema import FIRST_ID

REMEMBERED = 50  # of a user's newest events, whose neighbours vote

_NONE = np.zeros(0, np.int64)

Items = Sequence[np.ndarray]  # some for each user


def scorers(items: ItemStatistics) -> dict[str, Scorer]:
    """By name. Recent popularity settles the ties of those that read a history."""

    def of_every_label(score: Callable[[Queries], np.ndarray]) -> Scorer:
        return lambda queries: dict.fromkeys(items.schema.outputs, score(queries))

    def own(queries: Queries) -> np.ndarray:
        wanted = queries.items
        pairs = zip(wanted[:, :, None], queries.pasts, strict=True)
        had = np.array([(each == past).sum(1) for each, past in pairs]) * (wanted >= FIRST_ID)
        return had + items.recent[wanted] / 2

    def similar(queries: Queries) -> np.ndarray:
        wanted = queries.items
        users = np.arange(len(wanted)).repeat(wanted.shape[1])
        votes = _votes(items, queries.pasts)[users, wanted.ravel()].reshape(wanted.shape)
        return votes + 1e-9 * items.recent[wanted]

    found = {
        POPULAR: of_every_label(lambda queries: items.counts[queries.items]),
        RECENT: of_every_label(lambda queries: items.recent[queries.items]),
    }
    if items.schema.has_history:
        found |= {OWN: of_every_label(own), SIMILAR: of_every_label(similar)}
    if rates := items.rates:
        found[RATE] = lambda queries: {label: each[queries.items] for label, each in rates.items()}
    return found


def listers(items: ItemStatistics, *, keep_seen: bool) -> dict[str, Lister]:
    """By name. Each remembers its last answer, which `proposals` may ask for again."""

    def lister(popularity: np.ndarray, firsts: Callable[[Queries], Items] | None = None) -> Lister:
        order = np.argsort(-popularity, kind="stable")[: np.count_nonzero(popularity)]
        fill = partial(_filled, len(popularity), order[order >= FIRST_ID])
        return lru_cache(1)(
            lambda x: fill(firsts(x) if firsts else [_NONE] * len(x.members), x.barred(keep_seen))
        )

    found = {POPULAR: lister(items.counts), RECENT: lister(items.recent)}
    if items.schema.has_history:
        if keep_seen:
            found[OWN] = lister(items.recent, lambda x: list(map(commonest, x.pasts)))
        found[SIMILAR] = lister(items.recent, partial(_most_voted, items))
    return found


def proposals(baselines: dict[str, Lister]) -> Lister:
    """A shortlist for a ranker that cannot search: what those `listers` have, once each."""

    def lister(queries: Queries) -> np.ndarray:
        items = np.sort(np.hstack([x(queries) for name, x in baselines.items() if name != POPULAR]))
        items[np.diff(items, prepend=NOTHING) == 0] = NOTHING
        return np.sort(items)[:, -max(DEPTH, (items != NOTHING).sum(1).max()) :]

    return lister


def commonest(past: np.ndarray) -> np.ndarray:
    """A user's distinct items, the latest first among equally common ones."""
    items, latest, counts = np.unique(past[::-1], return_index=True, return_counts=True)
    return items[np.lexsort((latest, -counts))]


def _votes(items: ItemStatistics, pasts: Items) -> csr_array:
    """`[U, items]`: the neighbours of each user's newest events, which weigh less with age."""
    newest = [past[::-1][:REMEMBERED] for past in pasts]
    lengths, had = np.array([len(each) for each in newest]), np.concatenate(newest)
    ages = np.arange(len(had)) - (lengths.cumsum() - lengths).repeat(lengths)
    places = np.arange(len(pasts)).repeat(lengths), had
    own = csr_array((1 / (1 + ages), places), (len(pasts), items.size), np.float32)
    return own @ items.neighbours


def _most_voted(items: ItemStatistics, queries: Queries) -> list[np.ndarray]:
    votes, lists = _votes(items, queries.pasts), []
    voted, counts = (np.split(x, votes.indptr[1:-1]) for x in (votes.indices, -votes.data))
    for own, against, past in zip(voted, counts, queries.pasts, strict=True):
        enough = DEPTH + len(past)  # even if the whole past is barred
        best = against.argpartition(enough)[:enough] if enough < len(own) else slice(None)
        lists.append(own[best][against[best].argsort()])
    return lists


def _filled(size: int, popular: np.ndarray, firsts: Items, barred: Items) -> np.ndarray:
    """`[U, DEPTH]`: each user's `firsts` and then `popular` items, less the `barred` ones."""
    is_out, lists = np.arange(size) < FIRST_ID, []
    for first, unwanted in zip(firsts, barred, strict=True):
        is_out[unwanted] = True
        first = first[~is_out[first]][:DEPTH]
        is_out[first] = True
        rest = popular[: DEPTH + len(unwanted)]
        lists.append(np.append(first, rest[~is_out[rest]]))
        is_out[unwanted], is_out[first] = unwanted < FIRST_ID, False
    return padded(lists, DEPTH)
