"""Lists of ids."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar

import numpy as np

from ctr_infer.columns.category import CategoryCodec
from ctr_infer.columns.codec import Nodes, Shape, with_gaps
from ctr_infer.columns.containers import as_objects, as_plain, is_missing
from ctr_infer.columns.vocabulary import Vocabulary
from ctr_infer.limits import MAX_LIST_LENGTH, MAX_MEMBERS
from ctr_infer.schema import PADDING, UNKNOWN

JOINER = "\x02"
"""Separates the members of any list, whatever the column's own separator is."""

QUOTED = "^'(.*)'$|^\"(.*)\"$"
"""A member of a list that was printed as ['a', 'b']."""

LIST_WIDTH = 3  # of random lists


def every_member(value: Any, separator: str, most: int = MAX_LIST_LENGTH) -> list[Any]:
    """The members of a list, of `a|b`, or of the text `['a', 'b']`. A lone id is a list of one."""
    if isinstance(value, bytes):
        value = as_plain(value)
    if isinstance(value, str):
        text = value.strip()
        if text.startswith("[") and text.endswith("]"):
            text = text[1:-1]
        parts: Any = [x.strip() for x in text.replace(separator, JOINER).split(JOINER, most)]
        if "'" in text or '"' in text:
            parts = [re.sub(QUOTED, r"\1\2", part) for part in parts]
    else:
        parts = value if isinstance(value, list | tuple | np.ndarray) else [value]
    if len(parts) > most:
        start = ", ".join(str(each)[:20] for each in parts[:3])
        raise ValueError(f"the list {start}, ... is over the limit of {most:,} members")
    return [x for x in parts if (x.strip() if type(x) is str else not is_missing(x))]


class ListCodec(CategoryCodec):
    json_schema: ClassVar[dict[str, Any]] = {
        "type": ["array", "string", "null"],
        "items": CategoryCodec.json_schema,
    }
    longest, keeps_last = MAX_LIST_LENGTH, False

    def encode(self, values: Any) -> np.ndarray:
        """int64 `[n, L]`, padded on the right, with `L >= 1`."""
        lists = [self.members(each) for each in as_objects(values)]
        indices = self.vocabulary.lookup([member for each in lists for member in each])
        return padded(indices, [len(each) for each in lists])

    def decode(self, encoded: np.ndarray) -> Any:
        return list(map(self.id_at, encoded))

    def members(self, value: Any) -> list[Any]:
        """Those that a model reads."""
        separator, most = self.column.separator, self.column.length or MAX_MEMBERS
        found = every_member(value, separator, self.longest)
        # A file's typed list is read as text, so there too ["a|b"] has two members.
        if found and isinstance(found[0], str) and separator in (text := _joined(found)):
            found = every_member(text, separator, self.longest)
        if self.column.missing:
            found = list(compress(found, self._padding.lookup(found) == UNKNOWN))
        return found[-most:] if self.keeps_last else found[:most]

    @cached_property
    def _padding(self) -> Vocabulary:
        return Vocabulary(self.column.missing)

    def shape(self, members: int) -> Shape:
        return (members,)

    def ids_in(self, cell: str) -> list[str]:
        return self.members(cell)

    def random(self, shape: Shape, rng: np.random.Generator) -> np.ndarray:
        shape = *shape, LIST_WIDTH
        return with_gaps(rng.integers(UNKNOWN, self.column.size, shape), shape, PADDING, rng)

    def examples(self, count: int, rng: np.random.Generator) -> list[Any]:
        return [[each] for each in super().examples(count, rng)]

    def in_graph(self, nodes: Nodes, *raw: Any) -> Any:
        indices = nodes.lookup(raw[0], self.vocabulary, empty=PADDING)
        if self.column.missing:
            is_member = nodes("Equal", nodes.lookup(raw[0], self._padding), UNKNOWN)
            indices = nodes("Where", is_member, indices, PADDING)
        place = nodes("CumSum", nodes("Sign", indices), -1, reverse=int(self.keeps_last))
        is_dropped = nodes("Greater", place, self.column.length or MAX_MEMBERS)
        return nodes("Where", is_dropped, PADDING, indices)


def _joined(members: Sequence[Any]) -> str:
    """Empty unless they are all text."""
    try:
        return JOINER.join(members)
    except TypeError:
        return ""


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
