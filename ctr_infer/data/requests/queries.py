"""The users to retrieve for, from files, as the raw values that `Retriever.top` takes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from ctr_infer.data.infer.attributes import join_attributes, read_attributes
from ctr_infer.data.infer.earlier import in_locale_of
from ctr_infer.data.infer.keys import drop_incomplete_rows
from ctr_infer.data.infer.padding import strip_any_padding
from ctr_infer.data.options import MEMORY, Data
from ctr_infer.data.prepare.history_log import (
    PAST,
    SCORED,
    allow_absent,
    find_events,
    refuse_strangers,
)
from ctr_infer.data.read.ids import settle_ids
from ctr_infer.data.read.lists import declared_lists, history_lists, unnest_lists
from ctr_infer.data.read.load import load
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.sources import rereadable
from ctr_infer.data.read.sql import connect, stream
from ctr_infer.data.read.times import parse_times
from ctr_infer.data.read.typed import typed
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_FIELD_BYTES
from ctr_infer.schema import Column, Group, Input, Role, Schema

Request = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Queries:
    """Each of the rows `asked` has the `events` that meet `belongs`, in their `order`."""

    wanted: Sequence[Input]
    asked: Relation
    events: Relation
    belongs: str
    order: str

    def __len__(self) -> int:
        return int(self.asked.one("count(*)")[0])

    def __iter__(self) -> Iterator[tuple[str, Request]]:
        """Each user's id, or else their row's number, and their request."""
        own = [each for each in self.wanted if each.group != Group.HISTORY]
        past = list(self.events.columns)
        asked = "".join(f", {self.asked[e.column.name]} AS own{i}" for i, e in enumerate(own))
        events = "".join(f", {self.events[name]} AS past{i}" for i, name in enumerate(past))
        cells = [f"own{i}" for i in range(len(own))] + [f"past{i}" for i in range(len(past))]
        query = f"""
            SELECT a.place, a.user_key, e.row IS NOT NULL, {", ".join(cells)}
            FROM (SELECT *{asked} FROM {self.asked.name}) a
            LEFT JOIN (SELECT *{events} FROM {self.events.name}) e ON {self.belongs}
            ORDER BY a.place, {self.order}"""
        batches = stream(self.asked.db, query)
        rows = (row for b in batches for row in zip(*(c.to_pylist() for c in b), strict=True))
        for number, (_, group) in enumerate(groupby(rows, lambda row: row[0]), 1):
            _, user_key, is_event, *columns = zip(*group, strict=True)
            request: Request = {Group.USER: {}, Group.CONTEXT: {}, Group.HISTORY: {}}
            for each, values in zip(own, columns, strict=False):
                request[each.group][each.column.name] = values[0]
            for name, values in zip(past, columns[len(own) :], strict=True):
                request[Group.HISTORY][name] = values if is_event[0] else ()
            yield user_key[0] or f"row {number}", request


@contextmanager
def read_queries(
    path: Data,
    encoding: Encoding,
    wanted: Sequence[Input],
    folder: Path,
    notes: list[str],
    *,
    history: Data | None = None,
    users: Data | None = None,
) -> Iterator[Queries]:
    """`path` is a log, a list of users whose `history` is a log, or rows with history lists."""
    is_ranked = any(each.group == Group.CANDIDATE for each in wanted)
    telling = [each.column.name for each in wanted if is_ranked and each.group == Group.HISTORY]
    schema, wanted = encoding.schema, [e for e in wanted if e.group != Group.CANDIDATE]
    history, users = rereadable(history, folder, "history"), rereadable(users, folder, "users")
    files = {PAST: history, SCORED: (path := rereadable(path, folder, "rows"))}
    with connect(folder, MEMORY) as db:
        log = load(db, "log", files, folder, notes, schema)
        if not log.any(f"part = {SCORED:d}"):
            raise InputError(f"{path} has no rows.")
        attributes = read_attributes(log, "user", schema.user, users, folder)
        schema = in_locale_of(schema, log, attributes)
        for each in wanted:
            if each.group != Group.HISTORY and not (
                attributes and attributes.find(each.column.name)
            ):
                log.require(each.column.name, "The model reads it.", [SCORED])
        join_attributes(log, schema, None, attributes)
        if schema.user and log.find(schema.user):
            settle_ids(log, schema.user)

        lists = _find_lists(log, schema)
        if history is not None:
            yield _from_log(log, schema, wanted, PAST, telling)
        elif schema.item in lists:
            strip_any_padding(_with_item(log, schema), encoding, lists)
            yield _from_lists(log, schema, wanted, lists)
        elif schema.user and log.find(schema.item):
            yield _from_log(log, schema, wanted, SCORED, telling)
        elif any(each.group == Group.HISTORY for each in wanted):
            raise InputError(
                f"{log.path} has neither users' events, in {schema.item!r}, nor histories, in "
                f"'hist_{schema.item}'. Add either, or give a log with --history."
            )
        else:
            empty = {schema.item: log.add_column("(no history)")}
            yield _from_lists(_with_item(log, schema), schema, wanted, empty)


def _find_lists(log: Relation, schema: Schema) -> dict[str, str]:
    """The main history's, under training's names or the usual ones."""
    names = tuple(column.name for column in schema.columns)
    named = history_lists(log, schema.item, names)
    further = {log.find(column.name) for column in schema.further_histories}
    trained = {name: log.find(own) for name, own in declared_lists(schema).items()}
    lists = {name: trained.get(name) or named.get(name) for name in names}
    return {name: own for name, own in lists.items() if own and own not in further}


def _with_item(log: Relation, schema: Schema) -> Relation:
    """Lists are split by what does not occur in the candidates' ids, and there may be none."""
    if not log.find(schema.item):
        log.add_column(schema.item)
    return log


