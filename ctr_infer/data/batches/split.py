"""Batches of labelled rows."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ctr_infer.columns import codec_of
from ctr_infer.data.arrays import chunks, places, span
from ctr_infer.data.batches.impressions import hide_outcomes
from ctr_infer.data.batches.ragged import Requests
from ctr_infer.data.batches.recency import CatchingUp, Epoch, Everything
from ctr_infer.data.batches.samplers import Positives, Sampler
from ctr_infer.data.batches.shuffle import Shuffle
from ctr_infer.schema import UNKNOWN

HIDE_EVERY = 101
"""One id in this many of a training batch is hidden, so that "unknown" has a trained row."""


@dataclass(frozen=True)
class Rows:
    """`U` requests with up to `N` labelled candidates each."""

    inputs: dict[str, np.ndarray]  # by graph input name
    targets: dict[str, np.ndarray]  # float32 [U, N], by label
    label_weights: dict[str, np.ndarray]  # likewise; zero outside the mask
    mask: np.ndarray  # [U, N]; false where a candidate only fills a short request
    users: np.ndarray  # int64 [U]; tells apart users outside the vocabulary too
    items: np.ndarray  # int64 [U, N]: the candidates' rows in the catalogue
    times: np.ndarray | None  # [U], where items have trends
    members: np.ndarray  # [U, *]: the samples, without any sampled negatives

    @property
    def labels(self) -> np.ndarray:
        """The first label's targets."""
        return next(iter(self.targets.values()))

    @property
    def weights(self) -> np.ndarray:
        """The first label's weights."""
        return next(iter(self.label_weights.values()))

    @property
    def size(self) -> int:
        return int(self.mask.sum())

    def first(self, count: int) -> Self:
        """So many of the requests."""
        inputs, targets, weights = (
            {name: each[:count] for name, each in named.items()}
            for named in (self.inputs, self.targets, self.label_weights)
        )
        mask, users, items = (each[:count] for each in (self.mask, self.users, self.items))
        times = None if self.times is None else self.times[:count]
        return type(self)(inputs, targets, weights, mask, users, items, times, self.members[:count])


