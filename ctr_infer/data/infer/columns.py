"""Infers whom each column describes, and keeps out those that would leak or only be memorised."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ctr_infer.data.infer.keys import slate_column
from ctr_infer.data.infer.kinds import Profile
from ctr_infer.data.infer.patterns import (
    MANY,
    determines,
    is_row_number,
    separates,
    varies_only_with,
)
from ctr_infer.data.infer.unnamed_lists import find_history_lists
from ctr_infer.data.read.labels import parse_label
from ctr_infer.data.read.lists import member, split_lists
from ctr_infer.data.read.numbers import parse_numbers
from ctr_infer.data.read.relation import Part, Relation, fold
from ctr_infer.data.read.source_types import SourceType
from ctr_infer.schema import Column, Kind, Layout, Role, Schema

_REQUEST_WORDS = {
    "device", "page", "platform", "os", "browser", "app", "site", "channel", "query", "hour", "day",
    "weekday", "weekend",
}  # fmt: skip


@dataclass(frozen=True)
class Ignored:
    name: str
    reason: str


def infer_columns(
    log: Relation, schema: Schema, items: Relation | None, users: Relation | None
) -> Schema:
    """Fills in every column but the clock, from the training files. Notes what it leaves out."""
    training = log.only(Part.TRAIN)
    lists = _lists(training, schema, items)
    found = list(
        _with_lists(_plain(training, schema, lists, items, users), training, schema, lists)
    )
    ignored = [each for each in found if isinstance(each, Ignored)]
    log.notes.extend(f"Ignored column {each.name!r}: {each.reason}." for each in ignored)
    columns = tuple(each for each in found if isinstance(each, Column))
    return replace(schema, columns=columns, ignored=tuple(each.name for each in ignored))


def _lists(log: Relation, schema: Schema, items: Relation | None) -> dict[str, str]:
    """The history lists. `hist_len` and `credit_history` only have the names of such."""
    if schema.layout != Layout.SAMPLES:
        return {}
    known = tuple(items.columns) if items else ()
    named = find_history_lists(log, schema.item, known)
    return {
        name: named[name]
        for name, members in split_lists(log, schema.item, named).items()
        if name in known or log.find(name) or log.any(f"len({members}) > 1")
    }


def _plain(
    log: Relation,
    schema: Schema,
    lists: Mapping[str, str],
    items: Relation | None,
    users: Relation | None,
) -> Iterator[Column | Ignored]:
    """Every column that is not a history list, the keys first."""
    if schema.user:
        yield Column(schema.user, Role.USER, Kind.CATEGORY)
    if schema.item:
        yield Column(schema.item, Role.ITEM, Kind.CATEGORY)
    seen = {fold(name) for name in (*schema.keys, *lists.values()) if name}
    for table, role in ((items, Role.ITEM), (users, Role.USER), (log, None)):
        for name in table.columns if table else ():
            if table is None or fold(name) in seen:
                continue
            seen.add(fold(name))
            if role:
                yield _attribute(table, name, role, schema)
            elif not log.has(name, Part.TRAIN):
                yield Ignored(name, "not every training file has it")
            elif name in lists:
                yield _listed_column(log, name, schema)
            else:
                yield _log_column(log, name, schema, _request(log, schema, lists))


def _with_lists(
    found: Iterator[Column | Ignored], log: Relation, schema: Schema, lists: Mapping[str, str]
) -> Iterator[Column | Ignored]:
    """Pairs columns with their history lists, then adds the lists that stand alone."""
    unpaired, taken = dict(lists), {schema.time, schema.label, schema.weight}
    for each in found:
        taken.add(each.name)
        is_pairable = isinstance(each, Column) and each.role in (Role.ITEM, Role.HISTORY)
        if isinstance(each, Column) and is_pairable and each.kind != Kind.LIST:
            each = replace(each, history=unpaired.pop(each.name, None))
        yield each
    split = split_lists(log, schema.item, lists) if unpaired else {}
    for name, column in unpaired.items():
        if name in taken:
            yield Ignored(column, f"{name!r} is not part of a history")
        else:
            members = f"(SELECT {member(f'unnest({split[name]})')} AS c0 FROM {log.name})"
            profile = Profile.of(
                replace(log, name=members, columns={name: "c0"}), name, schema.missing
            )
            yield replace(profile.column(Role.HISTORY), history=column)


def _attribute(table: Relation, name: str, role: Role, schema: Schema) -> Column | Ignored:
    profile = Profile.of(table, name, schema.missing)
    column = profile.column(role)
    reason = _why_useless(table, profile, column)
    return Ignored(name, reason) if reason else column


def _listed_column(log: Relation, name: str, schema: Schema) -> Column:
    """A column that the history has too is the item's, unless it is an outcome such as a rating."""
    column = Profile.of(log, name, schema.missing).column(Role.ITEM)
    is_outcome = not determines(log, log[schema.item], log[name]) and _leaks(log, column, schema)
    return replace(column, role=Role.HISTORY) if is_outcome else column


