"""A file to be scored, read with a trained model's encoding. No row is dropped or moved."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

import numpy as np
import pyarrow as pa

from ctr_infer.data.arrays import ArrayFile, chunks, places, span
from ctr_infer.data.batches.ragged import Requests
from ctr_infer.data.batches.samples import Samples
from ctr_infer.data.infer.attributes import join_attributes, read_attributes
from ctr_infer.data.infer.earlier import in_locale_of
from ctr_infer.data.infer.keys import USUAL_NAMES, drop_incomplete_rows
from ctr_infer.data.infer.padding import strip_any_padding
from ctr_infer.data.options import MEMORY, Data, check_memory
from ctr_infer.data.prepare.history_log import (
    PAST,
    SCORED,
    allow_absent,
    find_events,
    refuse_own_events,
    refuse_strangers,
)
from ctr_infer.data.prepare.learn import add_items
from ctr_infer.data.prepare.store import LIST_FACTS, LOG_COUNTERS, LOG_ORDER, Store
from ctr_infer.data.read.ids import settle_ids
from ctr_infer.data.read.lists import history_lists, unnest_lists
from ctr_infer.data.read.load import load
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sources import rereadable
from ctr_infer.data.read.sql import Database, connect, fill, literal, stream
from ctr_infer.data.read.times import parse_times
from ctr_infer.data.read.typed import mark_runs, typed
from ctr_infer.encoding import Encoding
from ctr_infer.encoding.values import JOINER
from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_MEMBERS
from ctr_infer.schema import (
    HISTORY_LENGTH,
    PADDING,
    UNKNOWN,
    Column,
    Group,
    Input,
    Layout,
    Role,
    Schema,
)


@dataclass(frozen=True)
class ScoringRows:
    notes: list[str]
    kept: Iterator[tuple[str, ...]]  # each row's cells in the columns to keep, if there are any
    _requests: Requests
    _inputs: Sequence[Input]
    _is_sequential: bool

    def __len__(self) -> int:
        return len(self._requests.samples)

    def batches(self, rows: int) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray]]:
        """Graph inputs for about `rows` rows at a time, and a mask that picks their scores."""
        requests, step = self._requests, max(1, rows // self._requests.width)
        for start in range(0, len(requests), step):
            members, mask = requests.members(np.arange(start, min(start + step, len(requests))))
            inputs = requests.samples.inputs(self._inputs, members)
            if not self._is_sequential:
                del inputs[HISTORY_LENGTH]
            yield inputs, mask


def read_for_scoring(
    path: Data,
    encoding: Encoding,
    inputs: Collection[str],
    folder: Path,
    *,
    keep: Sequence[str] = (),
    history: Data | None = None,
    items: Data | None = None,
    users: Data | None = None,
    memory: float = MEMORY,
) -> ScoringRows:
    """`inputs` names the graph's inputs; the files need only the columns behind those."""
    check_memory(memory)
    schema, folder = encoding.schema, Path(folder)
    wanted = [each for each in schema.inputs() if each.name in inputs]
    in_history = [each.column for each in wanted if each.group == Group.HISTORY]
    is_sequential = bool(in_history) or HISTORY_LENGTH in inputs
    notes: list[str] = []
    path, history = rereadable(path, folder, "rows"), rereadable(history, folder, "history")
    items, users = rereadable(items, folder, "items"), rereadable(users, folder, "users")
    with connect(folder, memory) as db:
        arrays = ArrayFile(folder / "arrays.bin")
        files = {PAST: history if is_sequential else None, SCORED: path}
        log = load(db, "log", files, folder, notes, schema, every_row_of=SCORED)
        kept = _set_aside(log, keep, folder / "kept.arrow")
        if schema.user and log.find(schema.user) and (history or users):
            settle_ids(log, schema.user)
        encoding = join_files(log, encoding, wanted, items, users, folder)
        schema = encoding.schema

        if history is not None and is_sequential:
            samples = _with_history_log(log, encoding, wanted, arrays)
        else:
            lists = _find_lists(log, schema, in_history) if is_sequential else {}
            samples = _with_history_lists(log, encoding, wanted, lists, arrays)
    _report_unknown_ids(samples, wanted, path, notes)
    return ScoringRows(notes, kept, Requests.of(samples, "scored", wanted), wanted, is_sequential)


