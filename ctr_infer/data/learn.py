"""Vocabularies and statistics from the training rows, and the catalogue of items."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ctr_infer.data.table import Part, Table
from ctr_infer.encoding import Encoding, Vocabulary
from ctr_infer.encoding.values import members
from ctr_infer.schema import Column, Kind, Role, Schema


def learn_encoding(schema: Schema, tables: Sequence[Table], items: Table | None) -> Encoding:
    """`tables` hold typed rows and events. `items` is the typed --items file."""
    listed = _items_of(schema, tables, items)
    vocabularies, columns = {}, []
    for column in schema.columns:
        sources = [listed, *tables] if column.role == Role.ITEM else tables
        values = " UNION ALL ".join(
            f"SELECT {table[column.name]} AS v FROM {table.name} WHERE part = {Part.TRAIN:d}"
            for table in sources
            if column.name in table.columns
        )
        values = f"(FROM ({values}) WHERE v IS NOT NULL)"
        if column.kind.has_vocabulary:
            query = f"SELECT v FROM {values} GROUP BY v ORDER BY count(*) DESC, v"
            cells = listed.db.sql(query).to_arrow_table()["v"].to_pylist()
            vocabularies[column.name] = _vocabulary(column, cells)
            column = replace(column, size=len(vocabularies[column.name]))
        elif column.kind == Kind.NUMBER:
            column = _with_statistics(column, replace(listed, name=values))
        columns.append(column)
    return add_items(Encoding(replace(schema, columns=tuple(columns)), vocabularies), listed)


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


def _vocabulary(column: Column, cells: Iterable[str]) -> Vocabulary:
    if column.kind == Kind.LIST:
        cells = dict.fromkeys(each for cell in cells for each in members(cell, column.separator))
    return Vocabulary(cells)


def _with_statistics(column: Column, values: Table) -> Column:
    """The median and the spread of the middle half, which outliers do not move."""
    (quantiles,) = values.one("quantile_cont(v, [0, 0.25, 0.5, 0.75, 1])", "abs(v) < 1e30")
    least, lower, median, upper, most = quantiles or [0.0] * 5
    spread = next((each for each in (upper - lower, most - least) if each > 1e-30), 1.0)
    return replace(column, center=median, scale=spread)
