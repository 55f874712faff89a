"""Ids to the rows of an embedding table."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice
from typing import Any, Self
from unicodedata import normalize

import numpy as np

from ctr_infer.encoding.ids import ABSENT, Ids
from ctr_infer.schema import FIRST_ID, UNKNOWN


def is_null(value: Any) -> bool:
    """None, or pandas' NA or NaT. They are known by name, as serving does not import pandas."""
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def spellings(value: Any) -> tuple[str, ...]:
    """The texts that may stand for an id in a file, the most exact first. A gap has none."""
    if isinstance(value, str):
        text = normalize("NFC", value.strip())
        if text.lower() in ("true", "false"):  # each program writes these in its own letter case
            return text, text.lower(), text.title(), text.upper()
        if not text[-1:].isdigit():
            return (text,)
        return text, text[:-2] if text.endswith(".0") else f"{text}.0"
    if isinstance(value, bool | np.bool_):
        return str(value).lower(), str(value), str(value).upper(), str(int(value))
    if isinstance(value, int | np.integer):
        return str(value), f"{value}.0"
    if isinstance(value, float | np.floating) and value == value:
        if math.fabs(value) >= 2 ** (24 if isinstance(value, np.float32) else 53):
            raise ValueError(f"{value} has lost digits as a float; pass large ids as text")
        return spellings(int(value)) if value.is_integer() else (str(value),)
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

    def lookup(self, values: Sequence[Any]) -> np.ndarray:
        """int64 `[n]`. Known ids given as text or as integers cost no Python bytecode."""
        types, texts = set(map(type, values)), values
        if types == {int}:
            texts = list(map(str, values))
        elif types != {str}:
            texts = [each if isinstance(each, str) else "" for each in values]
        positions = self.ids.find(texts)
        if missed := (positions == ABSENT).nonzero()[0].tolist():
            others = [(i, text) for i in missed for text in reversed(spellings(values[i]))]
            found = self.ids.find([text for _, text in others]).tolist()
            for (i, _), position in zip(others, found, strict=True):
                if position != ABSENT:  # the most exact comes last, and stays
                    positions[i] = position
        return positions + FIRST_ID  # which makes ABSENT into UNKNOWN

    def extended(self, ids: Iterable[str], most: int | None = None) -> Self:
        """These ids, then the distinct `ids` that are new, up to `most` in all."""
        room = None if most is None else max(0, most - len(self.ids))
        new = self._unknown(iter(ids)) if self.ids else ids
        return type(self)(self.ids.plus(islice(new, room)))

    def _unknown(self, ids: Iterator[str]) -> Iterator[str]:
        while chunk := list(islice(ids, 1 << 16)):
            yield from compress(chunk, (self.lookup(chunk) == UNKNOWN).tolist())
