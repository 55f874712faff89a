"""Counts over the distinct values of columns. One query takes many, so wide tables are quick."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ctr_infer.columns.lists import JOINER
from ctr_infer.columns.number import USUAL_MARKERS, numeric_markers
from ctr_infer.data.read.numbers import looks_numeric
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.source_types import SourceType
from ctr_infer.data.read.sql import literal, matches, stacked
from ctr_infer.data.read.times import looks_like_date

COLUMNS_AT_ONCE = 64
EXAMPLES, EXAMPLE_LENGTH = 500, 1000

_PLAIN = r"-?[0-9]+(\.[0-9]+(e-[0-9]+)?)?"


@dataclass(frozen=True)
class Profile:
    """What a column holds. From `numbers` on, a value counts once however many rows have it."""

    name: str
    source: SourceType
    total: int  # rows of the table
    rows: int = 0  # that have a value
    distinct: int = 0
    examples: Sequence[str] = ()  # distinct values at random, cut to EXAMPLE_LENGTH characters
    dates: float = 0.0  # the share of the examples
    markers: Sequence[str] = ()  # words for "missing" that occur
    numbers: int = 0  # however they are written
    plain: int = 0  # numbers written as -12, 1.5 or 1.5e-07
    fractions: int = 0  # plain numbers that are not whole
    integers: int = 0
    least: float = 0.0  # of the integers
    most: float = 0.0
    codes: int = 0  # integers with a leading zero, or too long to be quantities
    peaks: int = 0  # integers that are far commoner than the next ones below and above
    joined: int = 0  # lists with JOINER
    bracketed: int = 0

    @property
    def is_constant(self) -> bool:
        return self.distinct == 1 and self.rows == self.total


@dataclass(frozen=True)
class Profiles:
    """Profiles the columns of a table when they are first asked for."""

    table: Relation
    missing: Sequence[str] = ()
    _known: dict[str, Profile] = field(default_factory=dict)

    def of(self, names: Iterable[str]) -> list[Profile]:
        names = list(names)
        for batch in in_batches([name for name in names if name not in self._known]):
            (total,), counts = self.table.one("count(*)"), self._counts(batch)
            for k, name in enumerate(batch):
                source = self.table.source_type(name)
                self._known[name] = Profile(name, source, total, **counts.get(k, {}))
        return [self._known[name] for name in names]

    def _counts(self, names: Sequence[str]) -> dict[int, dict[str, Any]]:
        words = [*USUAL_MARKERS, *(each for each in self.missing if not numeric_markers([each]))]
        cells = stacked(self.table.name, [self.table[name] for name in names])
        # The costly tests see only the values that cheap ones have left.
        could_be_number = "NOT regexp_matches(v, '[b-dghj-mo-su-xzB-DGHJ-MO-SU-XZ_]')"
        result = self.table.db.execute(f"""
            WITH counts AS MATERIALIZED (
                SELECT k, v, count(*) AS n, {matches("v", _PLAIN)} AS is_plain,
                    is_plain AND NOT contains(v, '.') AS is_integer
                FROM {cells} GROUP BY k, v),
            every AS (
                SELECT k, sum(n) AS "rows", count(*) AS "distinct", count_if(is_plain) AS plain,
                    count_if(is_plain AND NOT is_integer AND NOT suffix(v, '.0')) AS fractions,
                    min_by(left(v, {EXAMPLE_LENGTH}), hash(v), {EXAMPLES}) AS examples
                FROM counts GROUP BY k),
            integers AS (
                SELECT k, count(*) AS integers, min(x) AS least, max(x) AS most,
                    count_if(prefix(v, '0') AND v != '0' OR x >= 1e15) AS codes,
                    count_if(n - 3 * sqrt(n) > 2 * beside) AS peaks
                FROM (
                    SELECT k, v, n, v::DOUBLE AS x,
                        greatest(lag(n) OVER rising, lead(n) OVER rising) AS beside
                    FROM counts WHERE is_integer WINDOW rising AS (PARTITION BY k ORDER BY x, n))
                GROUP BY k),
            texts AS (
                SELECT k, count_if(if({could_be_number}, {looks_numeric("v")}, false)) AS others,
                    list(v ORDER BY v) FILTER (v IN ({", ".join(map(literal, words))})) AS markers,
                    count_if(contains(v, {literal(JOINER)})) AS joined,
                    count_if(prefix(v, '[') AND suffix(v, ']')) AS bracketed
                FROM counts WHERE NOT is_plain GROUP BY k)
            SELECT * EXCLUDE (others), plain + coalesce(others, 0) AS numbers,
                len(list_filter(examples, lambda v: {looks_like_date("v")})) / len(examples)
                    AS dates
            FROM every LEFT JOIN integers USING (k) LEFT JOIN texts USING (k)""")
        keys = [key for key, *_ in result.description][1:]
        return {
            k: {key: value for key, value in zip(keys, row, strict=True) if value is not None}
            for k, *row in result.fetchall()
        }


def could_be_times(profile: Profile) -> bool:
    long = sum(bool(re.fullmatch(r"[129]\d{7,}([.,]\d+)?", each)) for each in profile.examples)
    return profile.dates > 0 or 2 * long >= len(profile.examples) > 0


def sampled(table: Relation, rows: int) -> Relation:
    """About so many rows from all over the table, or all that it has."""
    stride = 1 + table.one("count(*)")[0] // rows
    return replace(table, name=f"(FROM {table.name} WHERE hash(row) % {stride} = 0)")


def in_batches[T](columns: Sequence[T]) -> Iterator[Sequence[T]]:
    for start in range(0, len(columns), COLUMNS_AT_ONCE):
        yield columns[start : start + COLUMNS_AT_ONCE]
