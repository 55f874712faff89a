"""Refuses a log in which an unused column looks like its time or its label."""

import re
from collections.abc import Iterable

from ctr_infer.data.infer.keys import USUAL_NAMES
from ctr_infer.data.infer.patterns import determines
from ctr_infer.data.read.relation import Relation, fold
from ctr_infer.data.read.times import looks_like_date, looks_like_unix_time
from ctr_infer.errors import InputError
from ctr_infer.schema import Schema

_OUTCOME = re.compile(
    "click|clk|label|target|outcome|response|conver[st]|purchase|bought|buy|like|engage|reward"
)
_COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d\d){0,3}"


def refuse_unused_clock(log: Relation, schema: Schema, names: Iterable[str]) -> None:
    """For a log that has no clock: without one, a history may be the future."""
    for name in names:
        cell = log[name]
        is_time = looks_like_date(cell)
        if not fold(name).endswith(("id", "code", "key", "number")):
            is_time += f" OR {looks_like_unix_time(cell)}"
            is_time += f" OR regexp_full_match({cell}, '{_COMPACT_DATE}')"
        times, values = log.one(f"count(*) FILTER ({is_time}), count({cell})")
        if times > 0.9 * values and _is_of_events(log, schema, name):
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


def binary_columns(log: Relation, schema: Schema, names: Iterable[str]) -> list[str]:
    """Those that could be labels: of two classes, and neither the item's nor the user's."""
    found = []
    for name in names:
        cell = f"lower({log[name]})"
        if not log.any(f"{cell} NOT IN ('0', '1', '-1', 'true', 'false')"):
            (classes,) = log.one(f"count(DISTINCT {cell})")
            if classes == 2 and _is_of_events(log, schema, name):
                found.append(name)
    return found


def is_named_as_outcome(name: str) -> bool:
    return bool(_OUTCOME.search(fold(name)))


def _is_of_events(log: Relation, schema: Schema, name: str) -> bool:
    """A release date is the item's, and a date of birth the user's."""
    return not any(determines(log, log.get(key), log[name]) for key in (schema.item, schema.user))
