"""Files as one DuckDB table of text, which can say where each of its rows came from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import Any, Self, TypeVar

from ctr_infer.data.read.files import File, expand, open_file
from ctr_infer.data.read.names import fold as fold
from ctr_infer.data.read.source_types import SourceType, common_type
from ctr_infer.data.read.sql import Database, literal, make_room, matches
from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_COLUMNS, MAX_FIELD_BYTES

T = TypeVar("T")

_SPACES = " \t\n\xa0"


class Part(IntEnum):
    """A row may have as history the events of its own part and of those before it."""

    TRAIN = 0
    VALID = 1
    TEST = 2


def by_part(expressions: Mapping[Part, str]) -> str:
    """SQL that gives each row the value of its part's expression."""
    if len(distinct := set(expressions.values())) == 1:
        return distinct.pop()
    return f"(CASE part {' '.join(f'WHEN {p:d} THEN {e}' for p, e in expressions.items())} END)"


def _tidy(cell: str) -> str:
    """Trimming takes several times longer than seeing that there is no need."""
    ends = " OR ".join(f"suffix({cell}, '{each}')" for each in _SPACES)
    is_padded = f"{cell} < '!' OR prefix({cell}, '\xa0') OR {ends}"
    trimmed = f"nullif(trim({cell}, '{_SPACES}'), '')"
    return f"nfc_normalize(if({is_padded}, {trimmed}, {cell}))"


@dataclass(frozen=True)
class Source:
    file: File
    part: Part
    first_row: int


