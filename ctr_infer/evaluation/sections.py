"""The parts of `ctr-eval`'s report: everyone's figures on the same rows, slice by slice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ctr_infer.data.arrays import evenly
from ctr_infer.errors import InputError
from ctr_infer.evaluation import baselines
from ctr_infer.evaluation.intervals import Estimate, mean
from ctr_infer.evaluation.judged_bundle import JudgedBundle
from ctr_infer.evaluation.lists import Ranks, ask, ranks_of
from ctr_infer.evaluation.metrics import BASELINE_TITLES, OWN, RECENT
from ctr_infer.evaluation.predictions import Predictions
from ctr_infer.evaluation.queries import Scorer
from ctr_infer.reporter import Reporter
from ctr_infer.storage.arrays import Arrays

HEADLINES = ("hr@10", "precision@10", "new_precision@10", "auc", "request_auc")
SHOWN = 10  # of a list, for its precision

Section = dict[str, Any]
Estimates = dict[str, dict[str, Estimate]]  # by model, and then by metric


@dataclass(frozen=True)
class Sections:
    reference: JudgedBundle  # which says what is cold, and how far the baselines may count
    reporter: Reporter

    def labels(self, rankers: Sequence[JudgedBundle], negative_rate: float, most: int) -> Section:
        """One for each label."""
        chosen = self._whole_requests(most)
        by_label: dict[str, dict[str, Predictions]] = {}
        for ranker in rankers:
            self.reporter.begin(f"Scoring with {ranker.name}", len(chosen))
            scorers: dict[str, Scorer] = {ranker.name: ranker.scores}
            if ranker is rankers[0] and ranker.items:
                scorers |= baselines.scorers(ranker.items)
            for name, own in ranker.predict(scorers, chosen, negative_rate, self.reporter).items():
                for label, each in own.items():
                    first = next(iter(by_label.setdefault(label, {}).values()), each)
                    if (first.labels != each.labels).any() or (first.weights != each.weights).any():
                        raise InputError(
                            f"{name} has another {label!r}, or other weights, than the bundles "
                            "before it. Evaluate them apart."
                        )
                    by_label[label][name] = each
        label, everyone = next(iter(by_label.items()))
        if len(np.unique(everyone[rankers[0].name].labels)) < 2:
            raise InputError(f"Every row has the same {label!r}; give both classes.")
        return {
            label: self._measured(chosen, own)
            | {
                "calibration": {
                    n: x.calibration().tolist() for n, x in own.items() if not x.is_only_order
                }
            }
            for label, own in by_label.items()
        }

    def next_event(
        self, bundles: Sequence[JudgedBundle], ranker: JudgedBundle | None, most: int
    ) -> Section:
        """A list before each event, from all that came before it."""
        if not len(chosen := self._positives[evenly(len(self._positives), most)]):
            raise InputError("No row is a positive, so there is nothing for a list to find.")
        ranks: dict[str, Ranks] = {}
        for owner, lists in self._lists(bundles, ranker, chosen, "for each event"):
            ranks |= ranks_of(lists, owner.samples, chosen)
        curves = {name: each.hit_rates().tolist() for name, each in ranks.items()}
        return self._measured(chosen, ranks) | {"hit_rates": curves}

    def one_list(
        self, bundles: Sequence[JudgedBundle], ranker: JudgedBundle | None, most: int
    ) -> Section | None:
        """One list for each user who has a past, from before their first event in the file."""
        samples, positives = self.reference.samples, self._positives
        _, firsts = np.unique(self._users(positives), return_index=True)
        kept = np.flatnonzero((samples.stop > samples.start)[positives[firsts]])
        if not len(kept := kept[evenly(len(kept), most)]):
            return None
        events, chosen = np.split(positives, firsts[1:]), positives[firsts[kept]]

        def precisions(task: str, *, only_new: bool) -> dict[str, np.ndarray]:
            """NaN for a user who has nothing to find."""
            found: Arrays = {}
            for owner, lists in self._lists(bundles, ranker, chosen, task, only_new=only_new):
                own = owner.samples
                later = [own.store.item_rows[own.rows[events[each]]] for each in kept]
                if only_new:
                    later = list(map(np.setdiff1d, later, map(own.past_items, chosen)))
                found |= {
                    name: np.array(list(map(_precision, x, later))) for name, x in lists.items()
                }
            return found

        metrics = {f"precision@{SHOWN}": precisions("for each user", only_new=False)}
        if any(each.model.bundle.repeats for each in bundles):  # or else every item is new
            new = precisions("new items for each user", only_new=True)
            # With a user's own items barred, counting them is only popularity.
            metrics[f"new_precision@{SHOWN}"] = new | ({OWN: new[RECENT]} if RECENT in new else {})
        users = self._users(chosen)

        def estimate(mask: np.ndarray) -> Estimates:
            return {
                name: {
                    key: mean(np.nan_to_num(own[name]), mask & ~np.isnan(own[name]), users)
                    for key, own in metrics.items()
                }
                for name in metrics[f"precision@{SHOWN}"]
            }

        return self._sliced(chosen, estimate, by_item=False)

    def _lists(
        self,
        bundles: Sequence[JudgedBundle],
        ranker: JudgedBundle | None,
        chosen: np.ndarray,
        task: str,
        *,
        only_new: bool = False,
    ) -> Iterator[tuple[JudgedBundle, Arrays]]:
        """Some lists by name, and whose catalogue they are in. Baselines may do what any may."""
        asked = [(each, each.listers(ranker, only_new=only_new)) for each in bundles]
        if items := self.reference.items:
            keep_seen = any(each.model.bundle.repeats for each in bundles) and not only_new
            asked.append((self.reference, baselines.listers(items, keep_seen=keep_seen)))
        self.reporter.begin(f"Listing {task}", len(chosen) * len(asked))
        for owner, listers in asked:
            yield owner, ask(listers, owner.samples, chosen, self.reporter)

    def _whole_requests(self, most: int) -> np.ndarray:
        """Up to so many samples. Scattered rows would leave nothing to order within a request."""
        samples = self.reference.samples
        moments = samples.store.facts["moment"][samples.rows]
        numbers = np.append(0, moments[1:] != moments[:-1]).cumsum()
        count = int(numbers[-1]) + 1
        kept = evenly(count, max(1, most * count // len(samples)))
        return np.flatnonzero(np.isin(numbers, kept))[:most]

    @cached_property
    def _positives(self) -> np.ndarray:
        samples = self.reference.samples
        return np.flatnonzero(samples.store.facts["label"][samples.rows])

    def _users(self, chosen: np.ndarray) -> np.ndarray:
        samples = self.reference.samples
        return samples.store.facts["user"][samples.rows[chosen]]

    def _measured(self, chosen: np.ndarray, results: Mapping[str, Predictions | Ranks]) -> Section:
        names = sorted(results, key=lambda name: name in BASELINE_TITLES)
        return self._sliced(chosen, lambda x: {n: results[n].only(x).estimates() for n in names})

    def _sliced(
        self, chosen: np.ndarray, estimate: Callable[[np.ndarray], Estimates], by_item: bool = True
    ) -> Section:
        """`estimate` is given a mask of the `chosen` samples, for each slice."""
        rows, users, slices, margins = self.reference.rows, self._users(chosen), {}, {}
        for name, mask in rows.masks(rows.samples.only(chosen), by_item=by_item).items():
            estimates = estimate(mask)
            figures = {
                model: {metric: each.to_dict() for metric, each in own.items()}
                for model, own in estimates.items()
            }
            sizes = {"rows": int(mask.sum()), "users": len(np.unique(users[mask]))}
            slices[name] = sizes | {"figures": figures}
            if name == "all":
                margins = _margins(estimates)
        return {"slices": slices, "margins": margins}


def _precision(items: np.ndarray, wanted: np.ndarray) -> float:
    return np.isin(items[:SHOWN], wanted).mean() if len(wanted) else np.nan


def _margins(estimates: Estimates) -> dict[str, dict[str, Any]]:
    """By how much each model is ahead of the best baseline."""
    counting = {name: own for name, own in estimates.items() if name in BASELINE_TITLES}
    margins: dict[str, dict[str, Any]] = {}
    for model in (name for name in estimates if counting and name not in counting):
        for metric, own in estimates[model].items():
            if metric in HEADLINES and not np.isnan(own.value):
                _, best = max((each[metric].value, name) for name, each in counting.items())
                margin = (own - counting[best][metric]).to_dict()
                margins.setdefault(model, {})[metric] = {"over": best} | margin
    return margins
