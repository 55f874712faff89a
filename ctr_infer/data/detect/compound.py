"""Tells vectors and weighted lists from lists of ids, by a sample of their cells."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from ctr_infer.columns.lists import JOINER
from ctr_infer.columns.number import USUAL_MARKERS
from ctr_infer.columns.vector import components
from ctr_infer.columns.weighted import written_pairs
from ctr_infer.data.detect.profiles import EXAMPLE_LENGTH, Profile
from ctr_infer.data.read.source_types import SourceType

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_GAPS = {"", "nan", "NaN", "inf", "-inf", "...", *USUAL_MARKERS}
_WEIGHT_SEPARATORS = (JOINER, "|", ";", "^", "\t", ",", "&", "#", " ")
_MOST_COUNTED = 1e6  # a larger integer after a colon is an id or a time


def holds_vectors(profile: Profile) -> bool:
    """Whether cells are lists of numbers that could not be ids, mostly of one length."""
    cells = [(len(each) >= EXAMPLE_LENGTH, components(each)) for each in _cells(profile)]
    # The last number of a cell that was cut may be part of one.
    lists = [[each.strip() for each in parts[: -1 if is_cut else None]] for is_cut, parts in cells]
    is_numeric = 2 * profile.numbers > profile.distinct  # as 1,234.5 is, but 48.8,2.3 only seems
    if is_numeric and not all("." in each for each in chain(*lists)):
        return False
    distinct = set(chain(*(each[:64] for each in lists))) - _GAPS
    numbers = {float(each) for each in distinct if _NUMBER.fullmatch(each)}
    if not numbers or sum(not _NUMBER.fullmatch(each) for each in distinct) > len(distinct) / 100:
        return False
    lengths = Counter(EXAMPLE_LENGTH if is_cut else len(parts) for is_cut, parts in cells)
    length, count = lengths.most_common(1)[0]
    if length < 2 or 2 * count < len(cells):
        return False
    has_fractions = not all(each.is_integer() for each in numbers)
    if has_fractions and len(numbers) > len(cells):  # so a stray length is a fault, to be reported
        return True
    is_signed = sum(each < 0 for each in numbers) > 1  # -1 may pad a list of ids
    is_multi_hot = numbers <= {0, 1} and length > 2
    return count > 0.95 * len(cells) and (has_fractions or is_signed or is_multi_hot)


def weights_separator(profile: Profile) -> str | None:
    """What joins the members, if cells are lists like `sport:0.8|news:0.2`."""
    if profile.source == SourceType.WEIGHTS:
        return "|"
    cells = _cells(profile)
    if not any(":" in each or each[0] in "{[" for each in cells):
        return None
    after_digits = set(re.findall(r"""\d['"]?([^\d'"])""", "\n".join(cells)))
    separator = next((each for each in _WEIGHT_SEPARATORS if each in after_digits), JOINER)
    lists = [pairs for cell in cells if (pairs := _pairs(cell, separator))]
    is_whole = sum(len(each) < EXAMPLE_LENGTH for each in cells)
    if not lists or len(lists) < 0.9 * is_whole or not _are_weights(lists, cells[0][0] == "{"):
        return None
    return "|" if separator == JOINER else separator


def _cells(profile: Profile) -> list[str]:
    return [each for each in profile.examples if each.strip("[]{} ") not in _GAPS]


def _pairs(cell: str, separator: str) -> list[tuple[str, str]]:
    """Empty unless the members have numbers after them."""
    try:
        pairs = written_pairs(cell, separator)
    except ValueError:
        return []
    found = [(key, (weight or "").strip().replace(",", ".")) for key, weight in pairs]
    found = [pair for pair in found if _NUMBER.fullmatch(pair[1])]
    return found if 2 * len(found) > len(pairs) else []


def _are_weights(lists: Sequence[Sequence[tuple[str, str]]], is_dict: bool) -> bool:
    """They are not in `09:30`, `16:9`, `age:3|city:12` or `tag:7|tag:12`, which are ids."""
    keys = Counter(key for pairs in lists for key, _ in pairs)
    weights = {weight for pairs in lists for _, weight in pairs}
    is_list = any(len(pairs) > 1 for pairs in lists)
    if any(re.match(r"0\d", each) for each in weights):
        return False
    if not all(float(each).is_integer() for each in weights):
        return is_list or not all(re.fullmatch(r"[\d:]+", key) for key in keys)
    if max(map(float, weights)) >= _MOST_COUNTED:
        return False
    repeating = sum(len(dict(pairs)) < len(pairs) for pairs in lists)
    keys_vary = 2 * keys.total() < len(keys) * len(lists)
    return is_dict or (is_list and keys_vary and 10 * repeating < len(lists))
