"""A basket or a session in one row becomes a row for each of its events."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from ctr_infer.columns.lists import JOINER
from ctr_infer.data.detect.kinds import separator_of_ids
from ctr_infer.data.detect.profiles import EXAMPLES, sampled
from ctr_infer.data.read.formats.files import File
from ctr_infer.data.read.lists import member, split_cell
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.relation import LoadedFile, Part, Relation
from ctr_infer.data.read.source_types import SourceType
from ctr_infer.data.read.sql import literal
from ctr_infer.schema import Column, Schema

_WEIGHT = f":[^:{JOINER}]*({JOINER}|$)"


@dataclass(frozen=True)
class _UnnestedFile(File):
    stride: int  # row numbers to a line, so that a message can still name the line

    def place(self, row: int) -> str:
        return super().place(row // self.stride)


def find_item_separator(log: Relation, schema: Schema) -> str:
    """What joins the items of a row, or "" if each row has one."""
    if not schema.layout.is_log:
        return ""
    if log.source_type(schema.item).is_list:
        return JOINER
    cells = f"SELECT DISTINCT {log[schema.item]} AS id FROM {sampled(log, 4 * EXAMPLES).name}"
    query = f"FROM ({cells}) WHERE id IS NOT NULL ORDER BY hash(id) LIMIT {EXAMPLES}"
    return separator_of_ids([cell for (cell,) in log.db.execute(query).fetchall()])


def unnest_events(
    log: Relation, schema: Schema, columns: Sequence[Column], scored: Part | None = None
) -> None:
    """A list that is always as long as the items' describes them. Other cells are repeated.

    Those of `columns` that are lists stay so. A row of the part `scored` must stay one row.
    """
    item = log.find(schema.item)
    if not (item and schema.layout.is_log) or schema.takes_rows_as_given:
        return
    kinds = [source.file.type_of(item) for source in log.sources]
    if not (schema.item_separator or any(kind and kind.is_list for kind in kinds)):
        return
    if SourceType.WEIGHTS in kinds:  # which is how [{"id": 7, "price": 9.5}] is read
        files = zip(log.rows_by_file(), kinds, strict=True)
        own = " OR ".join(rows for rows, kind in files if kind == SourceType.WEIGHTS)
        bare = rf"regexp_replace({log[item]}, {literal(_WEIGHT)}, '\1', 'g')"
        log.update({log[item]: f"if({own}, {bare}, {log[item]})"})

    def split(name: str) -> str:
        typed, text = (split_cell(log[name], x) for x in (JOINER, schema.item_separator or JOINER))
        return f"if(contains({log[name]}, {literal(JOINER)}), {typed}, {text})"

    count, whole = f"len({split(item)})", {fold(c.name) for c in columns if not c.kind.is_single}
    if scored is not None:
        log.only(scored).refuse(item, f"{count} > 1", "has several items. Give each its own row.")
    names = [x for x in log.columns if fold(x) not in whole]
    names = [x for x in names if not log.any(f"len({split(x)}) != {count}")]
    count = f"coalesce({count}, 1)"  # a row with no item stays, to be counted when it is dropped
    stride, lines, events = log.one(f"coalesce(max({count}), 1), count(*), sum({count})")
    cells = {log[name]: member(f"unnest(({split(name)})[:{count}])") for name in names}
    replaced = ", ".join(f"{sql} AS {cell}" for cell, sql in cells.items())
    log.rewrite(f"""
        SELECT * REPLACE (row * {stride} + unnest(range({count})) AS row, {replaced})
        FROM {log.name}""")
    log.sources[:] = [_unnested(source, names, stride) for source in log.sources]
    log.strip_zero_fractions(list(cells), log.rows_by_file())
    log.notes.append(f"The lists in {item!r} make {events or 0:,} events of {lines:,} rows.")


def _unnested(source: LoadedFile, names: Sequence[str], stride: int) -> LoadedFile:
    file, single = source.file, set(map(fold, names))
    types = tuple(
        SourceType.TEXT if kind.is_list and fold(name) in single else kind
        for name, kind in zip(file.header, file.types, strict=True)
    )
    own = {each.name: getattr(file, each.name) for each in fields(File)}
    file = replace(_UnnestedFile(**own, stride=stride), types=types)
    return replace(source, file=file, first_row=source.first_row * stride)
