"""A later file that is to judge a bundle, read as training would read its test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from ctr_infer.data.arrays import places
from ctr_infer.data.batches.item_statistics import ItemStatistics
from ctr_infer.data.batches.samples import Samples
from ctr_infer.data.prepare.earlier_events import EARLIER
from ctr_infer.data.prepare.history_log import PAST, SCORED
from ctr_infer.data.prepare.rows import stored_facts
from ctr_infer.data.prepare.trained_rows import TrainedRows
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import literal, stream_values
from ctr_infer.data.requests.layout import Purpose
from ctr_infer.data.requests.reading import Files, read_requests
from ctr_infer.data.requests.unknown_ids import describe_unknown_ids
from ctr_infer.encoding import Encoding
from ctr_infer.schema import UNKNOWN, Input, Role, Schema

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
    with read_requests(files, encoding, wanted, Purpose.EVALUATE, folder) as read:
        rows, schema, share = read.rows, read.encoding.schema, None
        slices = {f"slice{i}": _slices(rows, name, f"by{i}") for i, name in enumerate(files.by)}
        if trained:
            usable = trained if _is_whole(rows, schema, files) else replace(trained, samples=())
            share = usable.share_of(rows.only(SCORED), schema)
        _settle_past(rows, schema, trained.until if trained else None)
        if schema.item:
            tables = filter(None, (rows, read.lists))
            ids = " UNION ".join(f"SELECT {x[schema.item]} AS id FROM {x.name}" for x in tables)
            query = f"SELECT DISTINCT id FROM ({ids}) WHERE id IS NOT NULL ORDER BY id"
            read.encoding = read.encoding.with_many_items(stream_values(rows.db, query), [])
        facts = stored_facts(schema) | {"is_stranger": "is_stranger", "t": "t::DOUBLE"}
        samples = read.samples(wanted, facts | {fact: sql for fact, (sql, _) in slices.items()})
    rows.notes.append(describe_unknown_ids(samples, wanted))
    store, lists = samples.store, samples.past if read.lists else None
    parts, labels = store.facts["part"], store.facts["label"]
    positives = places(len(store), lambda c: (parts[c] == PAST) & labels[c])
    past = Samples.of(store, lists, "counted", positives, SCORED) if schema.item else None
    is_labelled = bool(schema.labels) and all(rows.has(key, PAST) for key in schema.keys)
    names = {fact: names for fact, (_, names) in slices.items()}
    return EvalData(samples, names, share, rows.notes, past, is_labelled)


def _is_whole(rows: Relation, schema: Schema, files: Files) -> bool:
    """Whether the rows have every column that training's had, or were given it."""
    given = [Role.ITEM, *[Role.USER] * (files.users is not None)]
    own = (c for c in schema.columns if c.role not in given and not c.only_in_lists)
    return all(rows.has(column.name, SCORED) for column in own)


def _slices(table: Relation, name: str, cell: str) -> tuple[str, list[str]]:
    """SQL for the number of a row's slice, and their names: common values, or numbers' quarters."""
    rows = table.only(SCORED)
    if not rows.any(f"{cell} IS NOT NULL"):
        rows.require(name, "Choose another with --by.", [SCORED])
    header = (each for source in rows.sources for each in source.file.header)
    name = next((each for each in (*header, *rows.columns) if fold(each) == fold(name)), name)
    commonest = f"""
        SELECT {cell} FROM {rows.name} WHERE {cell} IS NOT NULL
        GROUP BY ALL ORDER BY count(*) DESC, 1 LIMIT {MOST_SLICES + 1}"""
    values, number = list(stream_values(rows.db, commonest)), f"try_cast({cell} AS DOUBLE)"
    tests = {f"{name} is empty": f"{cell} IS NULL"}
    is_text = f"{cell} IS NOT NULL AND NOT coalesce(isfinite({number}), false)"
    is_id = rows.known is not None and name in (rows.known.user, rows.known.item)
    if len(values) <= MOST_SLICES or is_id or rows.any(is_text):
        tests |= {f"{name}={x}": f"{cell} = {literal(x)}" for x in sorted(values[:MOST_SLICES])}
        tests[f"{name} is another"] = "true"
    else:
        some = replace(
            rows, name=f"(FROM {rows.name} ORDER BY md5_number(row::VARCHAR) LIMIT 9999)"
        )
        (cuts,) = some.one(f"quantile_disc({number}, [0.25, 0.5, 0.75])")
        for low, high in pairwise([-np.inf, *sorted(set(cuts or ())), np.inf]):
            title = f"{low:.15g} < " if low > -np.inf else ""
            title += name + (f" <= {high:.15g}" if high < np.inf else "")
            tests[title] = f"{number} <= '{high!r}'::DOUBLE"
    cases = " ".join(f"WHEN {test} THEN {i}" for i, test in enumerate(tests.values()))
    return f"CASE {cases} ELSE -1 END", list(tests)


def _settle_past(rows: Relation, schema: Schema, until: float | None) -> None:
    """Adds `is_stranger`. Counting is kept from what a model could not have learnt.

    The log given as history may run on into the rows.
    """
    past, judged = rows.only(PAST), rows.only(SCORED)
    is_late = "t >= first" if schema.layout.is_log and schema.time else "false"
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
