"""What a log given as --history must be for the rows that are scored against it."""

from collections.abc import Collection

from ctr_infer.data.infer.doubts import possible_labels
from ctr_infer.data.infer.keys import USUAL_NAMES, unused_columns
from ctr_infer.data.infer.non_events import is_return
from ctr_infer.data.infer.patterns import MANY
from ctr_infer.data.infer.profiles import Profiles
from ctr_infer.data.read.labels import parse_label
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.sql import literal
from ctr_infer.errors import InputError
from ctr_infer.schema import Label, Schema

PAST, SCORED = Part.TRAIN, Part.TEST


def find_events(
    log: Relation, schema: Schema, past: Part = PAST, telling: Collection[str] = ()
) -> str:
    """SQL that is true for the rows that are history.

    Those are the positives, and skips too if the label is among the columns `telling` them apart.
    """
    return find_impressions(log, schema, past, telling)[0]


def find_impressions(
    log: Relation, schema: Schema, past: Part, telling: Collection[str]
) -> tuple[str, str]:
    """As `find_events`, and then SQL that is true for the positives among them."""
    label, own = _find_label(log, schema, past), log.only(past)
    is_event = is_positive = parse_label(own, label, schema) if label else "true"
    if label and fold(label.column) in map(fold, telling):
        cell = log[label.column]
        rows, skips = own.one(f"count(*), count(*) FILTER (NOT {is_positive})")
        is_event = f"{cell} IS NOT NULL"
        if rows >= MANY and not skips:  # or every user would seem to like all that they are shown
            log.notes.append(f"Every past {label.column!r} is a positive, so skips are unknown.")
            log.update({cell: f"if(part = {past:d}, NULL, {cell})"})
            is_event = is_positive = "true"
    is_event += f" AND NOT {is_return(own, schema)}"
    if nobody := schema.markers(schema.user):
        is_event += f" AND {log.get(schema.user)} NOT IN ({', '.join(map(literal, nobody))})"
    return f"if(part = {past:d}, {is_event}, false)", is_positive


def allow_absent(log: Relation, name: str, part: Part) -> str:
    """A history may leave out what became of its events, such as their watch times."""
    if not log.has(name, part):
        log.notes.append(f"There is no {name!r}, so it is missing for every past event.")
    return log.find(name) or log.add_column(name)


def _find_label(log: Relation, schema: Schema, past: Part) -> Label | None:
    """Training's first label, or one of a usual name that training had no other use for."""
    if schema.label and log.has(schema.label, past):
        return schema.labels[0]
    ignored = set(map(fold, schema.ignored))
    unused = unused_columns(log, schema, schema.columns)
    new = {fold(name): name for name in unused if fold(name) not in ignored}
    usual = (new.get(fold(name)) for name in USUAL_NAMES["label"])
    if name := next((each for each in usual if each and log.has(each, past)), None):
        return Label(name, name)
    labels = possible_labels(Profiles(log.only(past)), schema, new.values() if schema.label else ())
    if spec := next(filter(labels.get, labels), None):
        raise InputError(
            f"{log.path} has two classes in {spec!r}. Give that as {schema.labels[0].spec!r} if "
            "only its positives are history, or else remove it."
        )
    return None


def refuse_strangers(log: Relation, user: str) -> None:
    cell = log[user]
    past, scored = (log.only(part).one(f"min({cell})")[0] for part in (PAST, SCORED))
    is_in_log = f"{cell} IN (SELECT {cell} FROM {log.only(PAST).name})"
    if past and scored and not log.only(SCORED).any(is_in_log):
        raise InputError(
            f"No {user} of the rows, such as {scored!r}, is in {log.path}, which has {past!r}. "
            "Write the ids alike. If all the users are new, give a log with only its header."
        )


def refuse_own_events(log: Relation, schema: Schema) -> None:
    """Rows with no time see the whole log, so it must not hold those very rows."""
    pair = f"{log.get(schema.user)}, {log[schema.item]}"
    past, scored = (log.only(part) for part in (PAST, SCORED))
    (events,) = past.one("count(*)")
    (rows,) = scored.one("count(*)", f"{log.get(schema.user)} || {log[schema.item]} IS NOT NULL")
    (found,) = scored.one(
        "count(*)",
        f"hash({pair}) IN (SELECT hash({pair}) FROM {past.name})",
    )
    if found == rows > 0 and (rows == events or rows >= MANY):
        advice = f"Give them a {schema.time!r}" if schema.time else "Leave them out of the log"
        raise InputError(
            f"{log.path} holds the rows to be scored, and with no time each would see its own "
            f"event. {advice}, or give their histories as a column 'hist_{schema.item}'."
        )
