"""What a source says of its columns, and how each type is written in a table of text."""

from collections.abc import Iterable
from enum import StrEnum

from duckdb.sqltypes import DuckDBPyType

from ctr_infer.data.read.sql import literal
from ctr_infer.encoding.values import JOINER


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

    @property
    def is_number(self) -> bool:
        return self in (SourceType.INTEGER, SourceType.FLOAT)

    @property
    def is_list(self) -> bool:
        return self in (SourceType.IDS, SourceType.FLOATS, SourceType.WEIGHTS)


def common_type(types: Iterable[SourceType]) -> SourceType:
    """What several files agree on. pandas makes floats of the integers in a file with a gap."""
    distinct = set(types)
    if len(distinct) == 1:
        return distinct.pop()
    is_number = distinct and all(each.is_number for each in distinct)
    return SourceType.FLOAT if is_number else SourceType.TEXT


def as_text(cell: str, dtype: DuckDBPyType) -> tuple[SourceType, str]:
    """The type of a typed cell, and SQL for its text."""
    if dtype.id in ("list", "array"):
        kind, member = as_text("m", dtype.children[0][1])  # type: ignore[arg-type]
        members = f"list_transform({cell}, lambda m: coalesce({member}, ''))"
        listed = SourceType.FLOATS if kind == SourceType.FLOAT else SourceType.IDS
        return listed, f"array_to_string({members}, {literal(JOINER)})"
    if dtype.id in ("float", "double"):
        return SourceType.FLOAT, f"nullif({cell}, 'NaN')::VARCHAR"
    if dtype.id.endswith(("int", "integer")):
        return SourceType.INTEGER, f"{cell}::VARCHAR"
    if dtype.id.startswith(("date", "timestamp")):
        return SourceType.TIME, f"{cell}::VARCHAR"
    return SourceType.BOOLEAN if dtype.id == "boolean" else SourceType.STRING, f"{cell}::VARCHAR"
