"""The one way from files to a trained model's requests, by the steps that training's rows take.

Which rows are events is decided in `prepare/history_log.py`, when each row happened in
`prepare/rows.py`, and which events a row may know in `batches/samples.py`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ctr_infer.data.arrays import ArrayFile, chunks, places
from ctr_infer.data.batches.samples import Samples
from ctr_infer.data.detect.attributes import join_attributes, read_attributes
from ctr_infer.data.detect.nesting import unnest_events
from ctr_infer.data.detect.ordering import refuse_sorted_rows
from ctr_infer.data.detect.padding import strip_any_padding
from ctr_infer.data.detect.previous_run import in_locale_of
from ctr_infer.data.detect.tidying import tidy
from ctr_infer.data.options import MEMORY, Data, check_memory
from ctr_infer.data.prepare.history_log import PAST, SCORED, find_positives, keep_known_events
from ctr_infer.data.prepare.learn import add_items
from ctr_infer.data.prepare.rows import outcome_cells, read_time, store_rows, typed_past, typed_rows
from ctr_infer.data.prepare.store import Store
from ctr_infer.data.read.ids import settle_ids
from ctr_infer.data.read.lists import declared_lists
from ctr_infer.data.read.load import load
from ctr_infer.data.read.relation import Part, Relation, by_part
from ctr_infer.data.read.sources import Origin, rereadable
from ctr_infer.data.read.sql import connect, fill, stream
from ctr_infer.data.read.times import Times
from ctr_infer.data.read.typed import typed
from ctr_infer.data.requests.layout import Purpose, check_history, describe_files
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.schema import FIRST_ID, Input, Layout, Role, Schema


@dataclass(frozen=True)
class Files:
    """The rows that are asked about, and what goes with them."""

    data: Data
    history: Data | None = None
    items: Data | None = None
    users: Data | None = None
    by: Sequence[str] = ()  # columns that the typed rows carry as text, in `by0`, `by1`, ...
    memory: float = MEMORY


@dataclass
class TypedRequests:
    """The parts PAST and SCORED of `rows` are the files `history` and `data`."""

    purpose: Purpose
    layout: Layout  # of the files, which need not be training's
    rows: Relation
    lists: Relation | None  # the events of the rows' list columns
    kept: Relation  # the columns to `keep`; in retrieval, the user's id
    encoding: Encoding
    known_items: int  # the size of the catalogue, with the items of `Files.items`
    has_skips: bool
    arrays: ArrayFile

    def samples(self, inputs: Sequence[Input], facts: Mapping[str, str] | None = None) -> Samples:
        """Encodes these inputs' columns, and gives each row of the part SCORED its history.

        Rows to evaluate are also each other's history, and come by user. Others keep their order.
        """
        schema, is_evaluated = self.encoding.schema, self.purpose == Purpose.EVALUATE
        names = {schema.item, *(each.column.name for each in inputs)}
        rows, lists = self.rows.having(names), self.lists and self.lists.having(names)
        facts = {name: name for name in ("row", "part", "label")} | dict(facts or {})
        by_user = is_evaluated or self.layout.is_log
        store, past = store_rows(rows, lists, self.encoding, self.arrays, facts, by_user=by_user)
        parts, labels = store.facts["part"], store.facts["label"]
        with_negatives = bool(schema.labels) or not is_evaluated
        chosen = places(len(store), lambda c: (parts[c] == SCORED) & (with_negatives | labels[c]))
        if by_user and not is_evaluated:
            chosen = self._in_file_order(store, chosen)
        last_part = SCORED if is_evaluated else PAST
        samples = Samples.of(store, past, "requests", chosen, last_part, has_skips=self.has_skips)
        if self.purpose != Purpose.RETRIEVE:
            items = (store.item_rows[samples.rows[chunk]] for chunk in chunks(len(samples)))
            self.share_of_unknown(items, rows.sources[-1].file.path)
        return samples

    def _in_file_order(self, store: Store, chosen: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        batches = (pa.table({"place": each, "row": store.facts["row"][each]}) for each in chosen)
        fill(self.rows.db, "chosen", "place BIGINT, row BIGINT", batches)
        ordered = stream(self.rows.db, "SELECT place FROM chosen ORDER BY row")
        return (batch[0].to_numpy() for batch in ordered)

    def share_of_unknown(self, item_rows: Iterable[np.ndarray], path: Origin) -> float:
        """Refuses a file whose items are all unknown."""
        item, known, count = self.encoding.schema.item, 0, 0
        for each in item_rows:
            known += int(np.count_nonzero((each >= FIRST_ID) & (each < self.known_items)))
            count += len(each)
        if item and count and not known:
            raise InputError(
                f"The model knows no {item} in {path}. Are the ids written as they were in "
                "training, leading zeros included?"
            )
        return 1 - known / count if count else 0


@contextmanager
def read_requests(
    files: Files,
    encoding: Encoding,
    inputs: Sequence[Input],
    purpose: Purpose,
    folder: Path,
    keep: Sequence[str] = (),
) -> Iterator[TypedRequests]:
    """The files need only the columns behind the graph's `inputs`, and to evaluate, the keys.

    The rows' columns to `keep` are set aside as they were written.
    """
    check_memory(files.memory)
    schema, notes = encoding.schema, list[str]()
    data = rereadable(files.data, folder, "rows")
    history, items, users = (
        rereadable(getattr(files, name), folder, name) for name in ("history", "items", "users")
    )
    with connect(folder, files.memory) as db:
        every_row_of = SCORED if purpose == Purpose.SCORE else None
        log = load(db, "log", {PAST: history, SCORED: data}, folder, notes, schema, every_row_of)
        unnest_events(log, schema, schema.columns, every_row_of)
        kept = _set_aside(log, schema, keep, purpose)
        for key in filter(log.find, filter(None, (schema.user, schema.item))):
            settle_ids(log, key)
        item_table = read_attributes(log, "item", schema.item, items, folder)
        user_table = read_attributes(log, "user", schema.user, users, folder)
        encoding = _with_items(
            encoding, in_locale_of(schema, log, item_table, user_table), item_table
        )
        schema = encoding.schema

        own = describe_files(log, schema, inputs, purpose, user_table)
        # The parts whose rows are events. Without --history, a log to retrieve for is its own.
        event_parts = [PAST] * own.layout.is_log
        if purpose == Purpose.EVALUATE or (own.layout.is_log and history is None):
            event_parts = [PAST, SCORED]
        elif event_parts:
            _spare_scored_rows(log, schema)
        if event_parts:
            keep_known_events(log, own)
            check_history(log, own, purpose)
        times = read_time(log, own)
        if purpose == Purpose.EVALUATE:
            refuse_sorted_rows(log.only(SCORED), own, times)
        if event_parts:
            tidy(log, own, times)
        if purpose == Purpose.EVALUATE and own.layout.is_log and times:
            _drop_judged_history(log, own, times)
        if purpose != Purpose.SCORE and not log.any(f"part = {SCORED:d}"):
            raise InputError(f"{data} has no rows to {purpose.value}.")
        join_attributes(log, schema, item_table, user_table)
        if own.layout == Layout.SAMPLES:
            strip_any_padding(log, encoding, declared_lists(own))

        has_skips = schema.reads_skips([each.name for each in inputs])
        cells = _outcomes(log, schema, purpose, event_parts, has_skips)
        cells |= {f"by{i}": log.get(name) for i, name in enumerate(files.by)}
        rows = typed_rows(log, own, times, cells, by_user=bool(event_parts))
        lists = typed_past(log, rows, own) if own.layout == Layout.SAMPLES else None
        log.discard()
        size, arrays = len(encoding.catalogue.rows), ArrayFile(folder / "arrays.bin")
        yield TypedRequests(
            purpose, own.layout, rows, lists, kept, encoding, size, has_skips, arrays
        )


def _set_aside(log: Relation, schema: Schema, keep: Sequence[str], purpose: Purpose) -> Relation:
    cells = {x: log[log.require(x, "Choose others with --keep.", [SCORED])] for x in keep}
    if purpose == Purpose.RETRIEVE:
        cells = {"user": log.get(schema.user)}
    selected = "".join(f", {cell} AS kept{i}" for i, cell in enumerate(cells.values()))
    query = f"SELECT row{selected} FROM {log.only(SCORED).name} WHERE {bool(cells)}"
    return log.derive("kept", query, {name: f"kept{i}" for i, name in enumerate(cells)})


def _with_items(encoding: Encoding, schema: Schema, items: Relation | None) -> Encoding:
    """With this schema, and with the items of a file in its catalogue."""
    if items is None:
        return Encoding(schema, encoding.vocabularies, encoding.catalogue)
    columns = schema.with_role(Role.ITEM)
    for column in () if schema.has_catalogue else columns:
        items.require(column.name, "The model describes an item by it.")
    encoding = _with_items(encoding, replace(schema, has_catalogue=True), None)
    return add_items(encoding, typed(items, "typed_items", schema, columns, {}))


def _spare_scored_rows(log: Relation, schema: Schema) -> None:
    """They are nobody's history, so none is dropped, and their own ratings are not checked."""
    log.spared = SCORED
    names = [*(column.name for column in schema.with_role(Role.HISTORY)), schema.quantity]
    if cells := {log[name] for name in names if name and log.has(name, SCORED)}:
        log.update({cell: f"if(part = {PAST:d}, {cell}, NULL)" for cell in cells})


def _drop_judged_history(log: Relation, schema: Schema, times: Times) -> None:
    """The log given as history may hold the very rows that are to judge."""
    event = f"({log.get(schema.user)}, {times.sql}, {log[schema.item]})"
    is_judged = f"part = {PAST:d} AND {event} IN (SELECT {event} FROM {log.only(SCORED).name})"
    log.drop(is_judged, "of --history that --data has too")


def _outcomes(
    log: Relation, schema: Schema, purpose: Purpose, event_parts: Sequence[Part], has_skips: bool
) -> dict[str, str]:
    """SQL for which rows are positives and, to evaluate, for the other labels and the weight."""
    cells: dict[Part, dict[str, str]] = {PAST: {}, SCORED: {}}
    for part in (each for each in event_parts if log.any(f"part = {each:d}")):
        if purpose == Purpose.EVALUATE and all(log.has(key, part) for key in schema.keys):
            cells[part] = outcome_cells(log.only(part), schema)
        cells[part]["label"] = find_positives(log, schema, part, has_skips=has_skips)
    return {
        name: by_part({x: cells[x].get(name, "1" if name == "weight" else "false") for x in cells})
        for name in {"label": "", **cells[SCORED]}
    }
