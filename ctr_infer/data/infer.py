"""Infers whom each column describes, and keeps out those that would leak or only be memorised."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ctr_infer.data.kinds import Profile
from ctr_infer.data.lists import history_lists, split_lists
from ctr_infer.data.numbers import parse_labels, parse_numbers
from ctr_infer.data.table import Part, Table, fold
from ctr_infer.errors import InputError
from ctr_infer.schema import Column, Kind, Layout, Role, Schema

MANY = 20
"""With fewer rows or values than this, a pattern may be chance."""

EXCEPTIONS = 0.02
"""A customer who moves abroad does not stop the country from being the customer's."""

_LENGTHS = ("len", "length", "size", "count", "mask")


@dataclass(frozen=True)
class Ignored:
    name: str
    reason: str


def infer_columns(log: Table, schema: Schema, items: Table | None, users: Table | None) -> Schema:
    """Fills in every column but the clock, from the training files. Notes what it leaves out."""
    found = list(_infer(log, schema, items, users))
    ignored = [each for each in found if isinstance(each, Ignored)]
    log.notes.extend(f"Ignored column {each.name!r}: {each.reason}." for each in ignored)
    columns = tuple(each for each in found if isinstance(each, Column))
    return replace(schema, columns=columns, ignored=tuple(each.name for each in ignored))


def _infer(
    log: Table, schema: Schema, items: Table | None, users: Table | None
) -> Iterator[Column | Ignored]:
    known = tuple(items.columns) if items else ()
    lists = history_lists(log, schema.item, known) if schema.layout == Layout.SAMPLES else {}
    keys = (schema.user, schema.item, schema.time, schema.label, schema.weight)
    seen = {fold(name) for name in (*keys, *lists.values()) if name}
    training = replace(log, name=f"(FROM {log.name} WHERE part = {Part.TRAIN:d})")

    def is_new(name: str) -> bool:
        new = fold(name) not in seen
        seen.add(fold(name))
        return new

    found: list[Column | Ignored] = []
    if schema.user:
        found.append(Column(schema.user, Role.USER, Kind.CATEGORY))
    found.append(Column(schema.item, Role.ITEM, Kind.CATEGORY))
    for table, role in ((items, Role.ITEM), (users, Role.USER)):
        if table:
            found += [_attribute(table, name, role) for name in filter(is_new, table.columns)]
    for name in filter(is_new, log.columns):
        if log.has(name, Part.TRAIN):
            found.append(_log_column(training, name, schema, has_list=name in lists))
        else:
            found.append(Ignored(name, "not every training file has it"))

    for each in found:
        can_have_list = isinstance(each, Column) and each.role in (Role.ITEM, Role.HISTORY)
        if isinstance(each, Column) and can_have_list and each.kind != Kind.LIST:
            each = replace(each, history=lists.pop(each.name, None))
        yield each
    for name, column in lists.items():
        if fold(name) in _LENGTHS or log.find(name) or name in known:
            yield Ignored(column, "it is not a list that the model can use")
        else:
            yield _list_column(training, name, column, schema.item)


def _useless(profile: Profile, column: Column, rows: int) -> str | None:
    """Why a column is no feature, whatever it describes."""
    if not profile.distinct:
        return "it is empty"
    if profile.distinct == 1 and profile.rows == rows:
        return "it has one value"
    if profile.holds_dates:
        return "it holds dates"
    if column.kind == Kind.CATEGORY and profile.distinct >= MANY:
        if profile.distinct > 0.8 * profile.rows:
            return "nearly every row has its own value"
        if profile.words >= 4 and profile.distinct >= 50 * MANY:
            return "it is free text"
    return None


def _is_row_number(table: Table, profile: Profile) -> bool:
    """Distinct integers that fill a range or rise through the file. A quantity does neither."""
    if not profile.rows == profile.distinct == profile.integers >= MANY:
        return False
    value = f"{table[profile.name]}::DOUBLE"
    steps = f"(SELECT {value} AS v, v - lag(v) OVER (ORDER BY row) AS step FROM {table.name})"
    span, rising = replace(table, name=steps).one("max(v) - min(v), bool_and(step > 0)")
    return bool(rising or span < 2 * profile.rows)


def _attribute(table: Table, name: str, role: Role) -> Column | Ignored:
    profile = Profile.of(table, name)
    column = profile.column(role)
    if _is_row_number(table, profile):
        return Ignored(name, "it numbers the rows")
    reason = _useless(profile, column, *table.one("count(*)"))
    return Ignored(name, reason) if reason else column


