"""Lists whose members have weights, such as a user's interests."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ctr_infer.columns.category import CategoryCodec
from ctr_infer.columns.codec import Nodes, Shape, with_gaps
from ctr_infer.columns.containers import as_objects, as_plain, is_missing
from ctr_infer.columns.lists import LIST_WIDTH, QUOTED, every_member, padded
from ctr_infer.columns.number import NumberCodec
from ctr_infer.limits import EXACT_IN_FLOAT32, MAX_MEMBERS
from ctr_infer.schema import FIRST_ID, PADDING, UNKNOWN, Column

Pair = tuple[Any, float]

_ID = r"""'[^']*'|"[^"]*"|[^\s,:=(){}\[\]'"]+"""
_PRINTED_PAIR = re.compile(rf"({_ID})\s*(?:[:,=]|->)\s*(?:np\.\w+\()?([\w.+-]+)\)?\s*[,)\]}}]")
_PRINTED = re.compile(r"\s*(\{|\[\s*[(\[])")
_NEXT_PAIR = re.compile(r"[^\s,(){}\[\]]")
HEAVIEST = 1e30  # so that a sum of weights stays within float32


def written_pairs(text: str, separator: str) -> list[tuple[str, str | None]]:
    """Of `a:0.5|b`, or of a dict or a list of pairs as Python, JSON or a database prints one."""
    if _PRINTED.match(text):
        return _printed_pairs(text)
    parts = (each.rpartition(":") for each in every_member(text, separator))
    return [(head.strip(), tail) if colon else (tail, None) for head, colon, tail in parts]


def _printed_pairs(text: str) -> list[tuple[str, str | None]]:
    pairs: list[tuple[str, str | None]] = []
    place = 0
    while start := _NEXT_PAIR.search(text, place):
        if not (found := _PRINTED_PAIR.match(text, start.start())):
            raise ValueError(f"{text!r:.40} is not a list of ids with weights")
        pairs.append((re.sub(QUOTED, r"\1\2", found[1]), found[2]))
        place = found.end()
    return pairs


def weighted_members(value: Any, separator: str) -> list[Pair]:
    """Of text, a dict, or a list of pairs. Of too many, the heaviest stay.

    A bare id weighs 1. One whose weight is zero or missing is no member.
    """
    given = list(value.items()) if isinstance(value, Mapping) else value
    parts = [given] if isinstance(given, str) else every_member(given, separator)
    pairs = (
        (member, _weight(weight, member))
        for part in parts
        for member, weight in _pairs_in(part, separator)
    )
    kept = [pair for pair in pairs if abs(pair[1]) > 0 and not is_missing(pair[0])]
    if len(kept) > MAX_MEMBERS:
        kept = sorted(kept, key=lambda pair: -abs(pair[1]))[:MAX_MEMBERS]
    return kept


def _pairs_in(part: Any, separator: str) -> Sequence[tuple[Any, Any]]:
    if isinstance(part, str):
        return [(member, 1 if w is None else w) for member, w in written_pairs(part, separator)]
    if isinstance(part, Mapping):  # a struct, as Arrow gives one
        part = tuple(part.values())
    if not isinstance(part, list | tuple | np.ndarray):
        return [(part, 1)]
    if len(part) != 2:
        raise ValueError(f"{part!r:.40} is not a pair of an id and its weight")
    if isinstance(part[0], str) and separator in part[0]:  # as a file's map is read, from its text
        return _pairs_in(f"{part[0]}:{part[1]}", separator)
    return [(part[0], part[1])]


def _weight(given: Any, member: Any) -> float:
    given = as_plain(given)
    if is_missing(given) or (isinstance(given, str) and given in ("None", "null", "NULL")):
        return math.nan
    try:
        weight = float(given.replace(",", ".") if isinstance(given, str) else given)
    except (TypeError, ValueError, OverflowError):
        weight = math.inf
    if abs(weight) > HEAVIEST:
        raise ValueError(f"{member!r:.40} has the weight {given!r:.40}, which is not a number")
    return weight


