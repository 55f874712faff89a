"""Checks what a schema file or a flag says of columns against the user's files."""

from collections.abc import Sequence
from dataclasses import replace

from ctr_infer.data.options import DataOptions
from ctr_infer.data.read.relation import Relation, fold
from ctr_infer.data.read.schema_file import SchemaFile
from ctr_infer.errors import InputError
from ctr_infer.schema import Column, Kind, Layout, Role, Schema


def declared_columns(
    log: Relation,
    schema: Schema,
    declared: SchemaFile,
    ignore: Sequence[str],
    items: Relation | None,
    users: Relation | None,
) -> Schema:
    """The schema with the declared columns, in the files' spelling."""
    joined, unwanted = {Role.ITEM: items, Role.USER: users}, set(map(fold, ignore))
    wanted = [
        c for c in declared.columns if unwanted.isdisjoint([fold(c.name), fold(c.history or "")])
    ]
    columns = [_locate(each, log, joined.get(each.role)) for each in wanted]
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
    for label in schema.labels:
        if label.column in by_name and by_name[label.column].role != Role.HISTORY:
            raise InputError(
                f"{label.column!r} is the label. Remove it from the schema's columns, or let it "
                'describe past events with role = "history".'
            )
    for column in by_name.values():
        _check_role(column, schema)
        _check_history(column, schema)

    used = [*by_name, *(column.history for column in columns), *schema.keys]
    seen = {fold(name) for name in used if name}
    everything = [name for table in (items, users, log) if table for name in table.columns]
    ignored = tuple(dict.fromkeys(name for name in everything if fold(name) not in seen))
    if ignored:
        log.notes.append(f"Ignored, as the schema does not list them: {', '.join(ignored)}.")
    return replace(schema, columns=tuple(by_name.values()), ignored=ignored)


def check_flags(options: DataOptions, *tables: Relation | None) -> None:
    """A misspelt --ignore would leave a leak in."""
    columns = {fold(name): name for table in tables if table for name in table.columns}
    for flag, names in ("--ignore", options.ignore), ("--known-before", options.known_before):
        if name := next((name for name in names if fold(name) not in columns), None):
            choices = ", ".join(columns.values())
            raise InputError(f"{flag} cannot take {name!r}. Choose from {choices:.300}.")
    if both := set(map(fold, options.ignore)) & set(map(fold, options.known_before)):
        raise InputError(f"--ignore and --known-before both name {columns[min(both)]!r}.")


def with_flags(schema: Schema, options: DataOptions) -> Schema:
    """The schema with what the flags say of its columns."""
    outcomes = [
        *(x.column for x in schema.labels),
        *(c.name for c in schema.with_role(Role.HISTORY)),
    ]
    if name := next((x for x in outcomes if fold(x) in map(fold, options.known_before)), None):
        raise InputError(
            f"--known-before cannot take {name!r}: it is a label, or the schema file says that it "
            "describes past events."
        )
    codes = _named(schema, "--categories", options.categories, schema.columns)
    movable = [
        c for c in schema.columns if not c.history and c.name not in (schema.item, schema.time)
    ]
    users = _named(schema, "--user-columns", options.user_columns, movable)

    def flagged(column: Column) -> Column:
        if column.name in users:
            column = replace(column, role=Role.USER)
        if column.kind != Kind.NUMBER:
            return column
        if column.name in codes:
            return replace(column, kind=Kind.CATEGORY, missing=())
        return replace(column, missing=tuple(dict.fromkeys(column.missing + schema.missing)))

    return replace(schema, columns=tuple(map(flagged, schema.columns)))


def _named(schema: Schema, flag: str, names: Sequence[str], among: Sequence[Column]) -> set[str]:
    """The names in the files' spelling. One that has been ignored stays so."""
    choices = [column.name for column in among]
    spelling = {fold(name): name for name in (*schema.ignored, *choices)}
    for name in names:
        if fold(name) not in spelling:
            raise InputError(f"{flag} cannot take {name!r}. Choose from {', '.join(choices):.300}.")
    return {spelling[fold(name)] for name in names}


def _locate(column: Column, log: Relation, attributes: Relation | None) -> Column:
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
    elif column.kind == Kind.HISTORY and (column.role != Role.USER or not schema.item):
        problem = 'a further history takes role = "user", and needs an item column'
    elif column.role == Role.ITEM and not schema.item:
        problem = 'there is no item column. Use "candidate", or name one with --item'
    else:
        return
    raise InputError(
        f'In the schema, {column.name!r} cannot have role = "{column.role}": {problem}.'
    )


def _check_history(column: Column, schema: Schema) -> None:
    is_of_events = column.role in (Role.ITEM, Role.HISTORY)
    if column.history and (not is_of_events or not column.kind.is_single):
        raise InputError(
            f"In the schema, {column.name!r} cannot have a history list: that takes the role "
            "item or history, and a single value for each event."
        )
    needs_list = column.role == Role.HISTORY or column.name == schema.item
    if schema.layout == Layout.SAMPLES and needs_list and not column.history:
        raise InputError(f'In the schema, {column.name!r} needs history = "<its list column>".')
