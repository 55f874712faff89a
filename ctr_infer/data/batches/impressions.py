"""What a log of impressions shows of its labels, and histories that leave some of it out."""

from dataclasses import replace

import numpy as np

from ctr_infer.columns import codec_of
from ctr_infer.data.arrays import chunks
from ctr_infer.data.batches.samples import Samples
from ctr_infer.data.read.labels import parts_of_test
from ctr_infer.schema import (
    FIRST_ID,
    HISTORY_LENGTH,
    Group,
    Kind,
    Label,
    LabelRate,
    Schema,
)

CYCLE = 16
"""Of so many training histories, two have no outcomes. Where there are skips, those two are only
the positives. So is a third, which lacks just the first label; a fourth has that label alone.
"""

_LARGEST = float(np.finfo(np.float32).max)


def with_rates(schema: Schema, rows: Samples, has_skips: bool | None) -> Schema:
    """Sets `rates` from all the training rows, and `has_skips` unless that has been decided."""
    totals = sum(tallies(rows, chunk).sum(0, dtype=float) for chunk in chunks(len(rows), 8))
    everything, *positives = np.asarray(totals).tolist()
    rates = tuple(
        LabelRate((count + 0.5) / (everything + 1), *_positives_of(label, schema, rows, has_skips))
        for label, count in zip(schema.labels, positives, strict=True)
    )
    # A request has all of its user's skips, so those of a thinned log would misrepresent it.
    if has_skips is None:
        has_skips = schema.negative_rate == 1
    return replace(schema, rates=rates, has_skips=has_skips and bool(rates[0].column))


def tallies(rows: Samples, chunk: slice) -> np.ndarray:
    """`[n, 1 + L]`: how many impressions each row stands for, and how many with each label."""
    store, own = rows.store, rows.rows[chunk]
    schema = store.encoding.schema
    labels = [store.facts[name][own] for name in schema.label_facts.values()]
    stands_for = np.where(labels[0], 1, 1 / schema.negative_rate)
    return np.stack([np.ones(len(own)), *labels], 1) * stands_for[:, None]


def _positives_of(label: Label, schema: Schema, rows: Samples, has_skips: bool | None) -> tuple:
    """Its column and the ranges of its positives, or nothing if a history cannot show them."""
    column = next((each for each in schema.outcomes if each.name == label.column), None)
    if column is None or column.kind not in (Kind.NUMBER, Kind.CATEGORY):
        return ()
    ranges = _stated_range(label) if column.kind == Kind.NUMBER else set()
    is_stated, facts = bool(ranges), rows.store.facts[schema.label_facts[label.name]]
    for chunk in chunks(len(rows)):
        values, is_met = rows.store.gather(column.name, rows.rows[chunk]), facts[rows.rows[chunk]]
        is_known = np.isfinite(values) if column.kind == Kind.NUMBER else values >= FIRST_ID
        if not has_skips and label == schema.labels[0] and not (is_known | is_met).all():
            return ()  # a skip with an empty cell would pass for a positive
        if not is_stated:
            ranges |= {(x, x) for x in np.unique(values[is_met & is_known]).tolist()}
    return (column.name, tuple(sorted(ranges))) if ranges else ()


def _stated_range(label: Label) -> set[tuple[float, float]]:
    operator, operand = parts_of_test(label.test or ">=1")
    if operator == "=":
        return set()
    bound, end = np.float32(operand), _LARGEST if ">" in operator else -_LARGEST
    if "=" not in operator:  # a runtime may take the very next number after 0 for 0
        bound = np.nextafter(bound, np.float32(end)) if bound else np.float32(np.sign(end) * 1e-30)
    return {(min(float(bound), end), max(float(bound), end))}


def hide_outcomes(
    inputs: dict[str, np.ndarray], schema: Schema, rng: np.random.Generator, *, has_skips: bool
) -> None:
    """A request may leave out what became of its past impressions, or send only the positives."""
    turn = (np.arange(len(inputs[HISTORY_LENGTH])) + rng.integers(CYCLE // 2)) % CYCLE
    without_first = without_others = turn % (CYCLE // 2) == 0
    if has_skips:
        without_first, without_others = without_first | (turn == 4), without_others | (turn == 12)
        _drop_skips(inputs, schema, without_first)
    for column in schema.outcomes:
        chosen = without_first if column.name == schema.label else without_others
        codec_of(column).blank(inputs[f"{Group.HISTORY}.{column.name}"], chosen)


def _drop_skips(inputs: dict[str, np.ndarray], schema: Schema, chosen: np.ndarray) -> None:
    labels = inputs[f"{Group.HISTORY}.{schema.label}"][chosen]
    is_real = np.arange(labels.shape[1]) < inputs[HISTORY_LENGTH][chosen, None]
    kept = is_real & ~schema.rates[0].is_skip(labels)
    places = np.flatnonzero(chosen)[:, None], np.argsort(~kept, 1, kind="stable")
    for name, values in inputs.items():
        if name.startswith(f"{Group.HISTORY}."):
            values[chosen] = values[places]
    inputs[HISTORY_LENGTH][chosen] = kept.sum(1)
