"""Refuses files that must be reshaped first, which no flag can do, and says how."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctr_infer.data.detect.hints import names_a_deed, names_no_event
from ctr_infer.data.detect.keys import USUAL_NAMES, stated
from ctr_infer.data.detect.patterns import MANY, determined_by
from ctr_infer.data.detect.profiles import Profiles, could_be_times
from ctr_infer.data.options import DataOptions
from ctr_infer.data.read.load import load
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.schema_file import SchemaFile
from ctr_infer.errors import InputError
from ctr_infer.schema import Schema

_HEAD_ROWS = 5000
_NEARLY_ALL = 0.9


def refuse_misshapen(log: Relation, schema: Schema, *, is_label_stated: bool) -> None:
    """Before rows are dropped for a blank key, and before labels are read."""
    keys = [schema.user, schema.time, *(each.column for each in schema.labels)]
    refuse_first_lines(log, filter(None, keys))
    others = [name for name in log.columns if name not in schema.keys]
    if schema.labels:
        _refuse_counts(log, [each.column for each in schema.labels if not each.test], others)
    elif not is_label_stated and (shown := list(filter(names_no_event, others))):
        of_items = determined_by(log, log[schema.item], list(filter(names_a_deed, others)))
        _refuse_counts(log, [name for name, yes in of_items.items() if not yes], shown)


def refuse_first_lines(log: Relation, names: Iterable[str]) -> None:
    """A shop's export has an order's own fields on its first line, so blanks are no negatives."""
    head = _head(log)
    if not (gappy := [name for name in names if head.any(f"{log[name]} IS NULL")]):
        return
    cells = _arrays(head, {x: f"if({c} IS NULL, 0, hash({c}))" for x, c in log.columns.items()})

    def fit(name: str, key: str) -> float:
        """How nearly the column is filled in just where the key changes."""
        is_filled, is_new = cells[name][1:] != 0, cells[key][1:] != cells[key][:-1]
        # Orders of one line tell it from a positive that is followed by its negatives.
        has_singles = 20 * (is_filled[1:] & is_filled[:-1]).sum() > is_filled.sum()
        if min(is_filled.sum(), (~is_filled).sum()) < MANY or not has_singles:
            return 0
        return float(min(is_new[is_filled].mean(), 1 - is_new[~is_filled].mean()))

    fits = {key: max(fit(name, key) for name in gappy) for key in cells if cells[key].all()}
    if fits and fits[key := max(fits, key=fits.__getitem__)] > _NEARLY_ALL:
        fields = ", ".join(repr(name) for name in cells if fit(name, key) > _NEARLY_ALL)
        raise InputError(
            f"{log.path} has {fields:.300} only in the first row of each {key!r}, as a shop's "
            "export of orders does. Copy those cells down to the order's other rows."
        )


def _refuse_counts(log: Relation, counts: Sequence[str], totals: Sequence[str]) -> None:
    """A threshold on clicks would only tell which rows had many impressions."""
    head, number = _head(log), "coalesce(try_cast({} AS DOUBLE), 0)".format
    for name in (x for x in counts if head.any(f"{number(log[x])} > 1")):
        cells = _arrays(head, {x: number(log[x]) for x in (*totals, name)})
        hits, fits = cells.pop(name), {}
        for total, rows in cells.items():
            if hits.min() == 0 and np.all((hits <= rows) & (np.floor(rows) == rows)):
                with np.errstate(all="ignore"):
                    fits[total] = np.nan_to_num(np.corrcoef(hits, rows)[0, 1])
                fits[total] += names_no_event(total)
        if fits and fits[total := max(fits, key=fits.__getitem__)] > 0.3:
            raise InputError(
                f"In {log.path}, {name!r} seems to count the positives among a row's {total!r}. "
                f"Replace those two with a label and a weight, in two rows: 1 with {name!r} as its "
                "weight, and 0 with the rest. Drop weights of 0, and give --label and --weight."
            )


def refuse_orders_apart(
    log: Relation, options: DataOptions, declared: SchemaFile, scratch: Path
) -> None:
    """Where the log lacks a key that --items or --users has, that may be the log's other half."""
    for subject, data in (("item", options.items), ("user", options.users)):
        said = stated(subject, options, declared)
        names = USUAL_NAMES[subject] if said is None else (said,)
        if data is None or log.find(*names):
            continue
        table = load(log.db, f"{subject}s", {Part.TRAIN: data}, scratch, [], None)
        if (key := table.find(*names)) and not _is_unique(table, key):
            for name in filter(log.find, table.columns):
                if _is_unique(log, name) or _is_unique(table, name):
                    raise InputError(f"{log.path} has no {key!r}. {_join(table, name)}")


def advice_on_repeats(table: Relation, subject: str, key: str) -> str:
    """For a file of attributes that has several rows for an id."""
    one_each = f"Keep one row for each {subject}."
    rows, ids = table.one(f"count(*), count(DISTINCT {table[key]})")
    if rows < 1.2 * ids:
        return one_each
    fixed = determined_by(table, table[key], list(table.columns))
    varying = Profiles(table).of(name for name, yes in fixed.items() if not yes and name != key)
    if table.find(*USUAL_NAMES[subject]) in [each.name for each in varying]:
        return _join(table, key)
    match sorted((x for x in varying if not could_be_times(x)), key=lambda x: x.distinct):
        case [names, values] if names.numbers < names.distinct:
            return (
                f"If {names.name!r} names a property and {values.name!r} has its value, pivot the "
                f"file: a row for each {subject}, and a column for each {names.name!r}."
            )
        case [members] if len(varying) == 1:
            return f"Give each {subject} one row, with all its {members.name!r} joined by |."
    return one_each


def _join(table: Relation, name: str) -> str:
    return (
        f"If the log and {table.path} are orders and their lines, join them on {name!r} and give "
        "the result as --data."
    )


def _is_unique(table: Relation, name: str) -> bool:
    return bool(table.one(f"count(DISTINCT {table[name]}) = count(*)")[0])


def _head(log: Relation) -> Relation:
    return replace(log, name=f"(FROM {log.name} WHERE row < {_HEAD_ROWS})")


def _arrays(table: Relation, cells: Mapping[str, str]) -> dict[str, np.ndarray]:
    selected = ", ".join(f"{sql} AS x{k}" for k, sql in enumerate(cells.values()))
    found = table.db.execute(f"SELECT {selected} FROM {table.name} ORDER BY row").fetchnumpy()
    return dict(zip(cells, found.values(), strict=True))
