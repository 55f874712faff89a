"""Rows that were logged more than once, told from rows that are equal by chance.

Equal rows are copies where they have one user, item and second. Elsewhere the label decides: a copy
always has its original's, and a row that is equal by chance has one of its own.
"""

from collections.abc import Sequence
from dataclasses import replace

from ctr_infer.data.detect.patterns import EXCEPTIONS, MANY, some_by, some_users
from ctr_infer.data.detect.profiles import in_batches
from ctr_infer.data.read.labels import parse_label
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.times import Times
from ctr_infer.schema import Label, Layout, Schema

AGREEMENT = 0.8  # of the pairs with one row of the rarer class, the share that have two
BEYOND_CHANCE = 10  # times as many pairs as there would be if the rows were unrelated
GAPS = [8**power for power in range(1, 6)]  # seconds, or rows, within which a retry may come

_REASON = "that are copies of another"


def drop_copies(log: Relation, schema: Schema, times: Times | None) -> None:
    """Those that are equal in every cell, where the clock or an id rules out chance."""
    if schema.keeps_copies or schema.layout == Layout.SAMPLES:
        return
    cells = ["part", *log.columns.values()]
    if schema.layout.is_log and times and times.is_clock:
        repeats = f"count(*) - count(DISTINCT hash({', '.join(cells)}))"
        counts_seconds = f"entropy({times.sql} % 60) > 1"
        has_copies = all(some_users(log, schema).one(f"{repeats}, {counts_seconds}"))
    elif is_positive := _label(log, schema):
        features = [each for each in cells if each != log[str(schema.label)]]
        has_copies = are_copies(log, features, is_positive)
        has_copies = has_copies and (schema.layout.is_log or _has_id(log, cells))
    else:
        return
    if has_copies:
        content = f"md5_number(to_json([{', '.join(cells[1:])}]))"
        firsts = f"SELECT min(row) FROM {log.name} GROUP BY part, {content}"
        log.drop(f"row NOT IN ({firsts})", _REASON)


def drop_retries(log: Relation, schema: Schema, time: str) -> None:
    """Impressions that were sent again a little later, perhaps under another id. `time` is SQL."""
    if schema.keeps_copies or not (is_positive := _label(log, schema)):
        return

    others = (_label(log, schema, each) for each in schema.labels[1:])
    outcome = f"hash({', '.join([is_positive, *filter(None, others)])})"

    def pairs(rows: Relation) -> Relation:
        query = f"""(
            SELECT row, y, lag(y) OVER pair AS before, t - lag(t) OVER pair AS gap,
                count(*) OVER (PARTITION BY part, u, i) AS n,
                outcome = lag(outcome) OVER pair AS is_same
            FROM (
                SELECT row, part, {log[str(schema.user)]} AS u, {log[schema.item]} AS i,
                    {time} AS t, {is_positive} AS y, {outcome} AS outcome
                FROM {rows.name} WHERE {log[str(schema.label)]} IS NOT NULL)
            WINDOW pair AS (PARTITION BY part, u, i ORDER BY t, row))"""
        return replace(log, name=query)

    sample = some_users(log, schema)
    span, rare = sample.one(f"max({time}) - min({time}), avg(({is_positive})::INT) < 0.5")
    log.db.execute(f"CREATE OR REPLACE TABLE pairs AS FROM {pairs(sample).name} WHERE gap >= 0")
    found = replace(log, name="pairs")
    (chance,) = found.one(f"sum(n) / {(span or 1)!r}::DOUBLE")  # pairs for each second of gap
    longest = None
    for low, high in zip([-1, *GAPS], GAPS, strict=False) if chance else ():
        count, either, both = found.one(
            f"count(*), count_if({rare} IN (y, before)), count_if(y = {rare} AND is_same)",
            f"gap > {low} AND gap <= {high}",
        )
        if count > BEYOND_CHANCE * chance * high and both >= max(MANY, AGREEMENT * either):
            longest = high
    if longest:
        retries = f"SELECT row FROM {pairs(log).name} WHERE gap <= {longest} AND is_same"
        log.drop(f"row IN ({retries})", "that repeat an impression and its label a little later")


def are_copies(table: Relation, features: Sequence[str], is_positive: str) -> bool:
    """Whether rows with equal `features` agree in their label, and are too many to be chance."""
    content = f"hash({', '.join(features)})"
    sample = some_by(table, content)
    groups = f"""(
        SELECT count(*) AS n, count_if({is_positive}) AS p FROM {sample.name} GROUP BY {content})"""
    rows, pairs, positive, negative = replace(table, name=groups).one(
        "sum(n), sum(n * (n - 1)), sum(p * (p - 1)), sum((n - p) * (n - p - 1))"
    )
    if not pairs:
        return False
    mixed = pairs - positive - negative
    rarer = min(positive, negative) or max(positive, negative)  # one class alone may be copied
    if rarer < max(2 * MANY, AGREEMENT * (rarer + mixed)):
        return False
    entropies = (f"entropy(hash({each}))" for each in features)
    bits = sum(sum(sample.one(", ".join(batch))) for batch in in_batches(list(entropies)))
    return pairs > BEYOND_CHANCE * rows * table.one("count(*)")[0] * 0.5**bits


def _label(log: Relation, schema: Schema, label: Label | None = None) -> str | None:
    """SQL for it, by default the first, if every file that counts has it."""
    parts = {source.part for source in log.sources} - {log.spared}
    label = label or next(iter(schema.labels), None)
    if not (label and parts and all(log.has(label.column, each) for each in parts)):
        return None
    return parse_label(log.only(*sorted(parts)), label, schema)


def _has_id(log: Relation, cells: Sequence[str]) -> bool:
    """A column in which all different rows differ. A measured fraction is no id."""
    sample = some_by(log.only(Part.TRAIN), content := f"hash({', '.join(cells)})")
    (distinct,) = sample.one(f"count(DISTINCT {content})")
    counts = [f"count(DISTINCT {x}) FILTER (NOT contains({x}, '.'))" for x in cells[1:]]
    most = max(max(sample.one(", ".join(batch))) for batch in in_batches(counts))
    return most >= (1 - EXCEPTIONS) * distinct
