"""Batches of labelled rows."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ctr_infer.data.negatives import NegativeSampler
from ctr_infer.data.recency import RecentEvents
from ctr_infer.data.samples import Samples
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
        return float(self._targets(self._samples.rows)[1].mean(dtype=float))

    def log_odds(self) -> float:
        """The logit that best fits all the rows alike. Half a row each way keeps it finite."""
        labels, weights = self._targets(self._samples.rows)
        positive, negative = (weights[labels == each].sum(dtype=float) for each in (1, 0))
        half = weights.mean() / 2 or 1
        return float(np.log((positive + half) / (negative + half)))

    def batches(self, rows: int, rng: np.random.Generator | None = None) -> Iterator[Rows]:
        """About `rows` labelled rows at a time.

        With `rng` they are for training: shuffled, with fresh negatives and a few ids hidden.
        Without it they are the same every time, whatever `rows` is.
        """
        step = max(1, rows // self._width)
        order = np.arange(len(self._samples))
        if rng is not None:
            order = self._recent.draw(rng) if self._recent else rng.permutation(order)
        draws = rng or np.random.default_rng(self._seed)
        for start in range(0, len(order), step):
            batch = self._rows(order[start : start + step], draws)
            if rng is not None:
                self._hide_ids(batch.inputs, rng)
            yield batch

    def _rows(self, chosen: np.ndarray, rng: np.random.Generator) -> Rows:
        store, own = self._samples.store, self._samples.rows[chosen]
        users = store.facts["user"][own[:, 0]]
        labels, weights = self._targets(own)
        candidates = None
        if self._sampler:
            positives = store.item_rows[own]
            negatives = self._sampler.draw(users, positives[:, 0], self._negatives, rng)
            candidates = np.hstack([positives, negatives])
        return Rows(self._samples.inputs(self._inputs, chosen, candidates), labels, weights, users)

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
