"""Files become one table of text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from ctr_infer.data.options import Data
from ctr_infer.data.read.formats.files import File, open_rows
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.relation import LoadedFile, Part, Relation
from ctr_infer.data.read.source_types import Field, SourceType, Unpacker
from ctr_infer.data.read.sources import Files, Origin, expand, partition_values
from ctr_infer.data.read.sql import Database, literal, make_room
from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_COLUMNS, MAX_FIELD_BYTES
from ctr_infer.schema import Schema

_SPACES = " \t\n\xa0"
_ZEROS = "00?|0000+"  # three may be a thousand, in a column that is not known to hold ids
_PRINTED = (SourceType.INTEGER, SourceType.FLOAT, SourceType.BOOLEAN, SourceType.TIME)


def load(
    db: Database,
    name: str,
    parts: Mapping[Part, Data | Files | None],
    scratch: Path,
    notes: list[str],
    known: Schema | None,
    every_row_of: Part | None = None,
) -> Relation:
    """Cells are trimmed, and NULL if empty. Blank rows and repeated headers are left out,
    except from the part `every_row_of`, whose rows must stay in step with its files'.
    """
    table = Relation(db, name, notes, known=known)
    db.execute(f"CREATE TABLE {name} (row BIGINT, part TINYINT)")
    origins = [(part, x) for part, data in parts.items() if data is not None for x in expand(data)]
    in_paths = _in_paths([origin for _, origin in origins], known)
    for (part, origin), in_path in zip(origins, in_paths, strict=True):
        with open_rows(db, origin, scratch, Unpacker(known, table.columns)) as (rows, text):
            header = _header(origin, rows.fields)
            own = set(map(fold, header))
            added = {key: value for key, value in in_path.items() if fold(key) not in own}
            fields = rows.fields + [Field(x, SourceType.TEXT, literal(added[x])) for x in added]
            types = tuple(each.type for each in fields)
            file = File(origin, (*header, *added), types, text, (*added,), part == every_row_of)
            _append(table, file, part, fields, rows.source)
        _tidy_up(table, table.sources[-1])
    zeros = "0" if known and known.has_printed_ids else _ZEROS
    table.strip_zero_fractions(list(table.columns.values()), table.rows_by_file(), zeros)
    return table


def _in_paths(origins: Sequence[Origin], known: Schema | None) -> list[dict[str, str]]:
    """Each file's partition columns. A folder that all are in is only where they are kept."""
    found = [partition_values(each) for each in origins]
    if known and known.has_printed_ids:
        return [{} for _ in found]
    names = [*(column.name for column in known.columns), *known.keys] if known else []
    shared = {
        key
        for key, value in found[0].items()
        if all(each.get(key) == value for each in found) and fold(key) not in map(fold, names)
    }
    return [{key: each[key] for key in each if key not in shared} for each in found]


def _header(origin: Origin, fields: Sequence[Field]) -> list[str]:
    names = [" ".join(each.name.split()) or f"unnamed {i}" for i, each in enumerate(fields, 1)]
    if not 0 < len(names) <= MAX_COLUMNS:
        raise InputError(f"{origin} has {len(names):,} columns. The limit is {MAX_COLUMNS:,}.")
    counts = Counter(map(fold, names))
    if twice := next((name for name in names if counts[fold(name)] > 1), None):
        raise InputError(f"{origin} has two columns called {twice!r}. Rename one.")
    return names


def _append(table: Relation, file: File, part: Part, fields: Sequence[Field], source: str) -> None:
    if file.text and file.text.titles:
        table.notes.append(
            f"{file.path}: skipped a title; the data starts on line {file.text.skip + 1}."
        )
    old = set(map(fold, table.columns))
    table.add_columns([name for name in file.header if fold(name) not in old])
    make_room(table.db, len(table.columns), 0)
    (first_row,) = table.one("coalesce(max(row) + 1, 0)")
    table.sources.append(LoadedFile(file, part, first_row))

    texts, cells = [], []
    for name, field in zip(file.header, fields, strict=True):
        cell = table[name]
        texts.append(f"{field.sql} AS {cell}")
        is_tidy = field.type in _PRINTED and not file.text
        cells.append(cell if is_tidy else f"{_tidy(cell)} AS {cell}")
    # The search for shared subexpressions, of which there are none, is slow for many columns.
    table.db.execute(f"""
        SET disabled_optimizers = 'common_subexpressions';
        INSERT INTO {table.name} BY NAME
        SELECT {first_row} + row_number() OVER () - 1 AS row, {part:d} AS part, {", ".join(cells)}
        FROM (SELECT {", ".join(texts)} FROM {source});
        RESET disabled_optimizers""")


def _tidy(cell: str) -> str:
    """Trimming takes several times longer than seeing that there is no need."""
    ends = " OR ".join(f"suffix({cell}, '{each}')" for each in _SPACES)
    is_padded = f"{cell} < '!' OR prefix({cell}, '\xa0') OR {ends}"
    trimmed = f"nullif(trim({cell}, '{_SPACES}'), '')"
    return f"nfc_normalize(if({is_padded}, {trimmed}, {cell}))"


def _tidy_up(table: Relation, source: LoadedFile) -> None:
    """Checks the rows of the latest file, and removes those that are not data."""
    file, own = source.file, f"row >= {source.first_row}"
    cells = {name: table[name] for name in file.header if name not in file.in_path}
    is_blank = f"coalesce({', '.join(cells.values())}) IS NULL"
    most, mean = (", ".join(f"{f}(strlen({c}))" for c in cells.values()) for f in ("max", "avg"))
    blank, longest, usual = table.one(f"count_if({is_blank}), [{most}], [{mean}]", own)
    make_room(table.db, len(table.columns), sum(filter(None, usual)))
    # A spreadsheet leaves rows of empty cells. In Parquet such a row is meant.
    if blank and file.text and not file.every_row:
        table.notes.append(f"{file.path}: skipped rows of empty cells: {blank:,}.")
        closed_up = f"{source.first_row} + row_number() OVER (ORDER BY row) - 1 AS row"
        table.rewrite(f"""
            FROM {table.name} WHERE NOT {own} UNION ALL
            SELECT * REPLACE ({closed_up}) FROM {table.name} WHERE {own} AND NOT {is_blank}
            ORDER BY row""")
    for (name, cell), size in zip(cells.items(), longest, strict=True):
        if (size or 0) > MAX_FIELD_BYTES:
            problem = f"... is over the limit of {MAX_FIELD_BYTES:,} bytes for a field."
            table.refuse(name, f"strlen({cell}) > {MAX_FIELD_BYTES}", problem)
    if file.text:
        written = zip(cells.values(), map(str.strip, file.text.header), strict=True)
        same = (f"{cell} = {literal(name)}" for cell, name in written if name)
        is_header = " AND ".join([own, *same])
        if file.every_row:
            table.refuse(file.header[0], is_header, "repeats the header. Remove that line.")
        table.drop(is_header, "repeating the header")
