"""Vocabularies and statistics from the training rows, and the catalogue of items."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ctr_infer.data.table import Part, Table
from ctr_infer.encoding import Encoding, Vocabulary
from ctr_infer.encoding.values import members
from ctr_infer.schema import QUANTILE_STEPS, Column, Kind, Role, Schema


@dataclass(frozen=True)
class Rarity:
    """Which ids are too rare for a row of their own, and count as unknown."""

    min_count: int
    max_vocabulary: int | None


def learn_encoding(
    schema: Schema, tables: Sequence[Table], items: Table | None, rarity: Rarity
) -> Encoding:
    """`tables` hold typed rows and events. `items` is the typed --items file."""
    schema = _with_formats(schema, [*tables, items] if items else tables)
    listed = _items_of(schema, tables, items) if schema.item else None
    vocabularies, columns = {}, []
    for column in schema.columns:
        sources = [(table, 1) for table in tables if column.name in table.columns]
        if listed and column.role == Role.ITEM:  # counted by item only if no row has the column
            sources.append((listed, 0 if sources else 1))
        values = " UNION ALL ".join(
            f"SELECT {table[column.name]} AS v, {count} AS n FROM {table.name} "
            f"WHERE part = {Part.TRAIN:d}"
            for table, count in sources
        )
        values = f"(FROM ({values}) WHERE v IS NOT NULL)"
        if column.kind.has_vocabulary:
            query = f"SELECT v, greatest(sum(n), 1)::BIGINT FROM {values} GROUP BY v ORDER BY v"
            counts = tables[0].db.execute(query).fetchall()
            vocabularies[column.name] = _vocabulary(column, counts, rarity)
            column = replace(column, size=len(vocabularies[column.name]))
        elif column.kind == Kind.NUMBER:
            column = _with_statistics(column, replace(tables[0], name=values))
        columns.append(column)
    encoding = Encoding(replace(schema, columns=tuple(columns)), vocabularies)
    return add_items(encoding, listed) if listed else encoding


def _with_formats(schema: Schema, tables: Sequence[Table]) -> Schema:
    """Keeps what all the files agree on, as a few rows to be scored may not show it."""
    marks = {mark for table in tables for mark in table.decimal_marks}
    orders = {order for table in tables for order in table.day_firsts}
    if schema.decimal is None and len(marks) == 1:
        schema = replace(schema, decimal=marks.pop())
    if schema.day_first is None and len(orders) == 1:
        schema = replace(schema, day_first=orders.pop())
    return schema


def add_items(encoding: Encoding, items: Table) -> Encoding:
    """Adds a typed table's items to the catalogue, those of earlier parts first."""
    cells = ", ".join(items.columns.values())
    query = f"SELECT {cells} FROM {items.name} ORDER BY part, {items[encoding.schema.item]}"
    arrays = items.db.sql(query).to_arrow_table().columns
    return encoding.with_items(
        {name: array.to_pylist() for name, array in zip(items.columns, arrays, strict=True)}
    )


def _items_of(schema: Schema, tables: Sequence[Table], items: Table | None) -> Table:
    """One row for each item: the first part that has it, and its attributes.

    An attribute is the --items file's, or else the commonest in the earliest part that gives one.
    """
    db, item = tables[0].db, schema.item
    ranked = [(table, "part") for table in tables] + ([(items, "-1")] if items else [])

    def pairs(name: str) -> str:
        return " UNION ALL ".join(
            f"SELECT {table[item]} AS id, {table[name]} AS v, {rank} AS rank FROM {table.name}"
            for table, rank in ranked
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
                SELECT id, first(v ORDER BY rank, n DESC, v) AS f{i}
                FROM (SELECT id, v, rank, count(*) AS n FROM ({pairs(column.name)}) GROUP BY ALL)
                WHERE v IS NOT NULL GROUP BY id""")
            query = f"FROM ({query}) LEFT JOIN attribute{i} USING (id)"
    return tables[0].derive("catalogue", query, names)


def _vocabulary(column: Column, cells: Iterable[tuple[str, int]], rarity: Rarity) -> Vocabulary:
    """The ids that are common enough, the commonest first."""
    counts: Counter[str] = Counter()
    for cell, count in cells:
        for each in members(cell, column.separator) if column.kind == Kind.LIST else (cell,):
            counts[each] += count
    commonest = counts.most_common(rarity.max_vocabulary)
    return Vocabulary(each for each, count in commonest if count >= rarity.min_count)


def _with_statistics(column: Column, values: Table) -> Column:
    """Quantiles, the median and the spread of the middle half, which outliers do not move."""
    levels = [step / QUANTILE_STEPS for step in range(QUANTILE_STEPS + 1)]
    (found,) = values.one(f"quantile_cont(v, {levels})", "abs(v) < 1e30")
    quantiles = tuple(found or [0.0] * len(levels))
    least, lower, median, upper, most = quantiles[:: QUANTILE_STEPS // 4]
    spread = next((each for each in (upper - lower, most - least) if each > 1e-30), 1.0)
    return replace(column, center=median, scale=spread, quantiles=quantiles)
