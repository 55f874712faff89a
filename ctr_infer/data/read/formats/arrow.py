"""Parquet, Arrow and Feather files, and tables in memory: what has an Arrow schema."""

import base64
import glob
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from ctr_infer.data.read.source_types import Field, RowQuery, SourceType, Unpacker
from ctr_infer.data.read.sql import Database, literal

PARQUET, ARROW_FILE, ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"


def parquet_rows(db: Database, path: Path, unpacker: Unpacker) -> RowQuery:
    source = f"read_parquet({literal(glob.escape(str(path)))}, hive_partitioning = false)"
    with parquet.ParquetFile(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
    if written := (metadata.metadata or {}).get(b"ARROW:schema"):  # it has categories of numbers
        original = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
        schema = original if original.names == schema.names else schema
    return _rows(db, source, schema, metadata.num_rows, unpacker)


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
    plain = pa.schema([(f"s{i}", _readable(each.type)) for i, each in enumerate(schema)])
    renamed = (batch.rename_columns(plain.names).cast(plain) for batch in batches)
    db.register("batches", pa.RecordBatchReader.from_batches(plain, renamed))
    try:
        yield _rows(db, "batches", schema, count, unpacker)
    finally:
        db.unregister("batches")


def _readable(dtype: pa.DataType) -> pa.DataType:
    """DuckDB has no half precision, in which embeddings are often kept."""
    if pa.types.is_float16(dtype):
        return pa.float32()
    is_list = isinstance(dtype, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return pa.large_list(pa.float32()) if is_list and dtype.value_type == pa.float16() else dtype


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
