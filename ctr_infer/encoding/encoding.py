"""The schema, vocabularies and catalogue of one data set, and their files."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, Self
from zipfile import BadZipFile

import numpy as np

from ctr_infer.columns import Codec, codec_of
from ctr_infer.columns.category import respelt_flags
from ctr_infer.columns.containers import as_column, as_objects
from ctr_infer.columns.ids import load_ids, narrowed, save_ids
from ctr_infer.columns.lists import overwrite
from ctr_infer.columns.vocabulary import Vocabulary
from ctr_infer.encoding.catalogue import Catalogue
from ctr_infer.errors import InputError
from ctr_infer.schema import FIRST_ID, Column, Input, Kind, Role, Schema

VOCABULARIES = "vocabularies.json"  # {column: ids}; an id's index is its position plus FIRST_ID
VOCABULARY_INDEX = "vocabularies.npz"
CATALOGUE_INDEX = "catalogue.json"  # the names of the arrays
CATALOGUE_ARRAYS = "catalogue.npz"

Values = Sequence[Any] | np.ndarray


class Folder(Protocol):
    def __truediv__(self, name: str, /) -> Path: ...


class Encoding:
    """Turns the raw values of a schema's columns into the arrays that its models take."""

    def __init__(
        self,
        schema: Schema,
        vocabularies: Mapping[str, Vocabulary],
        catalogue: Catalogue | None = None,
    ) -> None:
        self.schema = schema
        self.vocabularies = vocabularies
        self.item_vocabulary = vocabularies[schema.item] if schema.item else Vocabulary([])
        self.catalogue = catalogue or Catalogue.blank(schema, self.item_vocabulary)
        self._columns = {column.name: column for column in schema.columns}
        self._codecs = {
            c.name: codec_of(c, self.vocabulary(c)) if c.kind.has_vocabulary else codec_of(c)
            for c in schema.columns
            if not c.kind.has_vocabulary or (c.ids_of or c.name) in vocabularies
        }
        flags = {label.column for label in schema.labels if schema.rates and not label.test}
        self._flags = {c.name for c in schema.columns if c.kind == Kind.CATEGORY} & flags

    def codec(self, column: str) -> Codec:
        if column not in self._columns:
            raise InputError(f"There is no column {column!r}. Use {', '.join(self._columns)}.")
        if column not in self._codecs:
            raise InputError(f"The model does not read {column!r}, so its ids were not kept.")
        return self._codecs[column]

    def encode(self, column: str, values: Values) -> np.ndarray:
        """`[n, ...]`, in the type and shape that the column's `Kind` describes."""
        codec = self.codec(column)
        try:
            values = as_column(values)
            if column in self._flags:
                values = respelt_flags(as_objects(values), codec.vocabulary.ids)
            return codec.encode(values)
        except ValueError as error:
            raise InputError(f"Column {column!r}: {error}.") from None

    def vocabulary(self, column: Column) -> Vocabulary:
        return self.vocabularies[column.ids_of or column.name]

    def item_rows(self, ids: Values) -> np.ndarray:
        """The catalogue's row for each item id."""
        try:
            return self.catalogue.rows.lookup(as_column(ids))
        except ValueError as error:
            raise InputError(f"Column {self.schema.item!r}: {error}.") from None

    def items(self, values: Mapping[str, Values], columns: Iterable[str]) -> dict[str, np.ndarray]:
        """The wanted columns of some items. What `values` leaves out comes from the catalogue, or
        is missing if it is an outcome, such as a watch time.
        """
        item = self.schema.item
        if not item:
            return self._side_by_side(values, columns)
        if item not in values:
            raise InputError(f"Column {item!r} is missing: items are given by their ids.")
        rows = self.item_rows(values[item])
        encoded = {}
        for name in columns:
            listed = self.catalogue.columns.get(name) if self.schema.has_catalogue else None
            if name == item or (values.get(name) is None and listed is not None):
                encoded[name] = self.catalogue.columns[name].take(rows, axis=0)
                continue
            if values.get(name) is None and self._columns.get(name) in self.schema.outcomes:
                encoded[name] = self.encode(name, [None]).repeat(len(rows), axis=0)
                continue
            if values.get(name) is None:
                raise InputError(f"Column {name!r} is missing: give one value for each {item}.")
            given = self.encode(name, values[name])
            if len(given) != len(rows):
                raise InputError(
                    f"Column {name!r} has {len(given)} values, but {item!r} has {len(rows)}."
                )
            if listed is not None:
                gaps = self._codecs[name].gaps(values[name], given)
                given = overwrite(given, gaps, listed[rows[gaps]])
            encoded[name] = given
        return encoded

    def _side_by_side(
        self, values: Mapping[str, Values], columns: Iterable[str]
    ) -> dict[str, np.ndarray]:
        """The rows of a table, which has no catalogue to fill anything in."""
        encoded: dict[str, np.ndarray] = {}
        for name in columns:
            if name not in values:
                raise InputError(f"Column {name!r} is missing: give one value for each row.")
            encoded[name] = self.encode(name, values[name])
            first = next(iter(encoded))
            if (count := len(encoded[name])) != len(encoded[first]):
                raise InputError(
                    f"Column {name!r} has {count} values, but {first!r} has {len(encoded[first])}."
                )
        return encoded

    def for_inputs(self, inputs: Iterable[Input]) -> Self:
        """A copy without the ids that neither these inputs nor the catalogue need."""
        columns = [*(each.column for each in inputs), *self.schema.with_role(Role.ITEM)]
        columns += [self._columns[x.column] for x in self.schema.rates[:1] if x.column]
        kept = {c.ids_of or c.name: self.vocabulary(c) for c in columns if c.kind.has_vocabulary}
        return type(self)(self.schema, kept, self.catalogue)

    def with_items(self, values: Mapping[str, Values]) -> Self:
        """A copy whose catalogue has these items and attributes too. Ids are given as text."""
        return self.with_many_items(
            dict.fromkeys(as_objects(as_column(values[self.schema.item]))), [values]
        )

    def with_many_items(self, ids: Iterable[str], batches: Iterable[Mapping[str, Values]]) -> Self:
        """As `with_items`, given the distinct ids and then their attributes, some at a time."""
        catalogue = self.catalogue.extended(ids)
        trained = Vocabulary(catalogue.rows.ids.head(len(self.item_vocabulary.ids)))
        extended = type(self)(
            self.schema, {**self.vocabularies, self.schema.item: trained}, catalogue
        )
        for values in batches:
            rows = extended.item_rows(values[self.schema.item])
            for name, encoded in extended.items(values, values).items():
                catalogue.columns[name] = overwrite(catalogue.columns[name], rows, encoded)
        return extended

    def save(self, folder: Path) -> None:
        """The item column's ids are the catalogue's: those past its table are unknown to it."""
        ids = {name: vocabulary.ids for name, vocabulary in self.vocabularies.items()}
        if self.schema.item:
            ids[self.schema.item] = self.catalogue.rows.ids
        columns = self.catalogue.columns
        arrays = [compact(self._columns[name], array) for name, array in columns.items()]
        folder.mkdir(parents=True, exist_ok=True)
        save_ids(ids, folder / VOCABULARIES, folder / VOCABULARY_INDEX)
        (folder / CATALOGUE_INDEX).write_text(json.dumps({"columns": list(columns)}), "ascii")
        np.savez(folder / CATALOGUE_ARRAYS, *arrays)

    @classmethod
    def load(cls, folder: Folder, schema: Schema) -> Self:
        described = {column.name: column for column in schema.columns}
        try:
            index = _read_arrays(path := folder / VOCABULARY_INDEX)
            ids = load_ids((path := folder / VOCABULARIES).read_bytes(), index)
            rows = Vocabulary(ids[schema.item] if schema.item else [])
            if schema.item:
                ids[schema.item] = rows.ids.head(described[schema.item].size - FIRST_ID)
            vocabularies = {name: Vocabulary(ids[name]) for name in ids}
            if any(len(each) != described[name].size for name, each in vocabularies.items()):
                raise ValueError("its sizes are not the schema's")

            names = json.loads((path := folder / CATALOGUE_INDEX).read_bytes())["columns"]
            if set(names) != {column.name for column in schema.with_role(Role.ITEM)}:
                raise ValueError("its columns are not the schema's")

            arrays = _read_arrays(path := folder / CATALOGUE_ARRAYS)
            columns = {
                name: arrays.pop(f"arr_{i}").astype(codec_of(described[name]).dtype, copy=False)
                for i, name in enumerate(names)
            }
            if any(len(array) != len(rows) for array in columns.values()):
                raise ValueError("it has another number of items")
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise InputError(f"{path} is damaged or belongs to another model ({error}).") from None
        return cls(schema, vocabularies, Catalogue(rows, columns))


def compact(column: Column, array: np.ndarray) -> np.ndarray:
    """Indices in the narrowest type that holds them."""
    return narrowed(array) if column.kind in (Kind.CATEGORY, Kind.LIST) else array


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file, np.load(file) as arrays:
        return dict(arrays)
