"""Retrieval and then ranking: from the whole catalogue to a short list."""

import math
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from ctr_infer.columns.containers import as_dict
from ctr_infer.errors import InputError
from ctr_infer.limits import CANDIDATES
from ctr_infer.runtime.ranker import Ranker
from ctr_infer.runtime.request import Values, without_skips
from ctr_infer.runtime.retriever import Filter, Retriever, Top, check_count
from ctr_infer.schema import FIRST_ID, Group, Role, Schema
from ctr_infer.storage.arrays import Arrays

LARGEST_WEIGHT = 1e30  # so that a sum stays within float32


class Ranked(NamedTuple):
    """One user's list, best first."""

    ids: list[str]
    scores: np.ndarray  # those that gave the order
    labels: Arrays  # each label's own scores


class Recommender:
    """The `ranker` orders the best `candidates` that the `retriever` finds.

    Where repeats are allowed it is also given the user's own items, up to as many again. The
    order is that of the first label's score, or of the sum of labels' scores times their `weights`.
    """

    def __init__(
        self,
        retriever: Retriever,
        ranker: Ranker,
        candidates: int = CANDIDATES,
        weights: Mapping[str, float] | None = None,
    ) -> None:
        check_count("candidates", candidates)
        self.retriever, self.ranker, self.candidates = retriever, ranker, candidates
        self.weights = _checked(weights, ranker)
        finds, ranks = retriever.bundle, ranker.bundle
        if ranks.schema.item.casefold() != finds.schema.item.casefold():
            raise InputError(
                f"the items of {finds.folder} are {finds.schema.item!r}, and those of "
                f"{ranks.folder} are not; train both with the same --item"
            )
        if (ranks.encoding.item_rows(finds.encoding.catalogue.rows.ids[:1000]) < FIRST_ID).all():
            raise InputError(
                f"{ranks.folder} knows none of the commonest items of {finds.folder}; "
                "train both on the same log"
            )
        self.bundle = finds
        self.inputs = tuple({each.name: each for each in ranks.inputs + finds.inputs}.values())
        read = [each.column for each in ranks.inputs if each.group == Group.CANDIDATE]
        self._per_candidate = [column.name for column in read if column.role == Role.CANDIDATE]
        self._attributes = [
            c.name
            for c in finds.schema.with_role(Role.ITEM)
            if c.name != finds.schema.item and c.name in {each.name for each in read}
        ]
        self._rankers_own = _keys(ranks.schema) - _keys(finds.schema)
        self._retrievers_own = _keys(finds.schema) - _keys(ranks.schema)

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
        """As `Retriever.top`, with the ranker's order and scores."""
        request = {"history": history, "user": user, "context": context}
        return self.top_many([request], k=k, keep_seen=keep_seen, only=only, exclude=exclude)[0]

    def top_many(self, requests: Sequence[Values], **options: Any) -> list[Top]:
        """As `Retriever.top_many`."""
        return [(each.ids, each.scores) for each in self.ranked(requests, **options)]

    def ranked(self, requests: Sequence[Values], *, k: int = 10, **options: Any) -> list[Ranked]:
        """As `top_many`, with every label's scores as well."""
        check_count("k", k)
        requests = [_rereadable(each) for each in requests]
        asked = [_without(self._positives(each), self._rankers_own) for each in requests]
        shortlists = self.retriever.shortlists(
            asked, k=max(k, self.candidates), own=self.candidates, **options
        )
        return [self._rank(*each, k) for each in zip(requests, shortlists, strict=True)]

    def with_weights(self, weights: Mapping[str, float] | None) -> Self:
        """A recommender that shares these models, and orders by other weights."""
        other = copy(self)
        other.weights = _checked(weights, self.ranker)
        return other

    def _positives(self, request: Values) -> Values:
        """The retriever may have learnt from a log of clicks, and know nothing of skips."""
        history, ranks = request.get("history"), self.ranker.bundle
        if ranks.schema.skips is None or not isinstance(history, Mapping):
            return request
        schemas = ranks.schema, self.bundle.schema
        names = {each.name.casefold() for schema in schemas for each in schema.further_histories}
        further = {key: history[key] for key in history if str(key).casefold() in names}
        events = {key: history[key] for key in history if key not in further}
        return {**request, "history": without_skips(events, ranks.encoding) | further}

    def _rank(self, request: Values, ids: list[str], k: int) -> Ranked:
        candidates: dict[str, Any] = {self.bundle.schema.item: ids} | self._attributes_of_new(ids)
        given = {str(key).casefold() for key in request.get("context") or ()}
        candidates |= {
            n: [None] * len(ids) for n in self._per_candidate if n.casefold() not in given
        }
        labels = self.ranker.scores(
            **_without(request, self._retrievers_own), candidates=candidates
        )
        scores = np.sum([weight * labels[label] for label, weight in self.weights.items()], axis=0)
        best = np.argsort(-scores, kind="stable")[:k]
        own = {label: each[best] for label, each in labels.items()}
        return Ranked([ids[index] for index in best.tolist()], scores[best], own)

    def _attributes_of_new(self, ids: list[str]) -> dict[str, Any]:
        """Re-indexing gives the retriever's catalogue items that the ranker's lacks."""
        if not self._attributes:
            return {}
        new = np.flatnonzero(self.ranker.bundle.encoding.item_rows(ids) < FIRST_ID)
        attributes: dict[str, Any] = {n: [None] * len(ids) for n in self._attributes if len(new)}
        encoding = self.bundle.encoding
        for place, row in zip(new, encoding.item_rows([ids[each] for each in new]), strict=True):
            for name, values in attributes.items():
                values[place] = encoding.codec(name).decode(encoding.catalogue.columns[name][row])
        return attributes


def _checked(weights: Mapping[str, float] | None, ranker: Ranker) -> dict[str, float]:
    if weights is None:
        return {next(iter(ranker.labels)): 1.0}
    for label, weight in weights.items():
        if label not in ranker.labels:
            raise InputError(
                f"the ranker has no label {label!r} to weigh; it has {', '.join(ranker.labels)}"
            )
        if not isinstance(weight, Real) or not math.fabs(weight) <= LARGEST_WEIGHT:
            raise InputError(f"the weight of {label!r} must be a finite number, not {weight!r}")
    if not any(weights.values()):
        raise InputError("at least one label needs a weight other than 0")
    return {label: float(weight) for label, weight in weights.items()}


def _rereadable(request: Values) -> Values:
    """Both models read the history, and an iterator would be spent by the first."""
    if not isinstance(history := as_dict(request.get("history")), Mapping):
        return request
    lists = {key: list(each) for key, each in history.items() if isinstance(each, Iterator)}
    return {**request, "history": {**history, **lists}}


def _keys(schema: Schema) -> set[str]:
    return {name.casefold() for name in (*(each.name for each in schema.columns), *schema.ignored)}


def _without(request: Values, keys: set[str]) -> dict[str, Any]:
    """A column that only one of the models was trained with is no mistake to the other."""
    return {
        group: {key: values[key] for key in values if str(key).casefold() not in keys}
        if keys and hasattr(values, "items")
        else values
        for group, values in request.items()
    }
