"""One picture of a run: did it learn, did it overfit, and can its results be believed."""

from functools import singledispatch
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ctr_infer.evaluation.metrics import METRIC_TITLES, Outcomes
from ctr_infer.evaluation.ranks import DEPTH, Ranks
from ctr_infer.training.loop import Trainer
from ctr_infer.training.objectives.objective import Outcome

TRAINING, VALIDATION, GUIDE = "tab:orange", "tab:blue", "grey"


def draw_training(
    path: Path, title: str, trainer: Trainer, popularity: float | None, valid: Outcome
) -> None:
    epochs, best, headline = trainer.epochs, trainer.best, trainer.objective.headline
    chosen = f"best by {METRIC_TITLES[trainer.recipe.best_by]}"
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    figure.suptitle(title)
    loss, merit, detail = figure.subplots(1, 3)
    numbers = [epoch.number for epoch in epochs]

    loss.set_title("Log loss")
    loss.plot(numbers, [each.train_logloss for each in epochs], "o-", c=TRAINING, label="training")
    if "logloss" in best.valid:
        losses = [each.valid["logloss"] for each in epochs]
        loss.plot(numbers, losses, "o-", c=VALIDATION, label="validation")

    merit.set_title(f"Validation {METRIC_TITLES[headline]}")
    merit.plot(
        numbers, [each.valid[headline] for each in epochs], "o-", c=VALIDATION, label="model"
    )
    if popularity is not None:
        merit.axhline(popularity, c=GUIDE, linestyle="--", label="popularity")

    for axes in (loss, merit):
        axes.axvline(best.number, c=GUIDE, linestyle=":", label=chosen)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel("epoch")

    _draw_outcome(valid, detail)
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.legend()
    figure.savefig(path, dpi=120)


@singledispatch
def _draw_outcome(valid: Outcome, axes: Any) -> None:
    raise NotImplementedError


@_draw_outcome.register
def _calibration(valid: Outcomes, axes: Any) -> None:
    predicted, observed = valid.first.calibration()
    top = max(predicted.max(), observed.max())
    axes.set(title="Calibration", xlabel="mean score", ylabel="share of positives")
    axes.plot(predicted, observed, "o-", c=VALIDATION, label="tenths of validation rows")
    axes.plot([0, top], [0, top], c=GUIDE, linestyle="--", label="ideal")


@_draw_outcome.register
def _hit_rates(valid: Ranks, axes: Any) -> None:
    axes.set(title="Hit rate", xlabel="items retrieved", ylabel="share of next items found")
    axes.plot(range(1, DEPTH + 1), valid.hit_rates(), c=VALIDATION, label="validation")
