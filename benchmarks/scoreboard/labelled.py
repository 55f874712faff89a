"""Rankers judged on labelled rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.scoreboard.task import Figures, Result, ship, timed
from ctr_infer import score_file


@dataclass
class LabelledTask:
    rows: pd.DataFrame  # oldest first
    cut: int  # rows from here on are judged, and never trained on
    labels: Sequence[str]
    models: Sequence[str]
    baselines: Mapping[str, Callable[["LabelledTask"], np.ndarray]]  # scores `[judged, labels]`
    names: Mapping[str, str] = field(default_factory=dict)  # for `DataOptions`, of key columns
    attributes: Mapping[str, Path] = field(default_factory=dict)  # its `users` and `items`
    outcomes: Sequence[str] = ()  # columns besides the labels that a request could not have
    request: str | None = None  # the column that says which rows were shown together
    is_log: bool = True

    def baseline_results(self) -> Iterator[Result]:
        for name, baseline in self.baselines.items():
            scores, seconds = timed(baseline, self)
            yield Result(name, seconds, self.figures(scores))

    def model_results(self, seed: int, scratch: Path) -> Iterator[Result]:
        earlier = self._file(self.rows[: self.cut], scratch / "earlier")
        asked = self.rows[self.cut :].drop(columns=[*self.labels, *self.outcomes])
        later, out = self._file(asked, scratch / "later"), scratch / "scores.csv"
        # A row's history has only what is strictly earlier than it.
        history = self._file(self.rows, scratch / "history") if self.is_log else None
        data = {"data": earlier, "label": self.labels, **self.names, **self.attributes}
        for model in self.models:
            bundle, seconds = timed(ship, model, data, seed, scratch)
            score_file(bundle, later, out, history=history, threads=1, **self.attributes)
            yield Result(model, seconds, self.figures(pd.read_csv(out).to_numpy()))
            out.unlink()

    def figures(self, scores: np.ndarray) -> Figures:
        later, figures = self.rows[self.cut :], {}
        truths = later[list(self.labels)].to_numpy(int)
        for label, truth, own in zip(self.labels, truths.T, scores.T, strict=True):
            figures[f"AUC of {label}" if self.labels[1:] else "AUC"] = roc_auc_score(truth, own)
        truth, first = truths[:, 0], scores[:, 0]
        if self.request:
            figures["AUC within a request"] = auc_within(later[self.request], truth, first)
        return figures | {
            "log loss": log_loss(truth, first),
            "predicted / observed": first.mean() / truth.mean(),
        }

    def _file(self, rows: pd.DataFrame, stem: Path) -> Path:
        """A table is kept as the text that it came as, so that its kinds are inferred."""
        path = stem.with_suffix(".parquet" if self.is_log else ".csv")
        (rows.to_parquet if self.is_log else rows.to_csv)(path, index=False)
        return path


def auc_within(groups: Sequence[object], truth: np.ndarray, scores: np.ndarray) -> float:
    """The mean AUC of the groups that have both labels."""
    rows = pd.DataFrame({"group": np.asarray(groups), "positives": truth, "negatives": 1 - truth})
    rows["ranks"] = pd.Series(scores).groupby(rows.group).rank() * truth
    sums = rows.groupby("group").sum().query("positives > 0 and negatives > 0")
    pairs_in_order = sums.ranks - sums.positives * (sums.positives + 1) / 2
    return (pairs_in_order / (sums.positives * sums.negatives)).mean()
