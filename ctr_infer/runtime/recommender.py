"""Retrieval and then ranking: from the whole catalogue to a short list."""

import numpy as np

from ctr_infer.errors import InputError
from ctr_infer.runtime.ranker import Ranker
from ctr_infer.runtime.request import Values
from ctr_infer.runtime.retriever import Retriever, check_count
from ctr_infer.schema import FIRST_ID

CANDIDATES = 200


class Recommender:
    """The `ranker` orders the best `candidates` that the `retriever` finds."""

    def __init__(self, retriever: Retriever, ranker: Ranker, candidates: int = CANDIDATES) -> None:
        check_count("candidates", candidates)
        self.retriever, self.ranker, self.candidates = retriever, ranker, candidates
        finds, ranks = retriever.bundle, ranker.bundle
        self._item = finds.schema.item
        if ranks.schema.item.casefold() != self._item.casefold():
            raise InputError(
                f"{finds.folder} retrieves {self._item!r}, but the items of {ranks.folder} are "
                f"{ranks.schema.item or 'not named'!r}; train both with the same --item"
            )
        if (ranks.encoding.item_rows(finds.encoding.catalogue.rows.ids[:1000]) < FIRST_ID).all():
            raise InputError(
                f"{ranks.folder} knows none of the commonest items of {finds.folder}; "
                "train both on the same log"
            )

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
        ids, _ = self.retriever.top(
            history=history,
            user=user,
            context=context,
            k=max(k, self.candidates),
            keep_seen=keep_seen,
        )
        scores = self.ranker.score(
            history=history, user=user, context=context, candidates={self._item: ids}
        )
        best = np.argsort(-scores, kind="stable")[:k]
        return [ids[index] for index in best.tolist()], scores[best]
