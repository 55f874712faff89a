"""A later file that is to judge a bundle, read as training would read its test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from ctr_infer.data.arrays import ArrayFile, places
from ctr_infer.data.batches.item_statistics import ItemStatistics
from ctr_infer.data.batches.samples import Samples
from ctr_infer.data.infer.non_events import keep_events
from ctr_infer.data.infer.padding import strip_any_padding
from ctr_infer.data.prepare.earlier_events import EARLIER
from ctr_infer.data.prepare.history_log import (
    PAST,
    SCORED,
    allow_absent,
    find_events,
    find_impressions,
    refuse_own_events,
    refuse_strangers,
)
from ctr_infer.data.prepare.rows import (
    outcome_cells,
    read_time,
    stored_facts,
    typed_past,
    typed_rows,
)
from ctr_infer.data.prepare.store import LIST_FACTS, LOG_COUNTERS, LOG_ORDER, Store
from ctr_infer.data.prepare.trained_rows import TrainedRows
from ctr_infer.data.read.ids import settle_ids
from ctr_infer.data.read.lists import declared_lists
from ctr_infer.data.read.load import load
from ctr_infer.data.read.relation import Relation, by_part
from ctr_infer.data.read.schema_file import SchemaFile
from ctr_infer.data.read.sql import connect, literal, stream_values
from ctr_infer.data.requests.reading import Files
from ctr_infer.data.requests.scoring import join_files
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.schema import FIRST_ID, UNKNOWN, Group, Input, Layout, Role, Schema

MOST_SLICES = 12  # of one column


@dataclass(frozen=True)
class EvalData:
    """Every item of the files has a row of its own in the store's catalogue."""

    samples: Samples  # the file's rows. In a log, each user's are together and in order
    slices: dict[str, list[str]]  # for each fact, the name of each of its values
    trained_share: float | None  # of the rows; None if it cannot be told
    notes: list[str]
    _past: Samples | None  # the positives that counting may know
    _is_past_labelled: bool

    def item_statistics(self) -> ItemStatistics | None:
        if not self._past:
            return None
        store = self._past.store
        parts, times = store.facts["part"], store.facts["t"]
        labelled = store.arrays.keep("labelled", places(len(store), lambda c: parts[c] == PAST))
        is_by_time = store.encoding.schema.clock is not None
        return ItemStatistics(
            self._past, labelled if self._is_past_labelled else None, times if is_by_time else None
        )

    def masks(self, samples: Samples, *, by_item: bool) -> dict[str, np.ndarray]:
        """By the name of each slice, which of these samples are in it."""
        store, rows, masks = samples.store, samples.rows, {"all": np.ones(len(samples), bool)}
        schema, is_cold = store.encoding.schema, {}
        if schema.user and self._past:
            is_cold["users"] = store.facts["is_stranger"][rows]
        elif schema.has_history:
            is_cold["users"] = samples.start == samples.stop
        elif schema.user and schema.user in store.columns:
            is_cold["users"] = store.gather(schema.user, rows) == UNKNOWN
        if schema.item and by_item:
            is_cold["items"] = store.gather(schema.item, rows) == UNKNOWN
        for what, mask in is_cold.items():
            if mask.any() and not mask.all():
                masks |= {f"known {what}": ~mask, f"cold {what}": mask}
        for fact, names in self.slices.items():
            masks |= {name: store.facts[fact][rows] == i for i, name in enumerate(names)}
        return {name: mask for name, mask in masks.items() if mask.any()}


def read_eval_data(
    files: Files,
    encoding: Encoding,
    wanted: Sequence[Input],
    trained: TrainedRows | None,
    folder: Path,
) -> EvalData:
    notes: list[str] = []
    with connect(folder, files.memory) as db:
        parts = {PAST: files.history, SCORED: files.data}
        log = load(db, "log", parts, folder, notes, encoding.schema)
        is_whole = _require_columns(log, encoding.schema, wanted, files)
        if encoding.schema.user and log.find(encoding.schema.user):
            settle_ids(log, encoding.schema.user)
        encoding = join_files(log, encoding, wanted, files.items, files.users, folder)
        schema = encoding.schema
        _keep_events(log, encoding)
        is_labelled = bool(schema.labels) and all(log.has(key, PAST) for key in schema.keys)
        slices = {f"slice{i}": _slices(log, name) for i, name in enumerate(files.by)}
        cells = _outcomes(log, schema, is_labelled) | {k: sql for k, (sql, _) in slices.items()}
        has_skips = schema.reads_skips([each.name for each in wanted])
        if has_skips:
            cells |= _with_skips(log, schema, cells["label"])
        rows = typed_rows(log, schema, read_time(log, schema), cells)

        share = None
        if trained:
            usable = trained if is_whole else replace(trained, samples=())
            share = usable.share_of(rows.only(SCORED), schema)
        _settle_past(rows, schema, trained.until if trained else None)
        facts = stored_facts(schema) | {x: x for x in ("row", "is_stranger", *slices)}
        facts |= {"is_event": "is_event"} if has_skips else {}
        tables = [rows]
        if schema.layout == Layout.SAMPLES:
            tables.append(typed_past(log, rows, schema, check_ids=False))
        log.discard()
        samples, past = _store(tables, encoding, wanted, facts | {"t": "t::DOUBLE"}, folder)
    if schema.item and samples.store.gather(schema.item, samples.rows).max() < FIRST_ID:
        raise InputError(
            f"The model knows no {schema.item} in {files.data}. Are the ids written as they were "
            "in training, leading zeros included?"
        )
    names = {fact: names for fact, (_, names) in slices.items()}
    return EvalData(samples, names, share, notes, past if schema.item else None, is_labelled)


