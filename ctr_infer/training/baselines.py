"""Counting, judged on the very rows that judge a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ctr_infer.data import NextItems, Rows, Split
from ctr_infer.data.batches.ragged import Requests
from ctr_infer.data.batches.tallies import count, evenly
from ctr_infer.evaluation.counting import merged
from ctr_infer.evaluation.metrics import MODEL, Metrics, Outcomes, Predictions
from ctr_infer.evaluation.ranks import Ranks, best_first
from ctr_infer.layers.batch import Batch
from ctr_infer.schema import FIRST_ID, Layout
from ctr_infer.training.objectives import Objective, blending, retrieval
from ctr_infer.training.objectives.catalogue import item_columns
from ctr_infer.training.objectives.lists import ask

BATCH_ROWS, MOST_BATCHES = 1024, 256
USERS_AT_ONCE = 8  # whose shortlists a model scores


class Baselines:
    """For one fitted model. Results are by the way of counting."""

    def __init__(self, objective: Objective, model: Any) -> None:
        self._model, self._device = model.eval(), objective.device
        dataset = objective.dataset
        self._encoding, self._schema = dataset.encoding, dataset.schema
        schema, training = dataset.schema, dataset.train.samples
        # Where each user's last event is held out, the end of the log is no nearer to it.
        is_by_time = schema.clock and (schema.has_trends or not schema.layout.is_log)
        self._counting = count(
            dataset.next_items()[0].samples,
            None if dataset.sampled_negatives else training.rows,
            training.store.columns[str(schema.time)] if is_by_time else None,
        )

    def beside(self, outcome: Any, split: Split) -> tuple[dict[str, Metrics], dict[str, Ranks]]:
        """The figures to set beside a model's `outcome`, and any lists, MODEL's among them."""
        is_ranker = isinstance(outcome, Outcomes)
        figures = self._of_rows(split) if is_ranker else {}
        if is_ranker and self._schema.layout != Layout.EVENTS:
            return figures, {}
        own = outcome.lists if is_ranker else outcome
        catalogue = own.catalogue if own else len(self._encoding.catalogue.rows) - FIRST_ID
        lists = self._of_lists(split, catalogue, with_model=own is None)
        lists = {MODEL: own or lists.pop(MODEL)} | lists
        for name in list(lists)[1:]:
            figures[name] = figures.get(name, {}) | lists[name].metrics()
        return figures, lists

    def _of_lists(self, split: Split, catalogue: int, *, with_model: bool) -> dict[str, Ranks]:
        """A ranker that has no lists of its own puts in order all that counting proposes."""
        most = retrieval.MAX_QUERIES
        if not isinstance(split, NextItems):
            split, most = NextItems(Requests(split.samples)), blending.MAX_QUERIES

        def lister(rows: Rows, seen: list[np.ndarray]) -> dict[str, np.ndarray]:
            lists = self._counting.lists(seen, keep_seen=self._schema.repeats)
            return lists | ({MODEL: self._ordered(rows, merged(lists))} if with_model else {})

        answers = ask(split, lister, most)
        return {name: answers.ranks(name, catalogue) for name in answers.arrays}

    def _of_rows(self, split: Split) -> dict[str, Metrics]:
        """Where the split is so large that it is sampled, MODEL has the model's on that sample."""
        batches = split.batches(BATCH_ROWS)
        chosen = evenly(len(batches), MOST_BATCHES).tolist()
        pieces: dict[tuple[str, str], list[list[np.ndarray]]] = {}
        for rows in map(batches.__getitem__, chosen):
            pasts = self._pasts(rows)
            scores = {x: self._counting.scores(pasts, rows.items, x) for x in rows.targets}
            for label, logits in self._logits(rows).items() if len(chosen) < len(batches) else ():
                scores[label][MODEL] = logits
            for label, own in scores.items():
                for name, each in own.items():
                    fields = each, rows.targets[label], rows.weights, rows.users[:, None]
                    piece = [np.broadcast_to(x, each.shape)[rows.mask] for x in fields]
                    pieces.setdefault((name, label), []).append(piece)
        outcomes: dict[str, Outcomes] = {}
        for (name, label), parts in pieces.items():
            columns = map(np.concatenate, zip(*parts, strict=True))
            outcomes.setdefault(name, Outcomes())[label] = Predictions(*columns)
        return {name: each.metrics(Predictions.aucs) for name, each in outcomes.items()}

    def _pasts(self, rows: Rows) -> Sequence[np.ndarray]:
        """A trained item's index is its row of the catalogue."""
        if not self._schema.has_history:
            return []
        batch = Batch.from_inputs(rows.inputs).without_skips(self._schema.skips)
        items, lengths = batch.history[self._schema.item].numpy(), batch.history_length.tolist()
        return [each[:length] for each, length in zip(items, lengths, strict=True)]

    def _ordered(self, rows: Rows, shortlists: np.ndarray) -> np.ndarray:
        logits: list[np.ndarray] = []
        for start in range(0, len(shortlists), USERS_AT_ONCE):
            some = slice(start, start + USERS_AT_ONCE)
            few = replace(rows, inputs={name: each[some] for name, each in rows.inputs.items()})
            logits += self._logits(few, shortlists[some]).values()  # an event log has one label
        return best_first(shortlists, np.concatenate(logits))

    @torch.no_grad()
    def _logits(self, rows: Rows, items: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Of the rows' own candidates, or of other `items`."""
        batch = Batch.from_inputs(rows.inputs, self._device)
        if items is not None:
            candidate = item_columns(self._encoding, items.clip(min=0), self._device)
            batch = replace(batch, candidate=candidate)
        logits = self._model.by_label(self._model(batch))
        return {label: each.numpy(force=True) for label, each in logits.items()}
