"""What a model needs to know of a column's usual values, from the training rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from ctr_infer.columns import codec_of
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import stream_values
from ctr_infer.errors import InputError
from ctr_infer.limits import EXACT_IN_FLOAT32
from ctr_infer.schema import QUANTILE_STEPS, Column, Kind

FEW_CODES, MOST_CODES, ROWS_TO_A_CODE = 64, 1000, 20
"""Integers are codes too if there are few, or if there are rows enough to learn each by."""

_SAMPLE = 2000  # distinct cells


def with_statistics(column: Column, values: Relation) -> Column:
    """`values` has the column's typed cells as `v`."""
    if column.kind == Kind.NUMBER:
        return _of_numbers(column, values)
    try:
        return codec_of(column).fitted(partial(_sample, values))
    except ValueError as error:
        raise InputError(f"Column {column.name!r}: {error}. Mend it, or use --ignore.") from None


def _sample(values: Relation) -> list[str]:
    query = f"SELECT v FROM {values.name} GROUP BY v ORDER BY md5_number_lower(v) LIMIT {_SAMPLE}"
    return list(stream_values(values.db, query))


def _of_numbers(column: Column, values: Relation) -> Column:
    """Quantiles, the median and the spread of the middle half, which outliers do not move."""
    is_whole = f"bool_and(v = round(v) AND abs(v) < {EXACT_IN_FLOAT32})"
    may_be_codes = f"{is_whole} AND approx_count_distinct(v) < {2 * MOST_CODES}"
    count, has_codes = values.one(f"count(*), {may_be_codes}", "abs(v) < 1e30")
    ranks = 1 + np.linspace(0, max(0, count - 1), QUANTILE_STEPS + 1)
    around = np.union1d(np.floor(ranks), np.ceil(ranks)).astype(int).tolist()
    found = values.db.execute(f"""
        SELECT v FROM {values.name} WHERE abs(v) < 1e30
        QUALIFY list_contains({around}, row_number() OVER (ORDER BY v)) ORDER BY v""").fetchall()
    quantiles = tuple(np.interp(ranks, around, [v for (v,) in found] or [0.0]).tolist())
    least, lower, median, upper, most = quantiles[:: QUANTILE_STEPS // 4]
    spread = next((each for each in (upper - lower, most - least) if each > 1e-30), 1.0)
    codes = _codes(values, count) if has_codes else ()
    return replace(column, center=median, scale=spread, quantiles=quantiles, codes=codes)


def _codes(values: Relation, rows: int) -> tuple[int, ...]:
    """A value that one row has could only be memorised, and two values are a quantity as well."""
    query = f"SELECT v, count(*) FROM {values.name} WHERE abs(v) < 1e30 GROUP BY v ORDER BY v"
    counts = values.db.execute(query).fetchall()
    if not 2 < len(counts) <= min(MOST_CODES, max(FEW_CODES, rows / ROWS_TO_A_CODE)):
        return ()
    return tuple(int(value) for value, count in counts if count > 1)
