"""Parquet, Arrow and Feather files, and tables in memory: what has an Arrow schema."""

import base64
import glob
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from ctr_infer.columns.containers import PERIOD
from ctr_infer.data.read.source_types import Field, RowQuery, SourceType, Unpacker, shortest
from ctr_infer.data.read.sql import Database, literal
from ctr_infer.errors import InputError

PARQUET, ARROW_FILE, ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"

_ONLY_IN_ARROW = re.compile(r"duration\[|decimal256\(")  # DuckDB drops the unit, or digits


@contextmanager
def parquet_rows(db: Database, path: Path, unpacker: Unpacker) -> Iterator[RowQuery]:
    source = f"read_parquet({literal(glob.escape(str(path)))}, hive_partitioning = false)"
    with parquet.ParquetFile(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
        if unpacker.converts and any(
            _ONLY_IN_ARROW.search(str(x.type)) or _period(x) for x in schema
        ):
            with batch_rows(db, schema, file.iter_batches(), metadata.num_rows, unpacker) as rows:
                yield rows
            return
    if written := (metadata.metadata or {}).get(b"ARROW:schema"):  # it has categories of numbers
        original = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
        schema = original if original.names == schema.names else schema
    yield _rows(db, source, schema, metadata.num_rows, unpacker)


@contextmanager
def ipc_rows(db: Database, path: Path, unpacker: Unpacker) -> Iterator[RowQuery]:
    """Feather is Arrow's file format. Hugging Face saves data sets in its stream format."""
    with pa.OSFile(str(path)) as file:
        is_stream = file.read(len(ARROW_STREAM)) == ARROW_STREAM
        file.seek(0)
        reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        with batch_rows(db, reader.schema, batches, None, unpacker) as rows:
            yield rows


@contextmanager
def batch_rows(
    db: Database,
    schema: pa.Schema,
    batches: Iterator[pa.RecordBatch],
    count: int | None,
    unpacker: Unpacker,
) -> Iterator[RowQuery]:
    def readable(arrays: Iterable[pa.Array]) -> pa.RecordBatch:
        columns = {}
        for i, (column, array) in enumerate(zip(schema, arrays, strict=True)):
            if unpacker.converts and (period := _period(column)):
                array = _starts(array, column.name, period)
            columns[f"s{i}"] = array.cast(_readable(array.type))
        return pa.record_batch(columns)

    plain = readable(pa.nulls(0, each.type) for each in schema).schema
    converted = (readable(batch.columns) for batch in batches)
    db.register("batches", pa.RecordBatchReader.from_batches(plain, converted))
    try:
        yield _rows(db, "batches", schema, count, unpacker)
    finally:
        db.unregister("batches")


def _readable(dtype: pa.DataType) -> pa.DataType:
    """DuckDB has no half precision, in which embeddings are often kept, nor over 38 digits."""
    if pa.types.is_float16(dtype):
        return pa.float32()
    if pa.types.is_decimal256(dtype):
        return pa.string()
    if pa.types.is_struct(dtype):
        return pa.struct([each.with_type(_readable(each.type)) for each in dtype])
    is_list = isinstance(dtype, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    if is_list and (member := _readable(dtype.value_type)) != dtype.value_type:
        return pa.large_list(member)
    return dtype


def _period(column: pa.Field) -> str | None:
    """The frequency of a pandas `Period`. Arrow knows that type only once pandas has used it."""
    if getattr(column.type, "extension_name", "") == PERIOD:
        return column.type.freq
    metadata = column.metadata or {}
    is_period = metadata.get(b"ARROW:extension:name") == PERIOD.encode()
    return json.loads(metadata[b"ARROW:extension:metadata"])["freq"] if is_period else None


def _starts(periods: pa.Array, name: str, frequency: str) -> pa.Array:
    """A period is stored as its number, in a calendar that only pandas knows."""
    numbers = periods.cast(pa.int64()).fill_null(-(2**63)).to_numpy()  # which is NaT
    try:
        import pandas as pd

        starts = pd.PeriodIndex.from_ordinals(numbers, freq=frequency).start_time
    except (ImportError, ValueError) as error:
        raise InputError(
            f"The column {name!r} holds pandas periods, which cannot be read: {error}. "
            "Save it as times, with to_timestamp()."
        ) from None
    return pa.array(starts).cast(pa.timestamp("us"), safe=False)


def _rows(
    db: Database, source: str, schema: pa.Schema, count: int | None, unpacker: Unpacker
) -> RowQuery:
    pandas = schema.pandas_metadata or {}
    index = pandas.get("index_columns", [])
    categories = [x["name"] for x in pandas.get("columns", []) if x["pandas_type"] == "categorical"]
    fields: list[Field] = []
    for i, (column, dtype) in enumerate(zip(schema, db.sql(f"FROM {source}").types, strict=True)):
        cell = f"s{i}"
        if pa.types.is_dictionary(column.type) or column.name in categories:
            found = [Field(column.name, SourceType.CATEGORY, unpacker.text(cell, dtype)[1])]
        elif pa.types.is_decimal256(column.type) and dtype.id == "varchar":
            # Arrow writes zero, and what is under a millionth, with an exponent.
            text = f"if(contains({cell}, 'E-'), {cell}::DOUBLE::VARCHAR, {shortest(cell)})"
            kind = SourceType.FLOAT if column.type.scale else SourceType.INTEGER
            found = [Field(column.name, kind, text)]
        else:
            found = list(unpacker.fields(column.name, cell, dtype))
        is_index = column.name in index
        fields += [replace(each, type=SourceType.INDEX) if is_index else each for each in found]
    for span in (each for each in index if isinstance(each, dict)):
        # pandas stores only the bounds of an index such as 1, 2, 3, though it may be the ids.
        numbers, name = range(span["start"], span["stop"], span["step"]), span["name"]
        if name and name not in schema.names and count in (None, len(numbers)):
            number = f"{numbers.start:d} + {numbers.step:d} * (row_number() OVER () - 1)"
            fields.append(Field(str(name), SourceType.INDEX, f"({number})::VARCHAR"))
    return RowQuery(f"{source} AS source({', '.join(f's{i}' for i in range(len(schema)))})", fields)
