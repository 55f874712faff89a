"""A typed table, encoded and written to arrays that are mapped into memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from ctr_infer.data.table import Table
from ctr_infer.encoding import Encoding
from ctr_infer.encoding.values import DTYPE, FILLER, widen
from ctr_infer.schema import PADDING, Column, Kind, Role

CHUNK_ROWS = 1 << 20
PAD = -1
"""The index of the extra last element of each column, which holds its padding."""


@dataclass(frozen=True)
class Store:
    encoding: Encoding
    item_rows: np.ndarray  # [n + 1], into the catalogue
    columns: Mapping[str, np.ndarray]  # [n + 1, ...]; other item columns are the catalogue's
    facts: Mapping[str, np.ndarray]  # [n]: what is known of a row besides its columns

    def __len__(self) -> int:
        return len(self.item_rows) - 1

    def gather(self, name: str, rows: np.ndarray) -> np.ndarray:
        if name in self.columns:
            return self.columns[name].take(rows, axis=0)
        return self.encoding.catalogue.columns[name].take(self.item_rows.take(rows), axis=0)

    @classmethod
    def write(
        cls,
        table: Table,
        encoding: Encoding,
        folder: Path,
        *,
        order: str,
        facts: Mapping[str, str],
    ) -> Self:
        """Stores the rows in the SQL order given, with `facts` as SQL expressions by name."""
        schema = encoding.schema
        columns = [c for c in schema.columns if c.name in table.columns and c.name != schema.item]
        cells = [table.get(schema.item), *(table[c.name] for c in columns), *facts.values()]
        widths = {c.name: _list_width(table, c, encoding) for c in columns if c.kind == Kind.LIST}
        (count,) = table.one("count(*)")
        paths = (folder / f"{table.name}-{i}.bin" for i in range(len(cells)))
        arrays = [_Array(path) for path in paths]

        query = f"SELECT {', '.join(cells)} FROM {table.name} ORDER BY {order}"
        reader = table.db.sql(query).to_arrow_reader(CHUNK_ROWS)
        for batch in reader if count else [pa.RecordBatch.from_pylist([], reader.schema)]:
            chunks = _encode(batch.columns, columns, widths, encoding)
            for array, chunk in zip(arrays, chunks, strict=True):
                array.append(chunk)

        items, *rest = arrays
        items.append(np.array([PADDING]))
        for column, array in zip(columns, rest, strict=False):
            array.append(np.full((1, *array.shape[1:]), FILLER[column.kind], DTYPE[column.kind]))
        mapped = iter([array.mapped() for array in rest])
        stored = {column.name: next(mapped) for column in columns}
        return cls(encoding, items.mapped(), stored, dict(zip(facts, mapped, strict=True)))


def _encode(
    cells: list[pa.Array], columns: list[Column], widths: Mapping[str, int], encoding: Encoding
) -> Iterator[np.ndarray]:
    """The item rows, then each column, then the remaining cells as they are."""
    ids, positions = _distinct(cells[0])
    item_rows = encoding.item_rows(ids)[positions]
    yield item_rows
    for column, array in zip(columns, cells[1:], strict=False):
        values, positions = _distinct(array)
        encoded = encoding.encode(column.name, values)
        if column.kind == Kind.LIST:
            encoded = widen(encoded, widths[column.name])
        encoded = encoded[positions]
        if column.role == Role.ITEM:
            gaps = array.is_null().to_numpy(zero_copy_only=False)
            listed = encoding.catalogue.columns[column.name][item_rows[gaps]]
            encoded[gaps] = widen(listed, encoded.shape[1]) if listed.ndim == 2 else listed
        yield encoded
    for array in cells[1 + len(columns) :]:
        yield array.to_numpy(zero_copy_only=False)


def _distinct(array: pa.Array) -> tuple[list[object], np.ndarray]:
    """Each value is encoded once, by the very code that serves requests."""
    encoded = array.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def _list_width(table: Table, column: Column, encoding: Encoding) -> int:
    listed = encoding.catalogue.columns.get(column.name)
    width = 1 if listed is None else listed.shape[1]
    cells = table.db.sql(f"SELECT DISTINCT {table[column.name]} FROM {table.name}")
    for batch in cells.to_arrow_reader(CHUNK_ROWS):
        width = max(width, encoding.encode(column.name, batch[0].to_pylist()).shape[1])
    return width


class _Array:
    """Written with ordinary writes: a full disk is then an error, not a bus fault."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.shape: tuple[int, ...] = (0,)
        path.unlink(missing_ok=True)  # an earlier data set may still have it mapped

    def append(self, chunk: np.ndarray) -> None:
        self.dtype, self.shape = chunk.dtype, (self.shape[0] + len(chunk), *chunk.shape[1:])
        with self.path.open("ab") as file:
            file.write(np.ascontiguousarray(chunk).data)

    def mapped(self) -> np.ndarray:
        if not self.shape[0]:
            return np.empty(self.shape, self.dtype)
        return np.asarray(np.memmap(self.path, self.dtype, "r", shape=self.shape))
