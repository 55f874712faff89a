"""One picture of a run: did it learn, did it overfit, and does it beat counting."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.ticker import MaxNLocator

from ctr_infer.evaluation.charts import (
    GUIDE,
    Styles,
    draw_calibration,
    draw_hit_rates,
    figure_of,
    styles_of,
)
from ctr_infer.evaluation.lists import Ranks
from ctr_infer.evaluation.metrics import BASELINE_TITLES, METRIC_TITLES, MODEL, Metrics
from ctr_infer.evaluation.predictions import Outcomes
from ctr_infer.training.loop import Trainer
from ctr_infer.training.objectives.objective import Outcome

TRAINING, VALIDATION = "tab:orange", "tab:blue"


def draw_training(
    path: Path,
    title: str,
    trainer: Trainer,
    valid: Outcome,
    counting: Mapping[str, Metrics],
    lists: Mapping[str, Ranks],
) -> None:
    """`counting` has its figures on the validation rows, and `lists` everyone's lists for them."""
    labels = list(trainer.best.valid.get("labels", ()))
    styles = styles_of(labels or [MODEL])
    with figure_of(path, title, 3) as (loss, merit, detail):
        _draw_losses(loss, trainer, labels)
        _draw_merits(merit, trainer, labels, counting, styles)
        chosen = f"best by {METRIC_TITLES[trainer.recipe.best_by]}"
        for axes in (loss, merit):
            axes.axvline(trainer.best.number, c=GUIDE, linestyle=":", label=chosen)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.set_xlabel("epoch")
        if lists:
            draw_hit_rates(detail, {name: each.hit_rates() for name, each in lists.items()}, styles)
        elif isinstance(valid, Outcomes):
            names = labels or [MODEL]
            curves = dict(zip(names, (each.calibration() for each in valid.values()), strict=True))
            draw_calibration(detail, curves, styles)


def _draw_losses(axes: Any, trainer: Trainer, labels: list[str]) -> None:
    """A model of lists minimises a softmax, which validation's log loss is not to be set beside."""
    epochs, is_logistic = trainer.epochs, trainer.objective.headline == "auc"
    numbers = [epoch.number for epoch in epochs]
    whose = "".join(f" of {first}" for first in labels[:1])
    axes.set_title(f"Log loss{whose}" if is_logistic else "Softmax loss of the next item")
    axes.plot(numbers, [each.train_logloss for each in epochs], "o-", c=TRAINING, label="training")
    if is_logistic:
        losses = [each.valid["logloss"] for each in epochs]
        axes.plot(numbers, losses, "o-", c=VALIDATION, label="validation")


def _draw_merits(
    axes: Any, trainer: Trainer, labels: list[str], counting: Mapping[str, Metrics], styles: Styles
) -> None:
    epochs, headline = trainer.epochs, trainer.objective.headline
    numbers = [epoch.number for epoch in epochs]
    axes.set_title(f"Validation {METRIC_TITLES[headline]}")
    for label in labels or [MODEL]:
        figures = (each.valid["labels"][label] if labels else each.valid for each in epochs)
        axes.plot(numbers, [each[headline] for each in figures], marker="o", **styles[label])
    for name, title in BASELINE_TITLES.items():
        if (figure := counting.get(name, {}).get(headline)) is not None:
            whose = f"{title}, for {labels[0]}" if labels else title
            axes.axhline(figure, **styles[name] | {"label": whose})