def join_files(
    log: Relation,
    encoding: Encoding,
    wanted: Sequence[Input],
    items: Data | None,
    users: Data | None,
    folder: Path,
) -> Encoding:
    """Joins attributes to the rows. The result has the files' locale, and the listed items."""
    schema = encoding.schema
    if schema.item:
        settle_ids(log, log.require(schema.item))
    item_table = read_attributes(log, "item", schema.item, items, folder)
    user_table = read_attributes(log, "user", schema.user, users, folder)
    schema = in_locale_of(schema, log, item_table, user_table)
    if item_table and not schema.has_catalogue:
        for column in schema.with_role(Role.ITEM):
            item_table.require(column.name, "The model describes an item by it.")
        schema = replace(schema, has_catalogue=True)
    encoding = Encoding(schema, encoding.vocabularies, encoding.catalogue)
    _require_request_columns(log, schema, wanted, user_table)
    join_attributes(log, schema, item_table, user_table)
    if not item_table:
        return encoding
    columns = schema.with_role(Role.ITEM)
    return add_items(encoding, typed(item_table, "typed_items", schema, columns, {}))


def _set_aside(log: Relation, names: Sequence[str], path: Path) -> Iterator[tuple[str, ...]]:
    """The rows' cells before anything is joined to them, with bars between a list's members."""
    if not names:
        return iter(())
    cells = [log[log.require(name, "Choose others with --keep.", [SCORED])] for name in names]
    texts = (f"replace(coalesce({x}, ''), {literal(JOINER)}, '|') AS {x}" for x in cells)
    query = f"SELECT {', '.join(texts)} FROM {log.only(SCORED).name} ORDER BY row"
    with pa.ipc.new_stream(path, pa.schema([(x, pa.string()) for x in cells])) as file:
        for batch in stream(log.db, query):
            file.write(batch)

    def rows() -> Iterator[tuple[str, ...]]:
        with pa.ipc.open_stream(path) as file:
            for batch in file:
                yield from zip(*(each.to_pylist() for each in batch.columns), strict=True)

    return rows()


def _require_request_columns(
    log: Relation, schema: Schema, wanted: Sequence[Input], users: Relation | None
) -> None:
    absent = []
    for each in wanted:
        name = each.column.name
        if schema.follows_from_id(each.column) and each.group == Group.CANDIDATE:
            absent += [repr(name)] * (not log.has(name, SCORED))
        elif each.group in (Group.CONTEXT, Group.CANDIDATE) or name == schema.user:
            log.require(name, parts=[SCORED])
        elif each.group == Group.USER and not (users and users.find(name)):
            log.require(name, "Add it, or supply it with --users.", [SCORED])
    if absent:
        verb = "they come" if absent[1:] else "it comes"
        log.notes.append(f"The rows have no {', '.join(absent)}, so {verb} from the catalogue.")
    for name in filter(None, (schema.user, schema.item)):
        gaps, row = log.one("count(*), min(row)", f"part = {SCORED:d} AND {log.get(name)} IS NULL")
        if gaps and log.has(name, SCORED):
            log.notes.append(f"Rows with no {name}: {gaps:,}, starting at {log.place(row)}.")


def _find_lists(log: Relation, schema: Schema, in_history: Sequence[Column]) -> dict[str, str]:
    named = history_lists(log, schema.item, tuple(column.name for column in schema.columns))
    item = next(column for column in schema.columns if column.name == schema.item)
    lists = {}
    for column in (item, *in_history):
        expected = column.history or f"hist_{column.name}"
        if name := log.find(expected) or named.get(column.name):
            lists[column.name] = log.require(name)
        elif column is item:
            raise InputError(
                f"This model needs each row's history, and {log.path} has no list column "
                f"{expected!r}. Add one, or give a log of past events with --history."
            )
        elif column in schema.outcomes:
            lists[column.name] = allow_absent(log, expected, SCORED)
        elif not schema.follows_from_id(column):
            log.require(expected, f"The model needs the history's {column.name}.")
    return lists


def _with_history_lists(
    log: Relation,
    encoding: Encoding,
    wanted: Sequence[Input],
    lists: dict[str, str],
    arrays: ArrayFile,
) -> Samples:
    schema = encoding.schema
    if lists:
        strip_any_padding(log, encoding, lists)
    own = _columns(schema, [each for each in wanted if each.group != Group.HISTORY])
    extra = {"user_key": log.get(schema.user), "starts_run": mark_runs(log, lists.values())}
    rows = typed(log, "rows", schema, own, extra | {"length": "0"})
    past = None
    if lists:
        text = unnest_lists(log, rows, schema.item, lists, schema.max_history)
        events = typed(text, "past", schema, schema.columns, {"step": "step"})
        past = Store.write(events, encoding, arrays, order="row, step", facts={})
    store = Store.write(rows, encoding, arrays, order="row", facts=LIST_FACTS)
    everyone = arrays.keep("scored", map(span, chunks(len(store))))
    if past is None:
        return Samples.without_history(store, everyone)
    return Samples.from_lists(store, "scored", everyone, past)


