"""A prepared data set: what training needs to know of the user's files."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from ctr_infer.data.arrays import chunks, places, span
from ctr_infer.data.batches.impressions import with_rates
from ctr_infer.data.batches.item_popularity import time_span
from ctr_infer.data.batches.item_statistics import ItemStatistics
from ctr_infer.data.batches.next_items import NextItems
from ctr_infer.data.batches.ragged import Requests
from ctr_infer.data.batches.recency import RecentEvents
from ctr_infer.data.batches.repeat_detection import users_repeat, with_room_to_count
from ctr_infer.data.batches.samplers import AnyOther, NewToUser, Sampler
from ctr_infer.data.batches.samples import Samples
from ctr_infer.data.batches.split import Split
from ctr_infer.data.detect.timing import delay_specs
from ctr_infer.data.options import FILES, DataOptions, min_count
from ctr_infer.data.prepare.ingest import Prepared
from ctr_infer.data.prepare.job import PreparationJob
from ctr_infer.data.prepare.partition import HeldOut, split_method
from ctr_infer.data.prepare.trained_rows import TrainedRows
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.relation import Part
from ctr_infer.data.read.schema_file import to_toml
from ctr_infer.data.read.sources import Files
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.schema import FIRST_ID, Layout, Role, Schema

_WITH_SKIPS = " with skips"  # in the names of arrays


def load_dataset(
    options: DataOptions,
    folder: Path,
    *,
    seed: int,
    earlier: Encoding | None = None,
    trained: TrainedRows | None = None,
    logs: Sequence[Files] = (),
) -> "Dataset":
    """Reads the files, unless `options.cache` has them prepared already.

    The data set may map arrays in `folder`, which the caller deletes after it. With an `earlier`
    run's encoding it has that run's columns, and every id that the run knew keeps its index.
    Rows that it `trained` on are not held out, and its `logs`, the newest first, are history.
    """
    job = PreparationJob.of(options, Path(folder), seed, earlier, trained, logs)
    return job.run(Path(folder), Dataset)


class Dataset:
    """Made by `load_dataset`. What it works out from the rows, it keeps in their file."""

    def __init__(self, job: PreparationJob, prepared: Prepared) -> None:
        self._job, self._options = job, job.options
        self._store, self._past = prepared.store, prepared.past
        self.trained_rows = prepared.trained
        self.notes = list(prepared.notes)
        self._sequels: dict[HeldOut, Self] = {}
        self.synthetic = self._options.data is None
        self.encoding = self._store.encoding
        self.schema = self.encoding.schema
        self.sampled_negatives = self.schema.layout == Layout.EVENTS
        self._positives = {part: self._samples(part, only_positives=True) for part in Part}
        self.schema = self.encoding.schema = self._with_blanks_filled(self.schema)

        keep, size = self._store.arrays.keep, len(self.encoding.item_vocabulary)
        self._first_parts = keep("first parts", self._find_first_parts(), np.int8)
        self._trained = FIRST_ID + np.flatnonzero(self._first_parts[FIRST_ID:size] == Part.TRAIN)
        self.births = keep("births", self._find_births()) if self.schema.has_trends else None
        self._recent = self._recent_events()
        positives = self._positives[Part.TRAIN]
        self._baskets = Requests.of(positives, "baskets", self.schema.inputs())
        if self.sampled_negatives and len(self._trained) < 2:
            raise InputError(
                f"{self._options.data} has one item to train on, so no negative to draw."
            )
        self.train, self.valid = self._split(Part.TRAIN), self._split(Part.VALID)
        self.test = self._split(Part.TEST) or None
        self._with_skips = [self._split(p, has_skips=True) for p in Part if self.schema.has_skips]
        if not self.sampled_negatives and len(self._positives[Part.TRAIN]) in (0, len(self.train)):
            raise InputError(
                f"In {self._options.data}, {self.schema.label!r} is the same in every training "
                "row. Include both classes, or remove the column to have negatives sampled."
            )

    def _with_blanks_filled(self, schema: Schema) -> Schema:
        """Only a new model learns these from its rows, and only those that are not declared."""
        declared, positives = self._job.declared.choices, self._positives[Part.TRAIN]
        if self._job.earlier is None and schema.has_history and len(positives):
            if schema.clock and self.split_method == "time" and schema.layout.is_log:
                schema = replace(schema, trend_span=time_span(positives))
            if schema.layout == Layout.IMPRESSIONS and not schema.rates:
                schema = with_rates(schema, self._samples(Part.TRAIN), declared.get("has_skips"))
            repeats = declared["repeats"] if "repeats" in declared else users_repeat(positives)
            schema = replace(schema, repeats=repeats)
            if self._options.max_history is None:
                skips = self._samples(Part.TRAIN, has_skips=True) if schema.has_skips else None
                schema = with_room_to_count(schema, skips or positives)
            if declared.get("window", schema.max_history) < schema.max_history:
                schema = replace(schema, window=declared["window"])
        if schema.has_skips and schema.negative_rate < 1:
            raise InputError(
                "The earlier run learnt from all of each user's negatives, so it cannot go on with "
                "--negative-rate. Give all the rows, or train without --init-from."
            )
        return replace(schema, repeats=declared.get("repeats", schema.repeats))

    @property
    def split_method(self) -> str:
        return split_method(self.schema, self._options, self.schema.clock is not None)

    def _find_births(self) -> Iterator[np.ndarray]:
        """When each item of the catalogue first appeared, here or in an earlier run's log."""
        store, births = self._store, np.full(len(self._first_parts), np.iinfo(np.int64).max)
        for chunk in chunks(len(store)):
            times = store.gather(str(self.schema.time), span(chunk))
            np.minimum.at(births, store.item_rows[chunk], times)
        earlier, trained = self._job.earlier, self._job.trained
        if earlier and trained and trained.until is not None:
            known = births[: len(earlier.item_vocabulary)]
            np.minimum(known, int(trained.until), out=known)
        yield births

    def _find_first_parts(self) -> Iterator[np.ndarray]:
        """The first part that has each item of the catalogue, which may list many that none has."""
        store, first = self._store, np.full(len(self.encoding.catalogue.rows), len(Part), np.int8)
        for chunk in chunks(len(store)):
            parts = store.facts["part"][chunk]
            np.minimum.at(first, store.item_rows[chunk][parts >= 0], parts[parts >= 0])
        for chunk in chunks(len(self._past or ())):
            first[(self._past or store).item_rows[chunk]] = Part.TRAIN
        yield first

    def _samples(
        self, part: Part, *, only_positives: bool = False, has_skips: bool = False
    ) -> Samples:
        store, parts, labels = self._store, self._store.facts["part"], self._store.facts["label"]
        is_all = not only_positives or self.sampled_negatives
        name = part.name if is_all else f"{part.name} positives"
        chosen = places(len(store), lambda c: (parts[c] == part) & (is_all | labels[c]))
        return Samples.of(store, self._past, name, chosen, part, has_skips=has_skips)

    def _split(self, part: Part, *, has_skips: bool = False) -> Split:
        samples, seed = self._samples(part, has_skips=has_skips), self._job.seed
        if not self.sampled_negatives:
            name = part.name + _WITH_SKIPS * has_skips
            return Split(Requests.of(samples, name, self.schema.inputs()))
        if part != Part.TRAIN:
            return Split(Requests(samples), self._sampler(part), 1, seed + part)
        return Split(
            Requests(samples), self._sampler(part), self._options.negatives or 1, seed, self._recent
        )

    def _sampler(self, part: Part) -> Sampler:
        """Negatives come from the items that this log has had so far, as positives do, so that
        being unknown or retired says nothing of the label. Training is not told which items its
        users go on to have.
        """
        store, births = self._store, self.births if part == Part.TRAIN else None

        def in_order_of_birth() -> Iterator[np.ndarray]:
            rows = np.flatnonzero(self._first_parts <= part)
            yield rows if births is None else rows[births[rows].argsort(kind="stable")]

        pool = store.arrays.keep(f"{part.name}/pool", in_order_of_birth())
        if self.schema.repeats:
            return AnyOther(pool, births)
        last_part = part if part == Part.TRAIN else Part.TEST
        told = places(len(store), lambda c: store.facts["part"][c] <= last_part)
        owned = ((store.facts["user"][rows], store.item_rows[rows]) for rows in told)
        return NewToUser.of(store.arrays, part.name, pool, births, owned)

    def _recent_events(self) -> RecentEvents | None:
        if self.split_method != "last" or not self.sampled_negatives:
            return None
        facts, rows = self._store.facts, self._positives[Part.TRAIN].rows
        recent = RecentEvents.of(self._store.arrays, facts["user"], facts["moment"], rows)
        self.notes.append(
            f"A ranker's epoch draws {len(recent):,} events, favouring users' newest."
        )
        return recent

    def splits_for(self, inputs: Collection[str]) -> tuple[Split, Split, Split | None]:
        """Training, validation and test, with the histories that a graph of these inputs takes."""
        if not self.schema.reads_skips(inputs):
            return self.train, self.valid, self.test
        train, valid, test = self._with_skips
        return train, valid, test or None

    def next_items(
        self, horizon: int = 1, longest: int | None = None
    ) -> tuple[NextItems, NextItems, NextItems | None]:
        """The positives of training, validation and test, with histories of `longest` at most.

        Only training looks to the `horizon`. With none, the items of one basket share a request.
        """
        train, valid, test = map(Requests, self._positives.values())
        return (
            NextItems(self._baskets if horizon == 1 else train, horizon, longest),
            NextItems(valid, longest=longest),
            None if self.test is None else NextItems(test, longest=longest),
        )

    @property
    def options(self) -> DataOptions:
        """With which these files give this data set, and leave nothing to infer but its schema."""
        given, schema = self._options, self.schema
        features = [c.name for c in schema.columns if c.role != Role.HISTORY and schema.labels]
        is_vouched = self._job.declared.columns and self._job.declared.vouches
        known = set(map(fold, features if is_vouched else given.known_before))
        return DataOptions(
            **{name: getattr(given, name) for name in FILES if name != "schema"},
            split=self.split_method,
            max_history=schema.max_history if schema.has_history else None,
            negatives=(given.negatives or 1) if self.sampled_negatives else None,
            negative_rate=schema.negative_rate if schema.labels else None,
            missing=schema.missing,
            where=schema.where,
            request=schema.request or "",
            delay=delay_specs(schema),
            ties="ordered" if schema.has_ordered_ties else None,
            min_count=min_count(given, schema.has_history),
            max_vocabulary=given.max_vocabulary,
            known_before=[x for x in features if fold(x) in known and x not in schema.keys],
        )

    def schema_toml(self) -> str:
        """The schema as a file that can be edited and passed back as `DataOptions.schema`."""
        return to_toml(self.schema)

    def sample_items(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """This log's training items drawn uniformly: each item column as `[count]`."""
        rows = self._trained[rng.integers(len(self._trained), size=count)]
        return {name: array[rows] for name, array in self.encoding.catalogue.columns.items()}

    @cached_property
    def items(self) -> ItemStatistics:
        """What the training rows say of each item."""
        labelled = None if self.sampled_negatives else self.train.samples.rows
        # Where each user's last event is held out, the end of the log is no nearer to it.
        is_by_time = self.schema.clock and (self.schema.has_trends or not self.schema.layout.is_log)
        times = self._store.columns[str(self.schema.time)] if is_by_time else None
        return ItemStatistics(self._positives[Part.TRAIN], labelled, times)

    def refit(self, folder: Path) -> Self:
        """The same files and columns, with every row a training row."""
        return self._job.of_everything(self.schema).run(Path(folder), type(self))

    @property
    def has_carved_rows(self) -> bool:
        """Whether rows of the training file were held out."""
        return self._options.valid is None

    def with_carved_rows(self, holds_out: HeldOut) -> Self:
        """With some of those as training rows too, marked `carved`. Ids keep their indices."""
        if holds_out not in self._sequels:  # which the models of a comparison share
            job = self._job.with_carved_rows(self.encoding, holds_out)
            self._sequels[holds_out] = job.run(job.scratch, type(self))
        return self._sequels[holds_out]
