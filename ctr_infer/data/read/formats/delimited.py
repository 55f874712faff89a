"""Delimited text files: their delimiter and header, found from the head of the file."""

import csv
import glob
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import duckdb

from ctr_infer.columns.number import USUAL_MARKERS
from ctr_infer.data.read.formats.streams import not_text, read_lines, read_text
from ctr_infer.data.read.source_types import Field, RowQuery, SourceType
from ctr_infer.data.read.sql import first_line, literal
from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_LINE_BYTES

HEAD_RECORDS = 200
DELIMITERS = "\t;,|"  # ties go to the first: the later ones also occur inside cells
DIEN_HEADER = ("label", "user_id", "item_id", "category_id", "hist_item_id", "hist_category_id")

_NUMBER = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?")
_LABEL = re.compile(r"-?[01](\.0+)?")
_OTHER_DELIMITERS = {"::": "'::'", "\x01": "the byte 0x01", " ": "spaces"}
_INDEX = re.compile(r"|Unnamed: 0(\.\d+)?")  # as pandas saves an index, and saves it again

Record = tuple[int, list[str]]
"""The line on which a row ends, and its cells."""


@dataclass(frozen=True)
class TextFile:
    path: Path
    delimiter: str
    header: tuple[str, ...]
    titles: int  # rows above the header, which are not data
    skip: int  # lines above the first row of data

    @classmethod
    def sniff(cls, path: Path) -> Self:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        with closing(read_lines(path)) as file:
            lines = list(islice(file, HEAD_RECORDS))
        if binary := next((n for n, line in enumerate(lines, 1) if "\0" in line), None):
            raise not_text(path, f"line {binary} has a NUL byte")
        readings = {each: list(_records(lines, each)) for each in DELIMITERS}
        delimiter = max(readings, key=lambda each: _regularity(readings[each]))
        records = readings[delimiter]
        if not records:
            raise InputError(f"{path} is empty.")
        _refuse_other_delimiters(path, lines, records)

        width = _usual_width(records)
        full = (i for i, (_, cells) in enumerate(records) if _is_full(cells, width))
        first = next(full, 0)
        line, cells = records[first]
        numbers = sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in cells)
        above = records[first - 1][1] if first else []
        if numbers and _is_full(above, len(above)) and len(above) > 1:
            raise InputError(
                f"{path}: the header has {len(above)} fields, but line {line} has {width}. "
                "Give every column a name, a leading row number too."
            )
        if delimiter == "\t" and width == len(DIEN_HEADER) and _LABEL.fullmatch(cells[0].strip()):
            return cls(path, delimiter, DIEN_HEADER, first, line - 1)
        if _is_data(cells, [row for _, row in records[first + 1 :]]):
            raise InputError(f"{path} has no header. Add a first line that names the columns.")
        return cls(path, delimiter, tuple(cells), first, line)

    @contextmanager
    def open(self, copy: Path) -> Iterator[RowQuery]:
        """DuckDB strictly reads a `copy` of the rows alone, in UTF-8 with one kind of line end."""
        with copy.open("w", encoding="utf-8", newline="") as file:
            file.writelines(filter(self._has_cells, islice(read_lines(self.path), self.skip, None)))
        columns = ", ".join(f"s{i}: 'VARCHAR'" for i in range(len(self.header)))
        # Every option is explicit, because auto-detection drops rows without a word.
        source = f"""read_csv(
            {literal(glob.escape(str(copy)))}, columns = {{{columns}}}, auto_detect = false,
            header = false, delim = {literal(self.delimiter)}, quote = '"', escape = '"',
            comment = '', strict_mode = true, hive_partitioning = false,
            max_line_size = {MAX_LINE_BYTES}, buffer_size = {MAX_LINE_BYTES})"""
        try:
            yield RowQuery(source, [_field(*each) for each in enumerate(self.header)])
        except duckdb.InvalidInputException as error:
            problem = self._first_malformed_row() or f"has a malformed row ({first_line(error)})"
            raise InputError(f"{self.path} {problem}. Mend or remove it.") from None

    def _has_cells(self, line: str) -> bool:
        """Tabs are white space, but as many as the header has are a row of empty cells."""
        return not line.isspace() or line.count(self.delimiter) == len(self.header) - 1 > 0

    def rows(self, *, strict: bool = False, blank: bool = False) -> Iterator[Record]:
        """Each row, `blank` ones if asked. Slow: it finds the line that a message names."""
        with read_text(self.path) as file:
            lines = (x if self._has_cells(x) else "\n" for x in islice(file, self.skip, None))
            reader = csv.reader(lines, delimiter=self.delimiter, strict=strict)
            for cells in reader:
                if cells and (blank or "".join(cells).strip()):
                    yield reader.line_num + self.skip, cells

    def _first_malformed_row(self) -> str | None:
        line = self.skip
        try:
            for line, cells in self.rows(strict=True):
                if len(cells) != len(self.header):
                    return f"line {line} has {len(cells)} fields, not {len(self.header)}"
        except csv.Error:
            return f"line {line + 1} has a quote that is not closed where its cell ends"
        return None


def _field(place: int, name: str) -> Field:
    is_index = _INDEX.fullmatch(name) and (name or place == 0)
    return Field(name, SourceType.INDEX if is_index else SourceType.TEXT, f"s{place}")


def _refuse_other_delimiters(path: Path, lines: list[str], records: list[Record]) -> None:
    """One that cuts every line alike, where no usual one does. A lone name may have a space."""
    if _regularity(records) < len(records):
        for delimiter, words in _OTHER_DELIMITERS.items():
            counts = {line.strip().count(delimiter) for line in lines if not line.isspace()}
            if len(counts) == 1 and counts.pop() > (delimiter == " "):
                raise InputError(
                    f"{path} is separated by {words}. Use tabs or commas instead, under a first "
                    "line that names the columns."
                )


def _is_data(first: list[str], rows: list[list[str]]) -> bool:
    """Whether the first row is like the rest. One word above a column of numbers is a name."""
    rows = [row for row in rows if len(row) == len(first) and row != first]
    numbers = repeats = 0
    for i, cell in enumerate(map(str.strip, first)):
        below = {row[i].strip() for row in rows} - {"", *USUAL_MARKERS}
        if _NUMBER.fullmatch(cell):
            numbers += 1
        elif cell not in ("", *USUAL_MARKERS) and below and all(map(_NUMBER.fullmatch, below)):
            return False
        repeats += cell in below
    return 2 * max(numbers, repeats) > len(first) or bool(numbers and repeats)


def _records(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    reader = csv.reader(lines, delimiter=delimiter)
    return ((reader.line_num, cells) for cells in reader if "".join(cells).strip())


def _usual_width(records: list[Record]) -> int:
    counts = Counter(len(cells) for _, cells in records)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _regularity(records: list[Record]) -> int:
    """How many rows a delimiter cuts into the same number of cells."""
    width = _usual_width(records)
    return sum(len(cells) == width > 1 for _, cells in records)


def _is_full(cells: list[str], width: int) -> bool:
    """Whether a row can be the header. A spreadsheet pads a title to full width with blanks."""
    return len(cells) == width and 2 * sum(bool(cell.strip()) for cell in cells) > width
