"""Questions about how the values of a log's columns go together."""

from dataclasses import replace
from math import lgamma, log

from ctr_infer.data.infer.kinds import Profile
from ctr_infer.data.read.relation import Relation

MANY = 20
"""With fewer rows or values than this, a pattern may be chance."""

EXCEPTIONS = 0.02
"""A customer who moves abroad does not stop the country from being the customer's."""


def determines(table: Relation, key: str, value: str) -> bool | None:
    """Whether rows with one key have one value, or None if the rows cannot tell.

    Exceptions count against the rows without the commonest value, so that a flag which is nearly
    always 0 does not seem to be determined by everything.
    """
    pairs = f"""
        SELECT {key} AS k, {value} AS v, count(*) AS n FROM {table.name}
        WHERE k IS NOT NULL AND v IS NOT NULL"""
    keys = "SELECT k, sum(n) - max(n) AS n FROM pairs GROUP BY k HAVING sum(n) > 1"
    # Where the answer is no, pairs are nearly as many as rows, and a few keys are proof enough.
    query = f"""
        WITH pairs AS ({pairs} AND hash(k) % 8 = 0 GROUP BY k, v)
        SELECT sum(n) > {EXCEPTIONS} * (SELECT count(*) FROM {table.name}) FROM ({keys})"""
    if table.db.execute(query).fetchall()[0][0]:
        return False
    query = f"""
        WITH pairs AS ({pairs} GROUP BY k, v), keys AS ({keys})
        SELECT (SELECT sum(n) FROM keys), (
            SELECT sum(n) - max(n)
            FROM (SELECT sum(n) AS n FROM pairs SEMI JOIN keys USING (k) GROUP BY v))"""
    exceptions, uncommon = table.db.execute(query).fetchall()[0]
    return bool(exceptions <= EXCEPTIONS * uncommon) if uncommon else None


def is_row_number(table: Relation, profile: Profile) -> bool:
    """Distinct integers that fill a range or rise through the file. A quantity does neither."""
    if not profile.rows == profile.distinct == profile.integers >= MANY:
        return False
    value = f"{table[profile.name]}::DOUBLE"
    steps = f"(SELECT {value} AS v, v - lag(v) OVER (ORDER BY row) AS step FROM {table.name})"
    span, rising = replace(table, name=steps).one("max(v) - min(v), bool_and(step > 0)")
    return bool(rising or span < 2 * profile.rows)


def varies_only_with(table: Relation, cell: str, label: str) -> bool:
    """Whether only positives depart from the usual value, as with a purchase, and not by chance.

    A stray negative is a fault in the logging. A sparse feature has many among its rows.
    """
    counts = f"""(
        SELECT count(*) FILTER ({label}) AS p, count(*) FILTER (NOT {label}) AS n
        FROM {table.name} GROUP BY {cell})"""
    positives, negatives, hits, strays = replace(table, name=counts).one(
        "sum(p), sum(n), sum(p) - max((n, p))[2], sum(n) - max(n)"
    )
    if not negatives or not hits or strays > max(1, EXCEPTIONS * hits):
        return False
    if strays / negatives > 2 * EXCEPTIONS * hits / positives:  # negatives are rare everywhere
        return False
    ways = lgamma(hits + strays + 1) - lgamma(hits + 1) - lgamma(strays + 1)
    return bool(ways + hits * log(positives / (positives + negatives)) < log(1e-3))


def separates(table: Relation, number: str, label: str) -> bool:
    """Whether a threshold on a number all but gives the label: its AUC is near 0 or 1."""
    counts = f"""(
        SELECT count(*) FILTER ({label}) AS p, count(*) FILTER (NOT {label}) AS n,
               sum(n) OVER (ORDER BY {number}) - n / 2 AS below
        FROM {table.name} GROUP BY {number})"""
    positives, negatives, wins = replace(table, name=counts).one("sum(p), sum(n), sum(p * below)")
    if 2 * min(positives, negatives) < MANY:
        return False
    return bool(abs(wins / (positives * negatives) - 0.5) > 0.5 - EXCEPTIONS / 2)
