"""Refuses a log in which an unused column looks like its time or its label."""

import re
from collections.abc import Iterable, Sequence

from ctr_infer.data.detect.hints import (
    Hint,
    names_a_deed,
    names_no_event,
    names_the_event,
    outcome_hint,
)
from ctr_infer.data.detect.keys import USUAL_NAMES
from ctr_infer.data.detect.patterns import determined_by
from ctr_infer.data.detect.profiles import Profile, Profiles, could_be_times
from ctr_infer.data.detect.shapes import refuse_first_lines
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import literal
from ctr_infer.data.read.times import looks_like_date, looks_like_unix_time
from ctr_infer.errors import InputError
from ctr_infer.schema import Schema

_PURCHASE = "conver[st]|purchase|bought|buy"
_OUTCOME = re.compile(
    f"click|clk|label|target|outcome|response|{_PURCHASE}|like|engage|reward"
    "|opened|accepted|watched|viewed|played|tapped|installed"
)
_COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d\d){0,3}"
_CLASSES = {"0", "1", "-1", "true", "false"}
_YES = re.compile("y|yes|t|ja|oui|s[ií]|sim|pos|positive")
_NO = re.compile("n|no|f|nein|non|não|neg|negative")
_MOST_KINDS_OF_EVENT = 12


def refuse_unused_clock(profiles: Profiles, schema: Schema, names: Iterable[str]) -> None:
    """For a log that has no clock: without one, a history may be the future."""
    log = profiles.table
    for name in (each.name for each in profiles.of(names) if could_be_times(each)):
        cell = log[name]
        is_time = looks_like_date(cell)
        if not fold(name).endswith(("id", "code", "key", "number")):
            is_time += f" OR {looks_like_unix_time(cell)}"
            is_time += f" OR regexp_full_match({cell}, '{_COMPACT_DATE}')"
        times, values = log.one(f"count(*) FILTER ({is_time}), count({cell})")
        if times > 0.9 * values and _of_events(log, schema, [name]):
            keep = repr(schema.time or "")
            raise InputError(
                f"{log.path} has times in {name!r}. Order by them with --time {name!r}, or keep "
                f"{f'the order of {keep}' if schema.time else 'file order'} with --time {keep}."
            )


def clock_suspects(schema: Schema, names: Iterable[str]) -> list[str]:
    """Rows that bring their own history, or have none, need no time: only a rival is suspect."""
    if schema.layout.is_log:
        return list(names)
    usual = set(map(fold, USUAL_NAMES["time"]))
    return [name for name in names if schema.time and fold(name) in usual]


def possible_labels(profiles: Profiles, schema: Schema, names: Iterable[str]) -> dict[str, bool]:
    """The columns that could be labels, as `--label` takes them, and whether each is likely to."""
    found = {
        each.name: label
        for each in profiles.of(names)
        if (label := _as_label(profiles.table, each))
    }
    return dict(found[name] for name in _of_events(profiles.table, schema, list(found)))


def check_unlabelled(profiles: Profiles, schema: Schema, names: Iterable[str]) -> None:
    """Every row of an event log is a positive, so no column among `names` may say otherwise."""
    log, labels = profiles.table, possible_labels(profiles, schema, names)
    if spec := next(filter(labels.get, labels), None):
        refuse_first_lines(log, filter(spec.startswith, log.columns))
        where = f" To leave the others out, add --where {spec!r} to that." * ("=" in spec)
        raise InputError(
            f"Not every row of {log.path} seems to be a positive. Say which are, as with --label "
            f"{spec!r}, or count every row as one with --label ''.{where}"
        )
    note = "No --label column, so every row is a positive and negatives are sampled."
    could = f" It could be {' or '.join(map(repr, labels)):.300}."
    log.notes.append(note + could * bool(labels))


def _as_label(log: Relation, profile: Profile) -> tuple[str, bool] | None:
    name, values = profile.name, {each.lower(): each for each in sorted(profile.examples)}
    classes = len(values) + (len(values) == 1 and profile.rows < profile.total)
    if not 2 <= classes <= _MOST_KINDS_OF_EVENT or profile.source.is_list:
        return None
    is_named = bool(_OUTCOME.search(fold(name)))
    if values.keys() <= _CLASSES:
        spec = name if len(values) == 2 else f"{name}={profile.examples[0]}"
        return (spec, is_named) if classes == 2 else None
    if profile.numbers == profile.distinct or outcome_hint(name) == Hint.HONEST:
        return None
    is_named = is_named or names_a_deed(name) or names_the_event(name)
    yes = [value for key, value in values.items() if not _NO.fullmatch(key)]
    if classes == 2 and len(yes) == 1 and _YES.fullmatch(fold(yes[0])):
        return f"{name}={yes[0]}", True
    events = [value for key, value in values.items() if not names_no_event(key)]
    deeds = list(filter(names_a_deed, events))
    if events and len(events) < len(values) and (is_named or deeds):
        return f"{name}={'|'.join(events)}", True
    if classes == 2 and events and (is_named or len(deeds) == 2):
        positive = max(reversed(events), key=lambda value: _depth(log, name, value))
        return f"{name}={positive}", bool(deeds) or _ends_in_outcome(name)
    return None


def _depth(log: Relation, name: str, value: str) -> tuple[bool, ...]:
    """How far down the funnel an event is: a purchase is beyond a click, and that beyond a view."""
    (share,) = log.one(f"avg(({log[name]} = {literal(value)})::INT)")
    is_deed, is_outcome = names_a_deed(value), bool(_OUTCOME.match(fold(value)))
    return bool(re.match(_PURCHASE, fold(value))), is_deed and share < 0.25, is_outcome, is_deed


def _ends_in_outcome(name: str) -> bool:
    """`clicked_ad` or `event_type`, but not `order_channel` or `payment_type`."""
    return names_the_event(name) or outcome_hint(name) != Hint.NONE


def _of_events(log: Relation, schema: Schema, names: Sequence[str]) -> Sequence[str]:
    """A release date is the item's, and a date of birth the user's."""
    for key in (schema.item, schema.user):
        names = [name for name, yes in determined_by(log, log.get(key), names).items() if not yes]
    return names
