"""Ranking on a log without labels: telling the next item from others that look as likely.

The model's logit is its retriever's plus its head's. The retriever learns a softmax over the items
that are new to a user. The head learns a softmax over the positive and a few hard negatives: new
items drawn by the retriever's own chances and, where users repeat, items of the history. Each
logit is lowered by the logarithm of how often its item is expected among those negatives, so the
whole estimates the chance that an item is the next, out of the entire catalogue.
"""

import math
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from ctr_infer.data import Dataset, Rows, Split
from ctr_infer.evaluation.baselines import commonest
from ctr_infer.evaluation.lists import NOTHING, about, ask, best_first, padded, ranks_of
from ctr_infer.evaluation.metrics import MODEL
from ctr_infer.evaluation.predictions import Outcomes
from ctr_infer.evaluation.queries import Lister, Queries
from ctr_infer.layers.batch import Batch
from ctr_infer.models.ranking import Losses, RankingModel
from ctr_infer.models.sequence.model import SequenceModel
from ctr_infer.schema import HISTORY_LENGTH, Group
from ctr_infer.training.objectives.catalogue import catalogue_vectors, item_columns, lister_of
from ctr_infer.training.objectives.correcting import fit_correction
from ctr_infer.training.objectives.ranking import Ranking, scorer_of
from ctr_infer.training.objectives.sampled_softmax import NEVER, SampledSoftmax, SoftmaxSample

SHORTLIST = 100  # of the retriever's best new items, and where users repeat as many of their own
HARD_NEGATIVES = 7
HEAD_SHARE = 8  # the head, which costs far more, sees one request in so many
# Softmaxes leave a user's logits free to shift. These terms tie them to the odds against one
# item drawn at random, so that scores can be compared between users.
SCALE_WEIGHT, ODDS_WEIGHT = 0.01, 0.25


