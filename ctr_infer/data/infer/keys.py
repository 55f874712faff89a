"""Finds the user, item, time, label and weight columns, and from them what a row is."""

from collections.abc import Iterable
from dataclasses import replace

from ctr_infer.data.infer.unnamed_lists import find_history_lists
from ctr_infer.data.options import DataOptions
from ctr_infer.data.read.lists import history_lists
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.schema_file import KEYS, SchemaFile
from ctr_infer.data.read.sql import matches
from ctr_infer.data.read.times import ORDER_NAMES
from ctr_infer.errors import InputError
from ctr_infer.schema import Column, Layout, Schema

USUAL_NAMES = {
    "user": ("user_id", "user", "uid"),
    "item": ("item_id", "item", "iid", "product_id", "movie_id"),
    "label": ("label", "click", "clicked", "is_click", "is_clicked", "clk", "target", "y"),
    "time": ("timestamp", "time", "datetime", "event_time", "ts", "date"),
    "weight": (),
}
SLATE_NAMES = ("impression_id", "request_id", "slate_id", "page_view_id", "pv_id", "search_id")


def slate_column(log: Relation, schema: Schema) -> str | None:
    """In a log with no time, the column that says which rows were shown together."""
    return log.find(*SLATE_NAMES) if schema.layout.is_log and not schema.time else None


def stated(key: str, options: DataOptions, declared: SchemaFile) -> str | None:
    """The column that the user names for a key, if they do."""
    return declared.keys.get(key) if getattr(options, key) is None else getattr(options, key)


def unused_columns(log: Relation, schema: Schema, columns: Iterable[Column]) -> list[str]:
    """Those that are neither keys nor among `columns`."""
    used = {log.find(getattr(schema, key) or "") for key in KEYS}
    used |= {log.find(column.name) for column in columns}
    return [name for name in log.columns if name not in used]


def find_keys(log: Relation, options: DataOptions, declared: SchemaFile) -> Schema:
    """A schema with no columns yet. A flag wins over the schema file, and that over usual names."""
    keys: dict[str, str | None] = {}
    for key in KEYS:
        if (name := stated(key, options, declared)) is not None:  # "" says that there is none
            keys[key] = log.require(name, f"Choose one with --{key}.") if name else None
    for key in (key for key in USUAL_NAMES if key not in keys):
        names: tuple[str, ...] = USUAL_NAMES[key]
        if key == "time" and not keys["label"]:  # beside a label, "position" is a place on a page
            names += ORDER_NAMES
        name = log.find(*(name for name in names if log.find(name) not in keys.values()))
        keys[key] = log.require(name) if name else None
    named = [name for name in keys.values() if name]
    if twice := next((name for name in named if named.count(name) > 1), None):
        both = " and ".join(f"--{key}" for key in KEYS if keys[key] == twice)
        raise InputError(f"{both} name the same column, {twice!r}.")

    item = keys["item"] or ""
    schema = Schema(
        Layout.IMPRESSIONS if keys["label"] else Layout.EVENTS,
        (),
        item,
        max_history=options.max_history or Schema.max_history,
        decimal=declared.decimal,
        day_first=declared.day_first,
        missing=tuple(map(str, options.missing)),
        user=keys["user"],
        time=keys["time"],
        label=keys["label"],
        weight=keys["weight"],
    )
    if declared.columns:
        has_lists = any(column.history for column in declared.columns)
    else:
        find = find_history_lists if schema.label else history_lists
        has_lists = bool(item) and item in find(log.only(Part.TRAIN), item)
    if has_lists and not item:
        raise _unnamed(log, "item")
    if item and schema.user and not has_lists:
        return schema
    if schema.label:
        return replace(schema, layout=Layout.SAMPLES if has_lists else Layout.TABLE)
    if has_lists or not (item or schema.user):
        raise _unnamed(log, "label")
    raise _unnamed(log, "user" if item else "item")


def _unnamed(log: Relation, key: str) -> InputError:
    columns = ", ".join(log.columns)
    return InputError(f"Name the {key} column of {log.path} with --{key}. It has {columns:.300}.")


def drop_incomplete_rows(log: Relation, names: list[str | None], where: str = "true") -> None:
    for name in filter(None, names):
        log.drop(f"{where} AND {log[name]} IS NULL", f"with no {name}")


def refuse_rounded_ids(table: Relation, name: str) -> None:
    table.refuse(
        name,
        matches(table[name], r"\d[.,]\d+[eE]\+\d+"),
        "is an id that has been rounded as a number. Export the column as text.",
    )
