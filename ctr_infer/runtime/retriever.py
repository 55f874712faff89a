"""Finds the best items of the whole catalogue for a user, from raw ids."""

from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import accumulate, chain, pairwise
from numbers import Integral
from typing import Any

import numpy as np

from ctr_infer.columns.containers import as_objects
from ctr_infer.errors import InputError
from ctr_infer.runtime.bundle_runner import BundleRunner
from ctr_infer.runtime.index import ITEM_ROWS, open_index
from ctr_infer.runtime.request import Values, is_list
from ctr_infer.schema import FIRST_ID, Task
from ctr_infer.storage.arrays import Arrays
from ctr_infer.storage.held import HeldFolder

Filter = Iterable[Any] | None  # items' ids
Top = tuple[list[str], np.ndarray]  # ids and their scores, best first

USERS_AT_ONCE = 128
NOT_OFFERED = -1
_NONE = np.zeros(0, np.int64)


class Retriever(BundleRunner):
    """A retrieval bundle, ready to serve. It is opened as a `Ranker` is."""

    task = Task.RETRIEVAL

    def _load(self, held: HeldFolder, **how: Any) -> None:
        super()._load(held, **how)
        self.inputs = self.bundle.inputs
        self._index = open_index(held, self.bundle.manifest["index"])
        # From a position in the index to a row of the catalogue, and back.
        self._rows = np.load(held / ITEM_ROWS)
        self._positions = np.full(len(self.bundle.encoding.catalogue.rows), NOT_OFFERED, np.int32)
        self._positions[self._rows] = np.arange(len(self._rows))

    def top(
        self,
        *,
        history: Values | None = None,
        user: Values | None = None,
        context: Values | None = None,
        k: int = 10,
        keep_seen: bool | None = None,
        only: Filter = None,
        exclude: Filter = None,
    ) -> Top:
        """The ids of the `k` best items, and their float32 scores, best first.

        The first arguments are `Ranker.score`'s. Items of the history, however long it is, are
        left out unless `keep_seen`, which by default is whether the training log had repeats.
        `only` has the ids to choose among, and `exclude` those to leave out; unknown ones are
        passed over. Fewer than `k` come back only if no more remain.
        """
        request = {"history": history, "user": user, "context": context}
        return self.top_many([request], k=k, keep_seen=keep_seen, only=only, exclude=exclude)[0]

    def top_many(self, requests: Sequence[Values], **options: Any) -> list[Top]:
        """`top` for many users at once. Each request has their `history`, `user` and `context`."""
        found = self._search(requests, own=0, **options)
        ids = self._ids([positions for positions, _ in found])
        return [(each, scores) for each, (_, scores) in zip(ids, found, strict=True)]

    def shortlists(self, requests: Sequence[Values], own: int, **options: Any) -> list[list[str]]:
        """The ids of `top_many`. If seen items are kept, up to `own` of them follow."""
        return self._ids([positions for positions, _ in self._search(requests, own, **options)])

    def encoded_shortlists(
        self, inputs: Arrays, pasts: Sequence[np.ndarray], k: int, *, keep_seen: bool
    ) -> list[np.ndarray]:
        """As `shortlists`, for the graph's inputs. Items are given as rows of the catalogue."""
        known = (self._positions[past[past < len(self._positions)]] for past in pasts)
        seen = [each[each != NOT_OFFERED] for each in known]
        found = self._nearest(self.score_encoded(inputs), seen, k, k, keep_seen, None, _NONE)
        return [self._rows[positions] for positions, _ in found]

    def _search(
        self,
        requests: Sequence[Values],
        own: int,
        *,
        k: int = 10,
        keep_seen: bool | None = None,
        only: Filter = None,
        exclude: Filter = None,
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        check_count("k", k)
        keep_seen = self.bundle.repeats if keep_seen is None else keep_seen
        among = None if only is None else self._offered("only", only)
        excluded = _NONE if exclude is None else self._offered("exclude", exclude)
        if among is not None:
            among, excluded = np.setdiff1d(among, excluded, assume_unique=True), _NONE
        if not requests:
            return []
        histories = [self._history(each) for each in requests]
        vectors = self._vectors(requests, histories)
        seen = self._seen(histories) if own or not keep_seen else []
        return self._nearest(vectors, seen, k, own, keep_seen, among, excluded)

    def _nearest(
        self,
        vectors: np.ndarray,
        seen: list[np.ndarray],
        k: int,
        own: int,
        keep_seen: bool,
        among: np.ndarray | None,
        excluded: np.ndarray,
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        banned: Iterable[np.ndarray] = [excluded] * len(vectors) if keep_seen else seen
        if len(excluded) and not keep_seen:
            banned = (np.append(each, excluded) for each in seen)  # in turn, as it may be long
        found = list(self._index.search_many(vectors, int(k), banned, among))
        for user, past in enumerate(seen if keep_seen else ()):
            past = past[~np.isin(past, excluded) if among is None else np.isin(past, among)]
            best, scores = found[user]
            found[user] = np.append(best, np.setdiff1d(_favourites(past, own), best)), scores
        return found

    def _history(self, request: Values) -> Values | None:
        if others := request.keys() - {"history", "user", "context"}:
            raise InputError(f"a request has history, user and context, and no {min(others)!r}")
        past, schema = self._requests.events(request.get("history")), self.bundle.schema
        if past and schema.item in past:
            if not is_list(items := past[schema.item]):
                raise InputError(f"history: {schema.item!r}: expected a list, not {items!r:.60}")
            if times := schema.past_times:
                past.setdefault(times.column.name, [None] * len(items))
        return past

    def _vectors(self, requests: Sequence[Values], histories: Sequence[Any]) -> np.ndarray:
        """Users with histories of like length go together, so that little is padding."""
        item = self.bundle.schema.item
        order = sorted(range(len(requests)), key=lambda i: len((histories[i] or {}).get(item, ())))
        parts = []
        for start in range(0, len(order), USERS_AT_ONCE):
            some = order[start : start + USERS_AT_ONCE]
            inputs = self._requests.encode_users(
                [requests[i].get("user") for i in some],
                [histories[i] for i in some],
                [requests[i].get("context") for i in some],
            )
            parts.append(self.score_encoded(inputs))
        return parts[0] if len(order) == 1 else np.concatenate(parts)[np.argsort(order)]

    def _seen(self, histories: Sequence[Values | None]) -> list[np.ndarray]:
        """The positions of each history's items, oldest first."""
        items = [(each or {}).get(self.bundle.schema.item, ()) for each in histories]
        every = items[0] if len(items) == 1 else list(chain.from_iterable(map(as_objects, items)))
        positions = self._positions[self.bundle.encoding.item_rows(every)]
        return [each[each != NOT_OFFERED] for each in _dealt(positions, items)]

    def _offered(self, argument: str, ids: Any) -> np.ndarray:
        """The positions of those that are in the index, sorted and distinct."""
        try:
            rows = self.bundle.encoding.item_rows(list(ids) if isinstance(ids, Set) else ids)
        except InputError as error:
            raise InputError(f"{argument}: {error}") from None
        positions = np.unique(self._positions[rows]).astype(np.int64)
        return positions[positions != NOT_OFFERED]

    def _ids(self, lists: Sequence[np.ndarray]) -> list[list[str]]:
        rows = self._rows[np.concatenate([_NONE, *lists])]
        return list(_dealt(self.bundle.encoding.catalogue.rows.ids.take(rows - FIRST_ID), lists))


def _dealt(values: Any, lists: Sequence[Any]) -> Iterator[Any]:
    """Cuts `values` into pieces as long as the `lists`."""
    return (values[start:end] for start, end in pairwise(accumulate(map(len, lists), initial=0)))


def _favourites(past: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` distinct items of a history: its commonest and its latest, in turn."""
    items, age, times = np.unique(past[::-1], return_index=True, return_counts=True)
    by_times, by_age = np.lexsort((age, -times)).argsort(), age.argsort().argsort()
    return items[np.minimum(2 * by_times, 2 * by_age + 1).argsort()[:count]]


def check_count(name: str, count: object) -> None:
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 1:
        raise InputError(f"{name} must be a whole number, 1 or more, not {count!r}")
