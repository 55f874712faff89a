"""Divides rows among training, validation and test. Rows of one user and time stay together."""

from enum import Enum, auto
from math import ceil

from ctr_infer.data.detect.copies import are_copies
from ctr_infer.data.options import DataOptions
from ctr_infer.data.prepare.windows import join_windows
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.errors import InputError
from ctr_infer.schema import Layout, Schema

HELD_OUT = 0.1
FEWEST_VALIDATION_USERS = 2000  # who give up an event, where the split is by last events

_SAMPLE = 64
_HOW = {"time": "by time", "last": "by each user's last events", "random": "at random"}


class HeldOut(Enum):
    """Rows are carved out of the training file, or given as --valid and --test."""

    CARVED_AND_GIVEN = auto()
    TRIAL = auto()  # the test rows, and half of the validation rows: with a time, the later half
    GIVEN = auto()
    NOTHING = auto()


def return_carved_rows(
    rows: Relation, schema: Schema, options: DataOptions, seed: int, holds_out: HeldOut
) -> None:
    """After `partition`, makes them training rows again, with `carved` true."""
    carved = f"part = {Part.VALID:d}"
    if holds_out == HeldOut.TRIAL:
        is_by_time = split_method(schema, options, schema.clock is not None) == "time"
        is_by_time = is_by_time and rows.one("min(t) < max(t)", carved)[0]
        key = "t" if is_by_time else _random_key(rows, schema, seed)
        carved += f" AND NOT {_top_share(rows, key, 0.5, Part.VALID)}"
    elif not options.test:
        carved = "part > 0"
    rows.db.execute(f"UPDATE {rows.name} SET carved = true, part = 0 WHERE {carved}")


def partition(
    log: Relation,
    rows: Relation,
    schema: Schema,
    options: DataOptions,
    seed: int,
    is_clock: bool,
    after: float | None,
) -> None:
    """Carves out of the training rows the parts that the user gave no file for.

    If any rows come `after` a time, only they are held out.
    """
    method = split_method(schema, options, is_clock)
    wanted = [] if options.valid else [Part.VALID] if options.test else [Part.TEST, Part.VALID]
    if wanted and method == "time" and not schema.time:
        raise InputError("--split time needs a time column. Name it with --time.")
    if wanted and method == "random" and schema.layout == Layout.SAMPLES and not schema.user:
        join_windows(log, rows, schema)
    spares_old = after is not None and is_clock and rows.any(f"part = 0 AND t > {after}")
    if spares_old:
        rows.db.execute(f"UPDATE {rows.name} SET part = -1 WHERE part = 0 AND t <= {after}")
    has_copies = wanted and method == "random" and _has_copies(rows, schema)
    for carved, part in enumerate(wanted):
        if method == "last":
            chosen = _last_events(rows)
            if part == Part.VALID:  # the newest events teach the most, so few are given up
                chosen += f" AND {_some_users(rows, seed)}"
        else:
            key = "t" if method == "time" else _random_key(rows, schema, seed)
            if has_copies:
                cells = ", ".join(rows.columns.values())
                key = f"md5_number_lower(to_json(({seed:d}, {cells})))"
            chosen = _top_share(rows, key, HELD_OUT / (1 - carved * HELD_OUT))
        rows.db.execute(f"UPDATE {rows.name} SET part = {part:d} WHERE part = 0 AND {chosen}")
    if spares_old:
        rows.db.execute(f"UPDATE {rows.name} SET part = 0 WHERE part = -1")
    if wanted and not rows.any(f"part = {Part.VALID:d}"):
        raise InputError(
            f"Splitting {rows.path} {_HOW[method]} leaves nothing for validation. "
            "Give more rows, another --split, or a --valid file."
        )
    counts = rows.one(", ".join(f"count(*) FILTER (part = {part:d})" for part in Part))
    sizes = ", ".join(
        f"{count:,} {part.name.lower()}" for part, count in zip(Part, counts, strict=True)
    )
    rows.notes.append(f"Split {_HOW[method] if wanted else 'by file'}: {sizes} rows.")


def split_method(schema: Schema, options: DataOptions, is_clock: bool) -> str:
    if options.split and options.split != "auto":
        return options.split
    if not schema.layout.is_log and not schema.time:
        return "random"
    return "time" if is_clock or not schema.user or not schema.has_history else "last"


def _has_copies(rows: Relation, schema: Schema) -> bool:
    """In a table that has nothing by which to be sure of any one, they are kept together."""
    if schema.layout != Layout.TABLE or schema.keeps_copies:
        return False
    if found := are_copies(rows, list(rows.columns.values()), "label"):
        rows.notes.append("Many rows seem to be copies, so equal rows stay in one part.")
    return found


def _last_events(rows: Relation) -> str:
    """Each user's last moment, unless it is their only one: there would be nothing to learn."""
    return f"""(user_key, t) IN (
        SELECT (user_key, max(t)) FROM {rows.name} WHERE part = 0
        GROUP BY user_key HAVING min(t) < max(t))"""


def _some_users(rows: Relation, seed: int) -> str:
    """A random tenth of the users who have an event to spare, or more if that would be few."""
    return f"""user_key IN (
        SELECT user_key FROM {rows.name} WHERE part = 0 GROUP BY user_key HAVING min(t) < max(t)
        QUALIFY row_number() OVER (ORDER BY md5_number_lower(concat_ws(' ', {seed:d}, user_key)))
            <= greatest({FEWEST_VALIDATION_USERS}, {HELD_OUT} * count(*) OVER ()))"""


def _random_key(rows: Relation, schema: Schema, seed: int) -> str:
    """A user's samples go together if they can, as one's history may hold another's answer."""
    (users,) = rows.one("count(DISTINCT user_key)", "part = 0")
    by_user = schema.layout == Layout.SAMPLES and users >= len(Part)
    return f"md5_number_lower(concat_ws(' ', {seed:d}, user_key, {'NULL' if by_user else 't'}))"


def _top_share(rows: Relation, key: str, share: float, part: Part = Part.TRAIN) -> str:
    """The rows with the highest keys: as near to that share as ties allow, but never all.

    The cut is at the `low`est key of the exact share, or else just above it.
    """
    (count,) = rows.one("count(*)", f"part = {part:d}")
    wanted, keys = ceil(share * count), f"SELECT {key} AS k FROM {rows.name} WHERE part = {part:d}"
    # A sample says roughly where the cut is, so that most rows need not be sorted.
    sample = (
        f"{keys} AND hash(row) % {_SAMPLE} = 0 ORDER BY k DESC LIMIT {wanted * 5 // 4 // _SAMPLE}"
    )
    for is_high in (f"k >= (SELECT min(k) FROM ({sample}))", "true"):
        high = f"CREATE OR REPLACE TABLE high AS FROM ({keys}) WHERE {is_high}"
        if rows.db.execute(high).fetchall()[0][0] >= wanted:
            break
    rows.db.execute(f"""
        CREATE OR REPLACE TABLE cut AS
        SELECT k FROM (
            SELECT unnest([min(low), min(k) FILTER (k > low)]) AS k,
                unnest([count(*) FILTER (k >= low), count(*) FILTER (k > low)]) / {count} AS share
            FROM high, (SELECT min(k) AS low FROM (FROM high ORDER BY k DESC LIMIT {wanted})))
        WHERE share > 0 AND share < 1 ORDER BY abs(ln(share / {share})), k LIMIT 1""")
    return f"{key} >= (FROM cut)"