def _with_history_log(
    log: Relation, encoding: Encoding, wanted: Sequence[Input], arrays: ArrayFile
) -> Samples:
    """A row sees its user's events strictly before its time, or all of them if it has none."""
    schema, is_past = encoding.schema, f"part = {PAST:d}"
    if schema.user is None:
        raise InputError("This model was trained with no user column, so it cannot use --history.")
    log.require(schema.user)
    for each in wanted:
        if each.column in schema.outcomes:
            allow_absent(log, each.column.name, PAST)
        elif each.group == Group.HISTORY and not schema.follows_from_id(each.column):
            log.require(each.column.name, parts=[PAST])
    # A scored row's own rating is not needed, so not checked.
    if own := [log[c.name] for c in schema.with_role(Role.HISTORY) if log.has(c.name, SCORED)]:
        log.update({cell: f"if({is_past}, {cell}, NULL)" for cell in own})

    order = f"if({is_past}, row, NULL)"
    time = log.require(schema.time, parts=[PAST]) if schema.time else _usual_time(log, schema)
    drop_incomplete_rows(log, [schema.user, schema.item, time], is_past)
    refuse_strangers(log, schema.user)
    if time:
        times = parse_times(log, time, schema, is_clock=schema.clock is not None)
        log.notes.append(times.describe(log, time))
        order = times.sql
    if not time or not log.has(time, SCORED):
        refuse_own_events(log, schema)
        log.notes.append("The rows have no time, so each sees all of its user's events.")

    has_skips = schema.reads_skips([each.name for each in wanted])
    is_event = find_events(log, schema, telling=[str(schema.label)] * has_skips)
    extra = {"user_key": log[schema.user], "t": order, "is_event": is_event}
    rows = typed(log, "rows", schema, _columns(schema, wanted), extra)
    log.discard()
    facts = {name: name for name in ("row", "part", "is_event")}
    store = Store.write(rows, encoding, arrays, order=LOG_ORDER, facts=facts, counters=LOG_COUNTERS)
    events = Samples.find_events(store, "scored", lambda chunk: store.facts["is_event"][chunk])
    samples = Samples.from_log(store, "scored", _in_input_order(log.db, store), events)
    if empty := sum(np.sum(samples.start[c] == samples.stop[c]) for c in chunks(len(samples))):
        log.notes.append(f"{empty:,} of {len(samples):,} rows have an empty history.")
    return replace(samples, has_skips=has_skips)


def _usual_time(log: Relation, schema: Schema) -> str | None:
    """Samples need no time, so a model of them may first meet one in a log."""
    if schema.layout != Layout.SAMPLES or schema.plain_cells:
        return None
    known = {*schema.ignored, *(column.name for column in schema.columns)}
    found = filter(None, map(log.find, USUAL_NAMES["time"]))
    return next((name for name in found if name not in known and log.has(name, PAST)), None)


def _in_input_order(db: Database, store: Store) -> np.ndarray:
    """Where the store has each of the rows to be scored."""
    scored = places(len(store), lambda chunk: store.facts["part"][chunk] == SCORED)
    batches = (pa.table({"place": each, "row": store.facts["row"][each]}) for each in scored)
    fill(db, "scored", "place BIGINT, row BIGINT", batches)
    ordered = stream(db, "SELECT place FROM scored ORDER BY row")
    return store.arrays.keep("scored", (batch[0].to_numpy() for batch in ordered))


def _columns(schema: Schema, wanted: Sequence[Input]) -> list[Column]:
    used = {schema.item, *(each.column.name for each in wanted)}
    return [column for column in schema.columns if column.name in used]


def _report_unknown_ids(
    samples: Samples, wanted: Sequence[Input], path: Data, notes: list[str]
) -> None:
    rows, item = samples.rows, samples.store.encoding.schema.item
    unknown = ((samples.store.item_rows[rows[c]] == UNKNOWN).all() for c in chunks(len(rows)))
    if item and len(rows) and all(unknown):
        raise InputError(
            f"The model knows no {item} in {path}. Are the ids written as they were in "
            "training, leading zeros included?"
        )
    shares = []
    for each in wanted:
        if each.column.kind.has_vocabulary:
            counts = np.zeros(2, np.int64)
            for ids in map(each.column.indices, _all_ids(samples, each)):
                counts += [np.count_nonzero(ids == UNKNOWN), np.count_nonzero(ids != PADDING)]
            shares.append(f"{each.name} {counts[0] / (counts[1] or 1):.1%}")
    notes.append(f"Unknown ids: {', '.join(shares) or 'none'}.")


def _all_ids(samples: Samples, wanted: Input) -> Iterator[np.ndarray]:
    name, width = wanted.column.name, prod(wanted.column.shape(MAX_MEMBERS))
    if wanted.group != Group.HISTORY:
        return (samples.store.gather(name, samples.rows[c]) for c in chunks(len(samples), width))
    count = len(samples.past if samples.events is None else samples.events)
    return (samples.past.gather(name, samples.past_rows(span(c))) for c in chunks(count, width))
