"""A user's lists of items besides the main history, such as purchases beside clicks."""

from dataclasses import replace

from ctr_infer.data.detect.padding import find_padding, refuse_own_item
from ctr_infer.data.detect.patterns import EXCEPTIONS, MANY
from ctr_infer.data.detect.unnamed_lists import lists_items
from ctr_infer.data.read.labels import parse_label
from ctr_infer.data.read.lists import member, split_lists
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.errors import InputError
from ctr_infer.schema import Column, Kind, Role, Schema


def with_further_histories(log: Relation, schema: Schema) -> Schema:
    """Finds them among the inferred lists, once the users' attributes are on the log's rows."""
    training, item = log.only(Part.TRAIN), schema.item

    def reread(column: Column) -> Column:
        is_list = column.kind == Kind.LIST and column.role not in (Role.ITEM, Role.HISTORY)
        if not (is_list and schema.has_history):
            return column
        if not lists_items(training, item, column.name, has_slates=bool(schema.labels)):
            return column
        padding = find_padding(log, item, {item: column.name})
        missing = (padding,) if padding else schema.markers(item)
        return replace(column, role=Role.USER, kind=Kind.HISTORY, missing=missing)

    return replace(schema, columns=tuple(map(reread, schema.columns)))


def refuse_answers(log: Relation, schema: Schema) -> None:
    """A list that was written after a row's event holds that event."""
    is_positive = parse_label(log, schema.labels[0], schema) if schema.labels else "true"
    for column in schema.further_histories:
        lists = {schema.item: column.name}
        refuse_own_item(log, schema.item, lists, is_positive)
        if not schema.layout.is_log:
            continue
        members = split_lists(log, schema.item, lists)[schema.item]
        ids = f"list_transform({members}, lambda m: {member('m')})"
        holds = f"list_contains({ids}, {log[schema.item]})"
        rows, holding = log.one(f"count({holds}), count_if({holds})", is_positive)
        if rows >= MANY and holding >= (1 - EXCEPTIONS) * rows:
            raise InputError(
                f"{column.name!r} holds the items of its user's rows in {log.path}, which gives "
                "the answers away. List only what happened before the log, or use --ignore."
            )
