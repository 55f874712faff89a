"""What a log given as --history must be for the rows that are scored against it."""

from ctr_infer.data.infer.doubts import binary_columns, is_named_as_outcome
from ctr_infer.data.infer.keys import USUAL_NAMES, unused_columns
from ctr_infer.data.infer.patterns import MANY
from ctr_infer.data.read.labels import parse_label
from ctr_infer.data.read.relation import Part, Relation, fold
from ctr_infer.errors import InputError
from ctr_infer.schema import Label, Schema

PAST, SCORED = Part.TRAIN, Part.TEST


def find_events(log: Relation, schema: Schema, past: Part = PAST) -> str:
    """SQL that is true for the rows that are history."""
    label = _find_label(log, schema, past)
    is_positive = parse_label(log.only(past), label, schema) if label else "true"
    return f"if(part = {past:d}, {is_positive}, false)"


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
    outcomes = filter(is_named_as_outcome, new.values()) if schema.label else ()
    if names := binary_columns(log.only(past), schema, outcomes):
        raise InputError(
            f"{log.path} has two classes in {names[0]!r}. Call it {schema.label!r} if only its "
            "positives are history, or else remove it."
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
