"""Infers the kind of values that a column holds, where its source does not say."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

from ctr_infer.columns.number import only_look_like_numbers
from ctr_infer.data.detect.compound import holds_vectors, weights_separator
from ctr_infer.data.detect.hints import names_a_code
from ctr_infer.data.detect.profiles import Profile
from ctr_infer.data.read.source_types import SourceType
from ctr_infer.schema import Column, Kind, Role

MOST_PEAKS = 2
"""A quantity's histogram may peak at a usual value and at a default. A code's peaks anywhere."""

SEPARATORS = (",", ";", "^", "\t", "/", "#", "&", "+", " ")
"""These may join the members of a list, but are found in names too. A bar always joins."""

_TEXTS = (SourceType.TEXT, SourceType.STRING)
_FEWEST_LISTS = 5


def column_of(profile: Profile, role: Role) -> Column:
    if profile.source.is_list or (profile.source in _TEXTS and profile.plain < profile.distinct):
        if profile.source != SourceType.WEIGHTS and holds_vectors(profile):
            return Column(profile.name, role, Kind.VECTOR, missing=tuple(profile.markers))
        if not holds_dates(profile) and (separator := weights_separator(profile)):
            return Column(profile.name, role, Kind.WEIGHTED, separator=separator)
    if profile.source.is_list or profile.joined:
        return Column(profile.name, role, Kind.LIST)
    if profile.source in _TEXTS and (separator := find_separator(profile)):
        return Column(profile.name, role, Kind.LIST, separator=separator)
    if (profile.source.is_number or profile.source == SourceType.TEXT) and _is_quantity(profile):
        return Column(profile.name, role, Kind.NUMBER, missing=tuple(profile.markers))
    return Column(profile.name, role, Kind.CATEGORY)


def holds_dates(profile: Profile) -> bool:
    return profile.source == SourceType.TIME or (profile.source in _TEXTS and profile.dates > 0.5)


def _is_quantity(profile: Profile) -> bool:
    if profile.codes or not profile.numbers or _holds_anonymous_codes(profile):
        return False
    if profile.source == SourceType.TEXT and only_look_like_numbers(profile.examples):
        return False
    if names_a_code(profile.name) and 2 * profile.fractions <= profile.numbers:
        return False
    others = profile.distinct - profile.numbers - len(profile.markers)
    # A few words among fractions are mistakes, to be reported; among integers they are ids.
    return not others or (profile.numbers > profile.integers and 10 * others < profile.numbers)


def _holds_anonymous_codes(profile: Profile) -> bool:
    """Integers under a name like `f7` that says nothing. `C7` is a category by custom."""
    if profile.integers < profile.numbers or not profile.name[-1].isdigit():
        return False
    return profile.peaks > MOST_PEAKS or bool(re.fullmatch(r"(?i)(c|cat)[ _]?\d+", profile.name))


def find_separator(profile: Profile) -> str | None:
    """What joins the members, if the column's text is lists."""
    if profile.plain == profile.distinct or holds_dates(profile):
        return None
    is_bracketed = profile.bracketed == profile.distinct
    cells = [each.strip("[] ") for each in profile.examples] if is_bracketed else profile.examples
    used = (s for s in ("|", *SEPARATORS) if 20 * sum(s in cell for cell in cells) > len(cells))
    if is_bracketed:  # as Python or numpy prints a list
        return next((each for each in used if each in "|,; "), ",")
    is_numeric = 10 * profile.numbers > 9 * (profile.distinct - len(profile.markers))
    for separator in used:
        if separator == "|":
            return separator
        lists = [list(filter(None, map(str.strip, cell.split(separator)))) for cell in cells]
        if sum(len(each) > 1 for each in lists) < _FEWEST_LISTS:
            continue
        if _are_ids(lists, separator) if is_numeric else _are_members(lists, separator):
            return separator
    return None


def separator_of_ids(cells: Sequence[str]) -> str:
    """What joins the ids in these cells, or "". One id may have parts too: `shop|7`, `Up, The`."""
    if cells and all(re.fullmatch(r"(?s)\[.*\]", cell) for cell in cells):
        return next((s for s in ",|; " if any(s in cell for cell in cells)), ",")
    for separator in "|,;^ ":
        lists = [list(filter(None, map(str.strip, cell.split(separator)))) for cell in cells]
        several = [each for each in lists if len(each) > 1]
        if len(several) < _FEWEST_LISTS or len(set(map(len, lists))) == 1:
            continue
        # The words of names turn up in any place too.
        are_words = separator == " " and not all(re.search(r"\d", x) for x in chain(*several))
        if not are_words and _are_members(lists, separator):
            return separator
    return ""


def _are_members(lists: Sequence[Sequence[str]], separator: str) -> bool:
    """A list's members turn up in any place. The parts of "Paris, France" keep to their own."""
    counts, places = Counter(chain(*lists)), defaultdict(set)
    for members in lists:
        for place, member in enumerate(members):
            places[member].add(place)
    # Ids from a large set seldom recur, but they look alike, and come in any number.
    prefixes = {m[1] if (m := re.fullmatch(r"([^\W\d]*-?)\d+", each)) else None for each in counts}
    if len(prefixes) == 1 and None not in prefixes and len(set(map(len, lists))) > 2:
        return True
    moving = sum(count for member, count in counts.items() if len(places[member]) > 1)
    # The words of titles move too, but there is always another that has not been seen.
    return moving > (0.9 if separator == " " else 0.4) * counts.total()


def _are_ids(lists: Sequence[Sequence[str]], separator: str) -> bool:
    """Whether cells that look like numbers, as `112,245` and `7,31` do, are lists."""
    lists = [each for each in lists if len(each) > 1]
    if not all(member.isdigit() for member in chain(*lists)):
        return False
    firsts, others = {each[0] for each in lists}, [x for each in lists for x in each[1:]]
    could_be_fraction = separator == "," and all(len(each) == 2 for each in lists)
    could_be_thousands = all(len(x) <= 3 for x in firsts) and all(len(x) == 3 for x in others)
    misfits = [x for x in lists if len(x) > 1 + (separator == ",") and {*map(len, x[1:])} != {3}]
    if 10 * len(misfits) > len(lists):
        return _are_members(lists, separator)
    if not (could_be_fraction or could_be_thousands):
        return False
    if any(len(each) > 1 and each.startswith("0") for each in others):  # as in 3,05 and 12,045
        return False
    if all(len(each) == 1 for each in others):  # 3,3 is a number, but hardly a list
        is_repeated = any(first == last for first, *_, last in lists)
        if is_repeated or len(lists) < 3 * _FEWEST_LISTS:
            return False
    # A tenth of the fractions would have begun with 0, or else both places hold the same ids.
    shared = len(firsts.intersection(others))
    return len(set(others)) >= 150 or shared > 0.7 * max(len(firsts), len(set(others)), 5)
