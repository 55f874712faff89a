"""The DuckDB connection, and the one way in which a user's text enters a query."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from ctr_infer.errors import InputError

Database = duckdb.DuckDBPyConnection


@contextmanager
def connect(folder: Path) -> Iterator[Database]:
    """A database that spills into `folder` and never fetches an extension."""
    folder.mkdir(parents=True, exist_ok=True)
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config={**offline, "temp_directory": str(folder / "spill")}) as db:
        db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        try:
            yield db
        except duckdb.IOException as error:
            raise InputError(f"{first_line(error)} Is there room in {folder}?") from None
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # what DuckDB makes of Ctrl-C
                raise KeyboardInterrupt from None
            raise


def literal(text: str) -> str:
    """A SQL string. Column names need no such thing: tables call their columns c0, c1, ..."""
    return "'" + text.replace("'", "''") + "'"


def matches(expression: str, pattern: str) -> str:
    return f"regexp_full_match({expression}, {literal(pattern)})"


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