def _require_columns(log: Relation, schema: Schema, wanted: Sequence[Input], files: Files) -> bool:
    """Returns whether the rows have every column that training's had, or are to be given it."""
    if schema.layout.is_log and files.history is None:
        raise InputError(
            "The rows' histories, and counting, need the log that came before them. Give it as "
            "--history; if all the users are new, give a log with only its header."
        )
    for name in schema.keys:
        is_outcome = name not in (schema.user, schema.item, schema.time)
        log.require(name, "The model was trained with it.", [SCORED, *[PAST] * (not is_outcome)])
    for name in declared_lists(schema).values():
        log.require(name, "The model takes each row's history from its list columns.")
    own = [c for c in schema.columns if c.role != Role.ITEM and not c.only_in_lists]
    joined = [c for c in own if c.role == Role.USER and files.users is not None]
    is_whole = all(log.has(column.name, SCORED) for column in own if column not in joined)
    for column in (each.column for each in wanted if each.group == Group.HISTORY):
        if column in schema.outcomes:
            allow_absent(log, column.name, PAST)
        elif column.role == Role.HISTORY and not column.only_in_lists:
            log.require(column.name, "The model reads it.")
    return is_whole


def _keep_events(log: Relation, encoding: Encoding) -> None:
    schema = encoding.schema
    quantity = schema.quantity if schema.quantity and log.find(schema.quantity) else None
    keep_events(log, schema, SchemaFile().settled_by(replace(schema, quantity=quantity)))
    if not log.any(f"part = {SCORED:d}"):
        raise InputError(f"{log.sources[-1].file.path} has no rows to judge by.")
    if schema.layout == Layout.SAMPLES:
        strip_any_padding(log, encoding, declared_lists(schema))
    if schema.layout.is_log and schema.user:
        refuse_strangers(log, schema.user)
        if not schema.time:
            refuse_own_events(log, schema)


def _outcomes(log: Relation, schema: Schema, is_past_labelled: bool) -> dict[str, str]:
    """SQL for the labels and the weight. The log before the rows may have only events."""
    own = outcome_cells(log.only(SCORED), schema)
    if not schema.labels:
        own["label"] = find_events(log, schema, SCORED)
    if is_past_labelled:
        past = outcome_cells(log.only(PAST), schema)
    else:
        is_event = find_events(log, schema) if log.any(f"part = {PAST:d}") else "false"
        past = dict.fromkeys(own, "false") | {"label": is_event, "weight": "1"}
    return {name: by_part({PAST: past[name], SCORED: own[name]}) for name in own}


def _with_skips(log: Relation, schema: Schema, label: str) -> dict[str, str]:
    """SQL for which rows are history, and for the first label, whose past cells may get blanked."""
    is_event = is_positive = "false"
    if log.any(f"part = {PAST:d}"):
        is_event, is_positive = find_impressions(log, schema, PAST, [str(schema.label)])
    is_known = f"{log[str(schema.label)]} IS NOT NULL"
    return {
        "is_event": by_part({PAST: is_event, SCORED: is_known}),
        "label": by_part({PAST: is_positive, SCORED: label}),
    }


