"""Vocabularies and statistics from the training rows, and the catalogue of items."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ctr_infer.data.infer.earlier import describe_growth, with_earlier_items
from ctr_infer.data.read.ids import refuse_respelt_ids
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.sql import Database, fill, stream, stream_values
from ctr_infer.encoding import Encoding, Vocabulary
from ctr_infer.encoding.values import members
from ctr_infer.errors import InputError
from ctr_infer.schema import QUANTILE_STEPS, UNKNOWN, Column, Kind, Role, Schema


@dataclass(frozen=True)
class Rarity:
    """Which ids are too rare for a row of their own, and count as unknown."""

    min_count: int
    max_vocabulary: int | None


def learn_encoding(
    schema: Schema,
    tables: Sequence[Relation],
    items: Relation | None,
    rarity: Rarity,
    earlier: Encoding | None,
) -> Encoding:
    """`tables` hold typed rows and events. `items` is the typed --items file.

    What an `earlier` run knew stays as it was, except for attributes that `items` gives.
    """
    schema = _with_formats(schema, [*tables, items] if items else tables)
    summaries = [_summary(schema, table) for table in tables if schema.item]
    listed = _items_of(schema, summaries, items) if schema.item else None
    vocabularies, columns = {}, []
    for column in schema.columns:
        is_summed = column.role == Role.ITEM and column.kind.has_vocabulary
        counted, n = (summaries, "n") if is_summed else (tables, "1")
        sources = [(table, n) for table in counted if column.name in table.columns]
        if listed and column.role == Role.ITEM:  # counted by item only if no row has the column
            sources.append((listed, "0" if sources else "1"))
        values = " UNION ALL ".join(
            f"SELECT {table[column.name]} AS v, {count} AS n FROM {table.name} "
            f"WHERE part = {Part.TRAIN:d}"
            for table, count in sources
        )
        values = f"(FROM ({values}) WHERE v IS NOT NULL)"
        if column.kind.has_vocabulary:
            known = earlier.vocabularies[column.name] if earlier else Vocabulary([])
            common = _common_ids(tables[0].db, column, values, rarity.min_count)
            vocabularies[column.name] = known.extended(common, rarity.max_vocabulary)
            if earlier:
                new = vocabularies[column.name].ids[len(known.ids) : len(known.ids) + 1000]
                refuse_respelt_ids(column.name, new, known.ids, most=max(2, len(new) / 2))
            column = replace(column, size=len(vocabularies[column.name]))
        elif column.kind == Kind.NUMBER and not earlier:
            column = _with_statistics(column, replace(tables[0], name=values))
        columns.append(column)
    encoding = Encoding(replace(schema, columns=tuple(columns)), vocabularies)
    if earlier:
        tables[0].notes.append(describe_growth(encoding, earlier))
    if not listed:
        return encoding
    if not earlier:
        return add_items(encoding, listed)
    encoding = add_items(with_earlier_items(encoding, earlier), listed, earlier.item_vocabulary)
    return add_items(encoding, items) if items else encoding


def _with_formats(schema: Schema, tables: Sequence[Relation]) -> Schema:
    """Keeps what all the files agree on, as a few rows to be scored may not show it."""
    marks = {mark for table in tables for mark in table.decimal_marks}
    orders = {order for table in tables for order in table.day_firsts}
    if schema.decimal is None and len(marks) == 1:
        schema = replace(schema, decimal=marks.pop())
    if schema.day_first is None and len(orders) == 1:
        schema = replace(schema, day_first=orders.pop())
    return schema


def add_items(encoding: Encoding, items: Relation, but: Vocabulary | None = None) -> Encoding:
    """Adds a typed table's items to the catalogue, those of earlier parts first."""
    item = encoding.schema.item

    def batches() -> Iterator[dict[str, list[object]]]:
        for batch in stream(
            items.db, f"SELECT {', '.join(items.columns.values())} FROM {items.name}"
        ):
            if but:
                batch = batch.filter(but.lookup(batch[items[item]].to_pylist()) == UNKNOWN)
            yield {name: batch[cell].to_pylist() for name, cell in items.columns.items()}

    ids = stream_values(items.db, f"SELECT {items[item]} FROM {items.name} ORDER BY part, 1")
    return encoding.with_many_items(ids, batches())


