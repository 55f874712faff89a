"""The way from training files to stores: read, describe, type, partition, learn, encode."""

from dataclasses import dataclass, replace
from pathlib import Path

from ctr_infer.data.arrays import ArrayFile
from ctr_infer.data.infer.attributes import join_attributes, read_attributes
from ctr_infer.data.infer.columns import infer_columns
from ctr_infer.data.infer.declared import check_flags, declared_columns, with_flags
from ctr_infer.data.infer.doubts import check_unlabelled, clock_suspects, refuse_unused_clock
from ctr_infer.data.infer.earlier import check_same_meaning, in_locale_of
from ctr_infer.data.infer.keys import (
    find_keys,
    slate_column,
    stated,
    stated_labels,
    unused_columns,
)
from ctr_infer.data.infer.non_events import keep_events
from ctr_infer.data.infer.padding import find_padding, refuse_own_item, strip_padding
from ctr_infer.data.infer.profiles import Profiles
from ctr_infer.data.options import TABLE_MIN_COUNT, DataOptions
from ctr_infer.data.prepare.earlier_events import add_earlier_events
from ctr_infer.data.prepare.further_histories import refuse_answers, with_further_histories
from ctr_infer.data.prepare.learn import Rarity, learn_encoding
from ctr_infer.data.prepare.partition import HeldOut, partition, return_carved_rows
from ctr_infer.data.prepare.store import LIST_FACTS, LOG_COUNTERS, LOG_ORDER, Store
from ctr_infer.data.prepare.trained_rows import TrainedRows
from ctr_infer.data.read.ids import settle_ids
from ctr_infer.data.read.labels import check_values, parse_label
from ctr_infer.data.read.lists import declared_lists, refuse_foreign_ids, unnest_lists
from ctr_infer.data.read.load import load
from ctr_infer.data.read.numbers import parse_weights
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.schema_file import SchemaFile
from ctr_infer.data.read.sources import Frame
from ctr_infer.data.read.sql import connect
from ctr_infer.data.read.times import Times, parse_times
from ctr_infer.data.read.typed import mark_runs, typed
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.schema import Column, Kind, Layout, Role, Schema

ROWS, PAST = "rows", "past"  # the stores


@dataclass(frozen=True)
class Prepared:
    store: Store
    past: Store | None  # the events of list columns; a log's events are its own rows
    trained: TrainedRows
    notes: list[str]


def ingest(
    options: DataOptions,
    declared: SchemaFile,
    earlier: Encoding | None,
    before: TrainedRows | None,
    scratch: Path,
    arrays: ArrayFile,
    seed: int,
    *,
    holds_out: HeldOut,
) -> Prepared:
    notes: list[str] = []
    with connect(scratch, options.memory) as db:
        files = {Part.TRAIN: options.data, Part.VALID: options.valid, Part.TEST: options.test}
        log = load(db, "log", files, scratch, notes, earlier.schema if earlier else None)
        if earlier:
            schema = earlier.schema
            check_same_meaning(log, schema, options, declared)
            declared = SchemaFile().settled_by(schema)
        else:
            schema = find_keys(log, options, declared)
        _check_options(log, schema, options)
        schema = replace(schema, negative_rate=options.negative_rate or schema.negative_rate)
        for name in filter(None, (schema.user, schema.item)):
            settle_ids(log, name)
        schema, nobody = keep_events(log, schema, declared)
        _check_rows(log, schema)
        profiles = Profiles(log.only(Part.TRAIN), schema.missing)
        unused = unused_columns(log, schema, declared.columns)
        if schema.layout == Layout.EVENTS:
            is_stated = stated_labels(options, declared) is not None
            check_unlabelled(profiles, schema, [] if is_stated else unused)
        items = read_attributes(log, "item", schema.item, options.items, scratch)
        users = read_attributes(log, "user", schema.user, options.users, scratch)
        if earlier:
            schema = in_locale_of(schema, log, items, users)
        elif declared.columns:
            check_flags(options, log, items, users)
            schema = declared_columns(log, schema, declared, options.ignore, items, users)
            schema = with_flags(schema, options)
        else:
            check_flags(options, log, items, users)
            schema = with_flags(infer_columns(profiles, schema, options, items, users), options)
        schema = schema.with_markers(schema.user, nobody)
        _require_columns(log, schema, items, users)
        join_attributes(log, schema, items, users)
        if schema.layout == Layout.SAMPLES:
            schema = _without_padding(log, schema)
        if not declared.columns:
            schema = with_further_histories(log, schema)
        refuse_answers(log, schema)
        times = read_time(log, schema)
        is_clock = times is not None and times.is_clock
        if times and times.is_hourly and not earlier:
            schema = replace(schema, hourly=True)
        if not is_clock and stated("time", options, declared) is None:
            refuse_unused_clock(profiles, schema, clock_suspects(schema, unused))
        if is_clock and schema.time and not declared.columns:
            clock = Column(schema.time, Role.CONTEXT, Kind.TIME)
            schema = replace(schema, columns=(*schema.columns, clock))

        rows = typed_rows(log, schema, times, outcome_cells(log, schema))
        if schema.layout != Layout.SAMPLES:
            log.discard()
        if holds_out != HeldOut.NOTHING:
            after = before.until if before else None
            partition(log, rows, schema, options, seed, is_clock, after, scratch)
            if holds_out == HeldOut.GIVEN:
                return_carved_rows(rows, options)
            elif before:
                before.refuse_held_out(rows, schema)
        else:
            db.execute(f"UPDATE {rows.name} SET part = {Part.TRAIN:d} WHERE part > 0")
        trained = TrainedRows.of(rows, schema, is_clock, before)
        if options.history is not None:
            add_earlier_events(rows, schema, options.history, scratch)
        if items:
            items = typed(items, "typed_items", schema, schema.with_role(Role.ITEM), {})
        usual_count = 1 if schema.has_history else TABLE_MIN_COUNT
        rarity = Rarity(options.min_count or usual_count, options.max_vocabulary)
        if schema.layout == Layout.SAMPLES:
            past = typed_past(log, rows, schema, check_ids=not declared.columns)
            encoding = learn_encoding(schema, [rows, past], items, rarity, earlier)
            return Prepared(*_store_samples(rows, past, encoding, arrays), trained, notes)
        encoding = learn_encoding(schema, [rows], items, rarity, earlier)
        return Prepared(_store_log(rows, encoding, arrays), None, trained, notes)


