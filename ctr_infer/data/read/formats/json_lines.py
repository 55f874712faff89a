"""JSON with an object for each row: one to a line, or all in an array."""

import glob
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import duckdb
from duckdb.sqltypes import DOUBLE, VARCHAR, DuckDBPyType

from ctr_infer.data.read.formats.streams import read_lines
from ctr_infer.data.read.source_types import Field, RowQuery, SourceType, Unpacker
from ctr_infer.data.read.sql import Database, first_line, literal
from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_LINE_BYTES

START = re.compile(r'\s*(\[\s*)?\{\s*["}]')

_USE_LINES = "Write one object to a line, as to_json(orient='records', lines=True) does."


@contextmanager
def json_rows(
    db: Database, path: Path, copy: Path, is_array: bool, unpacker: Unpacker
) -> Iterator[RowQuery]:
    with copy.open("w", encoding="utf-8", newline="") as file:
        file.writelines(read_lines(path))
    form = "array" if is_array else "newline_delimited"
    read = f"""read_json(
        {literal(glob.escape(str(copy)))}, format = '{form}',
        hive_partitioning = false, maximum_object_size = {MAX_LINE_BYTES}"""
    try:
        types = _types(db, read)
        if all(each.id in ("struct", "map") for each in types.values()) and path.suffix == ".json":
            raise InputError(f"{path} has an object for each column. {_USE_LINES}")
        fields: list[Field] = []
        for i, (name, dtype) in enumerate(types.items()):
            own = unpacker.fields(name, f"s{i}", _retyped(dtype, DOUBLE))
            is_mixed = str(dtype) == "JSON"
            fields += (replace(each, type=SourceType.TEXT) if is_mixed else each for each in own)
        columns = (f"{literal(x)}: {literal(str(_retyped(t, VARCHAR)))}" for x, t in types.items())
        names = ", ".join(f"s{i}" for i in range(len(types)))
        source = f"{read}, records = true, columns = {{{', '.join(columns)}}})"
        yield RowQuery(f"{source} AS source({names})", fields)
    except (duckdb.InvalidInputException, duckdb.BinderException) as error:
        line = None if is_array else _first_malformed_line(path)
        cause = first_line(error).replace(str(copy), path.name)
        problem = f"line {line} is not a JSON object" if line else f"cannot be read ({cause})"
        raise InputError(f"{path} {problem}. {_USE_LINES}") from None


def _types(db: Database, read: str) -> dict[str, DuckDBPyType]:
    """An object whose keys are each in under half of the rows is a map, unless it is the row."""
    every_row = f"FROM {read}, sample_size = -1, field_appearance_threshold ="
    (row,) = db.sql(f"{every_row} 0.5, records = false)").types
    if row.id == "struct":
        return cast(dict[str, DuckDBPyType], dict(row.children))
    rows = db.sql(f"{every_row} 0, map_inference_threshold = -1, records = true)")
    return dict(zip(rows.columns, rows.types, strict=True))


def _retyped(dtype: DuckDBPyType, double: DuckDBPyType) -> DuckDBPyType:
    """Without DuckDB's guesses: it takes 01-02-2024 for a date, and rounds an id of 21 digits."""
    if dtype.id in ("list", "map", "struct"):
        children: list[tuple[str, Any]] = dtype.children
        parts = {name: _retyped(each, double) for name, each in children}
        if dtype.id == "struct":
            return duckdb.struct_type(parts)
        return (duckdb.list_type if dtype.id == "list" else duckdb.map_type)(*parts.values())
    if dtype.id == "double":
        return double
    return dtype if dtype.id.endswith(("int", "boolean")) else VARCHAR


def _first_malformed_line(path: Path) -> int | None:
    for number, line in enumerate(read_lines(path), 1):
        try:
            if not line.isspace() and not isinstance(json.loads(line), dict):
                return number
        except (ValueError, RecursionError):
            return number
    return None
