"""What a user names as data: a file, a glob, a folder of partitions, a pipe or a table."""

import glob
import hashlib
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, overload
from urllib.parse import unquote

import pyarrow as pa

from ctr_infer.data.options import Data
from ctr_infer.errors import InputError
from ctr_infer.storage.manifest import sha256

_PARTITION = re.compile(r"([^=]+)=(.*)")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_VERSIONED = {
    "_delta_log": "a Delta",
    ".hoodie": "a Hudi",
    "metadata/*.metadata.json": "an Iceberg",
}


@dataclass(frozen=True, eq=False)
class Frame:
    """A table in memory, with a name that stands in messages where a file's path would."""

    name: str
    table: pa.Table

    @classmethod
    def of(cls, table: Any, argument: str) -> Self:
        if isinstance(table, cls):
            return table
        if not hasattr(table, "__arrow_c_stream__"):
            raise InputError(
                f"{argument} must be a path, or a pandas, polars or Arrow table, not a "
                f"{type(table).__name__}."
            )
        name = f"<{argument} table>"
        try:
            return cls(name, table if isinstance(table, pa.Table) else pa.table(table))
        except (pa.ArrowException, ValueError, OverflowError) as error:
            cause = "; ".join(map(str, reversed(error.args)))
            raise InputError(
                f"{name} needs columns of one name and type each: {cause:.300}."
            ) from None

    def equals(self, other: object) -> bool:
        return isinstance(other, Frame) and self.table.equals(other.table)

    def __str__(self) -> str:
        return self.name

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.table.__arrow_c_stream__(requested_schema)


Origin = Path | Frame
Files = tuple[Path, ...]  # of one log


@overload
def rereadable(data: Data, scratch: Path, argument: str) -> Data: ...
@overload
def rereadable(data: None, scratch: Path, argument: str) -> None: ...
def rereadable(data: Data | None, scratch: Path, argument: str) -> Data | None:
    """Data is opened several times, so a pipe is copied and a table is converted once."""
    if not isinstance(data, str | Path):
        return None if data is None else Frame.of(data, argument)
    path, folder = Path(data).expanduser(), scratch / f"piped-{argument}"
    if not path.exists() or path.is_file() or path.is_dir():
        return data
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("rb") as pipe, (folder / path.name).open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
    except OSError as error:
        raise InputError(f"{path} cannot be copied to {folder}: {error.strerror}.") from None
    return folder / path.name


def expand(data: Data | Files) -> list[Origin]:
    """The table or the file of that name, or else the files of the folder or the glob."""
    if isinstance(data, tuple):
        return [*data]
    if not isinstance(data, str | Path):
        return [Frame.of(data, "data")]
    path = Path(data).expanduser()
    if path.is_dir():
        return [*_parts(path)]
    if path.exists():
        return [path]
    matched = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if files := _data_files(matched, path):
        _refuse_versioned({each.parent for each in files})
        return [*files]
    raise InputError(f"There is no file {data}.")


def _data_files(found: Iterable[Path], named: Path) -> list[Path]:
    """Those with no marker in their path, unless the user has `named` it."""
    return [
        x for x in found if x.is_file() and not any(map(_is_marker, {*x.parts} - {*named.parts}))
    ]


def _is_marker(name: str) -> bool:
    """Spark leaves `_SUCCESS` and checksums beside the data, and drafts in `_temporary`."""
    return name.startswith(".") or bool(re.fullmatch("_[^.=]*", name))


def _refuse_versioned(folders: Iterable[Path]) -> None:
    """Such a table keeps the files that it has replaced, and only its metadata says which count."""
    for folder in sorted({x for each in map(Path.resolve, folders) for x in (each, *each.parents)}):
        for metadata, kind in _VERSIONED.items():
            if any(folder.glob(metadata)):
                raise InputError(
                    f"{folder} is {kind} table, whose files include deleted rows and old "
                    "versions. Export it as Parquet, to another folder."
                )


def _parts(folder: Path) -> list[Path]:
    """The files of one table, less the empty ones. Those of any other folder may be of several."""
    _refuse_versioned([folder])
    entries = [each for each in folder.iterdir() if not _is_marker(each.name)]
    if entries and all(_PARTITION.match(x.name) or x.name.startswith("part-") for x in entries):
        files = _data_files(sorted(folder.rglob("*")), folder)
        if own := [each for each in files if each.stat().st_size]:
            return own
    raise InputError(f"{folder} is a folder. Name a file, or a glob such as '{folder}/*.csv'.")


def partition_values(origin: Origin) -> dict[str, str]:
    """Hive and Spark keep the columns that they partition by only in the path: `day=3/`."""
    folders = origin.parent.parts if isinstance(origin, Path) else ()
    pairs = (match.groups() for match in map(_PARTITION.fullmatch, folders) if match)
    return {unquote(key): "" if value == _NO_VALUE else unquote(value) for key, value in pairs}


def digest(origin: Origin) -> str:
    """Of the contents."""
    if isinstance(origin, Path):
        return sha256(origin)
    hashed = hashlib.sha256(origin.table.schema.serialize())
    for batch in origin.table.to_batches(1 << 16):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as stream:  # which writes dictionaries too
            stream.write(batch)
        hashed.update(sink.getvalue())
    return hashed.hexdigest()