def _check_options(log: Relation, schema: Schema, options: DataOptions) -> None:
    paths = [(source.part, source.file.path) for source in log.sources]
    valid, test = (
        {path.resolve() for own, path in paths if own == part and isinstance(path, Path)}
        for part in (Part.VALID, Part.TEST)
    )
    is_one_table = isinstance(options.valid, Frame) and options.valid.equals(options.test)
    if both := {options.valid} if is_one_table else valid & test:
        raise InputError(
            f"{both.pop()} is both --valid and --test, but rows that choose the model cannot test "
            "it. Leave out --test."
        )
    if schema.label and options.negatives not in (None, 1):
        raise InputError(
            f"{log.path} has its own negatives in {schema.label!r}. Leave out --negatives."
        )
    if not schema.label and options.negative_rate not in (None, 1):
        raise InputError(f"{log.path} has no label, so no negatives. Leave out --negative-rate.")


def _check_rows(log: Relation, schema: Schema) -> None:
    for source in log.sources:
        if not log.any(f"part = {source.part:d}"):
            keys = ", ".join(filter(None, (schema.user, schema.item, schema.time)))
            rows = f"row with all of {keys}" if keys else "rows"
            raise InputError(f"{source.file.path} has no {rows}.")
    for label in schema.labels:
        check_values(log, label)


def _require_columns(
    log: Relation, schema: Schema, items: Relation | None, users: Relation | None
) -> None:
    """What the training files have, validation and test files must have too."""
    if not schema.with_role(Role.ITEM, Role.CANDIDATE):
        reasons = " ".join(map(str, schema.findings))
        raise InputError(
            f"{log.path} has no column by which to tell candidates apart. Add one that is not "
            f"the user's, or list the columns in a --schema file. {reasons:.300}".strip()
        )
    joined = {Role.ITEM: items, Role.USER: users}
    for column in schema.columns:
        attributes = joined.get(column.role)
        advice = f"Add it, or supply it with --{column.role}s."
        if column.history:
            log.require(column.history)
        if not (attributes and attributes.find(column.name)) and not column.only_in_lists:
            log.require(column.name, advice if column.role in joined else "")


def _without_padding(log: Relation, schema: Schema) -> Schema:
    """The item column keeps the padding as its `missing`, for scoring and requests."""
    lists = declared_lists(schema)
    if not schema.markers(schema.item) and (found := find_padding(log, schema.item, lists)):
        schema = schema.with_markers(schema.item, (found,))
    for padding in schema.markers(schema.item):
        strip_padding(log, schema.item, lists, padding)
    refuse_own_item(log, schema.item, lists, parse_label(log, schema.labels[0], schema))
    return schema


def read_time(log: Relation, schema: Schema) -> Times | None:
    if schema.time is None:
        if schema.layout.is_log:
            _refuse_sorted_by_label(log, schema)
            log.notes.append("No time column, so events are in file order. Name one with --time.")
        return None
    times = parse_times(log, schema.time, schema, is_clock=schema.clock is not None)
    log.notes.append(times.describe(log, schema.time))
    return times


