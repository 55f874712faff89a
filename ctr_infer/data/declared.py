"""Checks the columns of a schema file against the user's files."""

from dataclasses import replace

from ctr_infer.data.schema_file import SchemaFile
from ctr_infer.data.table import Table, fold
from ctr_infer.errors import InputError
from ctr_infer.schema import Column, Kind, Layout, Role, Schema


def declared_columns(
    log: Table, schema: Schema, declared: SchemaFile, items: Table | None, users: Table | None
) -> Schema:
    """The schema with the declared columns, in the files' spelling."""
    joined = {Role.ITEM: items, Role.USER: users}
    columns = [_locate(each, log, joined.get(each.role)) for each in declared.columns]
    by_name = {column.name: column for column in columns}
    if len(by_name) < len(columns):
        raise InputError("The schema lists one column twice, in two spellings. Remove one.")

    keys = (
        (schema.user, Role.USER, Kind.CATEGORY),
        (schema.item, Role.ITEM, Kind.CATEGORY),
        (schema.time if schema.time in by_name else None, Role.CONTEXT, Kind.TIME),
    )
    for name, role, kind in keys:
        if name:
            column = by_name.setdefault(name, Column(name, role, kind))
            if (column.role, column.kind) != (role, kind):
                raise InputError(f'In the schema, {name!r} needs role = "{role}", kind = "{kind}".')
    if schema.label in by_name:
        raise InputError(f"{schema.label!r} is the label. Remove it from the schema's columns.")
    for column in by_name.values():
        _check_history(column, schema)

    used = [*by_name, *(column.history for column in columns), schema.time, schema.label]
    seen = {fold(name) for name in (*used, schema.weight) if name}
    everything = [name for table in (items, users, log) if table for name in table.columns]
    ignored = tuple(dict.fromkeys(name for name in everything if fold(name) not in seen))
    if ignored:
        log.notes.append(f"Ignored, as the schema does not list them: {', '.join(ignored)}.")
    return replace(schema, columns=tuple(by_name.values()), ignored=ignored)


def _locate(column: Column, log: Table, attributes: Table | None) -> Column:
    advice = "Remove it from the schema, or supply it with --items or --users."
    if column.history:
        column = replace(column, history=log.require(column.history, advice))
        if column.only_in_lists:
            return column
    name = attributes.find(column.name) if attributes else None
    return replace(column, name=name or log.require(column.name, advice))


def _check_history(column: Column, schema: Schema) -> None:
    if column.history and (column.role in (Role.USER, Role.CONTEXT) or column.kind == Kind.LIST):
        raise InputError(
            f"In the schema, {column.name!r} cannot have a history list: that takes the role "
            "item or history, and a single value for each event."
        )
    needs_list = column.role == Role.HISTORY or column.name == schema.item
    if schema.layout == Layout.SAMPLES and needs_list and not column.history:
        raise InputError(f'In the schema, {column.name!r} needs history = "<its list column>".')
