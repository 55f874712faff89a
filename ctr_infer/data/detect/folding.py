"""A click that is logged as a row of its own is its impression's outcome.

    impression  u7  i3  10:00:00        becomes    click  u7  i3  10:00:00
    click       u7  i3  10:00:40

Unfolded, every click would follow a skip of the same item, and a model would learn only that. A log
that merely shows items again differs in that its skips follow at the same gaps as its clicks.
"""

from dataclasses import replace

from ctr_infer.data.detect.patterns import MANY, some_users
from ctr_infer.data.read.labels import parse_label
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.times import Times
from ctr_infer.errors import InputError
from ctr_infer.schema import Label, Schema

NEARLY_ALL, MOST = 0.8, 0.5  # of positives follow a skip: in any log, and where that is expected
LIKE_SKIPS = 0.25  # the most that may follow at the middle half of the positives' gaps
SLOW = 3600  # seconds; outcomes that take longer get a delay to match


def fold_outcomes(log: Relation, schema: Schema, times: Times | None) -> Schema:
    """The schema says whether there were any to fold, and has a delay if they were slow."""
    parts = [x for x in Part if x != log.spared and log.has(str(schema.label), x)]
    if schema.folds is False or not parts:
        return schema
    own, time = log.only(*parts), times.sql if times else "row"
    tests = {x: parse_label(own, x, schema) for x in schema.labels if log.find(x.column)}
    is_outcome = f"({' OR '.join(tests.values())})"

    def steps(rows: Relation) -> str:
        return f"""(
            SELECT row, part, is_outcome, t - lag(t) OVER pair AS gap,
                is_outcome AND NOT lag(is_outcome, 1, false) OVER pair AS is_first,
                last_value(if(is_outcome, NULL, row) IGNORE NULLS) OVER pair AS head
            FROM (
                SELECT row, part, {log[str(schema.user)]} AS u, {log[schema.item]} AS i,
                    {time} AS t, {is_outcome} AS is_outcome FROM {rows.name})
            WINDOW pair AS (PARTITION BY u, i ORDER BY t, is_outcome, row))"""

    log.db.execute(f"CREATE OR REPLACE TABLE steps AS FROM {steps(some_users(own, schema))}")
    chosen = [f"{x:d}" for x in parts if _has_own_rows(replace(log, name="steps").only(x), schema)]
    if not chosen:
        return schema
    log.db.execute(f"""
        CREATE OR REPLACE TABLE steps AS FROM {steps(own)}
        WHERE is_outcome AND head IS NOT NULL AND part IN ({", ".join(chosen)})""")
    _fold(log, tests, is_outcome)
    count, gap = replace(log, name="steps").one(
        "count(*), approx_quantile(gap, 0.9) FILTER (is_first)"
    )
    gap = round(gap or 0) if times and times.is_clock else 0
    log.notes.append(
        f"Positives follow their own impressions, so {count:,} rows were folded into those."
        + f" Nine in ten came within {gap:,} s." * bool(gap)
    )
    return replace(schema, folds=True, delay=gap if gap > SLOW else schema.delay)


def _has_own_rows(steps: Relation, schema: Schema) -> bool:
    """Positives that follow a positive, as replays do, say nothing either way."""
    count, following, quartiles = steps.one(
        "count(*), avg((head IS NOT NULL)::INT), quantile_disc(gap, [0.25, 0.75])", "is_first"
    )
    least, share = (1, MOST) if schema.folds else (2 * MANY, NEARLY_ALL)
    if count < least or following < share:
        return False
    low, high = quartiles
    if schema.weight and high == 0:  # a row of counts, written as its clicks and its skips
        return False
    is_like = f"coalesce(gap BETWEEN {low!r}::DOUBLE AND {high!r}::DOUBLE, false)"
    return (steps.one(f"avg({is_like}::INT)", "NOT is_outcome")[0] or 0) <= LIKE_SKIPS


def _fold(log: Relation, tests: dict[Label, str], is_outcome: str) -> None:
    """An impression takes its outcomes' labels, and any column that only such rows fill in."""
    cells = list(log.columns.values())
    counts = log.one(", ".join(f"count({each})" for each in cells), f"NOT {is_outcome}")
    taken = {x: f"arg_max({x}, row)" for x, count in zip(cells, counts, strict=True) if not count}
    for label in tests:
        met = " + ".join(f"({tests[x]})::INT" for x in tests if x.column == label.column)
        cell = log[label.column]
        taken[cell] = f"arg_max({cell}, ({met}, row)) FILTER ({met} > 0)"
    selected = [f"{sql} AS {cell}" for cell, sql in taken.items()]
    selected += [f"bool_or({sql}) AS met{i}" for i, sql in enumerate(tests.values())]
    outcomes = f"(SELECT {log.name}.*, head FROM {log.name} JOIN steps USING (row))"
    log.db.execute(f"""
        CREATE OR REPLACE TABLE folded AS
        SELECT head, min(part) AS part, {", ".join(selected)} FROM {outcomes} GROUP BY head""")
    for i, (label, sql) in enumerate(tests.items()):
        if replace(log, name="folded").any(f"met{i} AND NOT {sql}"):
            raise InputError(
                f"An impression in {log.path} has several outcomes in {label.column!r}, of which "
                f"it can keep one. Let --label {label.spec!r} take the later ones too, as in "
                "'event=click|buy'."
            )
    log.rewrite(f"FROM {log.name} ANTI JOIN steps USING (row)")
    values = {cell: f"coalesce(folded.{cell}, {log.name}.{cell})" for cell in taken}
    log.update(values, f"LEFT JOIN folded ON head = {log.name}.row")
