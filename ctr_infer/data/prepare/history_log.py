"""Which rows of a log are events, and which of those are positives, once its schema is known."""

from ctr_infer.data.detect.keys import USUAL_NAMES, unused_columns
from ctr_infer.data.detect.non_events import keep_events
from ctr_infer.data.detect.patterns import MANY
from ctr_infer.data.detect.profiles import Profiles
from ctr_infer.data.detect.schema_checks import possible_labels
from ctr_infer.data.read.labels import parse_label
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.schema_file import SchemaFile
from ctr_infer.errors import InputError
from ctr_infer.schema import Label, Schema

PAST, SCORED = Part.TRAIN, Part.TEST


def keep_known_events(log: Relation, schema: Schema) -> None:
    """Drops what training dropped: rows that fail --where or lack a real key, and returns."""
    keep_events(log, schema, SchemaFile(columns=schema.columns, quantity=""))


def find_positives(log: Relation, schema: Schema, part: Part, *, has_skips: bool) -> str:
    """SQL that is true for a part's positives. A log with no label has only those.

    If a history `has_skips`, its negatives are events too, which the label's column tells apart.
    """
    label, own = _find_label(log, schema, part), log.only(part)
    if label is None:
        return "true"
    is_positive, is_own = parse_label(own, label, schema), f"part = {part:d}"
    if has_skips and label != schema.labels[0]:  # they would pass for positives
        log.drop(f"{is_own} AND NOT {is_positive}", f"with a negative {label.column!r}")
    elif has_skips and not own.any(f"NOT {is_positive}") and own.one("count(*)")[0] >= MANY:
        # Every user would seem to like all that they are shown.
        log.notes.append(f"Every past {label.column!r} is a positive, so skips are unknown.")
        log.update({log[label.column]: f"if({is_own}, NULL, {log[label.column]})"})
        return "true"
    return is_positive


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
