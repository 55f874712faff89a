"""The feature-interaction models as one scikit-learn classifier."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import train_test_split
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from ctr_infer.config import TrainingOptions
from ctr_infer.data import DataOptions, read_for_scoring
from ctr_infer.data.read.sources import Frame
from ctr_infer.data.requests.plain_rows import encode_plain_rows
from ctr_infer.errors import InputError
from ctr_infer.evaluation.predictions import BATCH_ROWS
from ctr_infer.export.bundle import export_run
from ctr_infer.layers.batch import Batch
from ctr_infer.models import RankingModel
from ctr_infer.runtime.bundle import Bundle
from ctr_infer.schema import input_names
from ctr_infer.training.job import train
from ctr_infer.training.run import load_run

LABEL, WEIGHT = "(y)", "(sample_weight)"  # names that a frame's own columns will not have


class CTRClassifier(ClassifierMixin, BaseEstimator):
    """A model from `ctr-train --list`, on a DataFrame that is read as `ctr-train` reads a table.

    `settings` are the model's own, and `validation_fraction` of the rows choose the epoch. The
    other parameters are those of `DataOptions` and `TrainingOptions`.
    """

    def __init__(
        self,
        model: str = "wide-deep",
        *,
        settings: Mapping[str, object] | None = None,
        categories: Sequence[str] = (),
        user_columns: Sequence[str] = (),
        missing: Sequence[str] = (),
        ignore: Sequence[str] = (),
        known_before: Sequence[str] = (),
        min_count: int | None = None,
        max_vocabulary: int | None = None,
        validation_fraction: float = 0.1,
        epochs: int | None = None,
        patience: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        seed: int = 0,
        refit: bool = False,
        threads: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.model, self.settings = model, settings
        self.categories, self.user_columns, self.missing = categories, user_columns, missing
        self.ignore, self.known_before = ignore, known_before
        self.min_count, self.max_vocabulary = min_count, max_vocabulary
        self.validation_fraction, self.epochs, self.patience = validation_fraction, epochs, patience
        self.batch_size, self.learning_rate = batch_size, learning_rate
        self.seed, self.refit, self.threads, self.device = seed, refit, threads, device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        features = _as_table(X)
        check_consistent_length(X, y, sample_weight)
        classes, labels = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        if len(classes) != 2:
            raise InputError(f"y must have two classes, but has {len(classes)}: {classes[:5]}.")
        rows = features.append_column(LABEL, [labels])
        if sample_weight is not None:
            rows = rows.append_column(WEIGHT, [column_or_1d(sample_weight, dtype=float)])
        parts = train_test_split(
            np.arange(len(rows)),
            test_size=self.validation_fraction,
            stratify=labels,
            random_state=self.seed,
        )
        with TemporaryDirectory() as scratch:
            run = train(
                self.model,
                Path(scratch, "run"),
                self._data_options(*map(rows.take, parts)),
                settings=self.settings,
                options=TrainingOptions(**self._parameters_of(TrainingOptions)),
            )
            # The run stays in memory, so that a fitted classifier can be pickled and has no folder.
            saved = filter(Path.is_file, run.folder.rglob("*"))
            self._files = {path.relative_to(run.folder): path.read_bytes() for path in saved}
        for finding in run.encoding.schema.findings:
            if finding.column not in self.ignore:
                warnings.warn(str(finding), stacklevel=2)
        self.model_, self.encoding_, self.metrics_ = run.model, run.encoding, run.metrics
        self.classes_, self.n_features_in_ = classes, features.num_columns
        self.feature_names_in_ = np.array(features.column_names, object)
        return self

    @torch.no_grad()
    def decision_function(self, X: Any) -> np.ndarray:
        """Logits `[n]`. Columns are matched by name."""
        check_is_fitted(self)
        model, parts = cast(RankingModel, self.model_), [np.empty(0)]
        for inputs, own in self._batches(X):
            (logits,) = model.by_label(model(Batch.from_inputs(inputs))).values()
            parts.append(logits.numpy()[own])
        return np.concatenate(parts, axis=None)

    def _batches(self, X: Any) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray | slice]]:
        """The model's inputs, and which of its outputs are those of rows."""
        table, inputs = _as_table(X), self.model_.inputs
        if (plain := encode_plain_rows(table, self.encoding_, inputs)) is not None:
            for start in range(0, len(table), BATCH_ROWS):
                batch = {name: array[start : start + BATCH_ROWS] for name, array in plain.items()}
                yield batch, slice(None)
            return
        with TemporaryDirectory() as scratch:
            rows = read_for_scoring(table, self.encoding_, input_names(inputs), Path(scratch))
            yield from rows.batches(BATCH_ROWS)

    def predict_proba(self, X: Any) -> np.ndarray:
        """`[n, 2]`, in the order of `classes_`."""
        return np.exp(-np.logaddexp(0, np.outer(self.decision_function(X), [1, -1])))

    def predict(self, X: Any) -> np.ndarray:
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(int)]

    def export(self, out: str | Path, *, overwrite: bool = False) -> Bundle:
        """Writes a verified bundle, which scores the chance of `classes_[1]`."""
        check_is_fitted(self)
        with TemporaryDirectory() as folder:
            for name, content in self._files.items():
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).write_bytes(content)
            return export_run(load_run(folder), out, overwrite=overwrite)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _data_options(self, data: pa.Table, valid: pa.Table) -> DataOptions:
        """No column is a key, whatever its name, and one of dtype `category` is a category."""
        weight = WEIGHT if WEIGHT in data.column_names else ""
        options = DataOptions(data, valid, **self._parameters_of(DataOptions))
        typed = [each.name for each in data.schema if pa.types.is_dictionary(each.type)]
        categories = [*options.categories, *typed]
        return replace(
            options, user="", item="", time="", label=LABEL, weight=weight, categories=categories
        )

    def _parameters_of(self, options: type) -> dict[str, Any]:
        own = self.get_params()
        return {each.name: own[each.name] for each in fields(options) if each.name in own}


def _as_table(X: Any) -> pa.Table:
    """A DataFrame's columns, without its index. An array's are called x0, x1 and so on."""
    if hasattr(X, "iloc") and X.ndim == 2:  # several times sooner than pyarrow, for a few rows
        columns = [(str(name), values.array) for name, values in X.items()]
    elif hasattr(X, "columns"):  # polars' own conversion has no views, which pyarrow cannot split
        return Frame.of(X.to_arrow() if hasattr(X, "to_arrow") else X, "X").table
    elif np.ndim(X) == 2:
        columns = [(f"x{i}", each) for i, each in enumerate(np.asarray(X).T)]
    else:
        raise InputError(f"X must be a DataFrame or a matrix, not a {type(X).__name__}.")
    arrays = []
    for name, values in columns:
        try:
            arrays.append(pa.array(values, from_pandas=True))
        except (pa.ArrowException, ValueError) as error:
            raise InputError(f"Column {name!r} of X must be of one type: {error}.") from None
    return pa.table(arrays, [name for name, _ in columns])