@dataclass
class Split:
    """The training, validation or test rows. With a sampler, each gains `negatives` negatives."""

    requests: Requests
    sampler: Sampler | None = None
    negatives: int = 0
    seed: int = 0
    recent: Epoch | None = None  # by default, an epoch has every request
    weighs_negatives: bool = True  # if not, a weight is an amount that goes with the first label
    longest: int | None = None  # of a history, if less than the schema's will be read
    negative_rate: float | None = None  # the share of negatives kept, if not the schema's
    has_inputs: bool = True  # if not, batches have neither inputs nor times, and cost little

    def __post_init__(self) -> None:
        self.samples = self.requests.samples
        self.schema = self.samples.store.encoding.schema
        self._epoch = self.recent or Everything(len(self.requests))
        self._inputs = self.schema.inputs()
        self._ids = [each for each in self._inputs if each.column.kind.has_vocabulary]
        self._rows_per_request = len(self.samples) / max(1, len(self.requests)) + self.negatives

    def __len__(self) -> int:
        """Labelled rows in an epoch."""
        return round(len(self._epoch) * self._rows_per_request)

    def carved_requests(self) -> np.ndarray:
        """Those that were held out for validation and test, before they joined this split."""
        carved, rows = self.samples.store.facts["carved"], self.samples.rows

        def is_carved(chunk: slice) -> np.ndarray:
            firsts = self.requests.members(span(chunk))[0][:, 0]
            return carved[rows[firsts]]

        return np.concatenate(list(places(len(self.requests), is_carved)))

    def catching_up(self, share: float) -> Self:
        """Its epochs have the carved requests, and that share of a usual epoch."""
        other = copy.copy(self)
        other._epoch = CatchingUp(self.carved_requests(), self._epoch, share)
        return other

    def mean_weights(self) -> dict[str, float]:
        """By label."""
        rows = len(self.requests) * self._rows_per_request
        return {label: sum(each) / rows for label, each in self._total_weights.items()}

    def log_odds(self) -> list[float]:
        """For each label, the logit that best fits all rows. Half a row each way bounds it."""
        halves = np.array([each / 2 or 1 for each in self.mean_weights().values()])
        negative, positive = np.transpose([*self._total_weights.values()]) + halves
        return np.log(positive / negative).tolist()

    @cached_property
    def _total_weights(self) -> dict[str, list[float]]:
        """By label: of its negatives, and of its positives."""
        totals = {label: np.zeros(2) for label in self.schema.outputs}
        for chunk in chunks(len(self.requests), self.requests.width + self.negatives):
            targets, weights, _ = self._targets(*self.requests.members(span(chunk)))
            for label, total in totals.items():
                total += [(weights[label] * (targets[label] == x)).sum(dtype=float) for x in (0, 1)]
        return {label: each.tolist() for label, each in totals.items()}

    def batches(self, rows: int, seed: int | None = None) -> Sequence[Rows]:
        """About `rows` labelled rows at a time. No batch depends on which others were read.

        With a `seed` they are for training: shuffled, with fresh negatives and a few ids hidden.
        Without one they are the same every time, whatever `rows` is.
        """
        step = max(1, int(rows / max(1, self._rows_per_request)))
        if seed is None:
            return _Lazily(partial(self._fixed, step=step), range(0, len(self.requests), step))
        count = len(self._epoch)
        order, offset = Shuffle(count, seed), np.random.default_rng([seed, 3]).random()

        def batch(start: int) -> Rows:
            chosen = order.between(start, min(start + step, count))
            rng = np.random.default_rng([seed, 1, start])
            shuffled = self._rows(self._epoch.at(chosen + offset), rng)
            if self.schema.outcomes:
                hide_outcomes(shuffled.inputs, self.schema, rng, has_skips=self.samples.has_skips)
            self._hide_ids(shuffled.inputs, rng)
            return shuffled

        return _Lazily(batch, range(0, count, step))

    def _fixed(self, start: int, step: int) -> Rows:
        chosen = np.arange(start, min(start + step, len(self.requests)))
        stream = np.random.PCG64(self.seed).advance(start * self.negatives)
        return self._rows(chosen, np.random.Generator(stream))

    def _rows(self, chosen: np.ndarray, rng: np.random.Generator) -> Rows:
        store, (members, mask) = self.samples.store, self.requests.members(chosen)
        own = self.samples.rows[members]
        users, items = store.facts["user"][own[:, 0]], store.item_rows[own]
        has_times = self.schema.has_trends and self.has_inputs
        times = store.gather(str(self.schema.time), own[:, 0]) if has_times else None
        if self.sampler:
            drawn = self.sampler.draw(Positives(users, items, times), self.negatives, rng)
            items = np.hstack([items, drawn])
        candidates = items if self.sampler else None
        inputs = {}
        if self.has_inputs:
            inputs = self.samples.inputs(self._inputs, members, candidates, self.longest)
        return Rows(inputs, *self._targets(members, mask), users, items, times, members)

    def _targets(
        self, members: np.ndarray, mask: np.ndarray
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], np.ndarray]:
        """Labels, weights and the mask: of these samples, and then of their sampled negatives."""
        facts, own = self.samples.store.facts, self.samples.rows[members]

        def with_negatives(values: np.ndarray, filler: float) -> np.ndarray:
            return np.hstack([values, np.full((len(own), self.negatives), filler, values.dtype)])

        named = self.schema.label_facts.items()
        targets = {label: with_negatives(facts[n][own].astype(np.float32), 0) for label, n in named}
        first, is_positive = next((label, each > 0) for label, each in targets.items())
        given, mask = with_negatives(facts["weight"][own], 1), with_negatives(mask, True)
        kept = self.negative_rate or self.schema.negative_rate
        stands_for = np.where(is_positive, 1, 1 / kept).astype(np.float32)
        stands_for *= mask
        if self.weighs_negatives:
            return targets, dict.fromkeys(targets, given * stands_for), mask
        amounts = np.where(is_positive, given, 1) * stands_for
        return targets, dict.fromkeys(targets, stands_for) | {first: amounts}, mask

    def _hide_ids(self, inputs: dict[str, np.ndarray], rng: np.random.Generator) -> None:
        """The rows are shuffled, so a stride from a random start is as fair as a mask."""
        for each, start in zip(
            self._ids, rng.integers(HIDE_EVERY, size=len(self._ids)), strict=True
        ):
            members = inputs[each.name].reshape(-1, *codec_of(each.column).shape(1)[1:])
            hidden = codec_of(each.column).indices(members)[start::HIDE_EVERY]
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
