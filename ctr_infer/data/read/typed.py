"""Tables of text become tables of typed values."""

from collections.abc import Iterable, Mapping

from ctr_infer.data.read.numbers import parse_number_columns
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.times import parse_times
from ctr_infer.schema import Column, Kind, Schema


def typed(
    table: Relation, name: str, schema: Schema, columns: Iterable[Column], extra: Mapping[str, str]
) -> Relation:
    """Those of `columns` that the table has, parsed, and the `extra` expressions by SQL name."""
    names, selected = {}, {"row": "row", "part": "part", **extra}
    columns = [column for column in columns if table.find(column.name)]
    markers = {column.name: column.missing for column in columns if column.kind == Kind.NUMBER}
    numbers = parse_number_columns(table, markers, schema.decimal)
    for column in columns:
        if column.name == schema.time and "t" in extra:  # these two are not stored twice
            names[column.name] = "floor(t)::BIGINT"
        elif column.name == schema.user and extra.get("user_key") == table[column.name]:
            names[column.name] = "user_key"
        else:
            names[column.name] = f"f{len(names)}"
            selected[names[column.name]] = numbers.get(column.name) or _parse(table, column, schema)
    cells = ", ".join(f"{sql} AS {alias}" for alias, sql in selected.items())
    return table.derive(name, f"SELECT {cells} FROM {table.name}", names)


def _parse(table: Relation, column: Column, schema: Schema) -> str:
    if column.kind == Kind.TIME:
        return f"floor({parse_times(table, column.name, schema, is_clock=True).sql})::BIGINT"
    return table[column.name]


def mark_runs(log: Relation, lists: Iterable[str], others: Iterable[str] = ()) -> str:
    """SQL that is true where a row's history lists, or its `others`, differ from the row above."""
    digests = (f"md5_number({log[name]})" for name in lists)  # so that no long text is sorted
    keys = f"(SELECT row, ({', '.join(['part', *digests, *others])}) AS k FROM {log.name})"
    return f"row IN (SELECT row FROM {keys} QUALIFY k IS DISTINCT FROM lag(k) OVER (ORDER BY row))"
