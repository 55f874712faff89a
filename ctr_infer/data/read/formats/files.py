"""One file or table, of whichever format, as a query that yields text."""

import csv
import errno
import lzma
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import duckdb
import pyarrow as pa

from ctr_infer.data.read.formats import arrow, json_lines
from ctr_infer.data.read.formats.delimited import TextFile
from ctr_infer.data.read.formats.streams import SAVE_AS, open_bytes, read_text
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.source_types import RowQuery, SourceType, Unpacker
from ctr_infer.data.read.sources import Frame, Origin
from ctr_infer.data.read.sql import Database, first_line
from ctr_infer.errors import InputError

_BINARY = (arrow.PARQUET, arrow.ARROW_FILE, arrow.ARROW_STREAM)
_NOT_READ = {  # by their first bytes
    rb"\xd0\xcf\x11\xe0|PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|xl/|mimetype)": (
        f"an Excel or OpenDocument workbook. {SAVE_AS}"
    ),
    rb"PK\x03\x04|\x1f\x8b|BZh.1AY|\xfd7zXZ|\(\xb5/\xfd": (
        "compressed, but its name does not say so. End the name with .zip, .gz or the like."
    ),
    rb".{257}ustar[\0 ]": "a tar archive. Unpack it, and name the data.",
    rb"Obj\x01": f"an Avro file. {SAVE_AS}",
    rb"ORC[\0-\x1f]\S*\0": f"an ORC file. {SAVE_AS}",
    rb"FEA1\0": f"in Feather's old version 1. {SAVE_AS}",
}
_UNREADABLE = (
    *(OSError, EOFError, csv.Error, duckdb.Error, pa.ArrowException),
    *(BadZipFile, lzma.LZMAError, zlib.error),
)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class File:
    path: Origin
    header: tuple[str, ...]
    types: tuple[SourceType, ...]
    text: TextFile | None
    in_path: tuple[str, ...]  # the columns whose values the names of its folders give
    every_row: bool  # whether rows of empty cells count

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
def open_rows(
    db: Database, origin: Origin, scratch: Path, unpacker: Unpacker
) -> Iterator[tuple[RowQuery, TextFile | None]]:
    """The rows, for a query in the block, and the file if it is delimited text."""
    copy, text = scratch / "rows", None
    opened: AbstractContextManager[RowQuery]
    try:
        if isinstance(origin, Frame):
            table = origin.table
            batches = iter(table.to_batches(1 << 16))
            opened = arrow.batch_rows(db, table.schema, batches, len(table), unpacker)
        else:
            opened, text = _by_content(db, origin, copy, unpacker)
        with opened as rows:
            yield RowQuery(rows.source, [*map(unpacker.as_named, rows.fields)]), text
    except UnicodeError:
        raise InputError(f"{origin} is not in one encoding throughout. Save it as UTF-8.") from None
    except duckdb.OutOfMemoryException:
        raise
    except _UNREADABLE as error:
        if getattr(error, "errno", None) in _NO_ROOM or "No space left" in str(error):
            raise InputError(f"There is no room in {scratch} to read {origin}.") from None
        raise InputError(f"{origin} cannot be read: {first_line(error)}") from None
    finally:
        copy.unlink(missing_ok=True)


def _by_content(
    db: Database, path: Path, copy: Path, unpacker: Unpacker
) -> tuple[AbstractContextManager[RowQuery], TextFile | None]:
    """A file that is called `.parquet.gz` is seldom compressed as a whole."""
    with path.open("rb") as file:
        head, binary = file.read(512), path
    if not head.startswith(_BINARY):
        with open_bytes(path) as file:
            if (head := file.read(512)).startswith(_BINARY):
                with (binary := copy).open("wb") as unpacked:
                    unpacked.write(head)
                    shutil.copyfileobj(file, unpacked)
    if head.startswith(arrow.PARQUET):
        return arrow.parquet_rows(db, binary, unpacker), None
    if head.startswith(_BINARY):
        return arrow.ipc_rows(db, binary, unpacker), None
    for start_of, what in _NOT_READ.items():
        if re.match(start_of, head, re.DOTALL):
            raise InputError(f"{path} is {what}")
    with read_text(path) as lines:
        if start := json_lines.START.match(lines.read(512)):
            return json_lines.json_rows(db, path, copy, bool(start[1]), unpacker), None
    text = TextFile.sniff(path)
    return text.open(copy), text