def _refuse_sorted_by_label(log: Relation, schema: Schema) -> None:
    in_paths = {log.find(name) for source in log.sources for name in source.file.in_path}
    if name := next((x.column for x in schema.labels if x.column in in_paths), None):
        raise InputError(
            f"The files are in folders by {name!r}, so their order is not that of the events. "
            "Name a time column with --time."
        )


def outcome_cells(log: Relation, schema: Schema) -> dict[str, str]:
    """SQL for each label and for the weight, by their names in the typed rows."""
    positives = [parse_label(log, label, schema) for label in schema.labels]
    weight = parse_weights(log, schema.weight, schema.decimal) if schema.weight else "1"
    return dict(zip(_label_cells(schema), positives or ["true"], strict=True)) | {"weight": weight}


def typed_rows(
    log: Relation, schema: Schema, times: Times | None, cells: dict[str, str]
) -> Relation:
    """Has `user_key` and `t`, the user and the time by which rows are ordered and partitioned."""
    extra = {
        "user_key": log[schema.user] if schema.user else "row",  # or else each row is its own
        "t": times.sql if times else "row",
        "carved": "false",
        **cells,
    }
    if schema.layout == Layout.TABLE and schema.markers(schema.user):  # nobody is no one user
        extra["user_key"] = f"coalesce({extra['user_key']}, 'row ' || row)"
    if slate := slate_column(log, schema):
        together = f"PARTITION BY part, {extra['user_key']}, {log[slate]}"
        extra["t"] = f"if({log[slate]} IS NULL, row, min(row) OVER ({together}))"
        log.notes.append(f"Rows with one {slate!r} are one moment, and do not see each other.")
    columns = [column for column in schema.columns if not column.only_in_lists]
    if schema.layout != Layout.SAMPLES:
        return typed(log, ROWS, schema, columns, extra)

    lists = declared_lists(schema)
    extra["user_key"] = log[schema.user] if schema.user else f"md5({log[lists[schema.item]]})"
    keys = [log.get(schema.user), log.get(schema.time)]
    extra["starts_run"] = mark_runs(log, lists.values(), keys)
    rows = typed(log, ROWS, schema, columns, extra | {"length": "0"})
    # Without a time, a run of rows is one moment. Without a user, a history stands for one, and
    # each run with an empty history is a user of its own.
    runs = f"(SELECT row, count_if(starts_run) OVER (ORDER BY row) AS run FROM {rows.name})"
    moments = {"t": "t" if times else "run", "user_key": "coalesce(user_key, 'run ' || run)"}
    rows.update(moments, f"JOIN {runs} USING (row)")
    return rows


def _label_cells(schema: Schema) -> list[str]:
    """The SQL names of the labels in the typed rows."""
    return [f"label{i or ''}" for i in range(len(schema.outputs))]


def stored_facts(schema: Schema) -> dict[str, str]:
    labels = dict(zip(schema.label_facts.values(), _label_cells(schema), strict=True))
    return {"part": "part", "carved": "carved", **labels, "weight": "weight::FLOAT"}


def _store_log(rows: Relation, encoding: Encoding, arrays: ArrayFile) -> Store:
    schema = encoding.schema
    if schema.layout == Layout.EVENTS:
        # Negatives have only the catalogue's attributes. Were positives to have their own, any
        # difference between the two would give the label away.
        attributes = {column.name for column in schema.with_role(Role.ITEM)} - {schema.item}
        rows = replace(rows, columns={k: v for k, v in rows.columns.items() if k not in attributes})
    return Store.write(
        rows, encoding, arrays, order=LOG_ORDER, facts=stored_facts(schema), counters=LOG_COUNTERS
    )


def typed_past(log: Relation, rows: Relation, schema: Schema, *, check_ids: bool) -> Relation:
    text = unnest_lists(log, rows, schema.item, declared_lists(schema), schema.max_history)
    past = typed(text, PAST, schema, schema.columns, {"step": "step"})
    for column in schema.with_role(Role.ITEM) if check_ids else ():
        if column.history and column.kind == Kind.CATEGORY and column.name in rows.columns:
            refuse_foreign_ids(rows, past, column)
    return past


def _store_samples(
    rows: Relation, past: Relation, encoding: Encoding, arrays: ArrayFile
) -> tuple[Store, Store]:
    return (
        Store.write(
            rows, encoding, arrays, order="row", facts=LIST_FACTS | stored_facts(encoding.schema)
        ),
        Store.write(past, encoding, arrays, order="row, step", facts={}),
    )
