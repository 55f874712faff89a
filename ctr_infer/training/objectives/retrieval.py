"""Retrieval: a softmax over the catalogue, judged by where the user's next item stands in it."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ctr_infer.data import Dataset, NextItems, Rows
from ctr_infer.data.batches.samplers import ByFrequency, InBatch
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.evaluation.metrics import SPLIT_TITLES, Metrics
from ctr_infer.layers.batch import Batch
from ctr_infer.models import RetrievalModel
from ctr_infer.models.ranking import Losses
from ctr_infer.schema import FIRST_ID
from ctr_infer.training.objectives.objective import Objective, check_finite, log_loss
from ctr_infer.training.objectives.ranks import ITEMS_AT_ONCE, Ranks, best_unseen
from ctr_infer.training.objectives.sampled_softmax import places_of, sampled_softmax

NEGATIVES = 1024  # draws, which the batch shares
FLATTENING = 0.5  # they are drawn by this power of their frequency
BATCH_ROWS = 256
MAX_QUERIES = 50_000  # held-out events, each of which costs a pass over the catalogue


class Retrieval(Objective):
    headline = "hr@10"
    scores = "inner product"

    def __init__(self, model: RetrievalModel, dataset: Dataset, device: torch.device) -> None:
        super().__init__(model, dataset, device)
        self._positives, valid, test = dataset.next_items(model.horizon)
        self._is_labelled = model.learns_from_labels and not dataset.sampled_negatives
        self.train = dataset.train if self._is_labelled else self._positives
        self.held_out = {"valid": valid} | ({} if test is None else {"test": test})
        self._mean_weight = self.train.mean_weight() or 1
        self._retrievable = retrievable(model, dataset.encoding)
        if not self._retrievable:
            raise InputError("no item is common enough to be retrieved; lower --min-count")
        frequencies = self._positives.item_frequencies()
        if model.negatives == "sampled":
            # Every trained item is drawn at times, or nothing would hold its score down.
            frequencies = (frequencies[: self._retrievable.stop] + 1) ** FLATTENING
            frequencies[:FIRST_ID] = 0
        self._sampler = (ByFrequency if model.negatives == "sampled" else InBatch)(frequencies)

    def check_held_out(self) -> None:
        for name, split in self.held_out.items():
            if not any(any(_are_new(*each)) for each in split.queries(BATCH_ROWS, MAX_QUERIES)):
                raise InputError(
                    f"no {SPLIT_TITLES[name]} row is a positive with an item that is new to its "
                    "user, so retrieval cannot be judged; give more rows"
                )

    def initialise(self, model: RetrievalModel) -> None:
        if clock := self.dataset.schema.clock:
            model.start_from(*self._positives.period(clock.name))

    def losses(self, model: RetrievalModel, rows: Rows, rng: np.random.Generator) -> Losses:
        batch = Batch.from_inputs(rows.inputs, self.device)
        users, weights = model(batch), self._tensor(rows.weights) / self._mean_weight
        if self._is_labelled:
            logits = (users.unsqueeze(1) * model.item_vectors(batch.candidate)).sum(2)
            loss = log_loss(logits, self._tensor(rows.labels), weights) / rows.size
        else:
            counted = weights[:, 0] * self._tensor(rows.items[:, 0] < self._retrievable.stop)
            loss = (counted * self._softmax_losses(model, users, rows, rng)).mean()
        return {"log loss": loss}

    def _softmax_losses(
        self, model: RetrievalModel, users: Tensor, rows: Rows, rng: np.random.Generator
    ) -> Tensor:
        targets = rows.items[:, 0]
        (drawn,) = self._sampler.draw(rows.users, targets, NEGATIVES, rng)
        sample, counts = np.unique(drawn, return_counts=True)
        weights = self._tensor(counts / (len(drawn) * self._sampler.chances[sample])).to(
            users.dtype
        )
        # Each item once, so that in-batch negatives are the very vectors of the positives.
        items, places = np.unique(np.concatenate([targets, sample]), return_inverse=True)
        vectors = item_vectors(model, self.dataset.encoding, items, self.device)
        wanted, sampled = vectors.index_select(0, self._tensor(places)).split(
            [len(targets), len(sample)]
        )
        return sampled_softmax(
            (users * wanted).sum(1), users @ sampled.T, weights, places_of(rows.items, sample)
        )

    @torch.no_grad()
    def evaluate(self, model: RetrievalModel, split: NextItems) -> Ranks:
        items = catalogue_vectors(model.eval(), self.dataset.encoding, self.device)
        check_finite(items.sum().item(), "an item's vector")
        return self._ranks(
            split, items, lambda rows: model(Batch.from_inputs(rows.inputs, self.device))
        )

    def popularity(self, split: NextItems) -> Metrics:
        trained = np.arange(FIRST_ID, len(self.dataset.encoding.item_vocabulary))
        counts = self._tensor(self.dataset.popularity(trained)).float().unsqueeze(1)
        return self._ranks(
            split, counts, lambda rows: counts.new_ones(len(rows.items), 1)
        ).metrics()

    def _ranks(self, split: NextItems, items: Tensor, users: Callable[[Rows], Tensor]) -> Ranks:
        """A target that the model does not know is a miss. One that the user has is not asked."""
        lists, targets, asked = [], [], []
        for rows, seen in split.queries(BATCH_ROWS, MAX_QUERIES):
            lists.append(best_unseen(users(rows), items, [each - FIRST_ID for each in seen]))
            targets.append(rows.items[:, 0])
            asked += _are_new(rows, seen)
        wanted = np.concatenate(targets)[asked]
        wanted = np.where(wanted < FIRST_ID, len(items), wanted - FIRST_ID)
        repeats = 1 - len(wanted) / len(asked)
        return Ranks(np.concatenate(lists)[asked], wanted, len(self._retrievable), repeats)


def _are_new(rows: Rows, seen: list[np.ndarray]) -> list[bool]:
    return [item not in own for item, own in zip(rows.items[:, 0], seen, strict=True)]


def retrievable(model: RetrievalModel, encoding: Encoding) -> range:
    """The catalogue's rows that the model tells apart: untrained items need attributes."""
    describes_any = model.has_item_tower and len(encoding.catalogue.columns) > 1
    return range(
        FIRST_ID, len(encoding.catalogue.rows if describes_any else encoding.item_vocabulary)
    )


def item_vectors(
    model: RetrievalModel, encoding: Encoding, rows: np.ndarray, device: torch.device | None = None
) -> Tensor:
    columns = encoding.catalogue.columns
    return model.item_vectors(
        {name: torch.as_tensor(columns[name][rows], device=device) for name in columns}
    )


@torch.no_grad()
def catalogue_vectors(
    model: RetrievalModel, encoding: Encoding, device: torch.device | None = None
) -> Tensor:
    """`[items, D]`, for the `retrievable` rows."""
    rows = np.asarray(retrievable(model, encoding))
    parts = np.split(rows, range(ITEMS_AT_ONCE, len(rows), ITEMS_AT_ONCE))
    return torch.cat([item_vectors(model, encoding, part, device) for part in parts])
