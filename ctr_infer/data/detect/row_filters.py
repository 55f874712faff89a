"""The rows that --where leaves out, and the events that it should."""

import re
from collections.abc import Iterable
from dataclasses import replace

from ctr_infer.data.detect.hints import names_a_deed, names_the_event
from ctr_infer.data.detect.patterns import MANY, determined_by
from ctr_infer.data.detect.profiles import Profiles
from ctr_infer.data.read.labels import check_values, parse_label, read_filter
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.relation import Relation
from ctr_infer.errors import InputError
from ctr_infer.schema import Schema

_UNDOING = re.compile("remove|delete|^undo")


def check_filters(log: Relation, schema: Schema, *, is_new: bool) -> None:
    """For training. On a later day, a value may well be absent."""
    for spec in schema.where:
        test, is_negated = read_filter(log, spec)
        log.require(test.column, "Choose one with --where.")
        if is_new and not is_negated:
            check_values(replace(log, notes=[]), test)


def filter_rows(log: Relation, schema: Schema) -> None:
    """A later file that lacks a test's column has been filtered already."""
    for spec in schema.where:
        test, is_negated = read_filter(log, spec)
        tested = []
        for source, rows in zip(log.sources, log.rows_by_file(), strict=True):
            if source.part != log.spared and source.file.type_of(test.column):
                tested.append(rows)
            elif source.part != log.spared:
                log.notes.append(f"{source.file.path} has no {test.column!r} for --where to test.")
        if not tested:
            continue
        is_tested = f"({' OR '.join(tested)})"
        own = replace(log, name=f"(FROM {log.name} WHERE {is_tested})")
        fails = f"if({is_tested}, {parse_label(own, test, schema)} = {is_negated}, false)"
        failing, count = own.one(f"count_if({fails}), count(*)")
        if not failing:
            log.notes.append(f"Every row passes --where {spec!r}.")
        elif failing == count and log.known is None:
            raise InputError(f"No row of {log.path} passes --where {spec!r}.")
        log.drop(fails, f"that fail --where {spec!r}")


def refuse_undoing_events(profiles: Profiles, schema: Schema, names: Iterable[str]) -> None:
    """Every row of an event log is a positive, which taking an item out of a cart is not."""
    log = profiles.table
    for each in profiles.of(names):
        undoing = sorted(filter(_undoes, each.examples)) if each.distinct <= 5 * MANY else []
        others = set(each.examples).difference(undoing)
        if not (undoing and (names_the_event(each.name) or any(map(names_a_deed, others)))):
            continue
        keys = (log.get(schema.item), log.get(schema.user))  # a deleted account is no event
        if not any(determined_by(log, key, [each.name])[each.name] for key in keys):
            spec = f"{each.name}!={'|'.join(undoing)}"
            raise InputError(
                f"{log.path} has events that undo others, such as {undoing[0]!r}. Leave them out "
                f"with --where {spec!r}, or count every row as a positive with --label ''."
            )


def _undoes(value: str) -> bool:
    """`remove_from_cart`, `cartItemDeleted` or `unfollow`."""
    negated = re.findall(r"(?:^|[\W_])un[\W_]?([a-z]+)", value.lower())
    return bool(_UNDOING.search(fold(value))) or any(map(names_a_deed, negated))
