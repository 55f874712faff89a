"""Vocabularies and statistics from the training rows, and the catalogue of items."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from ctr_infer.data.infer.earlier import describe_growth, with_earlier_items
from ctr_infer.data.prepare.statistics import with_statistics
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.sql import BATCH_ROWS, Database, fill, stream, stream_values
from ctr_infer.encoding import Encoding, Vocabulary
from ctr_infer.encoding.values import members, newest_events
from ctr_infer.encoding.weighted import weighted_members
from ctr_infer.errors import InputError
from ctr_infer.limits import EXACT_IN_FLOAT32
from ctr_infer.schema import FIRST_ID, UNKNOWN, Column, Kind, Role, Schema


@dataclass(frozen=True)
class Rarity:
    """Which ids are too rare for a row of their own, and count as unknown."""

    min_count: int
    max_vocabulary: int | None

    def most(self, column: Column) -> int | None:
        if column.kind == Kind.WEIGHTED:
            return min(self.max_vocabulary or EXACT_IN_FLOAT32, EXACT_IN_FLOAT32 - FIRST_ID)
        return self.max_vocabulary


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
    if not earlier:
        schema = _with_histories(schema)

    def values_of(column: Column) -> str:
        """SQL for the training values `v`, each with a count `n`."""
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
        return f"(FROM ({values}) WHERE v IS NOT NULL)"

    vocabularies, columns = {}, []
    for column in schema.columns:
        if column.kind.has_vocabulary and not column.ids_of:
            known = earlier.vocabularies[column.name] if earlier else Vocabulary([])
            sharing = [column, *(each for each in schema.columns if each.ids_of == column.name)]
            common = _common_ids(tables[0].db, {c: values_of(c) for c in sharing}, rarity.min_count)
            vocabularies[column.name] = known.extended(common, rarity.most(column))
            column = replace(column, size=len(vocabularies[column.name]))
        if not earlier:
            column = with_statistics(column, replace(tables[0], name=values_of(column)))
        columns.append(column)
    columns = [replace(c, size=len(vocabularies[c.ids_of])) if c.ids_of else c for c in columns]
    encoding = Encoding(replace(schema, columns=tuple(columns)), vocabularies)
    if earlier:
        tables[0].notes.append(describe_growth(encoding, earlier))
    if not listed:
        return encoding
    if not earlier:
        return add_items(encoding, listed)
    encoding = add_items(with_earlier_items(encoding, earlier), listed, earlier.item_vocabulary)
    return add_items(encoding, items) if items else encoding


def _with_histories(schema: Schema) -> Schema:
    """Further histories hold items, and keep as many as the main one."""
    item, longest = schema.item, schema.max_history
    own = {c: replace(c, ids_of=item, length=longest) for c in schema.further_histories}
    return replace(schema, columns=tuple(own.get(each, each) for each in schema.columns))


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
    numbers = sum(each.length for each in encoding.schema.with_role(Role.ITEM))  # of vectors

    def batches() -> Iterator[dict[str, list[object]]]:
        query = f"SELECT {', '.join(items.columns.values())} FROM {items.name}"
        for batch in stream(items.db, query, BATCH_ROWS // (1 + numbers // 32)):
            if but:
                batch = batch.filter(but.lookup(batch[items[item]].to_pylist()) == UNKNOWN)
            yield {name: batch[cell].to_pylist() for name, cell in items.columns.items()}

    ids = stream_values(items.db, f"SELECT {items[item]} FROM {items.name} ORDER BY part, 1")
    return encoding.with_many_items(ids, batches())


def _summary(schema: Schema, table: Relation) -> Relation:
    """The item columns alone, with `n` for how many rows of a part have those values."""
    own = {c.name: table[c.name] for c in schema.with_role(Role.ITEM) if c.name in table.columns}
    part = f"greatest(part, {Part.TRAIN:d})"  # training reads the events from before the log
    query = f"""
        SELECT {part} AS part, {", ".join(own.values())}, count(*) AS n
        FROM {table.name} GROUP BY ALL"""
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


def _common_ids(db: Database, values: Mapping[Column, str], min_count: int) -> Iterator[str]:
    """The ids of some columns that are common enough, the commonest first."""
    parts = []
    for i, column in enumerate(values):
        counts = f"(SELECT v, greatest(sum(n), 1)::BIGINT AS n FROM {values[column]} GROUP BY v)"
        if column.kind.is_list:
            counted = (_count_members(column, batch) for batch in stream(db, f"FROM {counts}"))
            counts = f"members{i}"
            fill(db, counts, "v VARCHAR, n BIGINT", counted)
        parts.append(f"FROM {counts}")
    totals = f"(SELECT v, sum(n)::BIGINT AS n FROM ({' UNION ALL '.join(parts)}) GROUP BY v)"
    return stream_values(db, f"SELECT v FROM {totals} WHERE n >= {min_count:d} ORDER BY n DESC, v")


def _ids_in(cell: str, column: Column) -> list[str]:
    if column.kind == Kind.WEIGHTED:
        return [member for member, _ in weighted_members(cell, column.separator)]
    if column.kind == Kind.HISTORY:  # a list that went through numpy has the item 7 as 7.0
        return [re.sub(r"^(-?\d+)\.0+$", r"\1", each) for each in newest_events(cell, column)]
    return members(cell, column)


def _count_members(column: Column, cells: pa.RecordBatch) -> pa.Table:
    counts: Counter[str] = Counter()
    try:
        for cell, count in zip(cells["v"].to_pylist(), cells["n"].to_pylist(), strict=True):
            for each in _ids_in(cell, column):
                counts[each] += count
    except ValueError as error:
        raise InputError(f"Column {column.name!r}: {error}.") from None
    return pa.table(
        {"v": pa.array(counts, pa.string()), "n": pa.array(counts.values(), pa.int64())}
    )
