"""Vectors, such as the embedding of an item's picture."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ctr_infer.columns.codec import Codec, Nodes, Shape, with_gaps
from ctr_infer.columns.containers import as_column, as_objects, is_missing
from ctr_infer.columns.lists import JOINER
from ctr_infer.columns.number import USUAL_MARKERS, NumberCodec, encode_numbers
from ctr_infer.limits import MAX_VECTOR_LENGTH
from ctr_infer.schema import Column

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
    if is_missing(value) or (
        isinstance(value, str) and value.strip() in (*markers, *USUAL_MARKERS)
    ):
        return np.empty(0)
    if isinstance(value, str) and "..." in value:
        raise ValueError(f"{value!r:.40} was cut short when it was printed; save it as Parquet")
    if isinstance(value, Mapping | set | bytes) or not np.iterable(value):
        raise ValueError(f"{value!r:.40} is not a vector; pass a list of numbers")
    parts = components(value) if isinstance(value, str) else value
    if isinstance(parts, np.ndarray) and parts.dtype.kind == "m":
        parts = as_column(parts)
    try:
        numbers = np.asarray(parts, np.float64)
    except (TypeError, ValueError, OverflowError):  # which may be for a gap among the numbers
        numbers = encode_numbers(list(parts))
    if numbers.ndim != 1:
        raise ValueError(f"a vector has one axis, and this has the shape {numbers.shape}")
    return numbers


class VectorCodec(Codec):
    dtype, filler = np.float32, np.nan
    json_schema: ClassVar[dict[str, Any]] = {
        "type": ["array", "null"],
        "items": NumberCodec.json_schema,
    }

    def encode(self, values: Any) -> np.ndarray:
        """float32 `[n, length]`, with NaN throughout a missing vector."""
        length = self.column.length
        vectors = np.full((len(values), length), np.nan)
        for row, value in zip(vectors, as_objects(values), strict=True):
            if len(numbers := vector(value, self.column.missing)) == length:
                row[:] = numbers
            elif len(numbers):
                start = ", ".join(f"{each:g}" for each in numbers[:3])
                raise ValueError(
                    f"its vectors have {length} numbers, but the one that starts {start} has "
                    f"{len(numbers)}"
                )
        return encode_numbers(vectors)

    def shape(self, members: int) -> Shape:
        return (self.column.length,)

    def fitted(self, sample: Callable[[], list[str]]) -> Column:
        cells = sample()
        lengths = Counter(len(vector(cell, self.column.missing)) for cell in cells)
        del lengths[0]
        if not lengths:
            raise ValueError("no training row has a vector")
        if (length := lengths.most_common(1)[0][0]) > MAX_VECTOR_LENGTH:
            raise ValueError(
                f"{length:,} numbers are over a vector's limit of {MAX_VECTOR_LENGTH:,}"
            )
        column = replace(self.column, length=length)
        vectors = np.ma.masked_invalid(replace(self, column=column).encode(cells).astype(float))
        means, spreads = vectors.mean(0).filled(0), vectors.std(0).filled(0)
        spreads[spreads <= 1e-6 * abs(means) + 1e-30] = 1
        return replace(column, means=_short(means), spreads=_short(spreads))

    def _usual(self, shape: Shape, rng: np.random.Generator) -> np.ndarray:
        column = self.column
        return rng.normal(column.means or 0, column.spreads or 1, (*shape, column.length))

    def random(self, shape: Shape, rng: np.random.Generator) -> np.ndarray:
        return with_gaps(self._usual(shape, rng).astype(np.float32), shape, np.nan, rng)

    def examples(self, count: int, rng: np.random.Generator) -> list[Any]:
        return self._usual((count,), rng).tolist()

    def spoil(self, encoded: np.ndarray) -> None:
        encoded.flat[::5] = np.resize([np.nan, np.inf, -1e30], encoded.flat[::5].shape)

    def in_graph(self, nodes: Nodes, *raw: Any) -> Any:
        return raw[0]


def _short(values: np.ndarray) -> tuple[float, ...]:
    """With float32's digits, as they go into the manifest."""
    return tuple(float(f"{each:.8g}") for each in values)