def _role(log: Relation, name: str, schema: Schema, request: str) -> Role:
    cell = log[name]
    if schema.layout == Layout.TABLE:
        return Role.CANDIDATE
    if determines(log, log[schema.item], cell):
        return Role.ITEM
    if determines(log, log.get(schema.user), cell):
        return Role.USER
    if schema.layout == Layout.EVENTS:  # a sampled negative has no rating and no price paid
        return Role.HISTORY
    is_shared = determines(log, request, cell)
    if schema.layout == Layout.SAMPLES and not schema.time:
        is_shared = is_shared or None  # several requests may have had one history
    if is_shared is None:  # a request can give one value for all candidates, but not the reverse
        is_shared = not _REQUEST_WORDS.isdisjoint(re.findall("[a-z]+", name.lower()))
    return Role.CONTEXT if is_shared else Role.CANDIDATE


def _request(log: Relation, schema: Schema, lists: Mapping[str, str]) -> str:
    """SQL for what the rows of one request have in common."""
    history = lists.get(schema.item)
    moment = schema.time or slate_column(log, schema) or history
    return f"{log.get(schema.user or history)} || ' ' || {log.get(moment)}"


def _log_column(log: Relation, name: str, schema: Schema, request: str) -> Column | Ignored:
    cell, item, user = log[name], log.get(schema.item), log.get(schema.user)
    profile = Profile.of(log, name, schema.missing)
    column = profile.column(_role(log, name, schema, request))
    varies = column.role not in (Role.ITEM, Role.USER)

    if reason := _why_useless(log, profile, column):
        return Ignored(name, reason)
    could_be_id = varies and schema.has_history and profile.integers == profile.distinct
    is_id = column.kind == Kind.CATEGORY or could_be_id
    if is_id and profile.distinct >= MANY:
        if schema.item and determines(log, cell, item):
            return Ignored(name, "it is another name for the item")
        if schema.user and determines(log, cell, user):
            return Ignored(name, "each value is one user's, like an order or a session")
    if schema.label and _leaks(log, column, schema, could_be_outcome=varies):
        return Ignored(name, f"it gives away {schema.label!r}")
    return column


def _why_useless(table: Relation, profile: Profile, column: Column) -> str | None:
    """Why a column is no feature, whatever it describes."""
    if table.source_type(column.name) == SourceType.INDEX:
        return "it is a DataFrame's index"
    if not profile.distinct:
        return "it is empty"
    if profile.distinct == 1 and not table.any(f"{table[column.name]} IS NULL"):
        return "it has one value"
    if profile.holds_dates:
        return "it holds dates"
    if is_row_number(table, profile):
        return "it numbers the rows"
    if column.kind == Kind.CATEGORY and profile.distinct >= MANY:
        if profile.distinct > 0.8 * profile.rows:
            return "nearly every row has its own value"
        if profile.words >= 4 and profile.distinct >= 50 * MANY:
            return "it is free text"
    return None


def _leaks(log: Relation, column: Column, schema: Schema, could_be_outcome: bool = True) -> bool:
    """Whether a column is known only after the label: a copy of it, a dwell time, a purchase."""
    cell, label = log[column.name], parse_label(log, schema.labels[0], schema)
    if varies_only_with(log, cell, label):
        return True
    if not could_be_outcome:
        return False
    if column.kind == Kind.NUMBER:
        number = parse_numbers(log, column.name, schema.decimal, column.missing)
        return separates(log, f"coalesce({number}, '-inf')", label)
    rows, values = log.one(f"count(*), count(DISTINCT {cell})")
    return rows >= MANY * values and bool(determines(log, f"coalesce({cell}, '')", label))
