"""From what each row scored to figures with intervals, slice by slice."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ctr_infer.evaluating.contender import Contender
from ctr_infer.evaluation.intervals import Estimate
from ctr_infer.evaluation.metrics import COUNTING_TITLES

HEADLINES = ("hr@10", "precision@10", "new_precision@10", "auc")

Section = dict[str, Any]
Estimates = dict[str, dict[str, Estimate]]  # by model, and then by metric


def users_of(reference: Contender, chosen: np.ndarray) -> np.ndarray:
    samples = reference.samples
    return samples.store.facts["user"][samples.rows[chosen]]


def section(
    reference: Contender,
    chosen: np.ndarray,
    estimate: Callable[[np.ndarray], Estimates],
    *,
    by_item: bool = True,
) -> Section:
    """`estimate` is given a mask of the `chosen` samples, for each slice."""
    users, slices, margins = users_of(reference, chosen), {}, {}
    for name, mask in reference.rows.masks(reference.samples.only(chosen), by_item=by_item).items():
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


def _margins(estimates: Estimates) -> dict[str, dict[str, Any]]:
    """By how much each model is ahead of the best way of counting."""
    counting = {name: own for name, own in estimates.items() if name in COUNTING_TITLES}
    margins: dict[str, dict[str, Any]] = {}
    for model in (name for name in estimates if counting and name not in counting):
        for metric, own in estimates[model].items():
            if metric in HEADLINES and not np.isnan(own.value):
                _, best = max((each[metric].value, name) for name, each in counting.items())
                margin = (own - counting[best][metric]).to_dict()
                margins.setdefault(model, {})[metric] = {"over": best} | margin
    return margins
