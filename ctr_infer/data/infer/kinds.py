"""Infers whether a column holds categories, numbers or lists, from its name and its values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ctr_infer.data.read.numbers import looks_numeric
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import literal, matches
from ctr_infer.data.read.times import looks_like_date
from ctr_infer.encoding.values import JOINER, USUAL_MARKERS, numeric_markers
from ctr_infer.schema import Column, Kind, Role

_CATEGORY_WORDS = {
    "id", "ids", "uid", "cid", "no", "code", "key", "zip", "cat", "cate", "category", "type",
    "class", "group", "genre", "genres", "tag", "tags", "brand", "shop", "store", "device", "page",
    "gender", "occupation", "country", "region", "city", "bin",
}  # fmt: skip

MOST_PEAKS = 2
"""A quantity's histogram may peak at a usual value and at a default. A code's peaks anywhere."""


@dataclass(frozen=True)
class Profile:
    """Counts over the distinct values of a column."""

    name: str
    rows: int  # that have a value
    distinct: int
    markers: tuple[str, ...]  # words for "missing" that occur
    numbers: int
    integers: int
    codes: int  # integers with a leading zero, or too long to be quantities
    peaks: int  # integers that are far commoner than the next ones below and above
    dates: int
    joined: int
    piped: int
    bracketed: int
    words: float  # on average

    @classmethod
    def of(cls, table: Relation, name: str, missing: Sequence[str] = ()) -> Self:
        words = [*USUAL_MARKERS, *(each for each in missing if not numeric_markers([each]))]
        query = f"""
            SELECT coalesce(sum(n), 0), count(*),
                list(v ORDER BY v) FILTER (v IN ({", ".join(map(literal, words))})),
                count(*) FILTER ({looks_numeric("v")}),
                count(*) FILTER ({matches("v", "-?[0-9]+")}),
                count(*) FILTER ({matches("v", "0[0-9]+|[0-9]{16,}")}),
                count(*) FILTER (n - 3 * sqrt(n) > 2 * beside),
                count(*) FILTER ({looks_like_date("v")}),
                count(*) FILTER (contains(v, {literal(JOINER)})),
                count(*) FILTER (contains(v, '|')),
                count(*) FILTER (prefix(v, '[') AND suffix(v, ']')),
                coalesce(avg(len(string_split(v, ' '))), 0)
            FROM (
                SELECT v, n, greatest(lag(n) OVER rising, lead(n) OVER rising) AS beside
                FROM (SELECT {table[name]} AS v, count(*) AS n FROM {table.name} GROUP BY v)
                WHERE v IS NOT NULL WINDOW rising AS (ORDER BY try_cast(v AS BIGINT), v))"""
        rows, distinct, markers, *counts = table.db.execute(query).fetchall()[0]
        return cls(name, rows, distinct, tuple(markers or ()), *counts)

    @property
    def holds_dates(self) -> bool:
        return 2 * self.dates > self.distinct

    def column(self, role: Role) -> Column:
        if self.joined or 20 * self.piped > self.distinct:
            return Column(self.name, role, Kind.LIST)
        if self.bracketed == self.distinct > 0:
            return Column(self.name, role, Kind.LIST, separator=",")
        if self._holds_quantities():
            return Column(self.name, role, Kind.NUMBER, missing=self.markers)
        return Column(self.name, role, Kind.CATEGORY)

    def _holds_quantities(self) -> bool:
        word = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|^", self.name)[-1].lower()
        is_named_id = word in _CATEGORY_WORDS or (word.endswith("id") and len(word) > len("paid"))
        if is_named_id or self.codes or not self.numbers or self._holds_anonymous_codes():
            return False
        others = self.distinct - self.numbers - len(self.markers)
        # A few words among fractions are mistakes, to be reported; among integers they are ids.
        return not others or (self.numbers > self.integers and 10 * others < self.numbers)

    def _holds_anonymous_codes(self) -> bool:
        """Integers under a name like `f7` that says nothing. `C7` is a category by custom."""
        if self.integers < self.numbers or not self.name[-1].isdigit():
            return False
        return self.peaks > MOST_PEAKS or bool(re.fullmatch(r"(?i)(c|cat)[ _]?\d+", self.name))
