"""From a relation of text to typed rows, and from those to stores."""

from collections.abc import Mapping
from functools import partial

from ctr_infer.data.arrays import ArrayFile
from ctr_infer.data.detect.timing import LONGEST_REQUEST, request_column
from ctr_infer.data.prepare.store import LIST_FACTS, LOG_COUNTERS, LOG_ORDER, Store
from ctr_infer.data.read.labels import parse_label
from ctr_infer.data.read.lists import declared_lists, refuse_foreign_ids, unnest_lists
from ctr_infer.data.read.numbers import parse_weights
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.times import Times, parse_times
from ctr_infer.data.read.typed import mark_runs, typed
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.schema import Kind, Layout, Role, Schema

ROWS, PAST = "rows", "past"  # the stores


def read_time(log: Relation, schema: Schema) -> Times | None:
    if schema.time is None:
        if schema.layout.is_log:
            _refuse_sorted_by_label(log, schema)
            advice = "" if log.known else " Name one with --time."
            log.notes.append(f"No time column, so events are in file order.{advice}")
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
    log: Relation,
    schema: Schema,
    times: Times | None,
    cells: dict[str, str],
    *,
    by_user: bool = True,
) -> Relation:
    """Has `user_key` and `t`, the user and the time by which rows are ordered and partitioned.

    Samples that will not be taken `by_user` are spared the work of finding those.
    """
    extra = {
        "user_key": log[schema.user] if schema.user else "row",  # or else each row is its own
        "t": times.sql if times else "row",
        "carved": "false",
        **cells,
    }
    if schema.layout == Layout.TABLE and schema.markers(schema.user):  # nobody is no one user
        extra["user_key"] = f"coalesce({extra['user_key']}, 'row ' || row)"
    has_ties = schema.has_ordered_ties and schema.layout.is_log and times is not None
    if has_ties:
        extra["first_row"] = "row"
    if request := request_column(log, schema):
        if schema.layout == Layout.TABLE and not schema.user:
            extra["user_key"] = f"coalesce({log[request]}, 'row ' || row)"
        together = f"PARTITION BY part, {extra['user_key']}, {log[request]}"
        if schema.layout == Layout.SAMPLES:
            together = f"PARTITION BY part, {log.get(schema.user)}, {log[request]}"
        is_own = f"{log[request]} IS NULL"
        if times and times.is_clock:  # a placeholder would move rows back by days
            span = f"max({times.sql}) OVER ({together}) - min({times.sql}) OVER ({together})"
            is_own += f" OR {span} > {LONGEST_REQUEST}"
        for x in (x for x in ("t", "first_row") if x in extra):
            extra[x] = f"if({is_own}, {extra[x]}, min({extra[x]}) OVER ({together}))"
        log.notes.append(f"Rows with one {request!r} are one moment, and do not see each other.")
    columns = [column for column in schema.columns if not column.only_in_lists]
    if schema.layout != Layout.SAMPLES:
        rows = typed(log, ROWS, schema, columns, extra)
        if has_ties:
            _part_ties(rows)
        return rows

    lists = declared_lists(schema)
    keys = [log.get(schema.user), log.get(schema.time)] * by_user
    extra |= {"starts_run": mark_runs(log, lists.values(), keys), "length": "0"}
    if not by_user:
        return typed(log, ROWS, schema, columns, extra)
    # Without a time, a run of rows is one moment. Without a user, a history stands for one, and
    # each run with an empty history is a user of its own.
    extra["user_key"] = f"coalesce({log.get(schema.user)}, md5({log[lists[schema.item]]}))"
    rows = typed(log, ROWS, schema, columns, extra)
    runs = f"(SELECT row, count_if(starts_run) OVER (ORDER BY row) AS run FROM {rows.name})"
    moments = {"t": "t" if times else "run", "user_key": "coalesce(user_key, 'run ' || run)"}
    rows.update(moments, f"JOIN {runs} USING (row)")
    return rows


def _part_ties(rows: Relation) -> None:
    """Moves a user's rows with one time apart, by a few of a double's last bits for each request.

    Splits and histories then need no rule of their own, and the clock's seconds stay the same.
    """
    place = "dense_rank() OVER (PARTITION BY user_key, t ORDER BY first_row) - 1"
    later = f"t + ({place}) * greatest(abs(t), 1) * pow(2, -51)"
    rows.rewrite(f"SELECT * EXCLUDE (first_row) REPLACE ({later} AS t) FROM {rows.name}")


def _label_cells(schema: Schema) -> list[str]:
    """The SQL names of the labels in the typed rows."""
    return [f"label{i or ''}" for i in range(len(schema.outputs))]


def stored_facts(schema: Schema) -> dict[str, str]:
    labels = dict(zip(schema.label_facts.values(), _label_cells(schema), strict=True))
    return {"part": "part", "carved": "carved", **labels, "weight": "weight::FLOAT"}


def typed_past(
    log: Relation, rows: Relation, schema: Schema, *, check_ids: bool = False
) -> Relation:
    """The events of the rows' list columns."""
    text = unnest_lists(log, rows, schema.item, declared_lists(schema), schema.max_history)
    past = typed(text, PAST, schema, schema.columns, {"step": "step"})
    for column in schema.with_role(Role.ITEM) if check_ids else ():
        if column.history and column.kind == Kind.CATEGORY and column.name in rows.columns:
            refuse_foreign_ids(rows, past, column)
    return past


def store_rows(
    rows: Relation,
    past: Relation | None,
    encoding: Encoding,
    arrays: ArrayFile,
    facts: Mapping[str, str],
    *,
    by_user: bool = True,
) -> tuple[Store, Store | None]:
    """`by_user` gives each row the fact `user`, and puts rows with no `past` in LOG_ORDER."""
    write = partial(Store.write, encoding=encoding, arrays=arrays)
    if past is not None:
        own = {name: sql for name, sql in LIST_FACTS.items() if by_user or name != "user"}
        return write(rows, order="row", facts={**own, **facts}), write(
            past, order="row, step", facts={}
        )
    if by_user:
        facts = (
            {**facts, "t": "t::DOUBLE"}
            if encoding.schema.delay or encoding.schema.slow_outcomes
            else facts
        )
        return write(rows, order=LOG_ORDER, facts=facts, counters=LOG_COUNTERS), None
    return write(rows, order="row", facts=facts), None


def store_training_rows(
    rows: Relation, past: Relation | None, encoding: Encoding, arrays: ArrayFile
) -> tuple[Store, Store | None]:
    schema = encoding.schema
    if schema.layout == Layout.EVENTS:
        # Negatives have only the catalogue's attributes. Were positives to have their own, any
        # difference between the two would give the label away.
        attributes = {column.name for column in schema.with_role(Role.ITEM)} - {schema.item}
        rows = rows.having(rows.columns.keys() - attributes)
    return store_rows(rows, past, encoding, arrays, stored_facts(schema))
