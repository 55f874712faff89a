"""Asks for the scores of labelled rows, and measures them. A weight of `w` counts as `w` rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit

from ctr_infer.data import Rows, Split
from ctr_infer.evaluation.intervals import Estimate, mean_of_pieces
from ctr_infer.evaluation.lists import Ranks, discounts
from ctr_infer.evaluation.metrics import BASELINE_TITLES, Metrics
from ctr_infer.evaluation.queries import Queries, Scorer
from ctr_infer.reporter import SILENT, Reporter

BATCH_ROWS = 1024
ROWS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Predictions:
    """One entry per labelled row. There may be many millions, so most work goes piece by piece."""

    logits: np.ndarray
    labels: np.ndarray  # 0 or 1
    weights: np.ndarray
    users: np.ndarray  # numbered from 0
    requests: np.ndarray | None = None  # numbered likewise, if some have several rows
    is_only_order: bool = False  # if so, the logits are any scores, and give no probability

    def only(self, rows: slice | np.ndarray) -> Self:
        own = self.logits[rows], self.labels[rows], self.weights[rows], self.users[rows]
        requests = None if self.requests is None else self.requests[rows]
        return type(self)(*own, requests, self.is_only_order)

    def metrics(self) -> Metrics:
        return {key: each.figure for key, each in self.estimates().items()}

    def estimates(self) -> dict[str, Estimate]:
        found = {"auc": self.auc(), "gauc": self._auc_within("users")}
        if self.requests is not None:
            found["request_auc"] = self._auc_within("requests")
            found["request_ndcg"] = self._ndcg_within("requests")
        if not self.is_only_order:
            found["logloss"] = self._mean(lambda x, y: np.logaddexp(0, np.where(y > 0, -x, x)))
            found |= self.rates()
        return found

    def rates(self) -> dict[str, Estimate]:
        """The mean probability, and the share of positives."""
        return {
            "predicted_rate": self._mean(lambda x, _: expit(x)),
            "observed_rate": self._mean(lambda _, y: y),
        }

    def auc(self) -> Estimate:
        """The chance that a positive outscores a negative.

        In a resample each row keeps its place among the other class (DeLong et al., 1988).
        """
        positives = self._auc_within(None)

        def resample() -> np.ndarray:
            negatives = replace(self, labels=self.labels == 0)._auc_within(None)
            return (positives.resample() + negatives.value - negatives.resample()).clip(0, 1)

        return Estimate(positives.value, resample)

    def calibration(self, bins: int = 10) -> np.ndarray:
        """`[2, bins]`: the mean probability and the share of positives, from low to high."""
        rows = self.logits.argsort(kind="stable")
        rows = rows[(self.weights > 0)[rows]]
        parts = map(self.only, np.array_split(rows, min(bins, len(rows))))
        return np.transpose([np.average([expit(x.logits), x.labels], 1, x.weights) for x in parts])

    def _mean(self, of: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Estimate:
        return mean_of_pieces(
            (of(x.logits.astype(float), x.labels), x.weights, x.users) for x in self._pieces()
        )

    def _auc_within(self, groups: str | None) -> Estimate:
        """The mean AUC of the groups that have both labels, each weighed by its rows."""
        return mean_of_pieces(
            (
                (no.below + no.tied / 2) / no.total,  # a tie is half a win
                rows.weights * (1 + no.total / yes.total),
                rows.users,
            )
            for rows, no, yes in self._contests(groups)
        )

    def _ndcg_within(self, groups: str) -> Estimate:
        """The mean NDCG of the groups that have both labels. A row takes one place, whatever its
        weight, and rows that tie share what their places are worth.
        """

        def pieces() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
            for rows, no, yes in replace(self, weights=self.weights > 0)._contests(groups):
                below, tied, total = (np.add(*x).astype(int) for x in zip(no, yes, strict=True))
                worth = np.append(0, discounts(total.max(initial=0)).cumsum())
                gains = (worth[total - below] - worth[total - below - tied]) / tied
                yield gains * yes.total / worth[yes.total.astype(int)], 1 / yes.total, rows.users

        return mean_of_pieces(pieces())

    def _contests(self, groups: str | None) -> Iterator[tuple[Self, "_Standing", "_Standing"]]:
        """Positives whose group has negatives, and their standing among those and their own."""
        negatives, positives = (_Sorted.of(self, groups, label) for label in (False, True))
        for piece in self._pieces():
            piece = piece.only((piece.labels > 0) & (piece.weights > 0))
            keys = piece._keys(groups)
            order = keys.argsort()  # searches that go in order stay in the cache
            no, yes = negatives.standing(keys[order]), positives.standing(keys[order])
            both = (no.total > 0) & (yes.total > 0)
            no, yes = (_Standing(*(each[both] for each in x)) for x in (no, yes))
            yield piece.only(order[both]), no, yes

    def _keys(self, groups: str | None) -> np.ndarray:
        """Integers that sort by group and then by logit, so that one sort serves every group."""
        bits = (self.logits.astype(np.float32) + 0).view(np.uint32)  # -0.0 + 0 is 0.0
        high = getattr(self, groups).astype(np.uint64) << 32 if groups else np.uint64(0)
        return high | np.where(bits >> 31, ~bits, bits | 1 << 31)

    def _pieces(self) -> Iterator[Self]:
        for start in range(0, len(self.logits), ROWS_AT_ONCE):
            yield self.only(slice(start, start + ROWS_AT_ONCE))


class _Standing(NamedTuple):
    """For each of some rows, the weight of one class in its group."""

    below: np.ndarray
    tied: np.ndarray
    total: np.ndarray


@dataclass(frozen=True)
class _Sorted:
    """The rows of one class."""

    keys: np.ndarray  # [K], rising
    before: np.ndarray  # [K + 1]: the weight before each, and then that of all

    @classmethod
    def of(cls, rows: Predictions, groups: str | None, label: bool) -> Self:
        keys = np.concatenate([x._keys(groups)[x.labels == label] for x in rows._pieces()])
        weights = rows.weights[rows.labels == label][keys.argsort()]
        keys.sort()
        before = np.zeros(len(keys) + 1)
        before[1:] = weights
        return cls(keys, before.cumsum(out=before))

    def standing(self, keys: np.ndarray) -> _Standing:
        edges = keys >> 32 << 32, keys, keys + 1, (keys >> 32) + 1 << 32
        start, low, high, stop = (self.before[self.keys.searchsorted(each)] for each in edges)
        return _Standing(low - start, high - low, stop - start)


class Outcomes(dict[str, Predictions]):
    """The predictions of each label, by its name."""

    lists: Ranks | None = None  # the model's, on a log without labels

    @property
    def first(self) -> Predictions:
        return next(iter(self.values()))

    def metrics(self) -> Metrics:
        """The first label's. Where there are several, `labels` has each one's."""
        each = {label: predictions.metrics() for label, predictions in self.items()}
        first = next(iter(each.values())) | (self.lists.metrics() if self.lists else {})
        return first | ({"labels": each} if len(each) > 1 else {})


def predict(
    scorers: Mapping[str, Scorer],
    split: Split,
    pick: Callable[[Any], Iterable[Rows]] = iter,
    gather: Callable[[Any], list[Any]] = lambda own: [own],
    reporter: Reporter = SILENT,
) -> dict[str, Outcomes]:
    """Each scorer's predictions, for the batches of the split that `pick` takes.

    Where processes share the batches out, `gather` gives what each of them has.
    """
    samples, labels = split.samples, list(split.schema.outputs)
    columns: dict[tuple[str, ...], bytearray] = defaultdict(bytearray)  # which grow in place
    types = {"scores": np.float32, "labels": bool, "weights": np.float32}
    for rows in pick(replace(split, has_inputs=False).batches(BATCH_ROWS)):
        queries = Queries(samples, rows.members, rows.items if split.sampler else None)
        moments = samples.store.facts["moment"][samples.rows[rows.members[:, :1]]]
        found: dict[tuple[str, ...], np.ndarray] = {("users",): rows.users[:, None]}
        found["requests",] = moments
        for label in labels:
            found["labels", label] = rows.targets[label]
            found["weights", label] = rows.label_weights[label]
        for name, scorer in scorers.items():
            found |= {("scores", name, label): each for label, each in scorer(queries).items()}
        for key, each in found.items():
            real = np.broadcast_to(each, rows.mask.shape)[rows.mask]
            columns[key] += real.astype(types.get(key[0], np.uint32)).tobytes()
        reporter.advance(rows.size)

    def whole(*key: str) -> np.ndarray:
        joined = b"".join(gather(columns.pop(key, bytearray())))
        return np.frombuffer(joined, types.get(key[0], np.uint32))

    # A scorer may know only the first label, and a process may have had no batch.
    keys, *_ = gather(list(columns))
    scored = {name: [x for x in labels if ("scores", name, x) in keys] for name in scorers}
    users, requests = whole("users"), whole("requests")
    # A sampled negative was never shown, so it makes no request with its positive.
    is_grouped = not split.sampler and (requests[1:] == requests[:-1]).any()
    truths = {x: (whole("labels", x), whole("weights", x), users) for x in labels}

    def predictions(name: str, label: str) -> Predictions:
        scores, groups = whole("scores", name, label), requests if is_grouped else None
        return Predictions(scores, *truths[label], groups, is_only_order=name in BASELINE_TITLES)

    return {name: Outcomes({x: predictions(name, x) for x in own}) for name, own in scored.items()}
