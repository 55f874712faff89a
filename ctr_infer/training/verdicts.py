"""What held-out rows say about a model: is it above chance, and is it better than another?"""

from typing import Any

import numpy as np
from scipy.special import bdtrc, ndtr, ndtri

from ctr_infer.errors import InputError
from ctr_infer.evaluation.lists import Ranks
from ctr_infer.evaluation.metrics import Metrics
from ctr_infer.evaluation.predictions import Outcomes, Predictions
from ctr_infer.models.recipe import Recipe

UNLIKELY = 0.001  # small, since the best of many epochs has as many tries


def ranks_above_chance(valid: Metrics, rows: int) -> bool:
    """For any label."""
    return any(_chance_of_more(each, rows) < UNLIKELY for each in _labels(valid).values())


def lists_above_chance(valid: Metrics, events: int, items: int) -> bool:
    return items <= 10 or bdtrc(round(valid["hr@10"] * events) - 1, events, 10 / items) < UNLIKELY


def refuse_reversed_labels(valid: Metrics, rows: int) -> None:
    for label, each in _labels(valid).items():
        if _chance_of_more(each, rows) > 1 - UNLIKELY:
            raise InputError(
                f"The earlier run's AUC{f' for {label!r}' * bool(label)} on the new rows is "
                f"{each['auc']:.3f}, far below chance, so the label seems to have changed its "
                "meaning. Mend the file, or train without --init-from."
            )


def merit(valid: Metrics, recipe: Recipe) -> Any:
    """By which epochs are chosen; with several labels, their mean. The figures may be arrays."""

    def mean(key: str) -> Any:
        figures = [each.get(key) for each in _labels(valid).values()]
        return sum(each for each in figures if each is not None) / len(figures)

    if recipe.best_by == "logloss":
        return -mean("logloss")
    return mean(recipe.best_by) - recipe.loss_share * mean("logloss")


def gain(after: Any, before: Any, recipe: Recipe) -> dict[str, float | None]:
    """In `merit`, from one outcome to another on the same rows, with an interval.

    That is wide, since the first was chosen as the best on these very rows.
    """
    gains = merit(_resampled(after), recipe) - merit(_resampled(before), recipe)
    value, resamples = float(gains[0]), gains[1:][np.isfinite(gains[1:])]
    if not len(resamples):  # too few users
        return {"value": value, "low": None, "high": None}
    margin = float(-ndtri(UNLIKELY) * resamples.std())
    return {"value": value, "low": value - margin, "high": value + margin}


def _resampled(outcome: Outcomes | Ranks) -> Metrics:
    """As its metrics, but each is an array: the figure, and then its resamples."""

    def arrays(part: Predictions | Ranks) -> Metrics:
        known = {key: x for key, x in part.estimates().items() if x.figure is not None}
        return {key: np.append(x.value, x.resample()) for key, x in known.items()}

    if isinstance(outcome, Ranks):
        return arrays(outcome)
    lists = arrays(outcome.lists) if outcome.lists else {}
    return {"labels": {label: arrays(each) | lists for label, each in outcome.items()}}


def _labels(valid: Metrics) -> dict[str, Metrics]:
    return valid.get("labels", {"": valid})


def _chance_of_more(figures: Metrics, rows: int) -> float:
    """That scores which know nothing have a higher AUC (Mann and Whitney, 1947)."""
    rate, auc = figures["observed_rate"], 0.5 if figures["auc"] is None else figures["auc"]
    return ndtr((0.5 - auc) * (12 * rows * rate * (1 - rate)) ** 0.5)