class WeightedCodec(CategoryCodec):
    dtype, most_ids = np.float32, EXACT_IN_FLOAT32 - FIRST_ID
    raw_prefixes = "", "weights."  # its ids are strings, so their weights are an input apart
    json_schema: ClassVar[dict[str, Any]] = {
        "type": ["object", "array", "string", "null"],
        "additionalProperties": NumberCodec.json_schema,
    }

    def encode(self, values: Any) -> np.ndarray:
        """float32 `[n, L, 2]`: each member's index and weight, padded on the right with zeros."""
        lists = [weighted_members(value, self.column.separator) for value in as_objects(values)]
        pairs = [pair for each in lists for pair in each]
        indices = self.vocabulary.lookup([member for member, _ in pairs])
        flat = np.column_stack([indices, [weight for _, weight in pairs]]).astype(np.float32)
        return padded(flat, [len(each) for each in lists])

    def decode(self, encoded: np.ndarray) -> Any:
        return [(self.id_at(index), weight) for index, weight in encoded.tolist()]

    def shape(self, members: int) -> Shape:
        return members, 2

    def indices(self, encoded: Any) -> Any:
        return encoded[..., 0]

    def ids_in(self, cell: str) -> list[str]:
        return [member for member, _ in weighted_members(cell, self.column.separator)]

    def fitted(self, sample: Callable[[], list[str]]) -> Column:
        lists = (weighted_members(cell, self.column.separator) for cell in sample())
        totals = [sum(abs(weight) for _, weight in each) for each in lists if each]
        return replace(self.column, scale=max(float(np.median(totals or [1])), 1e-30))

    def random(self, shape: Shape, rng: np.random.Generator) -> np.ndarray:
        shape = *shape, LIST_WIDTH
        indices = rng.integers(UNKNOWN, self.column.size, shape)
        weights = rng.normal(1, 1, shape) * self.column.scale / LIST_WIDTH
        return with_gaps(np.stack([indices, weights], -1).astype(np.float32), shape, PADDING, rng)

    def examples(self, count: int, rng: np.random.Generator) -> list[Any]:
        return [[each] for each in super().examples(count, rng)]

    def in_graph(self, nodes: Nodes, *raw: Any) -> Any:
        """`[..., L]` twice gives `[..., K, 2]`: the heaviest members, and at least one place."""
        indices, weights = nodes.lookup(raw[0], self.vocabulary, empty=PADDING), raw[1]
        has_id, has_weight = nodes("Greater", indices, PADDING), nodes("Equal", weights, weights)
        rank, rows = len(weights.shape), nodes("Shape", weights, end=-1)
        one_more = [0] * rank + [1] * rank  # rows too: onnxruntime 1.24 aborts on a TopK of none
        weights = nodes("Where", nodes("And", has_id, has_weight), weights, np.float32(0))
        sides = nodes.cast(indices, np.float32), weights
        indices, weights = (nodes("Pad", each, one_more) for each in sides)
        kept = nodes("Min", nodes("Shape", weights, start=-1), [MAX_MEMBERS])
        _, places = nodes.op_multi_out("TopK", [nodes("Abs", weights), kept], num_outputs=2)
        heaviest = (nodes("GatherElements", each, places, axis=-1) for each in (indices, weights))
        pairs = nodes("Concat", *(nodes("Unsqueeze", each, [-1]) for each in heaviest), axis=-1)
        return nodes("Slice", pairs, [0] * (rank - 1), rows)

    def to_raw(self, encoded: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        return [*super().to_raw(encoded[..., 0].astype(np.int64), rng), encoded[..., 1].copy()]

    def from_raw(self, *raw: np.ndarray) -> np.ndarray:
        return np.stack([raw[0], raw[1].astype(object)], -1)
