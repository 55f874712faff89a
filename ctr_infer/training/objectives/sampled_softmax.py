"""A softmax over the whole catalogue, estimated from a sample of it (Bengio and Senécal, 2003)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ctr_infer.data import Dataset, Rows
from ctr_infer.data.batches.item_popularity import Trends
from ctr_infer.data.batches.samplers import ByFrequency, InBatch, Positives
from ctr_infer.errors import InputError
from ctr_infer.layers.batch import Batch, on_device
from ctr_infer.layers.inputs.counts import Popularity
from ctr_infer.models import RetrievalModel
from ctr_infer.schema import FIRST_ID, Group
from ctr_infer.training.objectives.catalogue import item_columns, retrievable

NEGATIVES = 1024  # draws, which the batch shares
FLATTENING = 0.5  # they are drawn by this power of their frequency
NEVER = -1e9  # the logit of an item that cannot be the next


@dataclass(frozen=True)
class SoftmaxSample:
    """Of `U` requests with up to `N` targets, from a sample of `M` items."""

    sample: np.ndarray  # [M] rows of the catalogue, sorted
    shares: Tensor  # [U, M]: the logarithm of each one's estimated share of the denominator
    logits: Tensor  # [U, N], of the targets
    counted: Tensor  # [U, N]: whether the target is among the items that compete
    log_total: Tensor  # [U, 1], of the denominator

    @property
    def losses(self) -> Tensor:
        return (self.log_total - self.logits) * self.counted


class SampledSoftmax:
    """Each drawn item counts as often as it was drawn, over how often it was expected to be.

    So the sample's share of the denominator is unbiased, whatever it was drawn from. The targets'
    share is known exactly. Only items that existed compete, and with `only_new` only those that
    are not in the history.
    """

    def __init__(
        self,
        model: RetrievalModel,
        dataset: Dataset,
        trends: Trends | None,
        *,
        only_new: bool,
    ) -> None:
        self._dataset, self._trends, self._only_new = dataset, trends, only_new
        self.items = retrievable(model, dataset.encoding)
        if not self.items:
            raise InputError("no item is common enough to be retrieved; lower --min-count")
        frequencies = dataset.items.counts
        if model.negatives == "sampled":
            # Every trained item is drawn at times, or nothing would hold its score down.
            frequencies = (frequencies[: self.items.stop] + 1) ** FLATTENING
            frequencies[:FIRST_ID] = 0
        self._sampler = (ByFrequency if model.negatives == "sampled" else InBatch)(frequencies)

    def estimate(
        self, model: RetrievalModel, batch: Batch, rows: Rows, rng: np.random.Generator
    ) -> SoftmaxSample:
        users, targets = model(batch), rows.items
        (drawn,) = self._sampler.draw(
            Positives(rows.users, targets[rows.mask, None]), NEGATIVES, rng
        )
        sample, counts = np.unique(drawn, return_counts=True)
        offsets = np.log(counts / (len(drawn) * self._sampler.chances[sample]), dtype=np.float32)
        exist = np.broadcast_to(self.existed(rows, sample[None]), (len(targets), len(sample)))
        offsets, counted = np.where(exist, offsets, NEVER), self._competing(rows, targets)
        offsets[places_of(targets, sample)] = NEVER
        if self._only_new:
            offsets[places_of(self._history(rows), sample)] = NEVER

        # Each item once, so that in-batch negatives are the very vectors of the positives.
        items, places = np.unique(np.append(targets, sample), return_inverse=True)
        vectors = model.item_vectors(item_columns(self._dataset.encoding, items, users.device))
        vectors = vectors.index_select(0, on_device(places, users.device))
        wanted, sampled = vectors.split([targets.size, len(sample)])
        logits = (wanted.unflatten(0, targets.shape) * users.unsqueeze(1)).sum(2)
        shares = torch.addmm(on_device(offsets, users.device).to(users), users, sampled.T)
        if self._trends:
            logits = logits + self.trend_logits(model, users, rows, targets)
            shares = shares + self.trend_logits(model, users, rows, sample[None])
        mask = on_device(counted & rows.mask, users.device)
        own = logits.where(mask, NEVER).logsumexp(1, keepdim=True)
        return SoftmaxSample(sample, shares, logits, mask, own.logaddexp(shares.logsumexp(1, True)))

    def trend_logits(
        self, model: RetrievalModel, users: Tensor, rows: Rows, items: np.ndarray
    ) -> Tensor:
        """What the popularity of catalogue rows `[U or 1, N]`, at each row's time, adds."""
        assert self._trends
        assert rows.times is not None
        if len(items) == len(users):
            codes = on_device(self._trends.at(rows.times, self._indices(items)), users.device)
            features = Popularity.features(codes).to(users)
        else:
            popularity, periods = self.popularity(rows, items[0], users.device)
            features = popularity.to(users).mT.contiguous()[periods].mT
        return ((users @ model.trend.T).unsqueeze(1) @ features.mT).squeeze(1)

    def popularity(
        self, rows: Rows, items: np.ndarray, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """That of catalogue rows `[M]` in each of a few periods, `[P, M, *]`, and each row's."""
        assert self._trends
        assert rows.times is not None
        codes = on_device(self._trends.codes[:, self._indices(items)], device)
        return Popularity.features(codes), on_device(self._trends.periods(rows.times), device)

    def _indices(self, items: np.ndarray) -> np.ndarray:
        return self._dataset.encoding.catalogue.columns[self._dataset.schema.item][items]

    def _competing(self, rows: Rows, targets: np.ndarray) -> np.ndarray:
        counted = self.existed(rows, targets)
        if self._only_new:
            counted &= ~(targets[:, :, None] == self._history(rows)[:, None]).any(2)
        return counted

    def existed(self, rows: Rows, items: np.ndarray) -> np.ndarray:
        """Whether the model knows these catalogue rows `[U or 1, N]`, and they had appeared."""
        is_known = (items >= FIRST_ID) & (items < self.items.stop)
        if not self._trends or rows.times is None or self._dataset.births is None:
            return is_known
        return is_known & (self._dataset.births[items] < rows.times[:, None])

    def _history(self, rows: Rows) -> np.ndarray:
        """A trained item's index is its row of the catalogue."""
        return rows.inputs[f"{Group.HISTORY}.{self._dataset.schema.item}"]


def places_of(items: np.ndarray, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where `[U, M]` pairs a user with one of their `items` `[U, K]`, for a sorted `sample`."""
    users, _ = real = (items >= FIRST_ID).nonzero()
    places = sample.searchsorted(items[real]).clip(max=len(sample) - 1)
    found = sample[places] == items[real]
    return users[found], places[found]
