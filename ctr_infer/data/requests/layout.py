"""How the files that are given to a trained model hold its inputs, and what they must not lack."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum

from ctr_infer.data.detect.keys import USUAL_NAMES
from ctr_infer.data.detect.patterns import MANY
from ctr_infer.data.prepare.history_log import PAST, SCORED
from ctr_infer.data.read.lists import history_lists
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_FIELD_BYTES
from ctr_infer.schema import Column, Group, Input, Layout, Schema


class Purpose(Enum):
    """What is to be done with the rows."""

    SCORE = "score"  # every one of them, in its place
    RETRIEVE = "retrieve for"  # they have no candidates, and may be the log of their own events
    EVALUATE = "judge by"  # they are like training's test rows


def describe_files(
    log: Relation, schema: Schema, inputs: Sequence[Input], purpose: Purpose, users: Relation | None
) -> Schema:
    """The schema by which to read these files, whatever the layout of training's was."""
    has_past = log.sources[0].part == PAST
    if purpose == Purpose.EVALUATE:
        _require_keys(log, schema, has_past)
    elif purpose == Purpose.RETRIEVE:
        inputs = [each for each in inputs if each.group != Group.CANDIDATE]
    _require_own_columns(log, schema, inputs, purpose, users)
    in_history = [each.column for each in inputs if each.group == Group.HISTORY]
    found = _find_lists(log, schema)
    if purpose == Purpose.EVALUATE:
        layout = schema.layout
    elif purpose == Purpose.SCORE and not in_history:
        layout = Layout.TABLE
    elif schema.item in found and not has_past:
        layout = Layout.SAMPLES
    elif has_past or (purpose == Purpose.RETRIEVE and schema.user and log.find(schema.item)):
        layout = schema.layout if schema.layout.is_log else Layout.IMPRESSIONS
    else:
        layout = Layout.SAMPLES if in_history else Layout.TABLE

    read = {schema.user, schema.item, *(each.column.name for each in inputs)}
    time, lists = schema.time if purpose == Purpose.EVALUATE else None, {}
    if layout == Layout.SAMPLES:
        lists = _require_lists(log, schema, in_history, found, purpose)
    elif layout.is_log:
        part = PAST if has_past else SCORED
        time = schema.time or _usual_time(log, schema, part)
        _require_events(log, replace(schema, time=time), in_history, part, purpose)
        read |= {time, schema.quantity}
    # Training's rows are known again by all their columns, and not only by those of the graph.
    columns = [c for c in schema.columns if c.name in read or purpose == Purpose.EVALUATE]
    # No item of a history is recommended, however few of them the graph reads.
    is_listed = all(each.group != Group.CANDIDATE for each in inputs)
    return replace(
        schema,
        layout=layout,
        columns=tuple(replace(c, history=lists.get(c.name)) for c in columns),
        user=schema.user if schema.user and log.find(schema.user) else None,
        time=time,
        max_history=MAX_FIELD_BYTES if is_listed else schema.max_history,
    )


def _require_keys(log: Relation, schema: Schema, has_past: bool) -> None:
    if schema.layout.is_log and not has_past:
        raise InputError(
            "The rows' histories, and counting, need the log that came before them. Give it as "
            "--history; if all the users are new, give a log with only its header."
        )
    for name in schema.keys:
        is_outcome = name not in (schema.user, schema.item, schema.time)
        log.require(name, "The model was trained with it.", [SCORED, *[PAST] * (not is_outcome)])


def _require_own_columns(
    log: Relation, schema: Schema, inputs: Sequence[Input], purpose: Purpose, users: Relation | None
) -> None:
    """Those of the user, the context and the candidate."""
    absent = []
    if schema.item and purpose != Purpose.RETRIEVE:
        log.require(schema.item, parts=[SCORED])
    for each in (each for each in inputs if each.group != Group.HISTORY):
        name = each.column.name
        if schema.follows_from_id(each.column):
            absent += [repr(name)] * (not log.has(name, SCORED))
        elif each.group != Group.USER or name == schema.user:
            log.require(name, "The model reads it.", [SCORED])
        elif not (users and users.find(name)):
            log.require(name, "Add it, or supply it with --users.", [SCORED])
    if absent:
        verb = "they come" if absent[1:] else "it comes"
        log.notes.append(f"The rows have no {', '.join(absent)}, so {verb} from the catalogue.")
    for name in filter(None, (schema.user, schema.item)) if purpose == Purpose.SCORE else ():
        gaps, row = log.only(SCORED).one("count(*), min(row)", f"{log.get(name)} IS NULL")
        if gaps and log.has(name, SCORED):
            log.notes.append(f"Rows with no {name}: {gaps:,}, starting at {log.place(row)}.")


