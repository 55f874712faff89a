"""Batches of labelled rows."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ctr_infer.data.arrays import chunks
from ctr_infer.data.batches.recency import RecentEvents
from ctr_infer.data.batches.samplers import NegativeSampler
from ctr_infer.data.batches.samples import Samples
from ctr_infer.data.batches.shuffle import Shuffle
from ctr_infer.schema import UNKNOWN

HIDE_EVERY = 101
"""One id in this many of a training batch is hidden, so that "unknown" has a trained row."""


@dataclass(frozen=True)
class Rows:
    """`U` histories with `N` labelled candidates each."""

    inputs: dict[str, np.ndarray]  # by graph input name
    labels: np.ndarray  # float32 [U, N]
    weights: np.ndarray  # float32 [U, N]
    users: np.ndarray  # int64 [U]; tells apart users outside the vocabulary too
    items: np.ndarray  # int64 [U, N]: the candidates' rows in the catalogue


class Split:
    """The training, validation or test rows. With a sampler, each gains `negatives` negatives."""

    def __init__(
        self,
        samples: Samples,
        sampler: NegativeSampler | None = None,
        negatives: int = 0,
        seed: int = 0,
        recent: RecentEvents | None = None,
    ) -> None:
        self._samples, self._sampler, self._negatives, self._seed = (
            samples,
            sampler,
            negatives,
            seed,
        )
        self._inputs = samples.store.encoding.schema.inputs()
        self._ids = [each.name for each in self._inputs if each.column.kind.has_vocabulary]
        self._width = samples.rows.shape[1] + negatives
        self._weighs_negatives = True
        self._recent = recent

    def __len__(self) -> int:
        """Labelled rows in an epoch."""
        return len(self._recent or self._samples) * self._width

    def weighing_only_positives(self) -> Self:
        other = copy.copy(self)
        other._weighs_negatives = False
        return other

    def mean_weight(self) -> float:
        return sum(self._total_weights()) / (len(self._samples) * self._width)

    def log_odds(self) -> float:
        """The logit that best fits all the rows alike. Half a row each way keeps it finite."""
        negative, positive = self._total_weights()
        half = (negative + positive) / (len(self._samples) * self._width) / 2 or 1
        return float(np.log((positive + half) / (negative + half)))

    def _total_weights(self) -> list[float]:
        """Of the negatives, and of the positives."""
        totals = np.zeros(2)
        for chunk in chunks(len(self._samples), self._width):
            labels, weights = self._targets(self._samples.rows[chunk])
            totals += [(weights * (labels == each)).sum(dtype=float) for each in (0, 1)]
        return totals.tolist()

    def batches(self, rows: int, seed: int | None = None) -> Sequence[Rows]:
        """About `rows` labelled rows at a time. No batch depends on which others were read.

        With a `seed` they are for training: shuffled, with fresh negatives and a few ids hidden.
        Without one they are the same every time, whatever `rows` is.
        """
        step = max(1, rows // self._width)
        if seed is None:
            return _Lazily(
                lambda start: self._fixed(start, step), range(0, len(self._samples), step)
            )
        count = len(self._recent or self._samples)
        order, offset = Shuffle(count, seed), np.random.default_rng([seed, 3]).random()

        def batch(start: int) -> Rows:
            chosen = order.between(start, min(start + step, count))
            rng = np.random.default_rng([seed, 1, start])
            shuffled = self._rows(self._recent.at(chosen + offset) if self._recent else chosen, rng)
            self._hide_ids(shuffled.inputs, rng)
            return shuffled

        return _Lazily(batch, range(0, count, step))

    def _fixed(self, start: int, step: int) -> Rows:
        chosen = np.arange(start, min(start + step, len(self._samples)))
        stream = np.random.PCG64(self._seed).advance(start * self._negatives)
        return self._rows(chosen, np.random.Generator(stream))

    def _rows(self, chosen: np.ndarray, rng: np.random.Generator) -> Rows:
        store, own = self._samples.store, self._samples.rows[chosen]
        users, items = store.facts["user"][own[:, 0]], store.item_rows[own]
        if self._sampler:
            items = np.hstack([items, self._sampler.draw(users, items[:, 0], self._negatives, rng)])
        inputs = self._samples.inputs(self._inputs, chosen, items if self._sampler else None)
        return Rows(inputs, *self._targets(own), users, items)

    def _targets(self, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Labels and weights, of these rows of the store and then of their sampled negatives."""
        facts = self._samples.store.facts
        labels = np.zeros((len(own), self._width), np.float32)
        weights = np.ones_like(labels)
        labels[:, : own.shape[1]] = facts["label"][own]
        weights[:, : own.shape[1]] = facts["weight"][own]
        if not self._weighs_negatives:
            weights[labels == 0] = 1
        return labels, weights

    def _hide_ids(self, inputs: dict[str, np.ndarray], rng: np.random.Generator) -> None:
        """The rows are shuffled, so a stride from a random start is as fair as a mask."""
        for name, start in zip(
            self._ids, rng.integers(HIDE_EVERY, size=len(self._ids)), strict=True
        ):
            hidden = inputs[name].reshape(-1)[start::HIDE_EVERY]
            np.minimum(hidden, UNKNOWN, out=hidden)  # PADDING is lower, and stays


class _Lazily(Sequence[Rows]):
    def __init__(self, batch: Callable[[int], Rows], starts: range) -> None:
        self._batch, self._starts = batch, starts

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Lazily(self._batch, self._starts[index])
        return self._batch(self._starts[index])

    def __iter__(self) -> Iterator[Rows]:
        return map(self._batch, self._starts)
