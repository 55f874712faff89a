"""Events from before the log, which are only history: earlier runs' logs, and --history."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ctr_infer.data.detect.keys import USUAL_NAMES, drop_incomplete_rows
from ctr_infer.data.detect.kinds import column_of
from ctr_infer.data.detect.nesting import unnest_events
from ctr_infer.data.detect.padding import find_padding, strip_padding
from ctr_infer.data.detect.patterns import EXCEPTIONS, MANY
from ctr_infer.data.detect.profiles import Profiles
from ctr_infer.data.detect.tidying import tidy
from ctr_infer.data.options import Data, DataOptions
from ctr_infer.data.prepare.history_log import PAST, find_positives, keep_known_events
from ctr_infer.data.read.ids import settle_ids
from ctr_infer.data.read.lists import history_lists, refuse_foreign_ids, unnest_lists
from ctr_infer.data.read.load import load
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.sources import Files
from ctr_infer.data.read.times import parse_times
from ctr_infer.data.read.typed import typed
from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_HISTORY
from ctr_infer.schema import NO_TIME, Column, Kind, Role, Schema

EARLIER = Part.TRAIN - 1
"""The part of such events. Every row may have them as history, and none of them is a sample."""


def add_earlier_events(
    rows: Relation,
    schema: Schema,
    options: DataOptions,
    earlier_logs: Sequence[Files],
    scratch: Path,
) -> None:
    """Puts them in front of the typed rows of the log's users. The newest log comes first."""
    count = overlap = 0
    for files in earlier_logs:
        try:
            events = _read(files, replace(rows, notes=[]), schema, scratch)
        except InputError as error:  # nobody asked for this file, so it must not stop the run
            rows.notes.append(f"An earlier log is not used as history: {error}")
            continue
        _keep_earlier(events, rows)
        overlap += _drop_overlap(events, rows, schema)
        count += _prepend(events, rows, schema)
    if earlier_logs:
        left_out = f" Left out, as their users' rows may repeat them: {overlap:,}." * bool(overlap)
        rows.notes.append(f"Events of earlier runs, which are only history: {count:,}.{left_out}")
    if options.history is None:
        return
    if not (schema.layout.is_log and schema.user):
        raise InputError(
            f"--history goes before a log of users' events, and {rows.path} is read as "
            f"{schema.layout}. Give a user's lists of items with --users instead."
        )
    events = _read(options.history, rows, schema, scratch)
    _check_history(events, rows, schema, _keep_earlier(events, rows))
    _prepend(events, rows, schema)


def _read(data: Data | Files, rows: Relation, schema: Schema, scratch: Path) -> Relation:
    """The tables of the file before it are dropped."""
    tables = "SELECT table_name FROM duckdb_tables() WHERE prefix(table_name, 'earlier')"
    for (name,) in rows.db.execute(tables).fetchall():
        rows.db.execute(f"DROP TABLE {name}")
    table = load(rows.db, "earlier", {Part.TRAIN: data}, scratch, rows.notes, rows.known)
    key = str(schema.user)
    user = table.require(table.find(key, *USUAL_NAMES["user"]) or key)
    names = {key if name == user else name: sql for name, sql in table.columns.items()}
    table = replace(table, columns=names)
    if schema.item_separator:
        unnest_events(table, schema, schema.columns)
    drop_incomplete_rows(table, [key])
    settle_ids(table, key)

    profiles = Profiles(table).of(name for name in table.columns if name != schema.user)
    lists = [x.name for x in profiles if column_of(x, Role.USER).kind == Kind.LIST]
    item = table.find(schema.item)
    return _events(table, schema) if item and item not in lists else _listed(table, schema, lists)


def _prepend(events: Relation, rows: Relation, schema: Schema) -> int:
    """Returns how many. A moment that another file has given already is left out."""
    (first,) = rows.one("least(min(row), 0)")
    given = f"(SELECT user_key, t FROM {rows.name} WHERE part = {EARLIER:d})"
    stored = rows.columns.keys() - {schema.time}  # an attribute of --items is the catalogue's
    cells = {rows[name]: cell for name, cell in events.columns.items() if name in stored}
    cells |= {"part": f"{EARLIER:d}", "label": "label", "weight": "0", "user_key": "user_key"}
    cells |= {
        "t": f"coalesce(t, {NO_TIME})",
        "row": f"{first} - row_number() OVER (ORDER BY step DESC)",
    }
    cells |= {f"label{i}": "false" for i in range(1, len(schema.labels))} | {"carved": "false"}
    selected = ", ".join(f"{sql} AS {name}" for name, sql in cells.items())
    new = f"SELECT {selected} FROM {events.name} ANTI JOIN {given} USING (user_key, t)"
    return rows.db.execute(f"INSERT INTO {rows.name} BY NAME {new}").fetchall()[0][0]


def _events(table: Relation, schema: Schema) -> Relation:
    """Typed, with `user_key`, `label`, `step` that sorts them, and `t` if they have a clock."""
    time = table.find(schema.time) if schema.time else None
    keep_known_events(table, replace(schema, time=time))
    settle_ids(table, schema.item)
    times = parse_times(table, time, schema, is_clock=bool(schema.clock)) if time else None
    tidy(table, schema, times)
    order = times.sql if times else "0"
    has_skips = any(column.name == schema.label for column in schema.outcomes)
    is_positive = find_positives(table, schema, PAST, has_skips=has_skips)
    extra = {
        "user_key": table[str(schema.user)],
        "t": order if time and schema.clock else "NULL::DOUBLE",
        "step": f"({order}, row)",
        "is_event": "true" if has_skips else is_positive,
        "label": is_positive,
    }
    columns = schema.with_role(Role.ITEM, Role.HISTORY)
    events = typed(table, "earlier_events", schema, columns, extra)
    events.rewrite(f"FROM {events.name} WHERE is_event")
    return events


