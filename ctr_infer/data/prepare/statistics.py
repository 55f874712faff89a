"""What a model needs to know of a column's usual values, from the training rows."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import stream_values
from ctr_infer.encoding.vectors import encode_vectors, vector
from ctr_infer.encoding.weighted import weighted_members
from ctr_infer.errors import InputError
from ctr_infer.limits import EXACT_IN_FLOAT32, MAX_VECTOR_LENGTH
from ctr_infer.schema import QUANTILE_STEPS, Column, Kind

FEW_CODES, MOST_CODES, ROWS_TO_A_CODE = 64, 1000, 20
"""Integers are codes too if there are few, or if there are rows enough to learn each by."""

_SAMPLE = 2000  # distinct cells


def with_statistics(column: Column, values: Relation) -> Column:
    """`values` has the column's typed cells as `v`."""
    try:
        match column.kind:
            case Kind.NUMBER:
                return _of_numbers(column, values)
            case Kind.VECTOR:
                return _of_vectors(column, _sample(values))
            case Kind.WEIGHTED:
                return _of_weights(column, _sample(values))
    except ValueError as error:
        raise InputError(f"Column {column.name!r}: {error}. Mend it, or use --ignore.") from None
    return column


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


def _of_vectors(column: Column, cells: list[str]) -> Column:
    lengths = Counter(len(vector(cell, column.missing)) for cell in cells)
    del lengths[0]
    if not lengths:
        raise ValueError("no training row has a vector")
    if (length := lengths.most_common(1)[0][0]) > MAX_VECTOR_LENGTH:
        raise ValueError(f"{length:,} numbers are over a vector's limit of {MAX_VECTOR_LENGTH:,}")
    vectors = np.ma.masked_invalid(encode_vectors(cells, length, column.missing).astype(float))
    means, spreads = vectors.mean(0).filled(0), vectors.std(0).filled(0)
    spreads[spreads <= 1e-6 * abs(means) + 1e-30] = 1
    return replace(column, length=length, means=_short(means), spreads=_short(spreads))


def _short(values: np.ndarray) -> tuple[float, ...]:
    """With float32's digits, as they go into the manifest."""
    return tuple(float(f"{each:.8g}") for each in values)


def _of_weights(column: Column, cells: list[str]) -> Column:
    totals = (sum(abs(w) for _, w in weighted_members(cell, column.separator)) for cell in cells)
    return replace(column, scale=max(float(np.median([*filter(None, totals)] or [1])), 1e-30))
