"""Rows that are not what they seem: those of nobody or of no item, and returns."""

from dataclasses import replace

from ctr_infer.data.detect.hints import names_a_quantity
from ctr_infer.data.detect.keys import drop_incomplete_rows
from ctr_infer.data.detect.kinds import column_of
from ctr_infer.data.detect.patterns import MANY, determined_by
from ctr_infer.data.detect.profiles import Profiles
from ctr_infer.data.detect.row_filters import filter_rows
from ctr_infer.data.read.numbers import parse_numbers
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.schema_file import SchemaFile
from ctr_infer.data.read.sql import literal, matches
from ctr_infer.schema import Kind, Layout, Role, Schema

Markers = tuple[str, ...]

_NOBODY = (
    r"(?i)#?n/?a|<na>|nan|\(?(null|none|nil|not.?set)\)?|\\N|[-?]|-\d+|undefined|unknown|unk"
    r"|anon(ymous)?|guest|nobody|missing|0[-0]*|\([a-z ]+\)|<[a-z ]+>"
)
_LARGE_SHARE = 0.01  # of all rows, before a marker such as NULL is taken for nobody
_BEYOND_THE_KEENEST, _BEYOND_THE_USUAL = 4, 10  # times the rows of those ids


def keep_events(
    log: Relation, schema: Schema, declared: SchemaFile
) -> tuple[Schema, dict[str, Markers]]:
    """Drops the rows that fail --where or lack a key, and returns.

    Gives, by key column, the ids that stand for nobody and for no item.
    """
    filter_rows(log, schema)
    # A model of samples may be given a log, but its item's markers are padding.
    is_of_logs = (log.known or schema).layout.is_log and not schema.takes_rows_as_given
    markers: dict[str, Markers] = {}
    for key in filter(None, (schema.user, schema.item * is_of_logs)):
        own = (c.missing for c in declared.columns if log.find(c.name) == log.find(key))
        markers[key] = next(own, ()) if declared.columns else _find_placeholders(log, key)
    if schema.layout.is_log:  # a row that brings its own history, or needs none, is still of use
        _blank(log, schema, markers)
    drop_incomplete_rows(log, [schema.user, schema.item, schema.time])
    if not schema.layout.is_log:
        _blank(log, schema, markers)
    if schema.layout != Layout.EVENTS:
        return schema, markers
    if declared.quantity is None:
        schema = replace(schema, quantity=_find_quantity(log, schema))
    elif declared.quantity:
        schema = replace(schema, quantity=log.require(declared.quantity))
    if schema.quantity:
        returns = is_return(log, replace(schema, columns=declared.columns))
        log.drop(returns, f"with a negative {schema.quantity!r}, as returns")
    return schema, markers


def _find_placeholders(log: Relation, key: str) -> Markers:
    """Ids such as NULL or -1 that have far more rows than a user or an item has.

    0 may be the first of the ids, and the keenest, so it must stand out from all the others.
    """
    counts = f"""(
        SELECT id, n, {matches("id", _NOBODY)} AS is_marker
        FROM (SELECT {log[key]} AS id, count(*) AS n FROM {log.name} GROUP BY id)
        WHERE id IS NOT NULL)"""
    rows, keenest, usual, has_negatives, markers = replace(log, name=counts).one(f"""
        sum(n), max(n) FILTER (NOT is_marker), avg(n) FILTER (NOT is_marker),
        count_if(prefix(id, '-')) >= {MANY}, max_by((id, n), n, {MANY}) FILTER (is_marker)""")
    if not (markers and keenest):
        return ()

    def stands_out(marker: str, count: int) -> bool:
        if marker[0] == "0" or (marker[0] == "-" and has_negatives):
            return bool(count > _BEYOND_THE_KEENEST * keenest)
        return bool(count > min(2 * keenest, _BEYOND_THE_USUAL * usual))

    large = [(marker, n) for marker, n in markers if n >= max(MANY, _LARGE_SHARE * rows)]
    return tuple(sorted(marker for marker, n in large if stands_out(marker, n)))


def _blank(log: Relation, schema: Schema, markers: dict[str, Markers]) -> None:
    """Empties the keys' cells where they stand for nobody or for no item."""
    for key, own in markers.items():
        is_marker = f"{log.get(key)} IN ({', '.join(map(literal, own))})"
        if own and log.any(is_marker):
            (count,), shown = log.one("count(*)", is_marker), " or ".join(map(repr, own))
            what = "nobody" if key == schema.user else "no item"
            log.notes.append(f"In {count:,} rows, {key!r} is {shown}, which stands for {what}.")
            log.update({log[key]: f"if({is_marker}, NULL, {log[key]})"})


def _find_quantity(log: Relation, schema: Schema) -> str | None:
    """The column of an event log that says how many were bought, if it has any returns."""
    names = [x for x in log.columns if names_a_quantity(x) and x not in schema.keys[:2]]
    for profile in Profiles(log, schema.missing).of(x for x in names if log.has(x, Part.TRAIN)):
        if column_of(profile, Role.HISTORY).kind != Kind.NUMBER:
            continue
        name = profile.name
        (returns,) = log.one("count(*)", is_return(log, replace(schema, quantity=name)))
        # A stock is the item's, and a ledger that is mostly below 0 counts what goes out.
        if (
            0 < 2 * returns < profile.rows
            and not determined_by(log, log[schema.item], [name])[name]
        ):
            return name
    return None


def is_return(log: Relation, schema: Schema) -> str:
    """SQL that is true for returns and cancellations."""
    if not (schema.quantity and log.find(schema.quantity)):
        return "false"
    own = (marker for c in schema.columns if c.name == schema.quantity for marker in c.missing)
    number = parse_numbers(log, schema.quantity, schema.decimal, (*schema.missing, *own))
    return f"coalesce({number} < 0, false)"
