"""Numbers, times and lists as Python gives them. Each function raises ValueError on a bad value."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import lru_cache, partial
from itertools import compress, filterfalse, islice
from typing import Any

import numpy as np

from ctr_infer.encoding.columns import as_floats, as_objects
from ctr_infer.encoding.vocabulary import Vocabulary, is_null
from ctr_infer.limits import MAX_FIELD_BYTES, MAX_LIST_LENGTH, MAX_MEMBERS
from ctr_infer.schema import NO_TIME, PADDING, UNKNOWN, Column, Kind

JOINER = "\x02"
"""Separates the members of any list, whatever the column's own separator is."""

QUOTED = "^'(.*)'$|^\"(.*)\"$"
"""A member of a list that was printed as ['a', 'b']."""

USUAL_MARKERS = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N", "-", "?")
"""These stand for a missing number in any column."""

TICKS_PER_SECOND = ((1e17, 10**9), (1e14, 10**6), (1e11, 10**3))
"""Unix times this large are in nano-, micro- or milliseconds: 1e11 seconds is the year 5138."""

COMPACT_DATES = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
COMPACT_UNTIL = 4 * 10**9
"""A number with these digits is a date if it spells one from 1970 to 2096."""

_LARGEST = float(np.finfo(np.float32).max)
_TRUTHS = {"1": True, "true": True, "0": False, "-1": False, "false": False}

FILLER = dict.fromkeys(Kind, PADDING) | {
    Kind.NUMBER: np.nan,
    Kind.VECTOR: np.nan,
    Kind.TIME: NO_TIME,
}
_FLOATS = (Kind.NUMBER, Kind.VECTOR, Kind.WEIGHTED)
DTYPE = {kind: np.float32 if kind in _FLOATS else np.int64 for kind in Kind}


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return math.isnan(value) if isinstance(value, float | np.floating) else is_null(value)


def numeric_markers(markers: Sequence[str]) -> list[float]:
    """The markers that are numbers. They match by value: "-1" marks -1.0 as missing too."""
    return [float(marker) for marker in markers if re.fullmatch(r"-?\d+(\.\d+)?", marker)]


def encode_numbers(values: Sequence[Any] | np.ndarray, markers: Sequence[str]) -> np.ndarray:
    """float32 `[n]`, with NaN for a missing value or a marker."""
    if (numbers := as_floats(values)) is None:
        number = partial(_number, {*markers, *USUAL_MARKERS})
        numbers = np.fromiter(map(number, as_objects(values)), np.float64, len(values))
    for marker in numeric_markers(markers):
        numbers[numbers == marker] = np.nan
    if np.count_nonzero(abs(numbers) > _LARGEST):
        numbers = np.where(np.isinf(numbers), np.nan, numbers.clip(-_LARGEST, _LARGEST))
    return numbers.astype(np.float32)


def _number(words: set[str], value: Any) -> float:
    if is_missing(value) or (isinstance(value, str) and value.strip() in words):
        return math.nan
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{value!r} is not a number") from None


def encode_times(values: Sequence[Any], *, hourly: bool = False) -> np.ndarray:
    """int64 seconds `[n]`, from Unix times, datetimes, ISO 8601 text or 20240131. No zone is UTC.

    Ten digits are a Unix time, unless the training files were `hourly` and wrote 2024013113.
    """
    return np.fromiter((_seconds(value, hourly) for value in values), np.int64, len(values))


def _from_number(whole: int, hourly: bool) -> int:
    if (digits := len(text := str(whole))) in COMPACT_DATES and (hourly or digits != 10):
        with suppress(ValueError):
            seconds = _seconds(datetime.strptime(text, COMPACT_DATES[digits]))
            if 0 <= seconds <= COMPACT_UNTIL:
                return seconds
    return whole // next((ticks for least, ticks in TICKS_PER_SECOND if abs(whole) >= least), 1)


