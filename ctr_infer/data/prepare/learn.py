"""Vocabularies and statistics from the training rows, and the catalogue of items."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from ctr_infer.columns import codec_of
from ctr_infer.columns.time import DAY_FIRST, MONTH_FIRST
from ctr_infer.data.detect.previous_run import describe_growth, with_earlier_items
from ctr_infer.data.prepare.statistics import with_statistics
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.sql import BATCH_ROWS, Database, fill, stream, stream_values
from ctr_infer.encoding import Encoding, Vocabulary
from ctr_infer.errors import InputError
from ctr_infer.schema import UNKNOWN, Column, Kind, Role, Schema


@dataclass(frozen=True)
class Rarity:
    """Which ids are too rare for a row of their own, and count as unknown."""

    min_count: int
    max_vocabulary: int | None

    def most(self, column: Column) -> int | None:
        return min(filter(None, (self.max_vocabulary, codec_of(column).most_ids)), default=None)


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
    """Keeps how the files were read, as a request or a few rows to be scored may not show it."""
    read = {pair for table in tables for pair in table.notations}

    def agreed(among: Container[str], name: str = "") -> str:
        """The one that a column was read in, or by default that all were."""
        own = {x for column, x in read if x in among and fold(name) in ("", fold(column))}
        return own.pop() if len(own) == 1 else ""

    marks, orders = (".", ","), {DAY_FIRST: True, MONTH_FIRST: False}
    decimal = schema.decimal or agreed(marks) or None
    day_first = orders.get(agreed(orders)) if schema.day_first is None else schema.day_first

    def with_notation(column: Column) -> Column:
        found = {
            Kind.NUMBER: agreed(marks, column.name) or decimal,
            Kind.TIME: agreed({x for _, x in read} - {*marks}, column.name)
            or next((x for x in orders if orders[x] == day_first), ""),
        }
        return replace(column, notation=column.notation or found.get(column.kind) or "")

    texts = [source.file.text for table in tables for source in table.sources]
    return replace(
        schema,
        columns=tuple(map(with_notation, schema.columns)),
        decimal=decimal,
        day_first=day_first,
        delimiters=tuple(sorted({text.delimiter if text else "," for text in texts})),
    )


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


def _count_members(column: Column, cells: pa.RecordBatch) -> pa.Table:
    counts: Counter[str] = Counter()
    codec = codec_of(column)
    try:
        for cell, count in zip(cells["v"].to_pylist(), cells["n"].to_pylist(), strict=True):
            for each in codec.ids_in(cell):
                counts[each] += count
    except ValueError as error:
        raise InputError(f"Column {column.name!r}: {error}.") from None
    return pa.table(
        {"v": pa.array(counts, pa.string()), "n": pa.array(counts.values(), pa.int64())}
    )
