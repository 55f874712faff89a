"""What a source says of its columns, and how each type is written in a table of text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import cast

from duckdb import list_type
from duckdb.sqltypes import DuckDBPyType

from ctr_infer.columns.containers import CONTROL
from ctr_infer.columns.lists import JOINER
from ctr_infer.data.read.names import TYPED_NAME, fold
from ctr_infer.data.read.sql import literal
from ctr_infer.schema import Schema

_WEIGHT = re.compile("(?i)(weight|value|score|count)s?")


class SourceType(StrEnum):
    """The comments show a cell. Members of a list have JOINER between them, shown here as `|`."""

    TEXT = "text"  # the source does not say, so the values must
    STRING = "string"  # text in a source that has other types too
    CATEGORY = "category"  # a pandas category, an Arrow dictionary, or `name:token`
    INTEGER = "integer"  # -12
    FLOAT = "float"  # 1.5 or 1e-07, always with a point; 12 if every value is whole
    BOOLEAN = "boolean"  # true
    TIME = "time"  # 2024-01-31 or 2024-01-31 13:45:00+00
    IDS = "ids"  # a|b
    FLOATS = "floats"  # 0.5|-1.0
    WEIGHTS = "weights"  # a:0.5|b:2, where the weight follows a member's last colon
    INDEX = "index"  # a DataFrame's index, which may be a key but is no feature

    @property
    def is_number(self) -> bool:
        return self in (SourceType.INTEGER, SourceType.FLOAT)

    @property
    def is_list(self) -> bool:
        return self in (SourceType.IDS, SourceType.FLOATS, SourceType.WEIGHTS)


_BY_SUFFIX = {
    "token": SourceType.CATEGORY,
    "token_seq": SourceType.IDS,
    "float": SourceType.FLOAT,
    "float_seq": SourceType.FLOATS,
}


def common_type(types: Iterable[SourceType]) -> SourceType:
    """What several files agree on. pandas makes floats of the integers in a file with a gap."""
    distinct = set(types)
    if len(distinct) == 1:
        return distinct.pop()
    is_number = distinct and all(each.is_number for each in distinct)
    return SourceType.FLOAT if is_number else SourceType.TEXT


@dataclass(frozen=True)
class Field:
    """A column of a source."""

    name: str
    type: SourceType
    sql: str  # its text


@dataclass(frozen=True)
class RowQuery:
    source: str  # SQL for the table that the fields are of
    fields: list[Field]


class Unpacker:
    """Turns typed columns into fields of text, as a `known` schema's run did if there is one."""

    def __init__(self, known: Schema | None, whole: Iterable[str] = ()) -> None:
        own = known.columns if known else ()
        self._whole = set(map(fold, (*(column.name for column in own), *whole)))
        self._is_printed = bool(known and known.has_printed_ids)
        self.converts = not (known and known.has_raw_types)

    def fields(self, name: str, cell: str, dtype: DuckDBPyType) -> Iterator[Field]:
        """A struct gives a column `name.part` for each of its parts, and so does a list of them."""
        is_listed = _is_list(dtype) and _member(dtype).id == "struct"
        parts = _parts(_member(dtype) if is_listed else dtype)
        if self._is_printed or not (parts or dtype.id == "map"):
            yield Field(name, *self.text(cell, dtype))
        elif dtype.id == "map":
            types = _member(dtype), _member(dtype, 1)
            is_weighted = self.text("m", types[1])[0].is_number
            kind = SourceType.WEIGHTS if is_weighted else SourceType.IDS
            between = ":" if is_weighted else "="
            yield Field(name, kind, self._pairs(f"map_entries({cell})", types, between))
        elif weights := self._weights(name, cell, parts, is_listed):
            yield Field(name, SourceType.WEIGHTS, weights)
        else:
            for part, own in parts.items():
                value = f"struct_extract({'m' if is_listed else cell}, {literal(part)})"
                if is_listed:
                    value, own = f"list_transform({cell}, lambda m: {value})", list_type(own)
                yield from self.fields(f"{name}.{part}", value, own)

    def as_named(self, field: Field) -> Field:
        """A name such as `genres:token_seq` says the type, in whichever format."""
        if self._is_printed or not (typed := TYPED_NAME.fullmatch(field.name.strip())):
            return field
        kind, sql = _BY_SUFFIX[typed[2]], field.sql
        if kind == SourceType.FLOAT and field.type == SourceType.STRING:
            kind = field.type  # which has yet to be trimmed and checked
        if kind.is_list and not field.type.is_list:
            sql = f"regexp_replace(trim({sql}), ' +', {literal(JOINER)}, 'g')"
        return Field(typed[1], field.type if field.type == SourceType.INDEX else kind, sql)

    def _weights(
        self, name: str, cell: str, parts: dict[str, DuckDBPyType], is_listed: bool
    ) -> str | None:
        """The text of `[(id, weight), ...]`, of `(ids, weights)`, or of a map that JSON has hidden.

        Few rows of `{"sport": 0.5}` look like a struct, so other files have to say what it is.
        """
        kinds = [self.text("m", each)[0] for each in parts.values()]
        last = list(parts)[-1]
        is_weight = kinds[-1] in (SourceType.FLOAT, SourceType.FLOATS) or _WEIGHT.fullmatch(last)
        if len(parts) == 2 and is_weight and is_listed and kinds[1].is_number:
            return self._pairs(cell, parts.values(), ":")
        if len(parts) == 2 and is_weight and not is_listed and all(x.is_list for x in kinds):
            lists = ", ".join(f"struct_extract({cell}, {literal(part)})" for part in parts)
            return self._pairs(f"list_zip({lists})", map(_member, parts.values()), ":")
        if fold(name) in self._whole and not is_listed:
            pairs = (f"{literal(x)} || ':' || struct_extract({cell}, {literal(x)})" for x in parts)
            return f"concat_ws({literal(JOINER)}, {', '.join(pairs)})"
        return None

    def _pairs(self, pairs: str, types: Iterable[DuckDBPyType], between: str) -> str:
        """SQL for the text of a list of pairs, whose two parts have these `types`."""
        texts = []
        for place, dtype in enumerate(types, 1):
            part = f"struct_extract_at(m, {place})"
            is_converted = dtype.id in ("blob", "interval")
            texts.append(self.text(part, dtype)[1] if is_converted else f"{part}::VARCHAR")
        return _joined(pairs, f" || '{between}' || ".join(texts))

    def text(self, cell: str, dtype: DuckDBPyType) -> tuple[SourceType, str]:
        """The type of a cell that is taken whole, and SQL for its text."""
        if _is_list(dtype):
            kind, member = self.text("m", _member(dtype))
            if self._is_printed:
                member = "m::VARCHAR"
            is_floats = kind in (SourceType.FLOAT, SourceType.FLOATS)
            return SourceType.FLOATS if is_floats else SourceType.IDS, _joined(cell, member)
        text = f"{cell}::VARCHAR"
        if dtype.id in ("float", "double"):
            return SourceType.FLOAT, f"nullif({cell}, 'NaN')::VARCHAR"
        if dtype.id == "decimal" and dict(dtype.children)["scale"]:
            return SourceType.FLOAT, text if self._is_printed else shortest(text)
        if dtype.id == "interval" and self.converts:
            return SourceType.FLOAT, f"epoch({cell})::VARCHAR"
        if dtype.id == "blob" and self.converts:  # as `containers.as_plain` reads a request's
            decoded = f"try(decode({cell}))"
            is_text = f"NOT regexp_matches({decoded}, {literal(CONTROL)})"
            return SourceType.STRING, f"if({is_text}, {decoded}, '0x' || lower(hex({cell})))"
        if dtype.id.endswith(("int", "integer", "decimal")):
            return SourceType.INTEGER, text
        if dtype.id.startswith(("date", "timestamp")):
            return SourceType.TIME, text
        return SourceType.BOOLEAN if dtype.id == "boolean" else SourceType.STRING, text


def shortest(decimal: str) -> str:
    """SQL for a decimal's text, written as a float's is: 1.500 is 1.5, and 2.000 is 2.0."""
    return rf"regexp_replace({decimal}, '(\.\d+?)0+$', '\1')"


def _is_list(dtype: DuckDBPyType) -> bool:
    return dtype.id in ("list", "array")


def _member(dtype: DuckDBPyType, place: int = 0) -> DuckDBPyType:
    return cast(DuckDBPyType, dtype.children[place][1])


def _parts(dtype: DuckDBPyType) -> dict[str, DuckDBPyType]:
    return cast(dict[str, DuckDBPyType], dict(dtype.children)) if dtype.id == "struct" else {}


def _joined(members: str, text: str) -> str:
    """`text` is that of a member `m`."""
    texts = f"list_transform({members}, lambda m: coalesce({text}, ''))"
    return f"array_to_string({texts}, {literal(JOINER)})"
