"""Questions about how the values of a log's columns go together, asked of many at once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from ctr_infer.data.detect.profiles import Profile, in_batches, sampled
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import stacked
from ctr_infer.schema import Schema

MANY = 20
"""With fewer rows or values than this, a pattern may be chance."""

EXCEPTIONS = 0.02
"""A customer who moves abroad does not stop the country from being the customer's."""

_SAMPLE_ROWS, _GROUPED_ROWS = 30_000, 60_000


def some_by(table: Relation, key: str) -> Relation:
    """A sample that has all the rows of a `key`, given as SQL, or none of them.

    It has the first row's, so that it is not empty where there are only a few.
    """
    stride = 1 + table.one("count(*)")[0] // _GROUPED_ROWS
    share = f"hash({key}) % {stride}"
    first = table.db.execute(f"SELECT {share} FROM {table.name} LIMIT 1").fetchone() or (0,)
    return replace(table, name=f"(FROM {table.name} WHERE {share} = {first[0]})")


def some_users(log: Relation, schema: Schema) -> Relation:
    return some_by(log, log.get(schema.user))


def determines(table: Relation, pairs: Sequence[tuple[str, str]]) -> list[bool | None]:
    """For each key and value, whether rows with one key have one value; None if they cannot tell.

    Exceptions count against the rows without the commonest value, so that a flag which is nearly
    always 0 does not seem to be determined by everything.
    """
    answers: dict[tuple[str, str], bool | None] = {}
    sample = sampled(table, _SAMPLE_ROWS) if pairs else table
    for batch in in_batches(pairs):
        answers |= dict.fromkeys(_plainly_undetermined(sample, batch), False)
    for batch in in_batches([pair for pair in pairs if pair not in answers]):
        keys, values = ([_digest(cell) for cell in side] for side in zip(*batch, strict=True))
        cells = stacked(table.name, values, f"unnest([{', '.join(keys)}]) AS key")
        query = f"""
            WITH pairs AS MATERIALIZED (
                SELECT k, key, v, count(*) AS n FROM {cells}
                WHERE key != 0 AND v != 0 GROUP BY ALL),
            keys AS MATERIALIZED (
                SELECT k, key, sum(n) - max(n) AS n FROM pairs GROUP BY k, key HAVING sum(n) > 1),
            counts AS (
                SELECT k, sum(n) AS n FROM pairs SEMI JOIN keys USING (k, key) GROUP BY k, v)
            SELECT k, exceptions <= {EXCEPTIONS} * uncommon
            FROM (SELECT k, sum(n) AS exceptions FROM keys GROUP BY k)
            JOIN (SELECT k, sum(n) - max(n) AS uncommon FROM counts GROUP BY k) USING (k)
            WHERE uncommon > 0"""
        answers |= {batch[k]: answer for k, answer in table.db.execute(query).fetchall()}
    return [answers.get(pair) for pair in pairs]


def determined_by(table: Relation, key: str, names: Sequence[str]) -> dict[str, bool | None]:
    """`determines` for one key, given as SQL, and many columns."""
    if not names:
        return {}
    rows, keys = table.one(f"count({key}), approx_count_distinct({key})")
    if 2 * keys > rows:  # a key that one row has tells nothing
        repeated = f"SELECT {key} FROM {table.name} GROUP BY ALL HAVING count(*) > 1"
        table = replace(table, name=f"(FROM {table.name} WHERE {key} IN ({repeated}))")
    if not table.any(f"{key} IS NOT NULL"):
        return dict.fromkeys(names)
    return dict(zip(names, determines(table, [(key, table[name]) for name in names]), strict=True))


def _digest(cell: str) -> str:
    """An integer that is quicker to compare than the text, and 0 for an empty cell."""
    return f"if({cell} IS NULL, 0::UBIGINT, hash({cell}))"


def _plainly_undetermined(
    sample: Relation, pairs: Sequence[tuple[str, str]]
) -> list[tuple[str, str]]:
    """Where the answer is no, exact counts are dear and a sample is proof enough.

    Rows with one key then differ in value nearly as often as any two rows do.
    """
    cells = list(dict.fromkeys(cell for pair in pairs for cell in pair))
    selected = ", ".join(f"{_digest(cell)} AS d{i}" for i, cell in enumerate(cells))
    query = f"SELECT {selected} FROM {sample.name} ORDER BY hash(row)"
    arrays = sample.db.execute(query).fetchnumpy()
    digests = dict(zip(cells, arrays.values(), strict=True))

    @cache
    def neighbours(key: str) -> tuple[np.ndarray, np.ndarray]:
        order = digests[key].argsort(kind="stable")
        keys = digests[key][order]
        is_same = (keys[1:] == keys[:-1]) & (keys[1:] != 0)
        return order[1:][is_same], order[:-1][is_same]

    def differs(key: str, value: str) -> bool:
        values = digests[value]
        a, b = (values[rows] for rows in neighbours(key))
        is_known, known = (a != 0) & (b != 0), values[values != 0]
        unlike = (a != b)[is_known]
        return bool(unlike.sum() >= MANY and 2 * unlike.mean() > (known[1:] != known[:-1]).mean())

    return [pair for pair in pairs if differs(*pair)]


def row_numbers(table: Relation, profiles: Sequence[Profile]) -> set[str]:
    """Distinct integers that fill a range or rise through the file. A quantity does neither."""
    unique = [each for each in profiles if each.rows == each.distinct == each.integers >= MANY]
    found = {each.name for each in unique if each.most - each.least < 2 * each.rows}
    for batch in in_batches([each.name for each in unique if each.name not in found]):
        cells = [f"{table[name]}::DOUBLE" for name in batch]
        steps = (
            f"{cell} > lag({cell}) OVER (ORDER BY row) AS s{k}" for k, cell in enumerate(cells)
        )
        rising = replace(table, name=f"(SELECT {', '.join(steps)} FROM {table.name})")
        answers = rising.one("bool_and(COLUMNS(*))")
        found |= {name for name, rises in zip(batch, answers, strict=True) if rises}
    return found
