"""A typed table, encoded and written to arrays that are mapped into memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctr_infer.columns import codec_of
from ctr_infer.columns.lists import widen
from ctr_infer.data.arrays import ArrayFile, chunk_rows
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import fill, stream
from ctr_infer.encoding import Encoding
from ctr_infer.schema import NO_TIME, PADDING, Column, Kind, Role

PAD = -1
"""The index of the extra last element of each column, which holds its padding."""

LOG_ORDER = "user_key, t, row"
LOG_COUNTERS = {"user": "user_key", "moment": "t"}
LIST_FACTS = {
    "user": "dense_rank() OVER (ORDER BY user_key)",
    "moment": "count(*) FILTER (starts_run) OVER (ORDER BY row ROWS UNBOUNDED PRECEDING)",
    "length": "length",
    "starts_run": "starts_run",
}

_USUAL_WIDTH = 8  # values in a row, above which a chunk has fewer rows


@dataclass(frozen=True)
class Store:
    encoding: Encoding
    arrays: ArrayFile  # which also keeps what is worked out from the rows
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
    def open(cls, arrays: ArrayFile, name: str, encoding: Encoding) -> Self:
        """The store of the table with this name."""

        def under(prefix: str) -> dict[str, np.ndarray]:
            own = (each for each in arrays.index if each.startswith(prefix))
            return {each.removeprefix(prefix): arrays[each] for each in own}

        facts = {key: array[:PAD] for key, array in under(f"{name}/fact/").items()}
        return cls(encoding, arrays, arrays[f"{name}/items"], under(f"{name}/column/"), facts)

    @classmethod
    def write(
        cls,
        table: Relation,
        encoding: Encoding,
        arrays: ArrayFile,
        *,
        order: str,
        facts: Mapping[str, str],
        counters: Mapping[str, str] | None = None,
    ) -> Self:
        """Stores the rows in the SQL order given, with `facts` as SQL expressions by name.

        Each of `counters` is a fact that rises by one where its expression changes, or one
        before it does.
        """
        schema, counters = encoding.schema, counters or {}
        columns = [c for c in schema.columns if c.name in table.columns and c.name != schema.item]
        widths = [_list_width(table, c, encoding) if c.kind.is_list else 1 for c in columns]
        (count,) = table.one("count(*)")
        item = table.get(schema.item)
        _number_items(table, item, encoding)
        cells = ["item_row", *(table[c.name] for c in columns), *facts.values(), *counters.values()]
        query = f"""
            SELECT {", ".join(cells)} FROM {table.name}
            JOIN item_rows ON {item} IS NOT DISTINCT FROM item_id ORDER BY {order}"""
        numbers = sum(c.length for c in columns if not c.kind.is_list)  # of vectors
        step = chunk_rows(1 + (len(cells) + sum(widths) + numbers) // _USUAL_WIDTH)
        fillers = {"items": PADDING, **{f"column/{c.name}": codec_of(c).filler for c in columns}}
        fillers |= {f"fact/{name}": 0 for name in (*facts, *counters)}

        def batches() -> Iterator[list[np.ndarray]]:
            counted, plain = _Counters(len(counters)), len(cells) - len(counters)
            for batch in stream(table.db, query, step) if count else [_no_rows(table, query)]:
                parts = [*_encode(batch.columns[:plain], columns, widths, encoding)]
                parts += counted.next(batch.columns[plain:])
                yield parts
            last = zip(parts, fillers.values(), strict=True)
            yield [np.full((1, *part.shape[1:]), filler, part.dtype) for part, filler in last]

        arrays.add_columns([f"{table.name}/{name}" for name in fillers], count + 1, batches())
        return cls.open(arrays, table.name, encoding)


def _no_rows(table: Relation, query: str) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist([], table.db.sql(query).to_arrow_table().schema)


def _number_items(table: Relation, item: str, encoding: Encoding) -> None:
    """Makes the table `item_rows`. A catalogue may be too large to look into for every chunk."""
    ids = (batch[0] for batch in stream(table.db, f"SELECT DISTINCT {item} FROM {table.name}"))
    numbered = (pa.table({"id": x, "row": encoding.item_rows(x.to_pylist())}) for x in ids)
    fill(table.db, "item_rows", "item_id VARCHAR, item_row BIGINT", numbered)


def _encode(
    cells: Sequence[pa.Array], columns: list[Column], widths: list[int], encoding: Encoding
) -> Iterator[np.ndarray]:
    """The item rows, then each column, then the remaining cells as they are."""
    item_rows = cells[0].to_numpy()
    yield item_rows
    for column, array, width in zip(columns, cells[1:], widths, strict=False):
        encoded = encode_column(column, array, encoding, width)
        if column.role == Role.ITEM:
            is_null = array.is_null().to_numpy(zero_copy_only=False)
            gaps = np.isnan(encoded) if column.kind == Kind.NUMBER else is_null
            listed = encoding.catalogue.columns[column.name][item_rows[gaps]]
            encoded[gaps] = widen(listed, width)
        yield encoded
    for array in cells[1 + len(columns) :]:
        yield array.to_numpy(zero_copy_only=False)


def encode_column(
    column: Column, array: pa.Array, encoding: Encoding, width: int = 0
) -> np.ndarray:
    """By the very code that serves requests, which sees each id once. Lists get this `width`."""
    if column.kind == Kind.TIME:  # in seconds already
        return array.fill_null(NO_TIME).to_numpy().copy()
    if column.kind == Kind.NUMBER:
        return encoding.encode(column.name, array.to_numpy(zero_copy_only=False))
    distinct = array.dictionary_encode(null_encoding="encode")
    encoded = encoding.encode(column.name, distinct.dictionary.to_pylist())
    return widen(encoded, width)[distinct.indices.to_numpy()]


class _Counters:
    """`dense_rank()` of rows that come sorted, for which SQL would sort them again."""

    def __init__(self, count: int) -> None:
        self._last: list[pa.Array] = []
        self._totals = [0] * count

    def next(self, keys: Sequence[pa.Array]) -> Iterable[np.ndarray]:
        counters, changes = [], np.False_
        for i, key in enumerate(keys):
            above = pa.concat_arrays([self._last[i] if self._last else key[:1], key])[: len(key)]
            differs = pc.coalesce(pc.not_equal(key, above), pc.xor(key.is_null(), above.is_null()))
            changes = changes | differs.to_numpy(zero_copy_only=False)
            counters.append(self._totals[i] + 1 + changes.cumsum())
            self._totals[i] += int(changes.sum())
        self._last = [key[-1:] for key in keys]
        return counters


def _list_width(table: Relation, column: Column, encoding: Encoding) -> int:
    listed = encoding.catalogue.columns.get(column.name)
    width = 1 if listed is None else listed.shape[1]
    for batch in stream(table.db, f"SELECT DISTINCT {table[column.name]} FROM {table.name}"):
        width = max(width, encoding.encode(column.name, batch[0].to_pylist()).shape[1])
    return width