def _find_lists(log: Relation, schema: Schema) -> dict[str, str]:
    """The main history's columns, under training's names or the usual ones."""
    named = history_lists(log, schema.item, tuple(column.name for column in schema.columns))
    further = {log.find(column.name) for column in schema.further_histories}
    lists = {c.name: log.find(_list_name(c)) or named.get(c.name) for c in schema.columns}
    return {name: own for name, own in lists.items() if own and own not in further}


def _list_name(column: Column) -> str:
    return column.history or f"hist_{column.name}"


def _require_lists(
    log: Relation,
    schema: Schema,
    in_history: Sequence[Column],
    found: dict[str, str],
    purpose: Purpose,
) -> dict[str, str]:
    item = next(column for column in schema.columns if column.name == schema.item)
    if item.name not in found:
        lacks = f"no list column {_list_name(item)!r}"
        if purpose == Purpose.RETRIEVE:
            lacks = f"neither users' events, in {item.name!r}, nor lists, in {_list_name(item)!r}"
        advice = "" if purpose == Purpose.EVALUATE else ", or give a log of events with --history"
        raise InputError(
            f"This model needs each row's history, and {log.path} has {lacks}. Add it{advice}."
        )
    if not log.find(item.name):  # lists are split by what does not occur in the candidates' ids
        log.add_column(item.name)
    lists = {}
    for column in (item, *in_history):
        name = found.get(column.name, _list_name(column))
        if column.name in found or not schema.follows_from_id(column):
            lists[column.name] = _require_past(log, schema, column, name, [PAST, SCORED], purpose)
    return lists


def _require_events(
    log: Relation, schema: Schema, in_history: Sequence[Column], part: Part, purpose: Purpose
) -> None:
    if schema.user is None:
        raise InputError(
            "This model was trained with no user column, so it cannot use a log. Give each row's "
            f"history as a column 'hist_{schema.item}'."
        )
    log.require(schema.user)
    for name in filter(None, (schema.item, schema.time)):
        log.require(name, parts=[part])
    parts = [PAST, SCORED] if purpose == Purpose.EVALUATE else [part]
    for column in (each for each in in_history if not schema.follows_from_id(each)):
        _require_past(log, schema, column, column.name, parts, purpose)


def _require_past(
    log: Relation, schema: Schema, column: Column, name: str, parts: list[Part], purpose: Purpose
) -> str:
    """As in a request, a history may leave out its outcomes, and a retriever's its times."""
    optional = [c.name for c in schema.outcomes] + [schema.time] * (purpose == Purpose.RETRIEVE)
    if column.name not in optional:
        return log.require(name, f"The model needs the history's {column.name}.", parts)
    if any(each.part in parts and not each.file.type_of(name) for each in log.sources):
        log.notes.append(f"There is no {name!r}, so it is missing for those past events.")
    return log.find(name) or log.add_column(name)


def _usual_time(log: Relation, schema: Schema, part: Part) -> str | None:
    """Samples need no time, so a model of them may first meet one in a log."""
    if schema.layout != Layout.SAMPLES or schema.has_printed_ids:
        return None
    known = {*schema.ignored, *(column.name for column in schema.columns)}
    found = filter(None, map(log.find, USUAL_NAMES["time"]))
    return next((name for name in found if name not in known and log.has(name, part)), None)


def check_history(log: Relation, schema: Schema, purpose: Purpose) -> None:
    """Refuses a log that is of other users than the rows, or that would give the rows away."""
    if not (schema.layout.is_log and schema.user and log.sources[0].part == PAST):
        return
    user, past, scored = log[schema.user], log.only(PAST), log.only(SCORED)
    (in_log,), (in_rows,) = past.one(f"min({user})"), scored.one(f"min({user})")
    if in_log and in_rows and not scored.any(f"{user} IN (SELECT {user} FROM {past.name})"):
        raise InputError(
            f"No {schema.user} of the rows, such as {in_rows!r}, is in {log.path}, which has "
            f"{in_log!r}. Write the ids alike. If all the users are new, give a log with only its "
            "header."
        )
    time = schema.time if schema.time and log.has(schema.time, SCORED) else None
    sees_ties = schema.has_ordered_ties and purpose == Purpose.SCORE
    if purpose == Purpose.RETRIEVE or (time and not sees_ties):
        return
    pair, (events,) = f"hash({user}, {log[schema.item]}, {log.get(time)})", past.one("count(*)")
    (rows,) = scored.one(f"count({user} || {log[schema.item]})")
    (found,) = scored.one("count(*)", f"{pair} IN (SELECT {pair} FROM {past.name})")
    if found == rows > 0 and (rows == events or rows >= MANY):
        is_timed = schema.time and not sees_ties
        advice = f"Give them a {schema.time!r}" if is_timed else "Leave them out of the log"
        why = "under --ties ordered" if time else "with no time"
        raise InputError(
            f"{log.path} holds the rows to be scored, and {why} each would see its own "
            f"event. {advice}, or give their histories as a column 'hist_{schema.item}'."
        )
    if not time:
        log.notes.append("The rows have no time, so each sees all of its user's events.")
