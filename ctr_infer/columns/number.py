"""Numbers. `data.read.numbers` reads a file's by the same patterns, in SQL."""

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar
from unicodedata import category

import numpy as np

from ctr_infer.columns.codec import Codec, Nodes, Shape, with_gaps
from ctr_infer.columns.containers import as_floats, as_objects, as_plain, is_missing

USUAL_MARKERS = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N", "-", "?")
"""These stand for a missing number in any column."""

NOT_FINITE = "(?i:nan|inf|infinity)"
SPACES = " \xa0\u2000-\u200a\u202f\u205f\u3000"
GROUPING = f"{SPACES}'\u2019"  # may stand between thousands
SPACED_DIGITS = f"[0-9][{GROUPING}]+[0-9]"
SPACED_THOUSANDS = (
    f"[^0-9.,]*[1-9][0-9]{{0,2}}([{GROUPING}][0-9]{{3}})+([.,][0-9]*)?([^0-9.,][^0-9]*)?"
)
NEGATIVE = r"^\((.+)\)$|^(.+)-$"  # as accountants write one

_LARGEST = float(np.finfo(np.float32).max)


def number_pattern(decimal: str) -> str:
    """A number with this decimal mark, and perhaps the other mark between its thousands."""
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+"
    digits = rf"({whole})({point}[0-9]*)?|{point}[0-9]+"
    return rf"[-+]?(({digits})([eE][-+]?[0-9]+)?%?|{NOT_FINITE})"


_PATTERNS = {mark: re.compile(number_pattern(mark)) for mark in ".,"}


def parse_number(text: str, decimal: str = "") -> float:
    """`decimal` settles what 1.382 and 1,382 mean. Any other number shows its own mark."""
    bare = "".join(each for each in re.sub(f"[{GROUPING}]", "", text) if category(each) != "Sc")
    bare = re.sub(NEGATIVE, r"-\1\2", bare.replace("\N{MINUS SIGN}", "-"))
    marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(bare)]
    if not marks or (re.search(SPACED_DIGITS, text) and not re.fullmatch(SPACED_THOUSANDS, text)):
        raise ValueError(f"{text!r} is not a number")
    if len(marks) > 1 and "," in bare and not decimal:
        raise ValueError(f"{text!r} could have a decimal mark or a thousands mark; pass a number")
    group = "," if (decimal if decimal in marks else marks[0]) == "." else "."
    digits = bare.removesuffix("%").replace(group, "").replace(",", ".")
    return float(digits) / (100 if bare.endswith("%") else 1)


def numeric_markers(markers: Sequence[str]) -> list[float]:
    """The markers that are numbers. They match by value: "-1" marks -1.0 as missing too."""
    return [float(marker) for marker in markers if re.fullmatch(r"-?\d+(\.\d+)?", marker)]


def only_look_like_numbers(cells: Sequence[str]) -> bool:
    """Whether a column's distinct cells are sizes like `300 250`, or versions like `1.10`."""
    if all(re.fullmatch(r"\d{3} \d{3}", each) for each in cells):
        return len(cells) < 50  # amounts from 100,000 to a million would hardly repeat
    minors = {found[1] for each in cells if (found := re.fullmatch(r"\d+\.(\d+)", each))}
    # A program that writes the number 1.1 as 1.10 does not write 1.9, and no version is 1.05.
    counts_past_nine = "10" in minors and any(len(each) == 1 for each in minors)
    return counts_past_nine and not any(re.match(r"0\d", each) for each in minors)


def encode_numbers(values: Any, markers: Sequence[str] = (), decimal: str = "") -> np.ndarray:
    """float32 `[n]`, with NaN for a missing value or a marker."""
    if (numbers := as_floats(values)) is None:
        number = partial(_number, {*markers, *USUAL_MARKERS}, decimal)
        numbers = np.fromiter(map(number, as_objects(values)), np.float64, len(values))
    if np.count_nonzero(abs(numbers) > _LARGEST):
        numbers = np.where(np.isinf(numbers), np.nan, numbers.clip(-_LARGEST, _LARGEST))
    numbers = numbers.astype(np.float32)
    for marker in numeric_markers(markers):  # in float32, which is all that a graph is given
        numbers[numbers == marker] = np.nan
    return numbers


def _number(words: set[str], decimal: str, value: Any) -> float:
    value = as_plain(value)
    if is_missing(value) or (isinstance(value, str) and value.strip() in words):
        return math.nan
    if isinstance(value, str) and decimal == ",":
        return parse_number(value.strip(), decimal)
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        if isinstance(value, str):
            return parse_number(value.strip(), decimal)
        raise ValueError(f"{value!r} is not a number") from None


class NumberCodec(Codec):
    """Its column's `notation` is the decimal mark."""

    dtype, filler = np.float32, np.nan
    json_schema: ClassVar[dict[str, Any]] = {"type": ["number", "null"]}

    def encode(self, values: Any) -> np.ndarray:
        return encode_numbers(values, self.column.missing, self.column.notation)

    def gaps(self, values: Any, encoded: np.ndarray) -> np.ndarray:
        return np.isnan(encoded)

    def random(self, shape: Shape, rng: np.random.Generator) -> np.ndarray:
        values = rng.normal(self.column.center, self.column.scale, shape).astype(np.float32)
        if self.column.codes:
            values.flat[::2] = rng.choice(self.column.codes, len(values.flat[::2]))
        return with_gaps(values, shape, np.nan, rng)

    def examples(self, count: int, rng: np.random.Generator) -> list[Any]:
        return rng.normal(self.column.center, self.column.scale, count).tolist()

    def in_graph(self, nodes: Nodes, *raw: Any) -> Any:
        missing = nodes("IsInf", raw[0])
        for marker in numeric_markers(self.column.missing):
            missing = nodes("Or", missing, nodes("Equal", raw[0], np.float32(marker)))
        return nodes("Where", missing, np.float32(np.nan), raw[0])

    def to_raw(self, encoded: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        gaps = rng.choice([np.nan, *numeric_markers(self.column.missing)], encoded.shape)
        return [np.where(np.isnan(encoded), gaps, encoded).astype(np.float32)]
