"""A DuckDB table of text, which can say where each of its rows came from."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import pairwise
from typing import Any, Self

from ctr_infer.data.read.formats.files import File
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.source_types import SourceType, common_type
from ctr_infer.data.read.sources import Origin
from ctr_infer.data.read.sql import Database, matches
from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_COLUMNS
from ctr_infer.schema import Schema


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


@dataclass(frozen=True)
class LoadedFile:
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
    sources: list[LoadedFile] = field(default_factory=list)
    parts: tuple[Part, ...] = tuple(Part)  # those that it may have rows of
    known: Schema | None = None  # that of a run which is to read it as it read its own files
    spared: Part | None = None  # whose rows are never dropped
    # Columns, each with a `Column.notation` that it was read in. Derived tables share the set.
    notations: set[tuple[str, str]] = field(default_factory=set)

    def strip_zero_fractions(
        self, columns: Sequence[str], wheres: Sequence[str] = ("true",), zeros: str = "0"
    ) -> None:
        """pandas writes the ids 1 and 2 as 1.0 and 2.0 when their column has a gap.

        Each of `wheres` is the rows of a file, and `zeros` is a pattern for the fraction.
        """

        def all_whole(rows: str, among: Sequence[str], where: str) -> dict[str, bool | None]:
            tests = [f"bool_and({matches(each, f'-?[0-9]+[.,]({zeros})')})" for each in among]
            found = replace(self, name=rows).one(", ".join(tests), where) if among else ()
            return dict(zip(among, found, strict=True))

        chosen: dict[str, list[str]] = {}
        for where in wheres:
            head = all_whole(f"(FROM {self.name} WHERE {where} LIMIT 1000)", columns, where)
            whole = all_whole(self.name, [x for x in columns if head[x] is not False], where)
            for column in filter(whole.get, whole):
                chosen.setdefault(column, []).append(f"WHEN {where} THEN rtrim({column}, '0')[:-2]")
        if chosen:
            self.update({x: f"CASE {' '.join(cases)} ELSE {x} END" for x, cases in chosen.items()})

    def rows_by_file(self) -> list[str]:
        """SQL for the rows of each file."""
        firsts = [source.first_row for source in self.sources]
        return [f"row >= {a} AND row < {b}" for a, b in pairwise([*firsts, 2**62])]

    def add_column(self, name: str) -> str:
        self.add_columns([name])
        return name

    def add_columns(self, names: Sequence[str]) -> None:
        if len(self.columns) + len(names) > MAX_COLUMNS:
            raise InputError(
                f"The files have over {MAX_COLUMNS:,} columns in all, which is the limit."
            )
        new = {name: f"c{i}" for i, name in enumerate(names, len(self.columns))}
        self.columns.update(new)
        if self.sources:
            for each in new.values():
                self.db.execute(f"ALTER TABLE {self.name} ADD COLUMN {each} VARCHAR")
        else:  # with no rows to copy, one statement is sooner than a thousand
            cells = "".join(f", NULL::VARCHAR AS {each}" for each in new.values())
            self.rewrite(f"SELECT *{cells} FROM {self.name}")

    def update(self, values: Mapping[str, str], join: str = "") -> None:
        """Sets columns, by SQL name. UPDATE would hold every new text in memory."""
        cells = ", ".join(f"cast_to_type({v}, {self.name}.{c}) AS {c}" for c, v in values.items())
        self.rewrite(f"SELECT {self.name}.* REPLACE ({cells}) FROM {self.name} {join}")

    def rewrite(self, query: str) -> None:
        self.db.execute(f"CREATE OR REPLACE TABLE {self.name} AS {query}")

    def discard(self) -> None:
        self.db.execute(f"DROP TABLE {self.name}")

    def derive(self, name: str, query: str, columns: Mapping[str, str]) -> Self:
        """A new table whose `row` and `part` mean what they do here."""
        self.db.execute(f"CREATE TABLE {name} AS {query}")
        return replace(self, name=name, columns=dict(columns))

    def only(self, *parts: Part) -> Self:
        chosen = ", ".join(f"{each:d}" for each in parts)
        return replace(self, name=f"(FROM {self.name} WHERE part IN ({chosen}))", parts=parts)

    def having(self, names: Container[str]) -> Self:
        """A view in which only these columns can be found."""
        return replace(self, columns={k: v for k, v in self.columns.items() if k in names})

    def read_alike[T](self, parse: Callable[[Self], T]) -> dict[Part, T]:
        """Parses all parts one way, so that each settles the others' doubts, or else each apart.

        One of the files may have been through a spreadsheet.
        """
        try:
            return dict.fromkeys(Part, parse(self))
        except InputError:
            return {part: parse(self.only(part)) for part in Part if self.any(f"part = {part:d}")}

    @property
    def path(self) -> Origin:
        return self.sources[0].file.path

    def find(self, *names: str) -> str | None:
        """The table's spelling of the first of these names that it has."""
        if exact := next((name for name in names[:1] if name in self.columns), None):
            return exact
        spelling = dict(zip(map(fold, self.columns), self.columns, strict=True))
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
        files = [source.file for source in self.sources if source.part == part]
        return bool(files) and all(file.type_of(name) for file in files)

    def require(self, name: str, advice: str = "", parts: Iterable[Part] = Part) -> str:
        """The table's spelling of a column that every file must have."""
        for source in self.sources:
            if source.part in parts and not source.file.type_of(name):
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
        if self.spared is not None:
            condition = f"part != {self.spared:d} AND ({condition})"
        count, row = self.one("count(*), min(row)", condition)
        if count:
            rows = "1 row" if count == 1 else f"{count:,} rows"
            self.notes.append(f"Dropped {rows} {reason}, starting at {self.place(row)}.")
            self.rewrite(f"FROM {self.name} WHERE ({condition}) IS NOT TRUE")
