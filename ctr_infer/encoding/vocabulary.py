"""Ids to the rows of an embedding table."""

import math
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any
from unicodedata import normalize

import numpy as np

from ctr_infer.schema import FIRST_ID, UNKNOWN

_NOT_FOUND = -1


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
        self.ids = list(ids)
        self._indices = {text: index for index, text in enumerate(self.ids, FIRST_ID)}

    def __len__(self) -> int:
        """Rows of the table, PADDING and UNKNOWN included."""
        return FIRST_ID + len(self.ids)

    def lookup(self, values: Sequence[Any]) -> np.ndarray:
        """int64 `[n]`. Known ids given as text or as integers cost no Python bytecode."""
        texts = map(str, values) if set(map(type, values)) == {int} else values
        try:
            found = map(self._indices.get, texts, repeat(_NOT_FOUND))
            indices = np.fromiter(found, np.int64, len(values))
        except TypeError:  # unhashable: let `spellings` name the value
            indices = np.full(len(values), _NOT_FOUND)
        for position in (indices == _NOT_FOUND).nonzero()[0].tolist():
            indices[position] = self._search(values[position])
        return indices

    def _search(self, value: Any) -> int:
        for text in spellings(value):
            if text in self._indices:
                return self._indices[text]
        return UNKNOWN
