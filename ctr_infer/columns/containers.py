"""The forms in which a column's values come: lists, and arrays of numpy, pandas, polars or Arrow.

Serving imports none of the last three, so they are known by their methods.
"""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np

CONTROL = r"[\x00-\x08\x0e-\x1f]"  # bytes with one of these are no text, though they be UTF-8
PERIOD = "pandas.period"  # its name in Arrow

_NUMBERS = {float, int, bool, type(None), np.float32, np.float64, np.int32, np.int64}


def is_null(value: Any) -> bool:
    """None, or pandas' NA or NaT. They are known by name, as serving does not import pandas."""
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return math.isnan(value) if isinstance(value, float | np.floating) else is_null(value)


def as_plain(value: Any) -> Any:
    """What a file's cell of this type is read as: seconds, text, or the start of a period."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            if not re.search(CONTROL, text := value.decode()):
                return text
        return f"0x{value.hex()}"
    return value.start_time if type(value).__name__ == "Period" else value


def as_dict(table: Any) -> Any:
    """The columns of an Arrow or polars table by name. Anything else is returned as it is."""
    if hasattr(table, "column_names"):
        return dict(zip(table.column_names, table.columns, strict=True))
    return table.to_dict() if hasattr(table, "get_columns") else table


def as_column(values: Any) -> Any:
    """A list, a tuple, or a numpy or Arrow array of one axis."""
    if type(values) is list or type(values) is tuple:
        return values
    if isinstance(values, np.ndarray) and values.ndim:
        if values.dtype.kind == "m":  # of which `tolist` may drop the unit
            values = values / np.timedelta64(1, "s")
        return values if values.ndim == 1 and not np.ma.isMA(values) else values.tolist()
    if hasattr(values, "num_chunks"):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if is_arrow(values):
        return values
    if isinstance(values, str | bytes | Mapping | set) or not np.iterable(values):
        raise ValueError(f"expected a list of values, not {values!r:.60}")
    return list(as_objects(values))


def is_arrow(values: Any) -> bool:
    return hasattr(values, "to_pylist")


def as_objects(column: Any) -> Any:
    """numpy's scalars stay where Python's own would lose their precision, or hide its loss."""
    if isinstance(column, np.ndarray) and column.dtype != object:
        return list(column) if column.dtype.kind in "Mmf" else column.tolist()
    if is_arrow(column) and getattr(column.type, "extension_name", "") == PERIOD:
        return column.to_pandas().to_list()
    if is_arrow(column):
        return as_objects(column.to_numpy(False)) if column.type == "float" else column.to_pylist()
    return column.to_list() if hasattr(column, "to_list") else column


def as_floats(column: Any) -> np.ndarray | None:
    """A new float64 array with NaN for gaps, if the column holds only numbers and gaps."""
    if is_arrow(column):
        column = column.to_numpy(False)
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return column.astype(np.float64)
    if _NUMBERS.issuperset(map(type, column)):
        with suppress(OverflowError):
            return np.fromiter(column, np.float64, len(column))
    return None