@dataclass
class Relation:
    """Has the columns `row`, a number that rises through the files, and `part`.

    `columns` gives the SQL name of every other, by its spelling in the first file that has it.
    """

    db: Database
    name: str
    notes: list[str]
    columns: dict[str, str] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)
    # How its numbers and dates have been read. Tables derived from it share these sets.
    decimal_marks: set[str] = field(default_factory=set)
    day_firsts: set[bool] = field(default_factory=set)

    @classmethod
    def read(
        cls,
        db: Database,
        name: str,
        patterns: Mapping[Part, str | Path | None],
        scratch: Path,
        notes: list[str],
        every_row_of: Part | None = None,
    ) -> Self:
        """Cells are trimmed, and NULL if empty. Blank rows and repeated headers are left out,
        except from the part `every_row_of`, whose rows must stay in step with its files'.
        """
        table = cls(db, name, notes)
        db.execute(f"CREATE TABLE {name} (row BIGINT, part TINYINT)")
        for part, pattern in patterns.items():
            for path in expand(pattern) if pattern is not None else ():
                with open_file(db, path, scratch) as (file, rows):
                    table._append(replace(file, every_row=part == every_row_of), rows, part)
                table._tidy_up(table.sources[-1])
        return table

    def _append(self, file: File, rows: str, part: Part) -> None:
        names = [" ".join(name.split()) or f"unnamed {i + 1}" for i, name in enumerate(file.header)]
        folded = [fold(name) for name in names]
        if twice := next((name for name in names if folded.count(fold(name)) > 1), None):
            raise InputError(f"{file.path} has two columns called {twice!r}. Rename one.")
        if file.text and file.text.titles:
            self.notes.append(
                f"{file.path}: skipped a title; the data starts on line {file.text.skip + 1}."
            )
        targets = [self.columns[self.find(name) or self.add_column(name)] for name in names]

        make_room(self.db, len(self.columns), 0)
        (first_row,) = self.one("coalesce(max(row) + 1, 0)")
        self.sources.append(Source(replace(file, header=tuple(names)), part, first_row))
        cells = [f"{_tidy(f's{i}')} AS {c}" for i, c in enumerate(targets)]
        self.db.execute(f"""
            INSERT INTO {self.name} BY NAME
            SELECT {first_row} + row_number() OVER () - 1 AS row, {part:d} AS part, *
            FROM (SELECT {", ".join(cells)} FROM {rows})""")

    def _tidy_up(self, source: Source) -> None:
        """Checks the rows of the latest file, and removes those that are not data."""
        file, own = source.file, f"row >= {source.first_row}"
        cells = {name: self[name] for name in file.header}
        is_blank = f"coalesce({', '.join(cells.values())}) IS NULL"
        most, mean = (
            ", ".join(f"{f}(strlen({c}))" for c in cells.values()) for f in ("max", "avg")
        )
        blank, longest, usual = self.one(f"count_if({is_blank}), [{most}], [{mean}]", own)
        make_room(self.db, len(self.columns), sum(filter(None, usual)))
        # A spreadsheet leaves rows of empty cells. In Parquet such a row is meant.
        if blank and file.text and not file.every_row:
            self.notes.append(f"{file.path}: skipped rows of empty cells: {blank:,}.")
            closed_up = f"{source.first_row} + row_number() OVER (ORDER BY row) - 1 AS row"
            self._rewrite(f"""
                FROM {self.name} WHERE NOT {own} UNION ALL
                SELECT * REPLACE ({closed_up}) FROM {self.name} WHERE {own} AND NOT {is_blank}
                ORDER BY row""")
        for (name, cell), size in zip(cells.items(), longest, strict=True):
            if (size or 0) > MAX_FIELD_BYTES:
                problem = f"... is over the limit of {MAX_FIELD_BYTES:,} bytes for a field."
                self.refuse(name, f"strlen({cell}) > {MAX_FIELD_BYTES}", problem)
        is_header = " AND ".join([own, *(f"{c} = {literal(name)}" for name, c in cells.items())])
        if file.every_row:
            self.refuse(file.header[0], is_header, "repeats the header. Remove that line.")
        self.drop(is_header, "repeating the header")
        self.strip_float_suffix(list(cells.values()), own)

    def strip_float_suffix(self, columns: list[str], where: str = "true") -> None:
        """pandas writes the ids 1 and 2 as 1.0 and 2.0 when their column has a gap."""

        def all_floats(rows: str, among: list[str]) -> dict[str, bool | None]:
            tests = [f"""bool_and({matches(column, r"-?[0-9]+[.,]0")})""" for column in among]
            found = replace(self, name=rows).one(", ".join(tests), where) if among else ()
            return dict(zip(among, found, strict=True))

        head = all_floats(f"(FROM {self.name} WHERE {where} LIMIT 1000)", columns)
        whole = all_floats(self.name, [column for column in columns if head[column] is not False])
        if floats := [column for column in whole if whole[column]]:
            self.update({column: f"if({where}, {column}[:-3], {column})" for column in floats})

    def add_column(self, name: str) -> str:
        if len(self.columns) == MAX_COLUMNS:
            raise InputError(
                f"The files have over {MAX_COLUMNS:,} columns in all, which is the limit."
            )
        self.columns[name] = f"c{len(self.columns)}"
        self.db.execute(f"ALTER TABLE {self.name} ADD COLUMN {self.columns[name]} VARCHAR")
        return name

    def update(self, values: Mapping[str, str], join: str = "") -> None:
        """Sets columns, by SQL name. UPDATE would hold every new text in memory."""
        cells = ", ".join(f"cast_to_type({v}, {self.name}.{c}) AS {c}" for c, v in values.items())
        self._rewrite(f"SELECT {self.name}.* REPLACE ({cells}) FROM {self.name} {join}")

    def _rewrite(self, query: str) -> None:
        self.db.execute(f"CREATE OR REPLACE TABLE {self.name} AS {query}")

    def discard(self) -> None:
        self.db.execute(f"DROP TABLE {self.name}")

    def derive(self, name: str, query: str, columns: Mapping[str, str]) -> Self:
        """A new table whose `row` and `part` mean what they do here."""
        self.db.execute(f"CREATE TABLE {name} AS {query}")
        return replace(self, name=name, columns=dict(columns))

    def only(self, part: Part) -> Self:
        return replace(self, name=f"(FROM {self.name} WHERE part = {part:d})")

    def read_alike(self, parse: Callable[[Self], T]) -> dict[Part, T]:
        """Parses all parts one way, so that each settles the others' doubts, or else each apart.

        One of the files may have been through a spreadsheet.
        """
        try:
            return dict.fromkeys(Part, parse(self))
        except InputError:
            return {part: parse(self.only(part)) for part in Part if self.any(f"part = {part:d}")}

    @property
    def path(self) -> Path:
        return self.sources[0].file.path

    def find(self, *names: str) -> str | None:
        """The table's spelling of the first of these names that it has."""
        spelling = {fold(name): name for name in self.columns}
        return next((spelling[fold(name)] for name in names if fold(name) in spelling), None)

    def __getitem__(self, name: str) -> str:
        """The SQL name of a column."""
        return self.columns[self.find(name) or name]

    def get(self, name: str | None) -> str:
        """The SQL name of a column, or NULL if there is none."""
        return self[name] if name and self.find(name) else "NULL::VARCHAR"

    def source_type(self, name: str) -> SourceType:
        """What the files of the earliest part that has a column say of it."""
        own = [source for source in self.sources if source.file.type_of(name)]
        first = min((source.part for source in own), default=None)
        return common_type(filter(None, (x.file.type_of(name) for x in own if x.part == first)))

    def has(self, name: str, part: Part) -> bool:
        """Whether the files of a part have a column."""
        headers = [source.file.header for source in self.sources if source.part == part]
        return bool(headers) and all(fold(name) in map(fold, header) for header in headers)

    def require(self, name: str, advice: str = "", parts: Iterable[Part] = Part) -> str:
        """The table's spelling of a column that every file must have."""
        for source in self.sources:
            if source.part in parts and fold(name) not in map(fold, source.file.header):
                raise InputError(
                    f"{source.file.path} has no column {name!r}. "
                    f"It has {', '.join(source.file.header):.300}. {advice}".strip()
                )
        return self.find(name) or name

    def one(self, aggregates: str, where: str = "true") -> tuple[Any, ...]:
        return self.db.execute(f"SELECT {aggregates} FROM {self.name} WHERE {where}").fetchall()[0]

    def any(self, condition: str) -> bool:
        query = f"SELECT 1 FROM {self.name} WHERE {condition} LIMIT 1"
        return bool(self.db.execute(query).fetchall())

    def place(self, row: int) -> str:
        source = next(each for each in reversed(self.sources) if each.first_row <= row)
        return source.file.place(row - source.first_row)

    def refuse(self, name: str, condition: str, problem: str) -> None:
        """Raises an error that names the first row to meet `condition`, and its value."""
        row, value = self.one(f"min(row), arg_min_null({self[name]}, row)", condition)
        if row is not None:
            shown = "an empty cell" if value is None else f"{value!r:.60}"
            raise InputError(f"{self.place(row)}, column {name!r}: {shown} {problem}")

    def drop(self, condition: str, reason: str) -> None:
        """Removes rows, and says how many and where the first is."""
        count, row = self.one("count(*), min(row)", condition)
        if count:
            rows = "1 row" if count == 1 else f"{count:,} rows"
            self.notes.append(f"Dropped {rows} {reason}, starting at {self.place(row)}.")
            self._rewrite(f"FROM {self.name} WHERE ({condition}) IS NOT TRUE")
