"""Ids to the rows of an embedding table."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import compress, islice
from typing import Any, Self
from unicodedata import normalize

import numpy as np

from ctr_infer import _native
from ctr_infer.columns.containers import as_objects, as_plain, is_arrow, is_null
from ctr_infer.columns.ids import ABSENT, Ids
from ctr_infer.schema import FIRST_ID, UNKNOWN

_WHOLE = re.compile(r"(-?[0-9]+)(\.0+)?")
_FIND_ARROW = {"string": _native.find_arrow, "large_string": _native.find_large_arrow}


def spellings(value: Any, fractions: Sequence[str]) -> tuple[str, ...]:
    """The texts that may stand for an id in a file, the most exact first. A gap has none.

    A whole number may be written with any of the `fractions`, such as "" and ".0".
    """
    if isinstance(value := as_plain(value), str):
        text = normalize("NFC", value.strip())
        if text.lower() in ("true", "false"):  # each program writes these in its own letter case
            return text, text.lower(), text.title(), text.upper()
        whole = _WHOLE.fullmatch(text)
        return (text, *(whole[1] + each for each in fractions)) if whole else (text,)
    if isinstance(value, Decimal):
        exact, shortest = f"{value:f}", f"{value:f}".rstrip("0")
        is_padded = "." in exact and not shortest.endswith(".")
        return (exact, shortest) if is_padded else spellings(exact, fractions)
    if isinstance(value, bool | np.bool_):
        return str(value).lower(), str(value), str(value).upper(), str(int(value))
    if isinstance(value, int | np.integer):
        return tuple(f"{value}{each}" for each in fractions)
    if isinstance(value, float | np.floating) and value == value:
        if math.fabs(value) >= 2 ** (24 if isinstance(value, np.float32) else 53):
            raise ValueError(f"{value} has lost digits as a float; pass large ids as text")
        return spellings(int(value), fractions) if value % 1 == 0 else (str(value),)
    if is_null(value) or isinstance(value, float | np.floating):
        return ()
    raise ValueError(f"{value!r} is not an id; pass text or a whole number")


class Vocabulary:
    """Numbers distinct ids from FIRST_ID. Any other id, or a missing one, is UNKNOWN."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = ids if isinstance(ids, Ids) else Ids.of(ids)

    def __len__(self) -> int:
        """Rows of the table, PADDING and UNKNOWN included."""
        return FIRST_ID + len(self.ids)

    def lookup(self, values: Any) -> np.ndarray:
        """int64 `[n]`, for a list, or an array of numpy's or Arrow's."""
        if is_arrow(values) and (find := _FIND_ARROW.get(str(values.type))):
            positions, undecided = find(self._table, values.buffers(), values.offset, len(values))
            others = values.take(undecided).to_pylist() if undecided else []
        elif isinstance(values, np.ndarray) and values.dtype.char == "U" and values.dtype.isnative:
            characters = np.ascontiguousarray(values)[:, None].view(np.uint32)
            positions, undecided = _native.find_characters(self._table, characters)
            others = values[undecided].tolist() if undecided else []
        else:
            positions, undecided = _native.find_objects(self._table, values := as_objects(values))
            others = [values[place] for place in undecided]
        if undecided:
            positions[undecided] = self._find_any_spelling(others)
        positions += FIRST_ID  # which makes ABSENT into UNKNOWN
        return positions

    @cached_property
    def _table(self) -> tuple[bytes, np.ndarray, np.ndarray, bool]:
        """For compiled code, which settles the ids that have only one spelling."""
        ids = self.ids
        span = int(ids.starts[0]), int(ids.starts[-1])
        has_fractions = any(
            ids.text.find(f'{f}"'.encode(), *span) >= 0 for f in self._fractions[1:]
        )
        return ids.text, ids.starts, ids.keys, has_fractions

    def _find_any_spelling(self, values: Sequence[Any]) -> np.ndarray:
        types, texts = set(map(type, values)), values
        if types == {int}:
            texts = list(map(str, values))
        elif types != {str}:
            texts = [each if isinstance(each, str) else "" for each in values]
        positions = self.ids.find(texts)
        if missed := (positions == ABSENT).nonzero()[0].tolist():
            others = [(i, x) for i in missed for x in spellings(values[i], self._fractions)[::-1]]
            found = self.ids.find([text for _, text in others]).tolist()
            for (i, _), position in zip(others, found, strict=True):
                if position != ABSENT:  # the most exact comes last, and stays
                    positions[i] = position
        return positions

    @cached_property
    def _fractions(self) -> tuple[str, ...]:
        """Besides the usual, those of the commonest ids: a column of decimals has one scale."""
        own = (x[1] for each in self.ids[:100] if (x := re.fullmatch(r"-?[0-9]+([.,]0+)", each)))
        return tuple(dict.fromkeys(["", ".0", *own]))

    def extended(self, ids: Iterable[str], most: int | None = None) -> Self:
        """These ids, then the distinct `ids` that are new, up to `most` in all."""
        room = None if most is None else max(0, most - len(self.ids))
        new = self._unknown(iter(ids)) if self.ids else ids
        return type(self)(self.ids.plus(islice(new, room)))

    def _unknown(self, ids: Iterator[str]) -> Iterator[str]:
        while chunk := list(islice(ids, 1 << 16)):
            yield from compress(chunk, (self.lookup(chunk) == UNKNOWN).tolist())
