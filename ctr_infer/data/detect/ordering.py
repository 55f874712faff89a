"""Whether a log can say which of a user's events came first: by a clock, or by its order."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from math import inf

from ctr_infer.data.detect.patterns import EXCEPTIONS, MANY, some_users
from ctr_infer.data.detect.profiles import sampled
from ctr_infer.data.read.labels import parse_label
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.times import Times, looks_like_date, looks_like_unix_time, parse_times
from ctr_infer.errors import InputError
from ctr_infer.schema import Schema

MINUTE, HOUR, DAY = 60, 3600, 86_400
FARTHEST_ZONE = 14 * HOUR  # a date may be local, beside a clock in UTC
MOSTLY_EMPTY = 0.9  # of the histories that file order would give, the share that ties may empty

_SAMPLE_ROWS = 5000


def with_finest_clock(log: Relation, schema: Schema, names: list[str]) -> Schema:
    """Takes, of `names`, the column that tells the time column's moments most exactly."""
    if not (schema.time and schema.layout.is_log):
        return schema
    rows = f"FROM {sampled(log, _SAMPLE_ROWS).name} WHERE {log[schema.time]} IS NOT NULL"
    sample = replace(log.derive("some_times", rows, log.columns), notations=set())
    names = [name for name in names if all(each.file.type_of(name) for each in log.sources)]
    if not (finer := list(_finer_clocks(sample, schema, schema.time, names))):
        return schema
    # When a session began is known to the second too, but it parts none of the session's rows.
    moments = (f"count(DISTINCT ({log.get(schema.user)}, {log[x]}))" for x in (schema.time, *finer))
    most, own, *counts = some_users(log, schema).one(f"count(*), {', '.join(moments)}")
    enough = max((1 - EXCEPTIONS) * max(counts), min(own + 1, most))
    if finest := next((x for x, count in zip(finer, counts, strict=True) if count >= enough), None):
        log.notes.append(f"{finest!r} is a finer clock than {schema.time!r}, so it is the time.")
    return replace(schema, time=finest or schema.time)


def _finer_clocks(sample: Relation, schema: Schema, time: str, names: list[str]) -> Iterator[str]:
    own = _clock(sample, time, schema) if names else None
    if not own or (tick := _tick(sample, own)) < MINUTE:
        return
    zone = FARTHEST_ZONE * (tick == DAY)
    for name in names:
        is_time = f"{looks_like_date(sample[name])} OR {looks_like_unix_time(sample[name])}"
        if sample.any(f"({is_time}) IS NOT TRUE"):  # if only some rows have it, it is a click's
            continue
        if (other := _clock(sample, name, schema)) and _tick(sample, other) < tick:
            agrees = f"{other.sql} - {own.sql} BETWEEN {-zone} AND {tick + zone}"
            if sample.one(f"avg(({agrees})::INT)")[0] >= 1 - EXCEPTIONS:
                yield name


def _clock(table: Relation, name: str, schema: Schema) -> Times | None:
    with suppress(InputError):
        if table.any("true") and (times := parse_times(table, name, schema, False)).is_clock:
            return times
    return None


def _tick(table: Relation, times: Times) -> int:
    """The longest of a day, an hour, a minute and a second that parts all different times."""
    moments = f"(SELECT DISTINCT {times.sql} AS t FROM {table.name})"
    gaps = replace(table, name=f"(SELECT t - lag(t) OVER (ORDER BY t) AS gap FROM {moments})")
    least = gaps.one("min(gap)")[0] or inf
    shortest = {DAY: DAY - HOUR, HOUR: HOUR, MINUTE: MINUTE}  # summer time shortens a day
    return next((tick for tick, gap in shortest.items() if least >= gap), 1)


def refuse_coarse_clock(log: Relation, schema: Schema, times: Times | None) -> None:
    """Rows with one time do not see each other. Under a fine clock, they are a basket or a page."""
    if not (times and schema.layout.is_log) or schema.has_ordered_ties or schema.request:
        return
    if times.is_clock and _tick(sampled(log, _SAMPLE_ROWS), times) < HOUR:
        return
    moments = f"""(
        SELECT {log.get(schema.user)} AS u, {times.sql} AS t, count(*) AS n
        FROM {some_users(log, schema).name} GROUP BY ALL)"""
    users = f"(SELECT arg_min(n, t) AS first, sum(n) AS total FROM {moments} GROUP BY u)"
    tied, emptied, possible = replace(log, name=users).one(
        "count(*) FILTER (first > 1), sum(first - 1), sum(total - 1)"
    )
    if tied >= MANY and emptied >= MOSTLY_EMPTY * possible:
        table = " To do without histories, give --user ''." * bool(schema.labels)
        raise InputError(
            f"In {log.path}, most users' rows all have one {schema.time!r}, so their histories "
            "would be empty. If the rows are in the order in which they happened, give --ties "
            "ordered. Or else name a finer clock with --time, or with --request the column that "
            f"says which rows are one basket or page.{table}"
        )


def refuse_sorted_rows(log: Relation, schema: Schema, times: Times | None) -> None:
    """Where file order makes the histories, sorting by label or item puts the answers in them."""
    is_by_file = schema.layout.is_log and (times is None or schema.has_ordered_ties)
    if not is_by_file or schema.takes_rows_as_given:
        return
    item, sample = log[schema.item], some_users(log, schema)
    keys = [(schema.item, item), (schema.item, f"try_cast({item} AS DOUBLE)")]
    keys += [(x.column, parse_label(log, x, schema)) for x in schema.labels[:1]]
    for name, key in keys:
        rows = f"""(
            SELECT row, part, {log.get(schema.user)} AS u, {times.sql if times else 0} AS t,
                {key} AS k FROM {sample.name})"""
        own = replace(log, name=rows)
        if _is_sorted(own, is_label=name != schema.item, has_times=times is not None):
            raise InputError(
                f"{log.path} is sorted by {name!r}, so its order is not that of the events, and "
                "histories made from it would give the answers away. Write the rows in the order "
                "in which they happened, or name a column that gives it with --time."
            )


def _is_sorted(rows: Relation, *, is_label: bool, has_times: bool) -> bool:
    """Whether, in some part, each user's `k` goes only one way, or all equal ones are together."""
    steps = f"""
        SELECT part, k, lag(k) OVER (PARTITION BY part, u, t ORDER BY row) AS own,
            lag(k) OVER (PARTITION BY part ORDER BY row) AS above
        FROM {rows.name}"""
    counts = rows.db.execute(f"""
        SELECT count(*) FILTER (k > own), count(*) FILTER (k < own),
            {"bool_or(own)" if is_label else "true"},
            count(k), count(DISTINCT k), 1 + count(*) FILTER (k != above)
        FROM ({steps}) GROUP BY part""")
    for rises, falls, goes_on, count, values, runs in counts.fetchall():
        # Sessions that end at their first positive only rise, too.
        is_one_way = goes_on and min(rises, falls) <= EXCEPTIONS * (rises + falls)
        is_grouped = not has_times and runs <= (1 + EXCEPTIONS) * values and 2 * values <= count
        if rises + falls >= 2 * MANY and (is_one_way or is_grouped):
            return True
    return False