def _slices(log: Relation, name: str) -> tuple[str, list[str]]:
    """SQL for the number of a row's slice, and their names: common values, or numbers' quarters."""
    rows = log.only(SCORED)
    if not (log.find(name) and rows.any(f"{log[name]} IS NOT NULL")):
        log.require(name, "Choose another with --by.", [SCORED])
    cell, name = log[name], str(log.find(name))
    commonest = f"""
        SELECT {cell} FROM {rows.name} WHERE {cell} IS NOT NULL
        GROUP BY ALL ORDER BY count(*) DESC, 1 LIMIT {MOST_SLICES + 1}"""
    values, number = list(stream_values(log.db, commonest)), f"try_cast({cell} AS DOUBLE)"
    tests = {f"{name} is empty": f"{cell} IS NULL"}
    is_text = f"{cell} IS NOT NULL AND NOT coalesce(isfinite({number}), false)"
    is_id = log.known is not None and name in (log.known.user, log.known.item)
    if len(values) <= MOST_SLICES or is_id or rows.any(is_text):
        tests |= {f"{name}={x}": f"{cell} = {literal(x)}" for x in sorted(values[:MOST_SLICES])}
        tests[f"{name} is another"] = "true"
    else:
        some = replace(log, name=f"(FROM {rows.name} ORDER BY md5_number(row::VARCHAR) LIMIT 9999)")
        (cuts,) = some.one(f"quantile_disc({number}, [0.25, 0.5, 0.75])")
        for low, high in pairwise([-np.inf, *sorted(set(cuts or ())), np.inf]):
            title = f"{low:.15g} < " if low > -np.inf else ""
            title += name + (f" <= {high:.15g}" if high < np.inf else "")
            tests[title] = f"{number} <= '{high!r}'::DOUBLE"
    cases = " ".join(f"WHEN {test} THEN {i}" for i, test in enumerate(tests.values()))
    return f"CASE {cases} ELSE -1 END", list(tests)


def _settle_past(rows: Relation, schema: Schema, until: float | None) -> None:
    """Adds `is_stranger`. Counting is kept from what a model could not have learnt.

    The log given as history may run on into the rows, or hold those very rows.
    """
    past, judged = rows.only(PAST), rows.only(SCORED)
    is_late = "false"
    if schema.layout.is_log and schema.time:
        event = f"(user_key, t, {rows[schema.item]})"
        is_judged = f"part = {PAST:d} AND {event} IN (SELECT {event} FROM {judged.name})"
        rows.drop(is_judged, "of --history that --data has too")
        is_late = "t >= first"
    if until is not None:
        is_in_reach = past.any(f"t <= {until}")
        is_late += f" OR t > {until}" if is_in_reach else f" OR t >= {judged.one('min(t)')[0]}"
    users = f"""(
        SELECT user_key, min(t) FILTER (part = {SCORED:d}) AS first,
            coalesce(min(t) FILTER (part = {PAST:d}) >= first AND {schema.layout.is_log},
                count_if(part = {PAST:d}) = 0) AS is_stranger
        FROM {rows.name} GROUP BY user_key)"""
    rows.rewrite(f"""
        SELECT * EXCLUDE (first) REPLACE (
            if(part = {PAST:d} AND ({is_late}), {EARLIER:d}, part)::TINYINT AS part,
            coalesce(is_stranger, true) AS is_stranger)
        FROM {rows.name} LEFT JOIN {users} USING (user_key)""")
    if late := rows.one("count(*)", f"part = {EARLIER:d}")[0]:
        rows.notes.append(
            f"{late:,} rows of --history are too new for the model to have learnt, so counting "
            "too has them only as their own user's history."
        )


def _store(
    tables: list[Relation],
    encoding: Encoding,
    wanted: Sequence[Input],
    facts: dict[str, str],
    folder: Path,
) -> tuple[Samples, Samples]:
    """The rows to be judged, and the positives before them."""
    schema, arrays = encoding.schema, ArrayFile(folder / "arrays.bin")
    if schema.item:
        ids = " UNION ".join(f"SELECT {x[schema.item]} AS id FROM {x.name}" for x in tables)
        query = f"SELECT DISTINCT id FROM ({ids}) WHERE id IS NOT NULL ORDER BY id"
        encoding = encoding.with_many_items(stream_values(tables[0].db, query), [])
    read = {schema.item, *(each.column.name for each in wanted)}
    rows, *lists = (
        replace(x, columns={name: x[name] for name in x.columns if name in read}) for x in tables
    )
    if lists:
        store = Store.write(rows, encoding, arrays, order="row", facts=LIST_FACTS | facts)
        past = Store.write(lists[0], encoding, arrays, order="row, step", facts={})
    else:
        store = Store.write(
            rows, encoding, arrays, order=LOG_ORDER, facts=facts, counters=LOG_COUNTERS
        )
    parts, labels = store.facts["part"], store.facts["label"]

    def samples(name: str, part: int, *, with_negatives: bool) -> Samples:
        chosen = places(len(store), lambda c: (parts[c] == part) & (labels[c] | with_negatives))
        own = arrays.keep(f"{name}/rows", chosen)
        if lists:
            return Samples.from_lists(store, name, own, past)
        if not schema.has_history:
            return Samples.without_history(store, own)
        has_skips = with_negatives and "is_event" in facts
        is_event = store.facts["is_event"] if has_skips else labels
        events = Samples.find_events(store, name, lambda chunk: is_event[chunk])
        return replace(Samples.from_log(store, name, own, events), has_skips=has_skips)

    judged = samples("judged", SCORED, with_negatives=bool(schema.labels))
    return judged, samples("counted", PAST, with_negatives=False)
