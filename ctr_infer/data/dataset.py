"""A prepared data set: what training needs to know of the user's files."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ctr_infer.data.files import rereadable
from ctr_infer.data.ingest import ingest
from ctr_infer.data.negatives import NegativeSampler
from ctr_infer.data.next_items import NextItems
from ctr_infer.data.options import FILES, DataOptions
from ctr_infer.data.partition import split_method
from ctr_infer.data.recency import RecentEvents
from ctr_infer.data.samples import Samples
from ctr_infer.data.schema_file import SchemaFile, keys_of, to_toml
from ctr_infer.data.split import Split
from ctr_infer.data.synthetic import write_synthetic_log
from ctr_infer.data.table import Part
from ctr_infer.errors import InputError
from ctr_infer.schema import FIRST_ID, Layout


def prepare(options: DataOptions, folder: Path, *, seed: int) -> "Dataset":
    """Reads the files. The data set maps arrays in `folder`, which the caller deletes after it."""
    for name in FILES:
        if (pattern := getattr(options, name)) is not None:
            copied: dict[str, Any] = {name: rereadable(pattern, Path(folder, f"piped-{name}"))}
            options = replace(options, **copied)
    declared = SchemaFile() if options.schema is None else SchemaFile.read(Path(options.schema))
    return Dataset(options, declared, Path(folder), seed, hold_out=True)


class Dataset:
    """Made by `prepare`."""

    def __init__(
        self, options: DataOptions, declared: SchemaFile, folder: Path, seed: int, *, hold_out: bool
    ) -> None:
        self._options, self._declared, self._seed = options, declared, seed
        self.synthetic = options.data is None
        if self.synthetic:
            folder.mkdir(parents=True, exist_ok=True)
            options = replace(options, data=folder / "synthetic.csv")
            write_synthetic_log(folder / "synthetic.csv")
        ingested = ingest(options, declared, folder, seed, hold_out=hold_out)
        self._store, self._past = ingested.store, ingested.past
        self.notes = ingested.notes
        self.encoding = self._store.encoding
        self.schema = self.encoding.schema
        self.sampled_negatives = self.schema.layout == Layout.EVENTS

        facts = self._store.facts
        training = facts["part"] == Part.TRAIN
        positives = self._store.item_rows[np.flatnonzero(training & facts["label"])]
        size = len(self.encoding.item_vocabulary)
        self._popularity = np.bincount(positives, minlength=size)[:size]
        if self.sampled_negatives and size - FIRST_ID < 2:
            raise InputError(f"{options.data} has one item to train on, so no negative to draw.")
        if not self.sampled_negatives and len(positives) in (0, training.sum()):
            raise InputError(
                f"In {options.data}, {self.schema.label!r} is the same in every training row. "
                "Include both classes, or remove the column to have negatives sampled."
            )
        self.train, self.valid = self._split(Part.TRAIN), self._split(Part.VALID)
        self.test = self._split(Part.TEST) or None

    def _samples(self, part: Part, chosen: np.ndarray | bool = True) -> Samples:
        store, parts = self._store, self._store.facts["part"]
        rows = np.flatnonzero((parts == part) & chosen)
        if self._past is not None:
            return Samples.from_lists(store, rows, self._past)
        is_event = (parts <= part) & store.facts["label"] & self.schema.has_history
        return Samples.from_log(store, rows, is_event)

    def _split(self, part: Part) -> Split:
        store, samples = self._store, self._samples(part)
        if not self.sampled_negatives:
            return Split(samples.grouped(self.schema.inputs()))
        # Negatives come from the items seen so far, as positives do, so that being unknown says
        # nothing of the label. Training is not told which items its users go on to have.
        items, visible = store.item_rows[:-1], store.facts["part"] <= part
        owned = visible if part == Part.TRAIN else slice(None)
        pool = int(items[visible].max()) + 1 - FIRST_ID
        sampler = NegativeSampler(store.facts["user"][owned], items[owned], pool)
        if part != Part.TRAIN:
            return Split(samples, sampler, 1, self._seed + part)
        if recent := self._recent_events(samples):
            self.notes.append(
                f"Each epoch draws {len(recent):,} events, favouring each user's newest."
            )
        return Split(samples, sampler, self._options.negatives, self._seed, recent)

    def _recent_events(self, training: Samples) -> RecentEvents | None:
        how = split_method(self.schema, self._options, self.schema.clock is not None)
        if how != "last" or not self.sampled_negatives:
            return None
        facts, rows = self._store.facts, training.rows[:, 0]
        return RecentEvents(facts["user"][rows], facts["moment"][rows])

    def next_items(self, horizon: int = 1) -> tuple[NextItems, NextItems, NextItems | None]:
        """The positives of training, validation and test. Only training looks to the `horizon`."""
        train, valid, test = (self._samples(part, self._store.facts["label"]) for part in Part)
        return (
            NextItems(train, self._recent_events(train), horizon),
            NextItems(valid, None, 1),
            None if self.test is None else NextItems(test, None, 1),
        )

    def schema_toml(self) -> str:
        """The schema as a file that can be edited and passed back as `DataOptions.schema`."""
        return to_toml(self.schema)

    def sample_items(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Training items drawn uniformly: each item column as `[count]`."""
        rows = rng.integers(FIRST_ID, len(self._popularity), count)
        return {name: array[rows] for name, array in self.encoding.catalogue.columns.items()}

    def popularity(self, item_indices: np.ndarray) -> np.ndarray:
        """How many training positives each item has."""
        return self._popularity[item_indices]

    def refit(self, folder: Path) -> Self:
        """The same files and columns, with every row a training row."""
        declared = replace(self._declared, keys=keys_of(self.schema), columns=self.schema.columns)
        return type(self)(self._options, declared, Path(folder), self._seed, hold_out=False)