class Shortlist(Ranking):
    headline = "hr@10"

    def __init__(self, model: SequenceModel, dataset: Dataset, device: torch.device) -> None:
        super().__init__(model, dataset, device)
        assert model.retriever
        self.recipe, self.train = model.retriever.recipe, dataset.next_items()[0]
        self._retriever = model.retriever
        self._softmax = SampledSoftmax(model.retriever, dataset, self.trends, only_new=True)
        self._log_items = math.log(len(self._softmax.items))
        # A basket's items share their negatives, and so get a few more.
        self._count = max(HARD_NEGATIVES, dataset.train.negatives) + self.train.requests.width - 1
        self._own_count = self._count // 2 * dataset.schema.repeats

    def losses(self, model: RankingModel, rows: Rows, rng: np.random.Generator) -> Losses:
        batch, weights = Batch.from_inputs(rows.inputs, self.device), self._weights(rows)
        estimate = self._softmax.estimate(self._retriever, batch, rows, rng)
        drift = (estimate.log_total - self._log_items).square() * estimate.counted
        few = rows.first(-(-len(rows.users) // HEAD_SHARE))
        return {
            "retrieval": (estimate.losses * weights).sum(),
            "scale": SCALE_WEIGHT * (drift * weights).sum(),
        } | self._head_losses(model, few, estimate, rng)

    def _head_losses(
        self, model: RankingModel, rows: Rows, estimate: SoftmaxSample, rng: np.random.Generator
    ) -> Losses:
        batch = Batch.from_inputs(rows.inputs, self.device)
        pool, places = self._with_negatives(rows, estimate, rng)
        offsets = self._offsets(batch, self._tensor(pool)[places], estimate)
        existed = self._tensor(self._softmax.existed(rows, pool[None])).expand(len(places), -1)
        is_usable = existed.gather(1, places) & offsets.isfinite()
        known = {"retrieval": torch.zeros_like(offsets)}
        if self.trends:
            popularity, periods = self._softmax.popularity(rows, pool, self.device)
            known["popularity"] = popularity[periods.unsqueeze(1), places]
        columns = item_columns(self.dataset.encoding, pool, self.device)
        candidates = {name: each[places] for name, each in columns.items()}
        logits, own = model.training_step(
            replace(batch, candidate=candidates, known=known), partial(self._sample_items, rng=rng)
        )
        (head,) = model.by_label(logits).values()
        width = rows.items.shape[1]
        positives, negatives = (head + offsets).where(is_usable, NEVER).tensor_split([width], 1)
        weights = self._weights(rows) * is_usable[:, :width]
        as_list = softplus(negatives.logsumexp(1, keepdim=True) - positives)
        as_odds = softplus(-positives) + softplus(negatives).sum(1, keepdim=True)
        return own | {
            "list": (as_list * weights).sum(),
            "odds": ODDS_WEIGHT * (as_odds * weights).sum(),
        }

    def _with_negatives(
        self, rows: Rows, estimate: SoftmaxSample, rng: np.random.Generator
    ) -> tuple[np.ndarray, Tensor]:
        """Catalogue rows, and each request's places among them `[U, *]`, which a GPU keeps.

        The positives come first, then new items, then any of the user's own.
        """
        users, width = rows.items.shape
        logits = estimate.shares[:users], estimate.logits.where(estimate.counted, NEVER)[:users]
        chances = torch.cat(logits, 1).detach().softmax(1).nan_to_num(1)
        picks = chances.multinomial(self._count - self._own_count, replacement=True)
        steps = rng.random((users, self._own_count)) * rows.inputs[HISTORY_LENGTH][:, None]
        history = rows.inputs[f"{Group.HISTORY}.{self.dataset.schema.item}"]
        others = np.hstack([rows.items, np.take_along_axis(history, steps.astype(int), 1)])
        pool = np.append(estimate.sample, others)
        sample, places = torch.arange(len(pool), device=self.device).tensor_split(
            [len(estimate.sample)]
        )
        positives, own = places.view(users, -1).tensor_split([width], 1)
        new = torch.cat([sample.expand(users, -1), positives], 1).gather(1, picks)
        return pool, torch.cat([positives, new, own], 1)

    def _offsets(self, batch: Batch, items: Tensor, estimate: SoftmaxSample) -> Tensor:
        """What is added to the head's logits. It is infinite for an item that cannot be drawn.

        A new item was drawn by the retriever's logit, which so cancels but for its denominator.
        """
        had = (items.unsqueeze(2) == batch.history[self.dataset.schema.item].unsqueeze(1)).sum(2)
        as_own = (batch.history_length.unsqueeze(1) / (self._own_count * had)).log()
        as_new = estimate.log_total[: len(had)].detach() - math.log(self._count - self._own_count)
        return as_new.where(had == 0, as_own) - self._log_items

    def validate(self, model: RankingModel) -> Outcomes:
        return self.evaluate(model, self.held_out["valid"], corrects=True)

    def evaluate(self, model: Any, split: Split, *, corrects: bool = False) -> Outcomes:
        """With lists. If it `corrects`, that is first fitted to whether each item is the next."""
        samples, chosen, layer = split.samples, self.listed(split), model.correction
        vectors = catalogue_vectors(model.eval().retriever, self.dataset.encoding, self.device)
        found = ask(self._shortlisters(model, vectors), samples, chosen)
        terms = found.pop("terms")
        ranks = ranks_of(found, samples, chosen, len(vectors))[MODEL]
        if layer and corrects:
            is_listed = ranks.lists != NOTHING
            is_next = (ranks.lists == ranks.targets[:, None])[is_listed]
            weight, layer.shift[0] = fit_correction(
                terms[is_listed], is_next, np.ones(len(is_next)), layer.plain, -self._log_items
            )
            layer.weight[0] = torch.as_tensor(weight)
        outcomes = super().evaluate(model, split)
        logits = terms @ layer.weight[0].numpy(force=True) if layer else terms
        outcomes.lists = replace(ranks, lists=best_first(ranks.lists, logits))
        return outcomes

    def _shortlisters(self, model: Any, vectors: Tensor) -> dict[str, Lister]:
        """Each user's shortlist, and what the correction weighs of each item, or else its logit."""
        new = lister_of(model.retriever, vectors, keep_seen=False, depth=SHORTLIST)
        score = scorer_of(model, self.device)

        @lru_cache(1)
        def shortlists(queries: Queries) -> np.ndarray:
            if not model.schema.repeats:
                return new(queries)
            return np.hstack([new(queries), padded(list(map(commonest, queries.pasts)), SHORTLIST)])

        def terms(queries: Queries) -> np.ndarray:
            asked, seen = about(queries, shortlists(queries)), list[Tensor]()
            if not model.correction:
                return next(iter(score(asked).values()))
            with model.correction.register_forward_pre_hook(lambda _, x: seen.extend(*x)):
                score(asked)
            return seen[0].numpy(force=True)

        return {MODEL: shortlists, "terms": terms}
