"""Finds the user, item, time, label and weight columns, and from them what a row is."""

from dataclasses import replace

from ctr_infer.data.lists import history_lists
from ctr_infer.data.options import DataOptions
from ctr_infer.data.schema_file import KEYS, SchemaFile
from ctr_infer.data.sql import matches
from ctr_infer.data.table import Table
from ctr_infer.data.times import ORDER_NAMES
from ctr_infer.errors import InputError
from ctr_infer.schema import Layout, Schema

USUAL_NAMES = {
    "user": ("user_id", "user", "uid"),
    "item": ("item_id", "item", "iid", "product_id", "movie_id"),
    "time": ("timestamp", "time", "datetime", "event_time", "time_stamp", "ts", "date"),
    "label": ("label", "click", "clicked", "is_click", "target"),
    "weight": (),
}


def find_keys(log: Table, options: DataOptions, declared: SchemaFile) -> Schema:
    """A schema with no columns yet. A flag wins over the schema file, and that over usual names."""
    keys: dict[str, str | None] = {}
    for key in KEYS:
        name = getattr(options, key) or declared.keys.get(key)
        keys[key] = log.require(name, f"Choose one with --{key}.") if name else None
    if not declared.columns:
        for key, names in USUAL_NAMES.items():
            # Beside a label, "position" is a place on the page.
            names += ORDER_NAMES if key == "time" and not _has_label(log, keys) else ()
            free = (name for name in names if log.find(name) not in keys.values())
            if keys[key] is None and (name := log.find(*free)):
                keys[key] = log.require(name)
    named = [name for name in keys.values() if name]
    if twice := next((name for name in named if named.count(name) > 1), None):
        both = " and ".join(f"--{key}" for key in KEYS if keys[key] == twice)
        raise InputError(f"{both} name the same column, {twice!r}.")

    item = keys.pop("item") or log.require("item_id", "Name the item's column with --item.")
    schema = Schema(
        Layout.IMPRESSIONS if keys["label"] else Layout.EVENTS,
        (),
        item,
        max_history=options.max_history,
        decimal=declared.decimal,
        day_first=declared.day_first,
        **keys,  # type: ignore[arg-type]
    )
    if declared.columns:
        has_lists = any(column.history for column in declared.columns)
    else:
        has_lists = item in history_lists(log, item)
    if has_lists and not schema.label:
        log.require("label", "Rows with a history list need a label: name it with --label.")
    if not has_lists and not schema.user:
        log.require("user_id", "Name the user's column with --user.")
        raise InputError(f"{options.schema} names no user column. Name it with --user.")
    return replace(schema, layout=Layout.SAMPLES) if has_lists else schema


def _has_label(log: Table, keys: dict[str, str | None]) -> bool:
    return bool(keys["label"] or log.find(*USUAL_NAMES["label"]))


def drop_incomplete_rows(log: Table, names: list[str | None], where: str = "true") -> None:
    for name in filter(None, names):
        log.drop(f"{where} AND {log[name]} IS NULL", f"have no {name}")


def refuse_rounded_ids(table: Table, name: str) -> None:
    table.refuse(
        name,
        matches(table[name], r"\d[.,]\d+[eE]\+\d+"),
        "is an id that has been rounded as a number. Export the column as text.",
    )