def _from_lists(
    log: Relation, schema: Schema, wanted: Sequence[Input], lists: dict[str, str]
) -> Queries:
    for each in wanted:
        name = lists.get(each.column.name, f"hist_{each.column.name}")
        if each.column in schema.outcomes:
            lists[each.column.name] = allow_absent(log, name, SCORED)
        elif each.column.role == Role.HISTORY:
            log.require(name)
    own = [each.column for each in wanted if each.group != Group.HISTORY]
    extra = {"user_key": log.get(schema.user), "place": "row", "starts_run": "true", "length": "0"}
    asked = typed(log, "asked", schema, own, extra)
    # All of a list, since none of it is to be recommended.
    text = unnest_lists(log, asked, schema.item, lists, MAX_FIELD_BYTES)
    events = typed(text, "events", schema, _past_columns(schema, wanted), {"step": "step"})
    return Queries(wanted, asked, events, "e.row = a.row", "e.step")


def _from_log(
    log: Relation, schema: Schema, wanted: Sequence[Input], past: Part, telling: Sequence[str]
) -> Queries:
    """Of a log, each user is asked about once, after their last row and with its attributes."""
    if schema.user is None:
        raise InputError(
            f"The model has no user column, so give histories as 'hist_{schema.item}'."
        )
    is_past, columns = f"part = {past:d}", _past_columns(schema, wanted)
    settle_ids(log, log.require(schema.item, parts=[past]))
    for column in columns:
        if column in schema.outcomes:
            allow_absent(log, column.name, past)
        elif column.role == Role.HISTORY:
            log.require(column.name, "The model reads it.", [past])
    time = schema.time and log.require(schema.time, parts=[past])
    drop_incomplete_rows(log, [log.require(schema.user), schema.item, time], is_past)
    refuse_strangers(log, schema.user)
    order = f"if({is_past}, row, NULL)"
    if time:
        times = parse_times(log, time, schema, is_clock=schema.clock is not None)
        log.notes.append(times.describe(log, time))
        order = times.sql
    is_event = find_events(log, schema, past, telling)

    own = [each.column for each in wanted if each.group != Group.HISTORY]
    extra = {"user_key": log[schema.user], "t": order, "is_event": is_event}
    rows = typed(log, "rows", schema, dict.fromkeys(columns + own), extra)
    names = {column.name: rows[column.name] for column in columns if rows.find(column.name)}
    events = rows.derive("events", f"FROM {rows.name} WHERE is_event", names)
    belongs = "e.user_key = a.user_key AND e.t < coalesce(a.t, 'infinity'::DOUBLE)"
    asking = f"SELECT *, row AS place FROM {rows.name} WHERE part = {SCORED:d}"
    if past == SCORED:
        belongs = "e.user_key = a.user_key"
        asking = f"""
            SELECT *, min(row) OVER (PARTITION BY user_key) AS place FROM {rows.name}
            QUALIFY row_number() OVER (PARTITION BY user_key ORDER BY t DESC, row DESC) = 1"""
    return Queries(
        wanted, rows.derive("asked", asking, rows.columns), events, belongs, "e.t, e.row"
    )


def _past_columns(schema: Schema, wanted: Sequence[Input]) -> list[Column]:
    item = next(column for column in schema.columns if column.name == schema.item)
    return list(dict.fromkeys([item, *(e.column for e in wanted if e.group == Group.HISTORY)]))
