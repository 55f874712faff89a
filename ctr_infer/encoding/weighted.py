"""Lists whose members have weights. Each function raises ValueError on a bad value."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ctr_infer.encoding.values import QUOTED, every_member, is_missing, padded
from ctr_infer.encoding.vocabulary import Vocabulary
from ctr_infer.limits import MAX_MEMBERS

Pair = tuple[Any, float]

_ID = r"""'[^']*'|"[^"]*"|[^\s,:=(){}\[\]'"]+"""
_PRINTED_PAIR = re.compile(rf"({_ID})\s*(?:[:,=]|->)\s*(?:np\.\w+\()?([\w.+-]+)\)?\s*[,)\]}}]")
_PRINTED = re.compile(r"\s*(\{|\[\s*[(\[])")
_NEXT_PAIR = re.compile(r"[^\s,(){}\[\]]")
_HEAVIEST = 1e30  # so that a sum of weights stays within float32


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
    return [(part[0], part[1])]


def _weight(given: Any, member: Any) -> float:
    if is_missing(given) or (isinstance(given, str) and given in ("None", "null", "NULL")):
        return math.nan
    try:
        weight = float(given.replace(",", ".") if isinstance(given, str) else given)
    except (TypeError, ValueError, OverflowError):
        weight = math.inf
    if abs(weight) > _HEAVIEST:
        raise ValueError(f"{member!r:.40} has the weight {given!r:.40}, which is not a number")
    return weight


def encode_weighted(values: Sequence[Any], separator: str, vocabulary: Vocabulary) -> np.ndarray:
    """float32 `[n, L, 2]`: each member's index and weight, padded on the right with zeros."""
    lists = [weighted_members(value, separator) for value in values]
    pairs = [pair for each in lists for pair in each]
    indices = vocabulary.lookup([member for member, _ in pairs])
    flat = np.column_stack([indices, [weight for _, weight in pairs]]).astype(np.float32)
    return padded(flat, [len(each) for each in lists])
