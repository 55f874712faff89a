"""One file, text or Parquet, as a query that yields text."""

import csv
import glob
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import duckdb

from ctr_infer.data.read.names import fold
from ctr_infer.data.read.source_types import SourceType, as_text
from ctr_infer.data.read.sql import Database, first_line, literal
from ctr_infer.data.read.text import TextFile
from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_COLUMNS, MAX_LINE_BYTES


def expand(pattern: str | Path) -> list[Path]:
    """The file of that name, or else the files that match it as a glob."""
    path = Path(pattern).expanduser()
    if path.is_dir():
        raise InputError(f"{pattern} is a folder. Name a file, or a glob such as '{path}/*.csv'.")
    if path.exists():
        return [path]
    matched = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if files := [each for each in matched if each.is_file()]:
        return files
    raise InputError(f"There is no file {pattern}.")


def rereadable(pattern: str | Path, folder: Path) -> str | Path:
    """The pattern itself or, for a pipe, a copy in `folder`: files are opened several times."""
    path = Path(pattern).expanduser()
    if not path.exists() or path.is_file() or path.is_dir():
        return pattern
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("rb") as pipe, (folder / path.name).open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
    except OSError as error:
        raise InputError(f"{path} cannot be copied to {folder}: {error.strerror}.") from None
    return folder / path.name


@dataclass(frozen=True)
class File:
    path: Path
    header: tuple[str, ...]
    types: tuple[SourceType, ...]
    text: TextFile | None = None
    every_row: bool = False  # whether rows of empty cells count

    @cached_property
    def _types(self) -> dict[str, SourceType]:
        return dict(zip(map(fold, self.header), self.types, strict=True))

    def type_of(self, name: str) -> SourceType | None:
        """None if the file has no such column."""
        return self._types.get(fold(name))

    def place(self, row: int) -> str:
        """Where the row with this index among the file's rows is, for a message."""
        if self.text is None:
            return f"{self.path} row {row + 1}"
        line, _ = next(islice(self.text.rows(blank=self.every_row), row, None), (row + 1, []))
        return f"{self.path} line {line}"


@contextmanager
def open_file(db: Database, path: Path, scratch: Path) -> Iterator[tuple[File, str]]:
    """The file, and a source of its rows for a query in the block: text, as s0, s1, ..."""
    try:
        with path.open("rb") as file:
            is_parquet = file.read(4) == b"PAR1"
        if is_parquet:
            yield _parquet(db, path)
        else:
            with _text(path, scratch) as opened:
                yield opened
    except UnicodeError:
        raise InputError(f"{path} mixes text encodings. Save it as UTF-8.") from None
    except duckdb.OutOfMemoryException:
        raise
    except (OSError, EOFError, csv.Error, zlib.error, duckdb.Error) as error:
        raise InputError(f"{path} cannot be read: {first_line(error)}") from None


def _check_width(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{path} has {columns:,} columns. The limit is {MAX_COLUMNS:,}.")


@contextmanager
def _text(path: Path, scratch: Path) -> Iterator[tuple[File, str]]:
    text = TextFile.sniff(path)
    _check_width(path, len(text.header))
    copy = scratch / "rows.csv"
    columns = ", ".join(f"s{i}: 'VARCHAR'" for i in range(len(text.header)))
    try:
        text.copy_rows(copy)
        # Every option is explicit, because auto-detection drops rows without a word.
        source = f"""read_csv(
            {literal(glob.escape(str(copy)))}, columns = {{{columns}}}, auto_detect = false,
            header = false, delim = {literal(text.delimiter)}, quote = '"', escape = '"',
            comment = '', strict_mode = true, hive_partitioning = false,
            max_line_size = {MAX_LINE_BYTES}, buffer_size = {MAX_LINE_BYTES})"""
        yield File(path, text.header, (SourceType.TEXT,) * len(text.header), text), source
    except duckdb.InvalidInputException as error:
        problem = text.first_malformed_row() or f"has a malformed row ({first_line(error)})"
        raise InputError(f"{path} {problem}. Mend or remove it.") from None
    finally:
        copy.unlink(missing_ok=True)


def _parquet(db: Database, path: Path) -> tuple[File, str]:
    source = f"read_parquet({literal(glob.escape(str(path)))}, hive_partitioning = false)"
    rows = db.sql(f"FROM {source}")
    _check_width(path, len(rows.columns))
    types, texts = zip(*(as_text(f"#{i + 1}", x) for i, x in enumerate(rows.types)), strict=True)
    cells = ", ".join(f"{text} AS s{i}" for i, text in enumerate(texts))
    return File(path, tuple(rows.columns), types), f"(SELECT {cells} FROM {source})"