def _summary(schema: Schema, table: Relation) -> Relation:
    """The item columns alone, with `n` for how many rows of a part have those values."""
    own = {c.name: table[c.name] for c in schema.with_role(Role.ITEM) if c.name in table.columns}
    query = f"SELECT part, {', '.join(own.values())}, count(*) AS n FROM {table.name} GROUP BY ALL"
    return table.derive(f"{table.name}_items", query, own)


def _items_of(schema: Schema, summaries: Sequence[Relation], items: Relation | None) -> Relation:
    """One row for each item: the first part that has it, and its attributes.

    An attribute is the --items file's, or else the commonest in the earliest part that gives one.
    """
    db, item = summaries[0].db, schema.item
    ranked = [(table, "part", "n") for table in summaries]
    ranked += [(items, "-1", "1")] if items else []

    def pairs(name: str) -> str:
        return " UNION ALL ".join(
            f"SELECT {table[item]} AS id, {table[name]} AS v, {rank} AS rank, {count} AS n "
            f"FROM {table.name}"
            for table, rank, count in ranked
            if name in table.columns
        )

    unseen = len(Part)
    query = f"""SELECT id, min(if(rank < 0, {unseen}, rank)) AS part FROM ({pairs(item)})
                WHERE id IS NOT NULL GROUP BY id"""
    names = {item: "id"}
    for i, column in enumerate(schema.with_role(Role.ITEM)):
        if column.name != item:
            names[column.name] = f"f{i}"
            db.execute(f"""
                CREATE TABLE attribute{i} AS
                SELECT id, arg_min(v, (rank, -n, v)) AS f{i}
                FROM (
                    SELECT id, v, rank, sum(n)::BIGINT AS n FROM ({pairs(column.name)}) GROUP BY ALL
                ) WHERE v IS NOT NULL GROUP BY id""")
            query = f"FROM ({query}) LEFT JOIN attribute{i} USING (id)"
    return summaries[0].derive("catalogue", query, names)


def _common_ids(db: Database, column: Column, values: str, min_count: int) -> Iterator[str]:
    """The ids that are common enough, the commonest first. `values` has each `v`, `n` times."""
    counts = f"(SELECT v, greatest(sum(n), 1)::BIGINT AS n FROM {values} GROUP BY v)"
    if column.kind == Kind.LIST:
        counted = (_count_members(column, batch) for batch in stream(db, f"FROM {counts}"))
        fill(db, "members", "v VARCHAR, n BIGINT", counted)
        counts = "(SELECT v, sum(n)::BIGINT AS n FROM members GROUP BY v)"
    return stream_values(db, f"SELECT v FROM {counts} WHERE n >= {min_count:d} ORDER BY n DESC, v")


def _count_members(column: Column, cells: pa.RecordBatch) -> pa.Table:
    counts: Counter[str] = Counter()
    try:
        for cell, count in zip(cells["v"].to_pylist(), cells["n"].to_pylist(), strict=True):
            for each in members(cell, column.separator):
                counts[each] += count
    except ValueError as error:
        raise InputError(f"Column {column.name!r}: {error}.") from None
    return pa.table(
        {"v": pa.array(counts, pa.string()), "n": pa.array(counts.values(), pa.int64())}
    )


def _with_statistics(column: Column, values: Relation) -> Column:
    """Quantiles, the median and the spread of the middle half, which outliers do not move."""
    (count,) = values.one("count(*)", "abs(v) < 1e30")
    ranks = 1 + np.linspace(0, max(0, count - 1), QUANTILE_STEPS + 1)
    around = np.union1d(np.floor(ranks), np.ceil(ranks)).astype(int).tolist()
    found = values.db.execute(f"""
        SELECT v FROM {values.name} WHERE abs(v) < 1e30
        QUALIFY list_contains({around}, row_number() OVER (ORDER BY v)) ORDER BY v""").fetchall()
    quantiles = tuple(np.interp(ranks, around, [v for (v,) in found] or [0.0]).tolist())
    least, lower, median, upper, most = quantiles[:: QUANTILE_STEPS // 4]
    spread = next((each for each in (upper - lower, most - least) if each > 1e-30), 1.0)
    return replace(column, center=median, scale=spread, quantiles=quantiles)