def _seconds(value: Any, hourly: bool = False) -> int:
    if type(value) is int and 10**8 <= value < TICKS_PER_SECOND[-1][0] and not hourly:
        return value
    if is_missing(value) or (isinstance(value, date | np.datetime64) and value != value):
        return NO_TIME
    if isinstance(value, np.datetime64):
        return int(value.astype("datetime64[s]").astype(np.int64))
    if isinstance(value, datetime):
        return math.floor(value.replace(tzinfo=value.tzinfo or UTC).timestamp())
    if isinstance(value, date):
        return _seconds(datetime(value.year, value.month, value.day))
    if isinstance(value, Decimal):
        return _seconds(str(value), hourly)
    if isinstance(value, int | float | np.integer | np.floating) and -(2**63) < value < 2**63:
        return _from_number(int(value // 1), hourly)
    if isinstance(value, str):
        text = value.strip()
        if re.fullmatch(r"\d{9,}(\.\d*)?", text):  # eight digits are ISO 8601's 20240131
            return _seconds(int(text.partition(".")[0]), hourly)
        try:
            return _seconds(datetime.fromisoformat(text))
        except ValueError:
            pass
    raise ValueError(f"{value!r} is not a time; pass Unix time, a datetime or ISO 8601 text")


def every_member(value: Any, separator: str, most: int = MAX_LIST_LENGTH) -> Iterator[Any]:
    """The members of a list, of `a|b`, or of the text `['a', 'b']`. A lone id is a list of one."""
    if isinstance(value, str):
        text = value.strip()
        if text.startswith("[") and text.endswith("]"):
            text = text[1:-1]
        parts: Any = text.replace(separator, JOINER).split(JOINER, most)
        found: Any = (re.sub(QUOTED, r"\1\2", part.strip()) for part in parts)
    else:
        found = parts = value if isinstance(value, list | tuple | np.ndarray) else [value]
    if len(parts) > most:
        start = ", ".join(str(each)[:20] for each in parts[:3])
        raise ValueError(f"the list {start}, ... is over the limit of {most:,} members")
    return filterfalse(is_missing, found)


def members(value: Any, column: Column) -> list[Any]:
    """Those of a list that a model reads."""
    real = _without_padding(every_member(value, column.separator), column)
    return list(islice(real, column.length or MAX_MEMBERS))


def newest_events(value: Any, column: Column) -> list[Any]:
    """Those of a further history that a model reads."""
    events = every_member(value, column.separator, MAX_FIELD_BYTES)
    return list(_without_padding(events, column))[-column.length :]


def _without_padding(found: Iterator[Any], column: Column) -> Iterator[Any]:
    if not column.missing:
        return found
    listed = list(found)
    return compress(listed, _padding(column.missing).lookup(listed) == UNKNOWN)


_padding = lru_cache(Vocabulary)


def encode_lists(lists: Sequence[Sequence[Any]], vocabulary: Vocabulary) -> np.ndarray:
    """int64 `[n, L]`, padded on the right, with `L >= 1`."""
    indices = vocabulary.lookup([member for each in lists for member in each])
    return padded(indices, [len(each) for each in lists])


def padded(flat: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
    """Deals members out to lists of these lengths, `[n, L, ...]`."""
    present = np.arange(max([1, *lengths])) < np.array(lengths, np.int64)[:, None]
    lists = np.full((*present.shape, *flat.shape[1:]), PADDING, flat.dtype)
    lists[present] = flat
    return lists


def overwrite(target: np.ndarray, rows: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Does `target[rows] = source` and returns the target, widened if its lists are shorter."""
    if target.shape[1:] != source.shape[1:]:
        width = max(target.shape[1], source.shape[1])
        target, source = widen(target, width), widen(source, width)
    target[rows] = source
    return target


def widen(values: np.ndarray, width: int) -> np.ndarray:
    """Pads lists to a width. Values of any other kind stay as they are."""
    if values.ndim == 1 or values.shape[1] >= width:
        return values
    gaps = [(0, width - size if axis == 1 else 0) for axis, size in enumerate(values.shape)]
    return np.pad(values, gaps, constant_values=PADDING)


def respelt_flags(values: Iterable[Any], known: Iterable[str]) -> list[Any]:
    """1 and 0 as the `known` ids spell them, such as "True" and "False", and the reverse."""

    def truth(value: Any) -> bool | None:
        return _TRUTHS.get(str(value).strip().lower().removesuffix(".0"))

    spellings = {truth(each): each for each in known} | {None: None}
    return [spellings.get(truth(each)) for each in values]
