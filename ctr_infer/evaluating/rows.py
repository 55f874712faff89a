"""Rankers, judged on labelled rows: their order, their probabilities, and what they rely on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ctr_infer.data.batches.ragged import Requests
from ctr_infer.data.batches.tallies import evenly
from ctr_infer.errors import InputError
from ctr_infer.evaluating.contender import Contender
from ctr_infer.evaluating.figures import Estimates, Section, section, users_of
from ctr_infer.evaluation.counting import Counting
from ctr_infer.evaluation.intervals import auc, mean
from ctr_infer.evaluation.metrics import Predictions
from ctr_infer.reporter import Reporter
from ctr_infer.schema import FIRST_ID, HISTORY_LENGTH, Group, Role
from ctr_infer.storage.arrays import Arrays

BATCH_ROWS = 1024
NEAREST = 1e-7  # to 0 or 1 that a float32 probability is believed


@dataclass(frozen=True)
class LabelledRows:
    rankers: Sequence[Contender]
    negative_rate: float
    reporter: Reporter

    def judge(self, reference: Contender, counting: Counting | None, most: int) -> dict[str, Any]:
        """A section for each label."""
        chosen = evenly(len(reference.samples), most)
        scores: dict[str, Arrays] = {}  # by label, and then by model
        truths: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        for ranker in self.rankers:
            for label, each in self._scores(ranker, chosen).items():
                scores.setdefault(label, {})[ranker.name] = each
                truth = self._truth(ranker, label, chosen)
                if not all(map(np.array_equal, truths.setdefault(label, truth), truth)):
                    raise InputError(
                        f"{ranker.name} has another {label!r}, or other weights, than the bundles "
                        "before it. Evaluate them apart."
                    )
        if len(np.unique(next(iter(truths.values()))[0])) < 2:
            raise InputError(f"Every row has the same {next(iter(truths))!r}; give both classes.")
        for label in reference.encoding.schema.outputs if counting else ():
            if counting and label in scores:
                scores[label] |= _counted(reference, counting, label, chosen)
        return {x: self._section(reference, chosen, scores[x], *truths[x]) for x in scores}

    def importance(self, ranker: Contender, most: int) -> dict[str, dict[str, Any]]:
        """For each label, the AUC that is lost when each column is shuffled, the largest first.

        In a log without labels, each event stands against one of the files' items.
        """
        rng, samples, schema = np.random.default_rng(0), ranker.samples, ranker.encoding.schema
        chosen = rng.permutation(evenly(len(samples), most))
        self.reporter.begin(f"Shuffling the columns of {ranker.name}", len(chosen))
        truths = {label: self._truth(ranker, label, chosen) for label in schema.outputs}
        users, items = users_of(ranker, chosen), None
        if not schema.labels:
            pool = np.unique(samples.store.item_rows[evenly(len(samples.store), 1 << 20)])
            others = rng.choice(pool[pool >= FIRST_ID], len(chosen))
            own = samples.store.item_rows[samples.rows[chosen]]
            items = np.column_stack([own, others])
            users, labels = users.repeat(2), np.tile([True, False], len(chosen))
            truths = {"label": (labels, np.ones(len(labels)))}
        parts: dict[str | None, list[Arrays]] = {}
        for some in np.array_split(np.arange(len(chosen)), -(-len(chosen) // BATCH_ROWS)):
            inputs = ranker.inputs(chosen[some, None], None if items is None else items[some])
            for column, changed in [(None, {}), *_shuffles(ranker, inputs, rng)]:
                parts.setdefault(column, []).append(ranker.model.run_encoded(inputs | changed))
            self.reporter.advance(len(some))

        def losses(label: str, output: str) -> dict[str, Any]:
            aucs = {
                column: auc(np.concatenate([x[output].ravel() for x in own]), *truths[label], users)
                for column, own in parts.items()
            }
            whole = aucs.pop(None)
            return {
                str(x): (whole - aucs[x]).to_dict()
                for x in sorted(aucs, key=lambda x: aucs[x].value)
            }

        return {label: losses(label, output) for label, output in schema.outputs.items()}

    def _scores(self, ranker: Contender, chosen: np.ndarray) -> Arrays:
        """By label. Neighbouring rows of one request share a pass over its history."""
        self.reporter.begin(f"Scoring with {ranker.name}", len(chosen))
        requests = Requests.of(ranker.samples.only(chosen), "scored", ranker.model.bundle.inputs)
        parts, step = [], max(1, BATCH_ROWS // requests.width)
        for some in np.split(np.arange(len(requests)), range(step, len(requests), step)):
            members, mask = requests.members(some)
            outputs = ranker.model.run_encoded(ranker.inputs(chosen[members]))
            parts.append({name: each[mask] for name, each in outputs.items()})
            self.reporter.advance(int(mask.sum()))
        names = ranker.encoding.schema.outputs
        return {x: np.concatenate([part[names[x]] for part in parts]) for x in names}

    def _truth(
        self, ranker: Contender, label: str, chosen: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The labels, and the rows' weights."""
        facts, rows = ranker.samples.store.facts, ranker.samples.rows[chosen]
        weights = facts["weight"][rows] / np.where(facts["label"][rows], 1, self.negative_rate)
        return facts[ranker.encoding.schema.label_facts[label]][rows], weights

    def _section(
        self,
        reference: Contender,
        chosen: np.ndarray,
        scores: Arrays,
        labels: np.ndarray,
        weights: np.ndarray,
    ) -> Section:
        users = users_of(reference, chosen)
        chances = {
            each.name: scores[each.name].astype(float).clip(NEAREST, 1 - NEAREST)
            for each in self.rankers
            if each.name in scores and each.model.bundle.manifest["scores"] == "probability"
        }

        def estimate(mask: np.ndarray) -> Estimates:
            average = partial(mean, weights=weights[mask], users=users[mask])
            truth = labels[mask], weights[mask], users[mask]
            estimates = {name: {"auc": auc(each[mask], *truth)} for name, each in scores.items()}
            for name, each in chances.items():
                estimates[name] |= {
                    "logloss": average(-np.log(np.where(labels, each, 1 - each)[mask])),
                    "predicted_rate": average(each[mask]),
                    "observed_rate": average(labels[mask]),
                }
            return estimates

        curves = {
            name: np.array(Predictions(np.log(p / (1 - p)), labels, weights, users).calibration())
            for name, p in chances.items()
        }
        calibration = {name: each.tolist() for name, each in curves.items()}
        return section(reference, chosen, estimate) | {"calibration": calibration}


def _counted(reference: Contender, counting: Counting, label: str, chosen: np.ndarray) -> Arrays:
    samples, parts = reference.samples, []
    for some in np.split(chosen, range(BATCH_ROWS, len(chosen), BATCH_ROWS)):
        items = samples.store.item_rows[samples.rows[some], None]
        parts.append(counting.scores(reference.pasts(some), items, label))
    return {name: np.concatenate([part[name][:, 0] for part in parts]) for name in parts[0]}


def _shuffles(
    ranker: Contender, inputs: Arrays, rng: np.random.Generator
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