def _listed(table: Relation, schema: Schema, found: list[str]) -> Relation:
    """As `_events`, from one row for each user. The list is the item's, or the longest."""
    columns = [*schema.with_role(Role.ITEM, Role.HISTORY), *filter(None, [schema.clock])]
    columns = [column for column in columns if column.kind.is_single]
    named = history_lists(table, schema.item, tuple(column.name for column in columns))
    lists = {column.name: named[column.name] for column in columns if column.name in named}
    if item := table.find(schema.item):  # it holds lists, where `split_lists` expects single ids
        lists[schema.item] = f"{item} (list)"
        table.columns[lists[schema.item]] = table.columns.pop(item)
    if schema.item not in lists:
        lists[schema.item] = _longest(table, schema, [x for x in found if x not in lists.values()])
    user = table[str(schema.user)]
    firsts = f"SELECT min(row) FROM {table.name} GROUP BY {user}"
    table.refuse(str(schema.user), f"row NOT IN ({firsts})", "has two lists. Keep one for a user.")
    table.add_column(schema.item)
    if padding := find_padding(table, schema.item, lists):
        strip_padding(table, schema.item, lists, padding)

    users = typed(table, "earlier_users", schema, [], {"starts_run": "true", "length": "0"})
    text = unnest_lists(table, users, schema.item, lists, MAX_HISTORY)
    text.rewrite(f"""
        FROM {text.name} JOIN (SELECT row, {user} AS user_key FROM {table.name}) USING (row)
        WHERE {text[schema.item]} IS NOT NULL""")
    events = typed(text, "earlier_events", schema, columns, {x: x for x in ("user_key", "step")})
    clock = events[str(schema.time)] if schema.time in lists else "NULL"
    events.rewrite(f"SELECT *, {clock}::DOUBLE AS t, true AS label FROM {events.name}")
    return events


def _longest(table: Relation, schema: Schema, lists: list[str]) -> str:
    if not lists:
        raise InputError(
            f"{table.path} has neither events, in {schema.item!r}, nor a list of items for each "
            f"user. It has {', '.join(table.columns):.300}."
        )
    chosen = max(lists, key=lambda name: table.one(f"coalesce(sum(strlen({table[name]})), 0)")[0])
    if others := [name for name in lists if name != chosen]:
        table.notes.append(
            f"Histories begin with {chosen!r}, the longest list in {table.path}. To use "
            f"{', '.join(others)} as further histories, give them in the --users file."
        )
    return chosen


def _keep_earlier(events: Relation, rows: Relation) -> int:
    """Leaves the events of the log's users that come before their rows. Returns how many do not."""
    firsts = f"(SELECT user_key, min(t) AS first FROM {rows.name} WHERE part >= 0 GROUP BY ALL)"
    events.rewrite(f"FROM {events.name} JOIN {firsts} USING (user_key)")
    (late,) = events.one("count(*)", "t >= first")
    events.rewrite(f"FROM {events.name} WHERE t IS NULL OR t < first")
    return late


def _drop_overlap(events: Relation, rows: Relation, schema: Schema) -> int:
    """With no clock, a log that has a user's first few items in turn may have their later rows too.

    Returns how many events that costs.
    """

    def runs(table: Relation, order: str, where: str) -> str:
        item = table[schema.item]
        return f"""
            SELECT user_key, {item} AS a, lead({item}) OVER own AS b, lead({item}, 2) OVER own AS c,
                row_number() OVER own AS place
            FROM {table.name} WHERE label AND {where}
            WINDOW own AS (PARTITION BY user_key ORDER BY {order})"""

    (before,) = events.one("count(*)")
    if events.any("t IS NULL"):
        overlapping = f"""
            SELECT user_key FROM ({runs(events, "step", "t IS NULL")}) old
            JOIN (FROM ({runs(rows, "t, row", "true")}) WHERE place = 1) own USING (user_key, a)
            WHERE coalesce(old.b = own.b, true) AND coalesce(old.c = own.c, true)"""
        events.rewrite(f"FROM {events.name} WHERE user_key NOT IN ({overlapping})")
    return before - events.one("count(*)")[0]


def _check_history(events: Relation, rows: Relation, schema: Schema, late: int) -> None:
    (count,) = events.one("count(*)")
    if not count:
        raise InputError(
            f"{events.path} has no event of a {schema.user} of {rows.path} from before their first "
            "row. Write the ids alike in both, and give the earlier file as --history."
        )
    untimed = f"(SELECT user_key, {events[schema.item]} AS id FROM {events.name} WHERE t IS NULL)"
    users, holding = rows.db.execute(f"""
        SELECT count(*), count(*) FILTER ((user_key, id) IN (SELECT (user_key, id) FROM {untimed}))
        FROM (
            SELECT user_key, arg_max({rows[schema.item]}, (t, row)) AS id FROM {rows.name}
            WHERE label AND user_key IN (SELECT user_key FROM {untimed}) GROUP BY user_key
        )""").fetchall()[0]
    if users >= MANY and holding >= (1 - EXCEPTIONS) * users:
        raise InputError(
            f"{events.path} holds each user's last item in {rows.path}, which gives the answers "
            "away. Give as --history only what happened before the log."
        )
    item_column = Column(schema.item, Role.ITEM, Kind.CATEGORY, history=str(events.path))
    refuse_foreign_ids(rows, events, item_column)
    left_out = f" Left out, as they are not before their user's first row: {late:,}." * bool(late)
    rows.notes.append(f"Earlier events, which are only history: {count:,}.{left_out}")