def _log_column(log: Table, name: str, schema: Schema, has_list: bool) -> Column | Ignored:
    cell, item, user = log[name], log[schema.item], log.get(schema.user)
    profile = Profile.of(log, name)
    of_item = _determines(log, item, cell)
    if of_item or (has_list and of_item is None):
        role = Role.ITEM
    elif has_list:
        role = Role.HISTORY
    elif _determines(log, user, cell):
        role = Role.USER
    else:
        role = Role.HISTORY if schema.layout == Layout.EVENTS else Role.CONTEXT
    column = profile.column(role)
    if has_list:
        return column

    varies = role in (Role.HISTORY, Role.CONTEXT)
    if profile.holds_dates and varies and not schema.time and schema.layout != Layout.SAMPLES:
        raise InputError(f"{log.path} has times in {name!r}. Order by them with --time {name!r}.")
    if _is_row_number(log, profile):
        return Ignored(name, "it numbers the rows")
    if reason := _useless(profile, column, *log.one("count(*)")):
        return Ignored(name, reason)
    is_id = column.kind == Kind.CATEGORY or (varies and profile.integers == profile.distinct)
    if is_id and profile.distinct >= MANY:
        if _determines(log, cell, item):
            return Ignored(name, "it is another name for the item")
        if _determines(log, cell, user):
            return Ignored(name, "each value is one user's, like an order or a session")
    if schema.label and _reveals_label(log, column, schema):
        return Ignored(name, f"it gives away {schema.label!r}")
    return column


def _list_column(log: Table, name: str, column: str, item: str) -> Column:
    """A history list that has no counterpart for the candidate: past ratings, say."""
    split = split_lists(log, item, {**history_lists(log, item), name: column})[name]
    members = f"""(SELECT nullif(trim(unnest({split}), ' ''"'), '') AS c0 FROM {log.name})"""
    profile = Profile.of(replace(log, name=members, columns={name: "c0"}), name)
    return replace(profile.column(Role.HISTORY), history=column)


def _determines(table: Table, key: str, value: str) -> bool | None:
    """Whether rows with one key have one value, or None if the rows cannot tell.

    Exceptions count against the rows without the commonest value, so that a flag which is nearly
    always 0 does not seem to be determined by everything.
    """
    query = f"""
        WITH pairs AS (
            SELECT {key} AS k, {value} AS v, count(*) AS n FROM {table.name}
            WHERE k IS NOT NULL AND v IS NOT NULL GROUP BY k, v
            QUALIFY sum(n) OVER (PARTITION BY k) > 1)
        SELECT (SELECT sum(n) FROM (SELECT sum(n) - max(n) AS n FROM pairs GROUP BY k)),
               (SELECT sum(n) - max(n) FROM (SELECT sum(n) AS n FROM pairs GROUP BY v))"""
    exceptions, uncommon = table.db.execute(query).fetchall()[0]
    return bool(exceptions <= EXCEPTIONS * uncommon) if uncommon else None


def _reveals_label(log: Table, column: Column, schema: Schema) -> bool:
    """Whether a column is an outcome: a copy of the label, or a dwell time or a purchase."""
    assert schema.label
    label, cell = parse_labels(log, schema.label), f"coalesce({log[column.name]}, '')"
    positives, negatives, values, among_positives, among_negatives = log.one(f"""
        count(*) FILTER ({label}), count(*) FILTER (NOT {label}), count(DISTINCT {cell}),
        count(DISTINCT {cell}) FILTER ({label}), count(DISTINCT {cell}) FILTER (NOT {label})""")
    if not positives or not negatives or positives + negatives < MANY:
        return False
    if among_negatives == 1:
        usual = f"(SELECT any_value({cell}) FROM {log.name} WHERE NOT {label})"
        (telling,) = log.one("count(*)", f"{cell} != {usual}")
        if (positives / (positives + negatives)) ** telling < 1e-3:  # or else it may be chance
            return True
    if among_positives + among_negatives == values <= (positives + negatives) / MANY:
        return True
    if column.kind != Kind.NUMBER or min(positives, negatives) < MANY / 4:
        return False
    number = f"coalesce({parse_numbers(log, column.name, schema.decimal, column.missing)}, -1e300)"
    (apart,) = log.one(f"""
        min({number}) FILTER ({label}) > max({number}) FILTER (NOT {label})
        OR max({number}) FILTER ({label}) < min({number}) FILTER (NOT {label})""")
    return bool(apart)
