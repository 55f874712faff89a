"""The way from training files to stores: read, describe, type, partition, learn, encode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ctr_infer.data.arrays import ArrayFile
from ctr_infer.data.detect.attributes import join_attributes, read_attributes
from ctr_infer.data.detect.columns import infer_columns, refuse_outcomes
from ctr_infer.data.detect.declared import check_flags, declared_columns, with_flags
from ctr_infer.data.detect.keys import (
    find_keys,
    stated,
    stated_labels,
    unused_columns,
)
from ctr_infer.data.detect.nesting import find_item_separator, unnest_events
from ctr_infer.data.detect.non_events import keep_events
from ctr_infer.data.detect.ordering import (
    refuse_coarse_clock,
    refuse_sorted_rows,
    with_finest_clock,
)
from ctr_infer.data.detect.padding import find_padding, refuse_own_item, strip_padding
from ctr_infer.data.detect.previous_run import check_same_meaning, in_locale_of
from ctr_infer.data.detect.profiles import Profiles
from ctr_infer.data.detect.row_filters import check_filters, refuse_undoing_events
from ctr_infer.data.detect.schema_checks import (
    check_unlabelled,
    clock_suspects,
    refuse_unused_clock,
)
from ctr_infer.data.detect.shapes import refuse_misshapen, refuse_orders_apart
from ctr_infer.data.detect.tidying import tidy
from ctr_infer.data.detect.timing import with_delays, with_request
from ctr_infer.data.options import DataOptions, min_count
from ctr_infer.data.prepare.earlier_events import add_earlier_events
from ctr_infer.data.prepare.further_histories import refuse_answers, with_further_histories
from ctr_infer.data.prepare.learn import Rarity, learn_encoding
from ctr_infer.data.prepare.partition import HeldOut, partition, return_carved_rows
from ctr_infer.data.prepare.rows import (
    outcome_cells,
    read_time,
    store_training_rows,
    typed_past,
    typed_rows,
)
from ctr_infer.data.prepare.store import Store
from ctr_infer.data.prepare.trained_rows import TrainedRows
from ctr_infer.data.read.ids import settle_ids
from ctr_infer.data.read.labels import check_values, parse_label
from ctr_infer.data.read.lists import declared_lists
from ctr_infer.data.read.load import load
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.schema_file import SchemaFile
from ctr_infer.data.read.sources import Files, Frame
from ctr_infer.data.read.sql import connect
from ctr_infer.data.read.times import Times
from ctr_infer.data.read.typed import typed
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.schema import Column, Kind, Layout, Role, Schema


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
    earlier_logs: Sequence[Files] = (),
) -> Prepared:
    notes: list[str] = []
    with connect(scratch, options.memory) as db:
        files = {Part.TRAIN: options.data, Part.VALID: options.valid, Part.TEST: options.test}
        log = load(db, "log", files, scratch, notes, earlier.schema if earlier else None)
        is_unchecked = holds_out == HeldOut.CARVED_AND_GIVEN and (
            not declared.vouches if declared.columns else earlier is not None
        )
        if earlier:
            schema = earlier.schema
            check_same_meaning(log, schema, options, declared)
        else:
            refuse_orders_apart(log, options, declared, scratch)
            schema = find_keys(log, options, declared)
        schema = _with_rules(schema, options, declared)
        declared = SchemaFile().settled_by(schema) if earlier else declared
        _check_options(log, schema, options)
        is_stated = stated_labels(options, declared) is not None
        refuse_misshapen(log, schema, is_label_stated=is_stated)
        schema, markers = _one_event_to_a_row(log, schema, options, declared, is_new=not earlier)
        _check_rows(log, schema)
        items = read_attributes(log, "item", schema.item, options.items, scratch)
        users = read_attributes(log, "user", schema.user, options.users, scratch)
        schema = in_locale_of(schema, log, items, users) if earlier else schema
        schema, times = _in_time(log, schema, options, declared, is_new=not earlier)
        profiles = Profiles(log.only(Part.TRAIN), schema.missing)
        unused = unused_columns(log, schema, declared.columns)
        if schema.layout == Layout.EVENTS:
            refuse_undoing_events(profiles, schema, [] if is_stated else unused)
            check_unlabelled(profiles, schema, [] if is_stated else unused)
        if not earlier:
            check_flags(options, log, items, users)
            if declared.columns:
                schema = declared_columns(log, schema, declared, options.ignore, items, users)
            else:
                schema = infer_columns(profiles, schema, options, items, users)
            schema = with_flags(schema, options)
        for name, own in markers.items():
            schema = schema.with_markers(name, own)
        _require_columns(log, schema, items, users)
        if is_unchecked:
            refuse_outcomes(profiles, schema, options, items, users)
        join_attributes(log, schema, items, users)
        if schema.layout == Layout.SAMPLES:
            schema = _without_padding(log, schema)
        if not declared.columns:
            schema = with_further_histories(log, schema)
        refuse_answers(log, schema)
        is_clock = times is not None and times.is_clock
        if not is_clock and stated("time", options, declared) is None:
            refuse_unused_clock(profiles, schema, clock_suspects(schema, unused))
        if is_clock and schema.time and not declared.columns:
            clock = Column(schema.time, Role.CONTEXT, Kind.TIME)
            schema = replace(schema, columns=(*schema.columns, clock))
        # The usual delay would hide the very events that --ties ordered is given to show.
        schema = with_delays(schema, options, is_new=not (earlier or schema.has_ordered_ties))

        rows = typed_rows(log, schema, times, outcome_cells(log, schema))
        if schema.layout != Layout.SAMPLES:
            log.discard()
        if holds_out != HeldOut.NOTHING:
            after = before.until if before else None
            partition(log, rows, schema, options, seed, is_clock, after)
            if holds_out != HeldOut.CARVED_AND_GIVEN:
                return_carved_rows(rows, schema, options, seed, holds_out)
            elif before:
                before.refuse_held_out(rows, schema)
        else:
            db.execute(f"UPDATE {rows.name} SET part = {Part.TRAIN:d} WHERE part > 0")
        trained = TrainedRows.of(rows, schema, is_clock, before)
        add_earlier_events(rows, schema, options, earlier_logs, scratch)
        if items:
            items = typed(items, "typed_items", schema, schema.with_role(Role.ITEM), {})
        rarity = Rarity(min_count(options, schema.has_history), options.max_vocabulary)
        if schema.layout == Layout.SAMPLES:
            past = typed_past(log, rows, schema, check_ids=not declared.columns)
            encoding = learn_encoding(schema, [rows, past], items, rarity, earlier)
            return Prepared(*store_training_rows(rows, past, encoding, arrays), trained, notes)
        encoding = learn_encoding(schema, [rows], items, rarity, earlier)
        return Prepared(*store_training_rows(rows, None, encoding, arrays), trained, notes)


def _with_rules(schema: Schema, options: DataOptions, declared: SchemaFile) -> Schema:
    """What the user says of the log's rows, in place of the defaults or an earlier run's."""
    where = (options.where,) if isinstance(options.where, str) else tuple(options.where)
    return replace(
        schema,
        negative_rate=options.negative_rate or schema.negative_rate,
        where=tuple(filter(None, where)) if where else schema.where,
        has_ordered_ties=bool(options.ties) or schema.has_ordered_ties,
        keeps_copies=declared.choices.get("keeps_copies", schema.keeps_copies),
        folds=declared.choices.get("folds", schema.folds),
    )


def _one_event_to_a_row(
    log: Relation, schema: Schema, options: DataOptions, declared: SchemaFile, *, is_new: bool
) -> tuple[Schema, dict[str, tuple[str, ...]]]:
    """Also gives, by key column, the ids that are only placeholders."""
    if is_new:
        said = declared.choices.get("item_separator")
        separator = find_item_separator(log, schema) if said is None else said
        schema = replace(schema, item_separator=separator)
    unnest_events(log, schema, declared.columns)
    if stated("time", options, declared) is None:
        taken = {*schema.keys, *map(log.find, options.ignore)}
        schema = with_finest_clock(log, schema, [x for x in log.columns if x not in taken])
    for name in filter(None, (schema.user, schema.item)):
        settle_ids(log, name)
    check_filters(log, schema, is_new=not declared.columns)
    return keep_events(log, schema, declared)


def _in_time(
    log: Relation, schema: Schema, options: DataOptions, declared: SchemaFile, *, is_new: bool
) -> tuple[Schema, Times | None]:
    """Reads the times, by which requests, copies and outcomes in rows of their own are found."""
    clocks = [replace(c, name=log.find(c.name) or "") for c in declared.columns]
    times = read_time(log, replace(schema, columns=tuple(clocks)))
    if is_new or options.request is not None:
        schema = with_request(log, schema, options.request, times)
    if not declared.columns:
        refuse_coarse_clock(log, schema, times)
    refuse_sorted_rows(log, schema, times)
    tidied = tidy(log, schema, times)
    return tidied if is_new else replace(tidied, delay=schema.delay), times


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
