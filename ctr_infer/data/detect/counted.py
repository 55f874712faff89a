"""Finds attributes of items or users that were computed from the log's own labels.

However good an honest attribute is, two items that are alike in it still differ in their clicks by
chance. Two that are alike in a click rate or a count of these very rows do not, and that shows
through rounding, smoothing, ranks and logarithms.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import sqrt

import numpy as np

from ctr_infer.data.detect.profiles import in_batches
from ctr_infer.data.read.relation import Relation

CLOSER = 2  # times as many pairs are closer than chance would leave them as are further apart

_IDS = 3000


def counted_from_labels(
    log: Relation, key: str, positives: Mapping[str, str], table: Relation, names: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Each such column of `table`, which may be the log, and its label."""
    if not (names and positives):
        return
    hits = ", ".join(f"count_if({x})::BIGINT AS y{i}" for i, x in enumerate(positives.values()))
    log.db.execute(f"""
        CREATE OR REPLACE TABLE tallies AS
        SELECT {log[key]} AS id, count(*) AS n, {hits} FROM {log.name} WHERE id IS NOT NULL
        GROUP BY id ORDER BY n = 1, hash(id), id LIMIT {_IDS}""")
    for batch in in_batches(names):
        cells = ", ".join(f"{_in_order(f'min({table[x]})')} AS x{k}" for k, x in enumerate(batch))
        query = f"""
            SELECT tallies.*, {cells} FROM tallies JOIN {table.name} ON id = {table[key]}
            GROUP BY ALL ORDER BY id"""
        _, rows, *columns = log.db.execute(query).fetchnumpy().values()
        for label, counts in zip(positives, columns, strict=False):
            # Where every page has one click, any two users are closer than chance.
            usual = [max(1, _odds(*each)) for each in _closeness(rows, rows, counts)]
            for name, values in zip(batch, columns[len(positives) :], strict=True):
                if any(map(_is_evident, _closeness(values, rows, counts), usual)):
                    yield name, label


def _in_order(cell: str) -> str:
    """A number as it is written with either decimal mark or a `%`. Equal words stay together."""
    number = f"try_cast(replace(rtrim({cell}, ' %'), ',', '.') AS DOUBLE)"
    return f"coalesce({number}, hash({cell})::DOUBLE)"


def _closeness(
    values: np.ndarray, rows: np.ndarray, hits: np.ndarray
) -> Iterator[tuple[float, float]]:
    """How many neighbours in `values` are closer, and how many further apart, than when their
    positives are dealt out again at random: first in their rates, and then in their counts.
    """
    order, rng = np.lexsort((rows, values)), np.random.default_rng(0)
    first, second = order[:-1], order[1:]
    pooled, total = hits[first] + hits[second], rows[first] + rows[second]
    deals = 1 + _IDS // (1 + len(first))
    for size, share in ((rows[first], rows[first] / total), (total // 2, 0.5)):
        dealt = rng.hypergeometric(pooled, total - pooled, size, (deals, len(first)))
        lead = (abs(dealt - share * pooled) - abs(hits[first] - share * pooled)).round(6)
        yield (lead > 0).sum() / deals, (lead < 0).sum() / deals


def _odds(closer: float, further: float) -> float:
    return (closer + 1) / (further + 1)


def _is_evident(pairs: tuple[float, float], usual: float) -> bool:
    closer, further = pairs
    return _odds(*pairs) > CLOSER * usual and closer - further > 3 * sqrt(closer + further)
