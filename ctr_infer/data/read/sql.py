"""The DuckDB connection, and the one way in which a user's text enters a query."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from ctr_infer.errors import InputError

Database = duckdb.DuckDBPyConnection

BATCH_ROWS = 1 << 16  # for values that become Python objects

_QUIET = "SET enable_progress_bar = false"


@contextmanager
def connect(folder: Path, memory: float) -> Iterator[Database]:
    """A database that spills into `folder` beyond `memory` GB, and never fetches an extension.

    Tables, sorts, joins and counts can spill. An UPDATE of text cannot, nor can aggregates that
    collect their values, such as `median` and `list`, so rows are never put through those.
    """
    folder.mkdir(parents=True, exist_ok=True)
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    bounds = {"temp_directory": str(folder / "spill"), "memory_limit": f"{memory * 1000:.0f}MB"}
    with duckdb.connect(config={**offline, **bounds}) as db:
        db.execute(f"SET VARIABLE memory = {memory * 1e9:.0f}; {_QUIET}")
        db.execute("SET GLOBAL TimeZone = 'UTC'")  # or a cursor would have the machine's zone
        make_room(db, 0, 0)
        try:
            yield db
        except duckdb.OutOfMemoryException as error:
            raise InputError(
                f"Reading the data needs more than --memory {memory:g} GB, or more room in "
                f"{folder}. {first_line(error)}"
            ) from None
        except duckdb.IOException as error:
            raise InputError(f"{first_line(error)} Is there room in {folder}?") from None
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # what DuckDB makes of Ctrl-C
                raise KeyboardInterrupt from None
            raise


def make_room(db: Database, columns: int, row_bytes: float) -> None:
    """Lowers the number of threads until each has the memory for rows like these.

    A thread cannot spill the blocks that it is filling, nor its few vectors of 2,048 rows.
    """
    each = 250e6 + 2e6 * columns + 32 * 2048 * row_bytes
    threads, memory = db.execute(
        "SELECT current_setting('threads'), getvariable('memory')"
    ).fetchall()[0]
    if (fewer := max(1, int(memory / each))) < threads:
        db.execute(f"SET threads = {fewer}")


def stream(db: Database, query: str, rows: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
    """A query's result, some rows at a time. It runs when the first are asked for."""
    with db.cursor() as own:  # a connection takes no query while it has a result open
        own.execute(_QUIET)
        yield from own.sql(query).to_arrow_reader(rows)


def stream_values(db: Database, query: str) -> Iterator[str]:
    for batch in stream(db, query):
        yield from batch[0].to_pylist()


def mapped(db: Database, query: str, path: Path) -> pa.Table:
    """A query's result as a table that stays in this file, and so outlives the connection."""
    schema = db.sql(query).limit(0).to_arrow_table().schema
    with pa.ipc.new_stream(path, schema) as file:
        for batch in stream(db, query):
            file.write(batch)
    return pa.ipc.open_stream(pa.memory_map(str(path))).read_all()


def rows_of(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    for batch in table.to_batches():
        yield from zip(*(each.to_pylist() for each in batch.columns), strict=True)


def fill(db: Database, name: str, columns: str, batches: Iterable[pa.Table]) -> None:
    db.execute(f"CREATE OR REPLACE TABLE {name} ({columns})")
    for batch in batches:
        db.from_arrow(batch).insert_into(name)


def stacked(table: str, cells: Sequence[str], *others: str) -> str:
    """A table with a row for each cell that has a value `v`, `k` being its place among `cells`.

    One query then answers for every column, where a wide table would need thousands.
    """
    columns = [*others, f"unnest(range({len(cells)})) AS k", f"unnest([{', '.join(cells)}]) AS v"]
    return f"(FROM (SELECT {', '.join(columns)} FROM {table}) WHERE v IS NOT NULL)"


def literal(text: str) -> str:
    """A SQL string. Column names need no such thing: tables call their columns c0, c1, ..."""
    return "'" + text.replace("'", "''") + "'"


def matches(expression: str, pattern: str) -> str:
    return f"regexp_full_match({expression}, {literal(pattern)})"


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
