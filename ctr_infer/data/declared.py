"""Checks what a schema file or a flag says of columns against the user's files."""

from collections.abc import Sequence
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
        _check_role(column, schema)
        _check_history(column, schema)

    used = [*by_name, *(column.history for column in columns), schema.time, schema.label]
    seen = {fold(name) for name in (*used, schema.weight) if name}
    everything = [name for table in (items, users, log) if table for name in table.columns]
    ignored = tuple(dict.fromkeys(name for name in everything if fold(name) not in seen))
    if ignored:
        log.notes.append(f"Ignored, as the schema does not list them: {', '.join(ignored)}.")
    return replace(schema, columns=tuple(by_name.values()), ignored=ignored)


def with_flags(schema: Schema, user_columns: Sequence[str]) -> Schema:
    """The schema with what --user-columns and --missing say of its columns."""
    columns = {fold(column.name): column for column in schema.columns}
    for name in user_columns:
        column = columns.get(fold(name))
        if column is None and fold(name) in map(fold, schema.ignored):
            continue
        if column is None or column.history or column.name in (schema.item, schema.time):
            others = ", ".join(c.name for c in schema.columns if c.name != schema.item)
            raise InputError(f"--user-columns cannot take {name!r}. Choose from {others:.300}.")
        columns[fold(name)] = replace(column, role=Role.USER)
    for key, column in columns.items():
        if column.kind == Kind.NUMBER:
            markers = dict.fromkeys(column.missing + schema.missing)
            columns[key] = replace(column, missing=tuple(markers))
    return replace(schema, columns=tuple(columns.values()))


def _locate(column: Column, log: Table, attributes: Table | None) -> Column:
    advice = "Remove it from the schema, or supply it with --items or --users."
    if column.history:
        column = replace(column, history=log.require(column.history, advice))
        if column.only_in_lists:
            return column
    name = attributes.find(column.name) if attributes else None
    return replace(column, name=name or log.require(column.name, advice))


def _check_role(column: Column, schema: Schema) -> None:
    if column.role == Role.CANDIDATE and schema.layout == Layout.EVENTS:
        problem = 'a sampled negative has no value for it. Use "item" or "history"'
    elif column.role == Role.HISTORY and not schema.has_history:
        problem = "a table has no history. Remove the column, or name both --user and --item"
    elif column.role == Role.ITEM and not schema.item:
        problem = 'there is no item column. Use "candidate", or name one with --item'
    else:
        return
    raise InputError(
        f'In the schema, {column.name!r} cannot have role = "{column.role}": {problem}.'
    )


def _check_history(column: Column, schema: Schema) -> None:
    is_of_events = column.role in (Role.ITEM, Role.HISTORY)
    if column.history and (not is_of_events or column.kind == Kind.LIST):
        raise InputError(
            f"In the schema, {column.name!r} cannot have a history list: that takes the role "
            "item or history, and a single value for each event."
        )
    needs_list = column.role == Role.HISTORY or column.name == schema.item
    if schema.layout == Layout.SAMPLES and needs_list and not column.history:
        raise InputError(f'In the schema, {column.name!r} needs history = "<its list column>".')
