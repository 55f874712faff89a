"""Which rows were one request, and how long their outcomes took to be known."""

import re
from dataclasses import replace

from ctr_infer.data.detect.patterns import EXCEPTIONS, some_users
from ctr_infer.data.options import DataOptions
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.times import Times
from ctr_infer.errors import InputError
from ctr_infer.schema import Layout, Schema

REQUEST_NAMES = ("request_id", "impression_id", "slate_id", "page_view_id", "pv_id", "search_id")
USUAL_DELAY = 60  # seconds, for an outcome to happen and to reach whoever builds the next request
LONGEST_REQUEST = 3600  # an id whose rows are further apart has been used again

_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_DELAY = re.compile(rf"(?:(.+)=)?\s*(\d{{1,9}}(?:\.\d+)?)\s*({'|'.join(_UNITS)})")


def request_column(log: Relation, schema: Schema) -> str | None:
    """In these files. With no time, one of a usual name counts wherever it is met."""
    if schema.request:
        return log.find(schema.request)
    return log.find(*REQUEST_NAMES) if schema.layout.is_log and not schema.time else None


def with_request(log: Relation, schema: Schema, said: str | None, times: Times | None) -> Schema:
    """`said` is --request, for which "" means that there is none."""
    if said is not None:
        name = log.require(said, "Choose one with --request.") if said else None
        if name in schema.keys:
            raise InputError(f"--request cannot take {name!r}, which is a key column already.")
        return replace(schema, request=name)
    name = log.find(*REQUEST_NAMES) if schema.layout.is_log and times and times.is_clock else None
    if not (name and times) or name in schema.keys:
        return schema
    spans = f"""(
        SELECT max({times.sql}) - min({times.sql}) AS span, count(*) AS n
        FROM {some_users(log, schema).name} WHERE {log[name]} IS NOT NULL
        GROUP BY {log.get(schema.user)}, {log[name]})"""
    (share,) = replace(log, name=spans).one(f"sum(n * (span > {LONGEST_REQUEST})::INT) / sum(n)")
    return replace(schema, request=name) if (share or 0) <= EXCEPTIONS else schema


def with_delays(schema: Schema, options: DataOptions, *, is_new: bool) -> Schema:
    """Once its columns are known. A model that `is_new` has a default, and another its own."""
    specs = [options.delay] if isinstance(options.delay, str) else options.delay
    given = dict(_delay(schema, each) for each in specs)
    if not (schema.layout.is_log and schema.clock):
        if any(given.values()):
            raise InputError("--delay needs a log of users' events with a clock. Leave it out.")
        return schema
    is_usual = is_new and schema.layout == Layout.IMPRESSIONS
    common = given.pop("", max(schema.delay, USUAL_DELAY * is_usual))
    # The first label says which events a history has, so they all wait for it.
    delay = given.pop(schema.label or "", common)
    others = (each.name for each in schema.outcomes if each.name != schema.label)
    given = dict.fromkeys(others, common) | dict(schema.slow_outcomes) | given
    slow = {name: x for name, x in given.items() if x > delay}
    return replace(schema, delay=delay, slow_outcomes=tuple(slow.items()))


def delay_specs(schema: Schema) -> list[str]:
    """As --delay takes them."""
    if not (schema.layout.is_log and schema.clock):
        return []
    return [f"{schema.delay}s", *(f"{name}={each}s" for name, each in schema.slow_outcomes)]


def _delay(schema: Schema, spec: str) -> tuple[str, int]:
    """The outcome's column, or "" for all, and the seconds."""
    if not (parts := _DELAY.fullmatch(spec.strip())):
        raise InputError(f"--delay cannot take {spec!r}. Write 90s, 5m, 2h, 30d or LABEL=30d.")
    name, seconds = (parts[1] or "").strip(), round(float(parts[2]) * _UNITS[parts[3]])
    names = [*(x.name for x in schema.outcomes), *(x.column for x in schema.labels)]
    columns = {each: each for each in names}
    columns |= {each.name: each.column for each in schema.labels}
    column = next((columns[each] for each in columns if fold(each) == fold(name)), "")
    if name and not column:
        choices = ", ".join(columns) or "none"
        raise InputError(f"--delay cannot take {name!r}. The labels and outcomes are {choices}.")
    if name and column == schema.label and fold(name) not in map(fold, _first_names(schema)):
        raise InputError(
            f"{name!r} shares its column with the first label, so it cannot have a delay of its "
            "own. Give it a column of its own, or give one --delay for all."
        )
    return column, seconds


def _first_names(schema: Schema) -> tuple[str, str]:
    return schema.labels[0].name, schema.labels[0].column
