"""Retrieval and then ranking: from the whole catalogue to a short list."""

from typing import Any

import numpy as np

from ctr_infer.errors import InputError
from ctr_infer.runtime.ranker import Ranker
from ctr_infer.runtime.request import Values
from ctr_infer.runtime.retriever import Retriever, check_count
from ctr_infer.schema import FIRST_ID, Group, Role, Schema

CANDIDATES = 200


class Recommender:
    """The `ranker` orders the best `candidates` that the `retriever` finds."""

    def __init__(self, retriever: Retriever, ranker: Ranker, candidates: int = CANDIDATES) -> None:
        check_count("candidates", candidates)
        self.retriever, self.ranker, self.candidates = retriever, ranker, candidates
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
        keep_seen: bool = False,
    ) -> tuple[list[str], np.ndarray]:
        """As `Retriever.top`, with the ranker's order and scores."""
        check_count("k", k)
        request = {"history": history, "user": user, "context": context}
        ids, _ = self.retriever.top(
            **_without(request, self._rankers_own), k=max(k, self.candidates), keep_seen=keep_seen
        )
        candidates: dict[str, Any] = {self.bundle.schema.item: ids} | self._attributes_of_new(ids)
        given = {str(key).casefold() for key in context or ()}
        candidates |= {
            n: [None] * len(ids) for n in self._per_candidate if n.casefold() not in given
        }
        scores = self.ranker.score(**_without(request, self._retrievers_own), candidates=candidates)
        best = np.argsort(-scores, kind="stable")[:k]
        return [ids[index] for index in best.tolist()], scores[best]

    def _attributes_of_new(self, ids: list[str]) -> dict[str, Any]:
        """Re-indexing gives the retriever's catalogue items that the ranker's lacks."""
        if not self._attributes:
            return {}
        new = np.flatnonzero(self.ranker.bundle.encoding.item_rows(ids) < FIRST_ID)
        attributes: dict[str, Any] = {n: [None] * len(ids) for n in self._attributes if len(new)}
        encoding = self.bundle.encoding
        for place, row in zip(new, encoding.item_rows([ids[each] for each in new]), strict=True):
            for name, values in attributes.items():
                value = encoding.catalogue.columns[name][row]
                if name in encoding.vocabularies:
                    texts = encoding.vocabularies[name].ids
                    members = [texts[i - FIRST_ID] for i in value.ravel() if i >= FIRST_ID]
                    value = members if value.ndim else next(iter(members), None)
                values[place] = value
        return attributes


def _keys(schema: Schema) -> set[str]:
    return {name.casefold() for name in (*(each.name for each in schema.columns), *schema.ignored)}


def _without(request: dict[str, Any], keys: set[str]) -> dict[str, Any]:
    """A column that only one of the models was trained with is no mistake to the other."""
    return {
        group: {key: values[key] for key in values if str(key).casefold() not in keys}
        if keys and hasattr(values, "items")
        else values
        for group, values in request.items()
    }
