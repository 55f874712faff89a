"""Writes results as CSV or Parquet, in a file that appears whole or not at all."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from ctr_infer.errors import InputError
from ctr_infer.reporter import Reporter
from ctr_infer.storage.staging import locked_partial

Columns = Mapping[str, type]
"""Each is of `str`, `int` or `float`."""
Write = Callable[[Sequence[Sequence[Any]]], None]
"""Adds some rows, given as their columns."""

GROUP_ROWS = 1 << 17  # of Parquet, which is slow to read in small groups

_IN_PARQUET = {str: pa.string(), int: pa.int64(), float: pa.float32()}
_IN_CSV = {str: "%s", int: "%d", float: "%.9g"}
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?([eE][+-]?\d+)?\Z)[=+\-@\t\r]")


@contextmanager
def result_file(
    out: str | Path,
    columns: Columns,
    inputs: Iterable[object],
    reporter: Reporter,
    *others: Columns,
) -> Iterator[tuple[Write, Path]]:
    """What writes the file, as its name says, and a scratch folder on the same disk.

    It replaces a file with the same columns, or with one of the others.
    """
    is_parquet, out = Path(out).suffix.lower() == ".parquet", Path(out).resolve()
    paths = [Path(each) for each in inputs if isinstance(each, str | Path)]
    _check_replaceable(out, (columns, *others), paths)
    with locked_partial(out) as work:
        try:
            shutil.rmtree(scratch := work / "scratch", ignore_errors=True)  # a killed process's
            draft = work / "results"  # no suffix, so that no glob of the inputs can match it
            with (
                _parquet(draft, columns) if is_parquet else _csv(draft, columns, reporter) as write
            ):
                yield write, scratch
            draft.replace(out)
        finally:
            shutil.rmtree(work)


def _check_replaceable(out: Path, layouts: Sequence[Columns], inputs: list[Path]) -> None:
    """Earlier results can be made again, so they give way. No other contents do."""
    if not out.exists():
        return
    if any(each.exists() and out.samefile(each) for each in inputs):
        raise InputError(f"{out} is also an input; choose another --out")
    if out.is_file():
        headers = [_header(each, _Cells()) for each in layouts]
        with out.open(encoding="utf-8", errors="replace") as file:
            if file.readline(max(map(len, headers))) in ("", *headers):
                return
        with suppress(pa.ArrowException, OSError):
            if parquet.read_schema(out).names in map(list, layouts):
                return
    raise InputError(f"{out} exists and holds something else; remove it or choose another --out")


@contextmanager
def _parquet(path: Path, columns: Columns) -> Iterator[Write]:
    schema = pa.schema({name: _IN_PARQUET[kind] for name, kind in columns.items()})
    group: list[pa.RecordBatch] = []

    def write(values: Sequence[Sequence[Any]]) -> None:
        if sum(map(len, group)) >= GROUP_ROWS:
            file.write_table(pa.Table.from_batches(group))
            group.clear()
        kinds = zip(values, columns.values(), strict=True)
        with_nulls = [[x or None for x in each] if kind is str else each for each, kind in kinds]
        group.append(pa.record_batch(with_nulls, schema=schema))

    with parquet.ParquetWriter(path, schema) as file:
        yield write
        file.write_table(pa.Table.from_batches(group, schema))


@contextmanager
def _csv(path: Path, columns: Columns, reporter: Reporter) -> Iterator[Write]:
    cells, line = _Cells(), ",".join(_IN_CSV[kind] for kind in columns.values()) + "\n"

    def write(values: Sequence[Sequence[Any]]) -> None:
        kinds = zip(values, columns.values(), strict=True)
        safe = (map(cells.__getitem__, each) if kind is str else each for each, kind in kinds)
        file.write("".join(map(line.__mod__, zip(*safe, strict=True))))

    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(_header(columns, cells))
        yield write
    if cells.marked:
        reporter.note(
            f"Values that a spreadsheet would run, such as {cells.example!r:.60}, are written "
            f"after an apostrophe: {cells.marked:,}. Remove it before joining on them, or name "
            "the output .parquet."
        )


class _Cells(dict[str, str]):
    """Users' text as cells of a CSV file. The latest are remembered, since ids recur."""

    marked, example = 0, ""

    def __missing__(self, text: str) -> str:
        if len(self) >= 1 << 18:
            self.clear()
        cell = text
        if _FORMULA.match(text):  # a spreadsheet would run `=1+1`
            self.marked, self.example, cell = self.marked + 1, self.example or text, f"'{text}"
        if _NEEDS_QUOTES.search(cell):
            cell = '"{}"'.format(cell.replace('"', '""'))
        self[text] = cell
        return cell


def _header(columns: Columns, cells: _Cells) -> str:
    return ",".join(cells[name] for name in columns) + "\n"
