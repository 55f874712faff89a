"""What a ranker relies on: the AUC that it loses when a column is shuffled."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ctr_infer.data.arrays import evenly
from ctr_infer.evaluation.judged_bundle import JudgedBundle
from ctr_infer.evaluation.predictions import BATCH_ROWS, Predictions
from ctr_infer.evaluation.queries import Queries
from ctr_infer.reporter import Reporter
from ctr_infer.schema import FIRST_ID, HISTORY_LENGTH, Group, Role
from ctr_infer.storage.arrays import Arrays


def importance_of(
    ranker: JudgedBundle, negative_rate: float, most: int, reporter: Reporter
) -> dict[str, dict[str, Any]]:
    """By label and column, the largest first.

    In a log without labels, each event stands against one of the files' items.
    """
    rng, samples, schema = np.random.default_rng(0), ranker.samples, ranker.encoding.schema
    chosen = rng.permutation(evenly(len(samples), most))
    reporter.begin(f"Shuffling the columns of {ranker.name}", len(chosen))
    store, rows, items = samples.store, samples.rows[chosen], None
    truths = {label: store.facts[fact][rows] for label, fact in schema.label_facts.items()}
    weights = store.facts["weight"][rows] / np.where(store.facts["label"][rows], 1, negative_rate)
    users = store.facts["user"][rows]
    if not schema.labels:
        pool = np.unique(store.item_rows[evenly(len(store), 1 << 20)])
        others = rng.choice(pool[pool >= FIRST_ID], len(chosen))
        items = np.column_stack([store.item_rows[rows], others])
        truths = dict.fromkeys(truths, np.tile([True, False], len(chosen)))
        users, weights = users.repeat(2), np.ones(items.size)
    parts: dict[str | None, list[Arrays]] = {}
    for some in np.array_split(np.arange(len(chosen)), -(-len(chosen) // BATCH_ROWS)):
        queries = Queries(samples, chosen[some, None], None if items is None else items[some])
        inputs = ranker.inputs(queries)
        for column, changed in [(None, {}), *_shuffles(ranker, inputs, rng)]:
            parts.setdefault(column, []).append(ranker.model.run_encoded(inputs | changed))
        reporter.advance(len(some))

    def losses(label: str, output: str) -> dict[str, Any]:
        scores = {k: np.concatenate([x[output].ravel() for x in own]) for k, own in parts.items()}
        aucs = {k: Predictions(x, truths[label], weights, users).auc() for k, x in scores.items()}
        whole = aucs.pop(None)
        return {
            str(x): (whole - aucs[x]).to_dict() for x in sorted(aucs, key=lambda x: aucs[x].value)
        }

    return {label: losses(label, output) for label, output in schema.outputs.items()}


def _shuffles(
    ranker: JudgedBundle, inputs: Arrays, rng: np.random.Generator
) -> Iterator[tuple[str, Arrays]]:
    """Each column's name, with its inputs shuffled. The history moves whole, as one column."""
    past = [name for name in inputs if name.startswith(f"{Group.HISTORY}.")]
    if past:
        order = rng.permutation(len(inputs[HISTORY_LENGTH]))
        yield "(history)", {name: inputs[name][order] for name in (*past, HISTORY_LENGTH)}
    for each in ranker.model.bundle.inputs:
        values = inputs[each.name].copy()
        if each.group != Group.HISTORY:
            is_real = np.ones(values.shape[: 1 + (each.group == Group.CANDIDATE)], bool)
        elif each.column.role == Role.HISTORY:
            is_real = np.arange(values.shape[1]) < inputs[HISTORY_LENGTH][:, None]
        else:
            continue
        values[is_real] = rng.permutation(values[is_real])
        yield "past " * (each.group == Group.HISTORY) + each.column.name, {each.name: values}
