"""Delimited text files: their encoding, delimiter and header, found from the head of the file."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Self, TextIO, cast

from charset_normalizer import from_bytes

from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_LINE_BYTES

HEAD_BYTES = 1 << 20
HEAD_RECORDS = 200
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
DELIMITERS = "\t;,|"  # ties go to the first: the later ones also occur inside cells
DIEN_HEADER = ("label", "user_id", "item_id", "category_id", "hist_item_id", "hist_category_id")

_NUMBER = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?")
_LABEL = re.compile(r"-?[01](\.0+)?")

Record = tuple[int, list[str]]
"""The line on which a row ends, and its cells."""


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def read_text(path: Path) -> TextIO:
    """Opens a file in the encoding that its head is in, with every kind of line end as `\\n`."""
    with open_bytes(path) as file:
        head = file.read(HEAD_BYTES)
    while len(head) > HEAD_BYTES - 256 and head[-1] >= 0x80:  # do not cut a character in two
        head = head[:-2]
    # The first that fits, not the library's favourite: it can take UTF-8's € for cp1252.
    fits = from_bytes(head, threshold=1e9, cp_isolation=ENCODINGS, preemptive_behaviour=False)
    match = min(fits, key=lambda fit: ENCODINGS.index(fit.encoding), default=None)
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not text that can be read. Save it as UTF-8 CSV or Parquet.")
    return io.TextIOWrapper(open_bytes(path), match.encoding.replace("utf_8", "utf_8_sig"))


def read_lines(path: Path) -> Generator[str, None, None]:
    """Refuses a line that is too long before it has all been read."""
    with read_text(path) as file:
        count = 0
        while block := file.read(1 << 16):
            block += file.readline(MAX_LINE_BYTES + 1)
            if len(block) - 1 - block.rfind("\n", 0, -1) > MAX_LINE_BYTES:
                line = count + block.count("\n", 0, -1) + 1
                raise InputError(
                    f"{path} line {line} is over the limit of {MAX_LINE_BYTES:,} bytes."
                )
            count += block.count("\n")
            yield from io.StringIO(block)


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
        readings = {each: list(_records(lines, each)) for each in DELIMITERS}
        delimiter = max(readings, key=lambda each: _regularity(readings[each]))
        records = readings[delimiter]
        if not records:
            raise InputError(f"{path} is empty.")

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
        if 2 * numbers > width:
            raise InputError(f"{path} has no header. Add a first line that names the columns.")
        return cls(path, delimiter, tuple(cells), first, line)

    def copy_rows(self, target: Path) -> None:
        """Writes the rows alone, as UTF-8 with one kind of line end: what DuckDB reads strictly."""
        with target.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(filter(self._has_cells, islice(read_lines(self.path), self.skip, None)))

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

    def first_malformed_row(self) -> str | None:
        line = self.skip
        try:
            for line, cells in self.rows(strict=True):
                if len(cells) != len(self.header):
                    return f"line {line} has {len(cells)} fields, not {len(self.header)}"
        except csv.Error:
            return f"line {line + 1} has a quote that is not closed where its cell ends"
        return None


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
