"""Finds the user, item, time, label and weight columns, and from them what a row is."""

from collections.abc import Iterable
from dataclasses import replace

from ctr_infer.data.detect.unnamed_lists import find_history_lists
from ctr_infer.data.options import DataOptions
from ctr_infer.data.read.labels import read_labels
from ctr_infer.data.read.lists import history_lists
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.schema_file import KEYS, SchemaFile
from ctr_infer.data.read.times import ORDER_NAMES
from ctr_infer.errors import InputError
from ctr_infer.schema import Column, Label, Layout, Schema

USUAL_NAMES = {
    "user": ("user_id", "user", "uid"),
    "item": ("item_id", "item", "iid", "product_id", "movie_id"),
    "label": ("label", "click", "clicked", "is_click", "is_clicked", "clk", "target", "y"),
    "time": ("timestamp", "time", "datetime", "event_time", "ts", "date"),
    "weight": (),
}


def stated(key: str, options: DataOptions, declared: SchemaFile) -> str | None:
    """The column that the user names for a key, if they do."""
    return declared.keys.get(key) if getattr(options, key) is None else getattr(options, key)


def stated_labels(options: DataOptions, declared: SchemaFile) -> tuple[str, ...] | None:
    """The labels that the user gives, if they say. "" says that there is none."""
    if options.label is None:
        return declared.labels
    return tuple(filter(None, [options.label] if isinstance(options.label, str) else options.label))


def unused_columns(log: Relation, schema: Schema, columns: Iterable[Column]) -> list[str]:
    """Those that are neither keys nor among `columns`."""
    used = set(map(log.find, (*schema.keys, *(column.name for column in columns))))
    return [name for name in log.columns if name not in used]


def without(table: Relation, names: Iterable[str]) -> Relation:
    """A view in which these columns cannot be found."""
    hidden = set(map(fold, names))
    return replace(table, columns={k: v for k, v in table.columns.items() if fold(k) not in hidden})


def find_keys(log: Relation, options: DataOptions, declared: SchemaFile) -> Schema:
    """A schema with no columns yet. A flag wins over the schema file, and that over usual names."""
    keys: dict[str, str | None] = {}
    for key in KEYS:
        if (name := stated(key, options, declared)) is not None:  # "" says that there is none
            keys[key] = log.require(name, f"Choose one with --{key}.") if name else None
    specs = stated_labels(options, declared)
    labels = read_labels(log, specs or ())

    def usual(*names: str) -> str | None:
        taken = {*keys.values(), *(x.column for x in labels), *map(log.find, options.ignore)}
        name = log.find(*(name for name in names if log.find(name) not in taken))
        return log.require(name) if name else None

    if specs is None and (label := usual(*USUAL_NAMES["label"])):
        labels = (Label(label, label),)
    for key in (key for key in KEYS if key not in keys):
        is_order = key == "time" and not labels  # beside a label, "position" is a place on a page
        keys[key] = usual(*USUAL_NAMES[key], *ORDER_NAMES * is_order)
    for name in filter(None, keys.values()):
        flags = [f"--{key}" for key in KEYS if keys[key] == name]
        # A watch time may both make a label and weigh its rows.
        if any(x.column == name and not (x.test and flags == ["--weight"]) for x in labels):
            flags.append("--label")
        flags += ["--ignore"] * (name in map(log.find, options.ignore))
        if len(flags) > 1:
            raise InputError(f"{' and '.join(flags)} name the same column, {name!r}.")

    item = keys["item"] or ""
    schema = Schema(
        Layout.IMPRESSIONS if labels else Layout.EVENTS,
        (),
        item,
        max_history=options.max_history or Schema.max_history,
        decimal=declared.decimal,
        day_first=declared.day_first,
        missing=tuple(map(str, options.missing)),
        user=keys["user"],
        time=keys["time"],
        labels=labels,
        weight=keys["weight"],
        keeps_copies=False,
        folds=None,
    )
    if declared.columns:
        has_lists = any(column.history for column in declared.columns)
    else:
        find = find_history_lists if schema.label else history_lists
        lists = find(without(log.only(Part.TRAIN), options.ignore), item) if item else {}
        has_lists = lists.get(item, item) != item  # --item may itself name a column like `item_seq`
    if has_lists and not item:
        raise _unnamed(log, "item")
    if item and schema.user and not has_lists:
        return schema
    if schema.label:
        return replace(schema, layout=Layout.SAMPLES if has_lists else Layout.TABLE)
    if has_lists:
        raise _unnamed(log, "label", ", as rows that bring their own history need one")
    if item or schema.user:
        raise _unnamed(log, "user" if item else "item")
    if specs is None:
        raise _unnamed(log, "label", " or, if every row is an event, give --user and --item")
    raise _unnamed(log, "user", ", and the item column with --item")


def _unnamed(log: Relation, key: str, more: str = "") -> InputError:
    has = f"It has {', '.join(log.columns):.300}."
    return InputError(f"Name the {key} column of {log.path} with --{key}{more}. {has}")


def drop_incomplete_rows(log: Relation, names: list[str | None], where: str = "true") -> None:
    for name in filter(None, names):
        log.drop(f"{where} AND {log[name]} IS NULL", f"with no {name}")
