"""Vectors as Python and files give them. Each function raises ValueError on a bad value."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ctr_infer.encoding.values import JOINER, USUAL_MARKERS, encode_numbers, is_missing

_WRAPPING = re.compile(r"\b(np\.float\d\d|array|tensor)\(|, dtype=[\w.]+")
_BRACKETS = str.maketrans("[](){}", "      ")


def components(text: str) -> list[str]:
    """Those of `0.5|-1`, or of a list, array or tensor as Python or a database prints one."""
    bare = (_WRAPPING.sub("", text) if "(" in text else text).translate(_BRACKETS)
    if separator := next((each for each in (JOINER, "|", ";") if each in bare), None):
        return bare.replace(",", ".").split(separator)  # a comma is then a decimal one
    return bare.split(",") if "," in bare else bare.split()


def vector(value: Any, markers: Sequence[str] = ()) -> np.ndarray:
    """Its numbers, however many. A missing vector has none."""
    if is_missing(value) or (isinstance(value, str) and value in (*markers, *USUAL_MARKERS)):
        return np.empty(0)
    if isinstance(value, str) and "..." in value:
        raise ValueError(f"{value!r:.40} was cut short when it was printed; save it as Parquet")
    if isinstance(value, Mapping | set | bytes) or not np.iterable(value):
        raise ValueError(f"{value!r:.40} is not a vector; pass a list of numbers")
    parts = components(value) if isinstance(value, str) else value
    try:
        numbers = np.asarray(parts, np.float64)
    except (TypeError, ValueError, OverflowError):  # which may be for a gap among the numbers
        numbers = encode_numbers(list(parts), ())
    if numbers.ndim != 1:
        raise ValueError(f"a vector has one axis, and this has the shape {numbers.shape}")
    return numbers


def encode_vectors(values: Sequence[Any], length: int, markers: Sequence[str]) -> np.ndarray:
    """float32 `[n, length]`, with NaN throughout a missing vector."""
    vectors = np.full((len(values), length), np.nan)
    for row, value in zip(vectors, values, strict=True):
        if len(numbers := vector(value, markers)) == length:
            row[:] = numbers
        elif len(numbers):
            start = ", ".join(f"{each:g}" for each in numbers[:3])
            raise ValueError(
                f"its vectors have {length} numbers, but the one that starts {start} has "
                f"{len(numbers)}"
            )
    return encode_numbers(vectors, ())
